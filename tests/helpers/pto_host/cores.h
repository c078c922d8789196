// An AI core as a host thread: its memories, its identity and its cross-core flags.
// Instructions run in program order, so the flags between pipes are only checked to be balanced.
#pragma once
#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <type_traits>
#include <unistd.h>

#define __global__
#define __gm__
#define REQUIRE(holds) ((holds) ? void() : (fprintf(stderr, "%s: %s\n", __func__, #holds), abort()))

using half = _Float16;
struct bfloat16_t { uint16_t bits; };
enum pipe_t { PIPE_S, PIPE_V, PIPE_M, PIPE_MTE1, PIPE_MTE2, PIPE_MTE3, PIPE_FIX, PIPE_ALL };
enum event_t { EVENT_ID0, EVENT_ID1, EVENT_ID2, EVENT_ID3, EVENT_ID4, EVENT_ID5, EVENT_ID6, EVENT_ID7 };
enum cache_line_t { SINGLE_CACHE_LINE };
constexpr int64_t CAPACITY[] = {192 << 10, 512 << 10, 64 << 10, 64 << 10, 128 << 10};  // UB, L1, L0A, L0B, L0C

struct Core {
  int block, blocks, number;  // 0 is the Cube core, 1 and 2 the Vector cores
  bool mixed, has_ffts;
  std::atomic<int> *sets;  // by block, core, mode and flag: how often each was set
  uint8_t *memory[5];
  int waits[3][16], mode[16];
  bool events[8][8][8];
};
static thread_local Core core;

extern "C" void enter_core(int block, int blocks, int number, int mixed, std::atomic<int> *sets) {
  core = Core{block, blocks, number, bool(mixed), false, sets};
  for (int space = 0; space < 5; ++space)
    memset(core.memory[space] = (uint8_t *)malloc(CAPACITY[space]), 0xFF, CAPACITY[space]);
}
extern "C" void leave_core() {
  for (int event = 0; event < 8 * 8 * 8; ++event) REQUIRE(!(&core.events[0][0][0])[event]);
  for (auto *memory : core.memory) free(memory);
}

inline uint32_t get_block_idx() { return core.block; }
inline int get_block_num() { return core.blocks; }
inline int get_subblockid() { return core.number == 2; }
inline int get_subblockdim() { return core.mixed && core.number ? 2 : 1; }
inline void set_flag(pipe_t from, pipe_t to, event_t id) {
  REQUIRE(!core.events[from][to][id]);
  core.events[from][to][id] = true;
}
inline void wait_flag(pipe_t from, pipe_t to, event_t id) {
  REQUIRE(core.events[from][to][id]);
  core.events[from][to][id] = false;
}
inline void pipe_barrier(pipe_t) {}
inline void dcci(void *, int) {}
inline void set_ffts_base_addr(uint64_t address) { core.has_ffts = address != 0; }

inline std::atomic<int> &sets_of(int block, int number, int mode, int flag) {
  return core.sets[((block * 3 + number) * 3 + mode) * 16 + flag];
}
inline void ffts_cross_core_sync(pipe_t, int64_t message) {
  const int mode = message >> 4 & 3, flag = message >> 8;
  REQUIRE(core.has_ffts && (message & 15) == 1 && flag < 16);
  core.mode[flag] = mode == 2 ? 0 : mode + 1;
  ++sets_of(core.block, core.number, mode, flag);
}
// Mode 0 is a barrier of all cores of a kind, 1 of a block's Vector cores; 2 goes to the other kind.
inline void wait_flag_dev(int64_t flag) {
  const int mode = core.mode[flag] ? core.mode[flag] - 1 : 2, turn = ++core.waits[mode][flag];
  const bool for_cube = (mode == 2) == (core.number != 0);
  for (int block = mode ? core.block : 0; block < (mode ? core.block + 1 : core.blocks); ++block)
    for (int other = !for_cube; other <= (for_cube ? 0 : 1 + core.mixed); ++other)
      while (sets_of(block, other, mode, flag) < turn) usleep(200);
  core.mode[flag] = 0;
}
