// A memory behind a design's m_axi ports, for Verilator. It checks the protocol as it goes.
#pragma once
#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <random>
#include <unordered_map>
#include <utility>

// On each clock, call drive() before the design settles, and sample() before the edge.
template <class Top>
class AxiMemory {
 public:
  // Each burst is answered up to `most_latency` clocks late, and each channel pauses at random.
  uint64_t least_latency = 0, most_latency = 0, stall_percent = 0;
  // These count down with each burst, and the one that takes them to 0 gets an error.
  uint64_t failing_write = 0, failing_read = 0;
  bool is_strict = true;  // an upset may change a waiting beat, or read where nothing was written
  uint64_t lowest_address = UINT64_MAX, end_address = 0;  // of all that was written

  AxiMemory(Top &top, uint64_t seed) : top(top), random(seed) {}

  // Whether it owes an answer. A write that lacks its words waits for the design.
  bool is_busy() const { return !(responses.empty() && reads.empty()); }

  void drive() {
    top.m_axi_awready = goes(), top.m_axi_wready = goes(), top.m_axi_arready = goes();
    top.m_axi_bid = top.m_axi_rid = 0;
    if (!offers_response) {
      offers_response = is_due(responses) && goes();
      top.m_axi_bresp = offers_response ? response(responses.front().fails) : random() % 4;
    }
    if (!offers_word) {
      offers_word = is_due(reads) && goes();
      if (offers_word) offer_word(reads.front());
      else put_word(junk()), top.m_axi_rresp = random() % 4, top.m_axi_rlast = random() % 2;
    }
    top.m_axi_bvalid = offers_response, top.m_axi_rvalid = offers_word;
  }

  void sample() {
    clock++;
    if (top.rst) return forget_bursts();
    Word word;
    memcpy(word.data(), &top.m_axi_wdata, WORD_BYTES);
    const Request written{top.m_axi_awaddr, top.m_axi_awlen};
    const Request read{top.m_axi_araddr, top.m_axi_arlen};
    if (write_address.moves(top.m_axi_awvalid, top.m_axi_awready, written, is_strict))
      writes.push_back(burst(written, top.m_axi_awsize, top.m_axi_awburst, failing_write));
    if (read_address.moves(top.m_axi_arvalid, top.m_axi_arready, read, is_strict))
      reads.push_back(burst(read, top.m_axi_arsize, top.m_axi_arburst, failing_read));
    if (write_data.moves(top.m_axi_wvalid, top.m_axi_wready, {word, top.m_axi_wlast}, is_strict)) {
      require(top.m_axi_wstrb == (1ull << WORD_BYTES) - 1, "it writes part of a word");
      unplaced.push_back(write_data.held);
    }
    place_words();
    if (offers_response && top.m_axi_bready) commit(), offers_response = false;
    if (offers_word && top.m_axi_rready) {
      offers_word = false;
      if (++reads.front().done == reads.front().words) reads.pop_front();
    }
  }

 private:
  static constexpr uint64_t WORD_BYTES = sizeof(std::declval<Top>().m_axi_wdata), PAGE_BYTES = 4096;
  using Word = std::array<uint8_t, WORD_BYTES>;
  using Request = std::pair<uint64_t, uint64_t>;  // an address and AxLEN

  struct Burst {
    uint64_t address, words, due, done;
    bool fails;
    uint64_t failing_word;
  };

  template <class Beat>
  struct Channel {
    Beat held;
    bool is_stalled = false;

    bool moves(bool valid, bool ready, Beat beat, bool is_strict) {
      require(!is_stalled || (valid && (beat == held || !is_strict)), "a beat changed while it was stalled");
      held = beat, is_stalled = valid && !ready;
      return valid && ready;
    }
  };

  Top &top;
  std::mt19937_64 random;
  uint64_t clock = 0;
  std::unordered_map<uint64_t, Word> contents;
  std::deque<Burst> writes, responses, reads;
  std::deque<std::pair<Word, bool>> unplaced;  // words may come before their address
  std::deque<Word> uncommitted;                // no read sees a write before its response
  Channel<Request> write_address, read_address;
  Channel<std::pair<Word, bool>> write_data;
  bool offers_response = false, offers_word = false;

  static void require(bool holds, const char *fault) {
    if (holds) return;
    fprintf(stderr, "it breaks the rules of its memory port: %s\n", fault);
    exit(1);
  }

  bool goes() { return !stall_percent || random() % 100 >= stall_percent; }
  bool is_due(const std::deque<Burst> &queue) { return !queue.empty() && queue.front().due <= clock; }
  int response(bool fails) { return fails ? 2 + random() % 2 : 0; }  // SLVERR or DECERR
  void put_word(const Word &word) { memcpy(&top.m_axi_rdata, word.data(), WORD_BYTES); }

  uint64_t answer_time() {
    return clock + least_latency + random() % (std::max(most_latency, least_latency) - least_latency + 1);
  }

  Word junk() {
    Word word;
    word.fill(random());
    return word;
  }

  Burst burst(Request request, uint64_t size, uint64_t kind, uint64_t &failing) {
    const uint64_t address = request.first, words = request.second + 1;
    require(1u << size == WORD_BYTES && kind == 1, "a burst is not INCR, in whole words");
    require(address % WORD_BYTES == 0, "an address is not aligned");
    require(address % PAGE_BYTES + words * WORD_BYTES <= PAGE_BYTES, "a burst crosses 4 kB");
    return {address, words, answer_time(), 0, failing && --failing == 0, random() % words};
  }

  void place_words() {
    for (; !writes.empty() && !unplaced.empty(); unplaced.pop_front()) {
      Burst &write = writes.front();
      uncommitted.push_back(write.fails ? junk() : unplaced.front().first);
      const bool ends = ++write.done == write.words;
      require(unplaced.front().second == ends, "WLAST is not on a burst's last word");
      if (ends) write.due = answer_time(), responses.push_back(write), writes.pop_front();
    }
  }

  void commit() {
    const Burst &write = responses.front();
    for (uint64_t index = 0; index < write.words; index++, uncommitted.pop_front())
      contents[write.address + index * WORD_BYTES] = uncommitted.front();
    lowest_address = std::min(lowest_address, write.address);
    end_address = std::max(end_address, write.address + write.words * WORD_BYTES);
    responses.pop_front();
  }

  void offer_word(const Burst &read) {
    const auto found = contents.find(read.address + read.done * WORD_BYTES);
    const bool is_written = found != contents.end();
    require(is_written || !is_strict, "it reads what it never wrote");  // DRAM with ECC would fail
    const bool fails = read.fails && read.done == read.failing_word;
    put_word(fails || !is_written ? junk() : found->second);
    top.m_axi_rresp = response(fails), top.m_axi_rlast = read.done + 1 == read.words;
  }

  void forget_bursts() {
    writes.clear(), responses.clear(), reads.clear(), unplaced.clear(), uncommitted.clear();
    write_address.is_stalled = read_address.is_stalled = write_data.is_stalled = false;
    offers_response = offers_word = false;
  }
};
