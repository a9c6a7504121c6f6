// What either harness records beside the beats, if the simulator was compiled for it.
#include <string>

#include "Vtop.h"
#include "verilated.h"
#ifdef RECORDS_WAVEFORM
#include "verilated_vcd_c.h"
#endif
#ifdef RECORDS_COVERAGE
#include "verilated_cov.h"
#endif

// The design, whose every evaluation is a step of the waveform. Plusargs name the files.
class RecordedTop : public Vtop {
  std::string plusarg(const std::string &name) {
    return std::string(contextp()->commandArgsPlusMatch(name.c_str())).substr(1 + name.size());
  }
#ifdef RECORDS_WAVEFORM
  VerilatedVcdC waveform;
#endif
  uint64_t evaluations = 0;

 public:
  explicit RecordedTop(VerilatedContext *context) : Vtop(context) {
#ifdef RECORDS_WAVEFORM
    context->traceEverOn(true);
    trace(&waveform, 99);
    waveform.open(plusarg("waveform=").c_str());
#endif
  }

  void eval() {
    Vtop::eval();
#ifdef RECORDS_COVERAGE
    // Halfway through the first reset. What ran until now was only the random power-up state.
    if (++evaluations == 16) {
      contextp()->coveragep()->write((plusarg("coverage=") + ".power_up").c_str());
      contextp()->coveragep()->zero();
    }
#endif
#ifdef RECORDS_WAVEFORM
    waveform.dump(contextp()->time());
    contextp()->timeInc(1);
#endif
  }

  void final() {
    Vtop::final();
#ifdef RECORDS_WAVEFORM
    waveform.close();
#endif
#ifdef RECORDS_COVERAGE
    contextp()->coveragep()->write(plusarg("coverage=").c_str());
#endif
  }
};
