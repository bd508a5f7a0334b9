// nvcc: -arch=sm_90a -lcuda
// What the manual leaves open: im2col in 3 and 5 dimensions, im2col stores, interleaving with stores, swizzles and
// im2col, rarer reductions, and the copies that fault. Each case that may fault runs in a process of its own.
// Recorded on an H200, whose faults are cudaErrorIllegalInstruction, but for the misaligned shared address.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cuda.h>
#include <sys/wait.h>
#include <unistd.h>
#include <vector>

enum { WORDS = 8192, TILE_WORDS = 256, UNTOUCHED = 0xeeee };
enum Op { LOAD2, LOAD3, IM2COL3, IM2COL4, IM2COL5, STORE2, STORE3, SCATTER4, ADD4, ADD2, MIN2, XOR2, INC2 };

struct Copy {
  Op op;
  int at[5];
  unsigned short offsets[3];
  int bytes, shared_offset;
};

#define COPY(TEXT)                                                                                                  \
  asm volatile(TEXT ::"r"(to), "l"(&map), "r"(gate), "r"(c.at[0]), "r"(c.at[1]), "r"(c.at[2]), "r"(c.at[3]),        \
               "r"(c.at[4]), "h"(c.offsets[0]), "h"(c.offsets[1]), "h"(c.offsets[2])                                \
               : "memory");                                                                                         \
  break
#define LOAD(MODE, REST) COPY("cp.async.bulk.tensor." MODE ".shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, " REST ";")
#define STORE(OP, MODE, AT) COPY(OP ".async.bulk.tensor." MODE ".bulk_group [%1, {" AT "}], [%0];")
#define OUT ".global.shared::cta"

// The word after the tile says whether a load completed with that many bytes.
__global__ void copy(const __grid_constant__ CUtensorMap map, Copy c, uint32_t* out) {
  __shared__ alignas(1024) uint32_t tile[TILE_WORDS];
  __shared__ uint64_t barrier;
  unsigned to = __cvta_generic_to_shared(tile) + c.shared_offset, gate = __cvta_generic_to_shared(&barrier), done = 0;
  for (int i = 0; i < TILE_WORDS; i++) tile[i] = c.op < STORE2 ? UNTOUCHED : 0x3f801801 + (i << 16);
  asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" ::"r"(gate) : "memory");
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(gate), "r"(c.bytes) : "memory");
  switch (c.op) {
    case LOAD2: LOAD("2d", "{%3, %4}], [%2]");
    case LOAD3: LOAD("3d", "{%3, %4, %5}], [%2]");
    case IM2COL3: LOAD("3d.im2col", "{%3, %4, %5}], [%2], {%8}");
    case IM2COL4: LOAD("4d.im2col", "{%3, %4, %5, %6}], [%2], {%8, %9}");
    case IM2COL5: LOAD("5d.im2col", "{%3, %4, %5, %6, %7}], [%2], {%8, %9, %10}");
    case STORE2: STORE("cp", "2d" OUT, "%3, %4");
    case STORE3: STORE("cp", "3d" OUT, "%3, %4, %5");
    case SCATTER4: STORE("cp", "4d" OUT ".im2col_no_offs", "%3, %4, %5, %6");
    case ADD4: STORE("cp.reduce", "4d" OUT ".add.im2col_no_offs", "%3, %4, %5, %6");
    case ADD2: STORE("cp.reduce", "2d" OUT ".add", "%3, %4");
    case MIN2: STORE("cp.reduce", "2d" OUT ".min", "%3, %4");
    case XOR2: STORE("cp.reduce", "2d" OUT ".xor", "%3, %4");
    case INC2: STORE("cp.reduce", "2d" OUT ".inc", "%3, %4");
  }
  asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");
  for (int tries = 0; tries < 1000 && !done; tries++)
    asm volatile("{ .reg .pred p; nanosleep.u32 1000; mbarrier.test_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
                 : "=r"(done) : "r"(gate) : "memory");
  for (int i = 0; i < TILE_WORDS; i++) out[i] = tile[i];
  out[TILE_WORDS] = done;
}

// With `lower`, an im2col map, whose box is the channels and the pixels.
struct Map {
  int type;
  std::vector<cuuint64_t> dims, strides;
  std::vector<cuuint32_t> box, steps = {1, 1, 1, 1, 1};
  int interleave = 0, swizzle = 0;
  std::vector<int> lower = {}, upper = {};
};

// A word of the tensor is its index. Prints the ends of each 16 bytes that the copy changed.
static void show(const char* what, const Map& m, Copy c) {
  std::vector<uint32_t> words(WORDS + TILE_WORDS + 1);
  for (int i = 0; i < WORDS; i++) words[i] = i;
  uint32_t* memory;
  cudaMalloc(&memory, 4 * words.size());
  cudaMemcpy(memory, words.data(), 4 * words.size(), cudaMemcpyHostToDevice);
  CUtensorMap map;
  auto type = (CUtensorMapDataType)m.type;
  auto interleave = (CUtensorMapInterleave)m.interleave;
  auto swizzle = (CUtensorMapSwizzle)m.swizzle;
  CUresult result = m.lower.empty()
      ? cuTensorMapEncodeTiled(&map, type, m.dims.size(), memory, m.dims.data(), m.strides.data(), m.box.data(),
                               m.steps.data(), interleave, swizzle, {}, {})
      : cuTensorMapEncodeIm2col(&map, type, m.dims.size(), memory, m.dims.data(), m.strides.data(), m.lower.data(),
                                m.upper.data(), m.box[0], m.box[1], m.steps.data(), interleave, swizzle, {}, {});
  printf("%s:", what);
  if (result) return (void)printf(" refused\n");
  copy<<<1, 1>>>(map, c, memory + WORDS);
  if (cudaMemcpy(words.data(), memory, 4 * words.size(), cudaMemcpyDeviceToHost)) return (void)printf(" faults\n");
  for (uint32_t i = 0; i < WORDS; i += 4)
    if (words[i] != i || words[i + 3] != i + 3) printf(" [%x] %x..%x", i, words[i], words[i + 3]);
  for (int i = 0; i < TILE_WORDS && c.op < STORE2; i += 4)
    if (words[WORDS + i] != UNTOUCHED) printf(" [%x] %x..%x", i, words[WORDS + i], words[WORDS + i + 3]);
  printf(words.back() ? "\n" : " (incomplete)\n");
}

static void apart(const char* what, const Map& m, Copy c) {
  if (fork() == 0) {
    show(what, m, c);
    exit(0);
  }
  wait(nullptr);
}

int main() {
  setvbuf(stdout, nullptr, _IOLBF, 0);
  enum { U16 = 1, U32, S32, U64, S64, F16, F32, F64, BF16, F32_FTZ, TF32 };
  auto plane = [](int type) { return Map{type, {16, 8}, {256}, {4, 2}}; };
  Map images{U32, {4, 4, 3, 4}, {64, 1024, 4096}, {4, 10}, {1, 1, 1, 1}, 0, 0, {0, 0}, {0, 0}}, padded = images;
  padded.lower = {-1, -1};
  apart("box at 4 bytes", plane(U32), {LOAD2, {1, 0}, {}, 32});
  apart("shared address at 16 bytes", plane(U32), {LOAD2, {}, {}, 32, 16});
  apart("3d copy of a 2d map", plane(U32), {LOAD3, {}, {}, 32});
  apart("store above the tensor", plane(U32), {STORE2, {0, -1}});
  apart("tiled copy of an im2col map", {U32, {4, 4, 3}, {64, 1024}, {4, 2}, {1, 1, 1}, 0, 0, {0}, {0}}, {LOAD3, {}, {}, 32});
  apart("im2col from left of the corner", images, {IM2COL4, {0, -2, 0, 0}, {}, 160});
  apart("im2col store with padding", padded, {SCATTER4, {0, 2, 0, 0}});
  apart("min of f32", plane(F32), {MIN2});
  apart("xor of f32", plane(F32), {XOR2});
  apart("xor of s64", plane(S64), {XOR2});
  apart("add of s64", plane(S64), {ADD2});
  apart("add of f64", plane(F64), {ADD2});
  apart("add of tf32", plane(TF32), {ADD2});
  apart("inc of s32", plane(S32), {INC2});
  apart("interleaved im2col", {U16, {4, 3, 2, 3}, {256, 1024, 4096}, {8, 16}, {1, 1, 1, 1}, 1, 0, {0, 0}, {0, -1}},
        {IM2COL4, {1, 0, 1, 0}, {1, 1}, 256});

  show("store of tf32", plane(TF32), {STORE2, {4, 1}});
  show("im2col in 3d", {U32, {4, 5, 3}, {64, 1024}, {4, 9}, {1, 2, 1}, 0, 0, {-1}, {1}}, {IM2COL3, {0, 1, 0}, {1}, 144});
  show("im2col in 5d", {U32, {4, 3, 3, 2, 2}, {64, 256, 1024, 4096}, {4, 14}, {1, 1, 1, 1, 1}, 0, 0, {0, -1, 0}, {-1, -2, 0}},
       {IM2COL5, {0, 1, 0, 0, 0}, {1, 0, 1}, 224});
  show("im2col store", images, {SCATTER4, {0, 1, 1, 0}});
  show("im2col add", images, {ADD4, {0, 1, 2, 3}});
  images.steps = {1, 3, 2, 2};
  show("im2col with a stride over images", images, {IM2COL4, {}, {}, 160});
  show("interleaved store", {U16, {6, 4, 3}, {256, 4096}, {8, 2, 2}, {1, 1, 1}, 1}, {STORE3, {1, 1, 1}});
  show("interleaved with a swizzle", {U16, {16, 4, 3}, {256, 4096}, {8, 1, 2}, {1, 1, 1}, 1, 2}, {LOAD3, {}, {}, 256});
  show("box of 229 KB", {U32, {256, 256}, {1024}, {256, 229}}, {(Op)99});
  show("box of 228 KB", {U32, {256, 256}, {1024}, {256, 228}}, {(Op)99});
  show("box of 256 KB, strided", {U32, {256, 256}, {1024}, {256, 256}, {1, 2}}, {(Op)99});
  show("box of 256 KB, strided within rows", {U32, {256, 256}, {1024}, {256, 256}, {2, 1}}, {(Op)99});
}
