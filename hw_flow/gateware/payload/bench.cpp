// Serves a simulated payload over stdin and stdout, in 64-bit words; bench.py is the other end.
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

#include "ports.h"  // says which ports the design has, and holds the memory's model
#include "recorder.h"

enum Command { READ, WRITE, RESET, STREAM, SENSE, IRQ, MEMORY };
using Words = std::vector<uint64_t>;

static uint64_t get() {
  uint64_t word;
  if (!fread(&word, sizeof word, 1, stdin)) exit(1);
  return word;
}

static Words get_words() {
  Words words(get());
  for (auto &word : words) word = get();
  return words;
}

static void put(const Words &words) {
  const uint64_t count = words.size();
  fwrite(&count, sizeof count, 1, stdout);
  fwrite(words.data(), sizeof count, count, stdout);
  fflush(stdout);
}

static void fail(const char *why) {
  fprintf(stderr, "%s\n", why);
  exit(1);
}

#ifdef HAS_MEMORY_PORT
using Memory = AxiMemory<Vtop>;
#else
struct Memory {
  uint64_t least_latency, most_latency, stall_percent, failing_write, failing_read;
  uint64_t lowest_address = 0, end_address = 0;
  bool is_strict;
  Memory(Vtop &, uint64_t) {}
  bool is_busy() const { return false; }
  void drive() {}
  void sample() {}
};
#endif

struct Bench {
  RecordedTop &top;
  Memory memory;
  std::mt19937_64 random;
  Words output;  // TDATA in the low half of each word, then TKEEP, then TLAST in the top bit
  uint64_t cycle = 0, last_output = 0, held = 0;
  bool was_stalled = false;
  bool is_upset = false;  // an upset may strike the output's own register

  // After this, the outputs show what the coming edge will see.
  void settle() {
    memory.drive();
    top.clk = 0;
    top.eval();
  }

  void edge() {
    const uint64_t beat = top.m_axis_tdata | uint64_t(top.m_axis_tkeep) << 32 |
                          uint64_t(top.m_axis_tlast) << 63;
    if (was_stalled && !is_upset && !(top.m_axis_tvalid && beat == held))
      fail("it breaks AXI4-Stream: its output changed while stalled");
    was_stalled = top.m_axis_tvalid && !top.m_axis_tready && !top.rst, held = beat;
    memory.sample();
    cycle++;
    if (top.m_axis_tvalid && top.m_axis_tready) output.push_back(beat), last_output = cycle;
    top.clk = 1;
    top.eval();
  }

  // Address and data come apart, and the answer is kept waiting, as AXI4-Lite allows.
  uint64_t access(bool writes, uint64_t address, uint64_t data, uint64_t strobes) {
    uint64_t address_wait = random() % 3, data_wait = random() % 3;
    bool address_due = true, data_due = writes;
    for (uint64_t clock = 0; clock < 200; clock++) {
      const bool addresses = address_due && clock >= address_wait;
      top.s_axi_awvalid = addresses && writes, top.s_axi_arvalid = addresses && !writes;
      top.s_axi_awaddr = top.s_axi_araddr = addresses ? address : 0;
      top.s_axi_wvalid = data_due && clock >= data_wait;
      top.s_axi_wdata = top.s_axi_wvalid ? data : random(), top.s_axi_wstrb = strobes;
      top.s_axi_bready = top.s_axi_rready = random() % 2;
      settle();
      if (addresses && (writes ? top.s_axi_awready : top.s_axi_arready)) address_due = false;
      if (top.s_axi_wvalid && top.s_axi_wready) data_due = false;
      const bool answered = top.s_axi_bready && (writes ? top.s_axi_bvalid : top.s_axi_rvalid);
      const uint64_t answer = top.s_axi_rdata;
      edge();
      if (answered && !address_due && !data_due) return answer;
    }
    fail("its registers do not answer");
    return 0;
  }

  void reset(uint64_t clocks) {
    for (top.rst = 1; clocks--; edge()) settle();
    top.rst = 0;
  }

  // A beat has its marks above its 32 bits of data. Once all are fed, a payload that is silent and
  // says that it is idle is not waited for.
  void stream() {
    const uint64_t gap_percent = get(), stall_percent = get(), expected = get(), patience = get();
    const uint64_t drain_clocks = 256, start = cycle;  // time for a surplus beat to show
    const Words beats = get_words();
    for (uint64_t next = 0, idle = 0; output.size() <= expected + drain_clocks;) {
      if (!top.s_axis_tvalid && next < beats.size() && random() % 100 >= gap_percent) {
        const uint64_t beat = beats[next++];
        top.s_axis_tvalid = 1, top.s_axis_tdata = beat;
        top.s_axis_tuser = (beat >> 32 & 3) | (beat >> 33 & 4), top.s_axis_tlast = beat >> 34 & 1;
      }
      top.m_axis_tready = random() % 100 >= stall_percent;
      settle();
      const bool takes = top.s_axis_tvalid && top.s_axis_tready;
      edge();
      if (takes) top.s_axis_tvalid = 0;
      idle = takes || last_output == cycle || memory.is_busy() ? 0 : idle + 1;
      const bool is_fed = next == beats.size() && !top.s_axis_tvalid;
      if (is_fed && idle == drain_clocks && access(false, IDLE_ADDRESS, 0, 0) & IDLE_MASK) break;
      if (idle > (output.size() < expected ? patience : drain_clocks)) break;
    }
    give_output(start);
  }

  // A word for each of the sensor's clocks has `valid`, `frame` and `cloud` above its 32 bits of data.
  // Its period is in thousandths of the core's.
  void sense() {
    const uint64_t period = get(), blocked_from = get(), blocked_to = get(), patience = get();
    const uint64_t start = cycle;
    const Words pins = get_words();
    uint64_t next = 0;
    for (uint64_t idle = 0, due = period / 3; idle < patience;) {
      top.m_axis_tready = next < blocked_from || next >= blocked_to || next >= pins.size();
      for (; due < 1000 * (cycle - start + 1); due += period, next++) {
        const uint64_t word = next < pins.size() ? pins[next] : 0;
        top.sensor_data = word, top.sensor_valid = word >> 32 & 1;
        top.sensor_frame = word >> 33 & 1;
#ifdef TAKES_MASK
        top.sensor_cloud = word >> 34;
#endif
        for (int level : {0, 1}) top.sensor_clk = level, top.eval();
      }
      settle();
      edge();
      idle = next < pins.size() || last_output == cycle || memory.is_busy() ? 0 : idle + 1;
    }
    give_output(start);
  }

  void give_output(uint64_t start) {
    top.s_axis_tvalid = top.m_axis_tready = 0;
    output.push_back(last_output > start ? last_output - start : 0);
    put(output);
    output.clear();
  }
};

int main(int argc, char **argv) {
  const uint64_t seed = strtoull(argv[1], nullptr, 10);
  VerilatedContext context;
  context.commandArgs(argc, argv);
  context.randReset(2);  // nothing may rely on a register that has no initial value
  context.randSeed(seed + 1);
  RecordedTop top(&context);
  top.s_axis_tvalid = top.m_axis_tready = top.sensor_clk = top.sensor_frame = 0;
  top.s_axi_awvalid = top.s_axi_wvalid = top.s_axi_arvalid = 0;
  Bench bench{top, Memory(top, seed), std::mt19937_64(seed)};
  bench.reset(16);
  bench.is_upset = *context.commandArgsPlusMatch("upset_");
  bench.memory.is_strict = !bench.is_upset;
  for (uint64_t command; fread(&command, sizeof command, 1, stdin);) {
    if (command == READ) put({bench.access(false, get(), 0, 0)});
    if (command == WRITE) {
      const uint64_t address = get(), data = get(), strobes = get();
      put({bench.access(true, address, data, strobes)});
    }
    if (command == RESET) bench.reset(1), put({});
    if (command == STREAM) bench.stream();
    if (command == SENSE) bench.sense();
    if (command == IRQ) put({top.irq});
    if (command == MEMORY) {
      Memory &memory = bench.memory;
      memory.least_latency = get(), memory.most_latency = get(), memory.stall_percent = get();
      memory.failing_write = get(), memory.failing_read = get();
      put({memory.lowest_address, memory.end_address});
    }
  }
  top.final();
}
