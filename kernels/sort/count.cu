// The histogram of every digit of every row, in one read. It also clears the look-back table.

#include "key.cuh"

constexpr u32 kStep = THREADS * ITEMS;

extern "C" __global__ __launch_bounds__(THREADS) void sort_count(
    const Key* keys, Control* control, u32* status, Job job, u32 row_blocks) {
  // Column c, a bank of its own, counts digit c % KEY_BYTES. The lanes of a warp start on different
  // digits and so always meet different columns, whatever the keys are.
  __shared__ u32 counts[kBins][32];
  const u32 row = blockIdx.x / row_blocks, block = blockIdx.x % row_blocks, lane = threadIdx.x % 32;
  keys += u64(row) * job.row_len;
  status += u64(row) * job.row_tiles * kBins;

  const Key first = rank_of(keys[0], job);
#pragma unroll 1
  for (u32 i = block * THREADS + threadIdx.x; i < job.row_tiles * kBins; i += row_blocks * THREADS) status[i] = 0;
  for (u32 i = threadIdx.x; i < kBins * 32; i += THREADS) counts[i / 32][i % 32] = 0;
  __syncthreads();

  Key varying = 0;
  const auto count = [&](Key key) {
    const Key rank = rank_of(key, job);
    varying |= rank ^ first;
#pragma unroll
    for (u32 turn = 0; turn < KEY_BYTES; ++turn) {
      const u32 column = lane ^ turn;
      atomicAdd(&counts[byte_of(rank, column % KEY_BYTES)][column], 1);
    }
  };
  // From the end, so that the first pass finds its first tiles in the cache.
  for (int step = (job.row_len - 1) / kStep - block; step >= 0; step -= row_blocks) {
    const Key* from = keys + step * kStep;
    const u32 left = job.row_len - step * kStep;
    if (left >= kStep) {
      Key loaded[ITEMS];
#pragma unroll
      for (u32 i = 0; i < ITEMS; ++i) loaded[i] = (from + threadIdx.x)[i * THREADS];
#pragma unroll
      for (u32 i = 0; i < ITEMS; ++i) count(loaded[i]);
    } else {
#pragma unroll 4
      for (u32 i = threadIdx.x; i < left; i += THREADS) count(from[i]);
    }
  }

  u32 places = 0;
  for (u32 place = 0; place < KEY_BYTES; ++place) {
    if (__syncthreads_or(byte_of(varying, place))) places |= 1 << place;
  }
  if (threadIdx.x == 0) atomicOr(&control->varying, places);
  u32* histograms = reinterpret_cast<u32*>(control + 1) + u64(row) * KEY_BYTES * kBins;
#pragma unroll 1
  for (u32 i = threadIdx.x; i < KEY_BYTES * kBins; i += THREADS) {
    const u32 place = i / kBins, bin = i % kBins;
    u32 sum = 0;
    for (u32 copy = 0; copy < 32 / KEY_BYTES; ++copy) sum += counts[bin][((copy + bin) * KEY_BYTES + place) % 32];
    if (sum) atomicAdd(histograms + i, sum);
  }
}
