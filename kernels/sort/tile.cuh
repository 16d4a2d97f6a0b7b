// Orders one tile of keys by one digit, in shared memory. The build defines THREADS and ITEMS.
//
// A key's place comes from an atomic add on its warp's counter for its digit. That is stable only if the
// lanes that meet at a counter are served in order, which NVIDIA's GPUs do and PTX does not promise. So
// each kernel checks the order that it got, and calls `repair` if it is wrong.

#include "key.cuh"

constexpr u32 kWarps = THREADS / 32;

// `job.items` is one less than a multiple of four. It is odd so that even runs start in different banks.
#define EACH_ITEM(i) \
  _Pragma("unroll") for (u32 i = 0; i < ITEMS; ++i) if (i % 4 == 3 && i >= job.items) break; else

// The start of shared memory. The tile's keys follow, and then their origins: where each was at first.
struct alignas(16) Shared {
  u32 counters[kWarps][kBins];
  u32 shifts[kBins];  // from a place in the tile to a place in the row
  u32 warp_sums[2][kBins / 32];
  u32 ticket, passes;
  u64 before_keys;  // the check reads this as the first key's neighbour, and ignores it
};
static_assert(sizeof(Shared) == THREADS * 32 + 1104, "src/ops/sort/plan.rs sizes shared memory by this");

extern __shared__ Shared shared_memory[];

// Where this thread's first key is in the tile. The others follow at steps of 32.
__device__ __forceinline__ u32 first_item(const Job& job) {
  return threadIdx.x / 32 * 32 * job.items + (threadIdx.x % 32 ^ job.lane_flip);
}

__device__ __forceinline__ void clear_own_counters(Shared& shared) {
#pragma unroll
  for (u32 bin = 0; bin < kBins; bin += 32) shared.counters[threadIdx.x / 32][bin + threadIdx.x % 32] = 0;
  __syncwarp();
}

// Counts this warp's digits, and returns whether they are all the same.
__device__ __forceinline__ bool count(Shared& shared, const Key (&keys)[ITEMS], const Job& job, u32 pass) {
  const u32 first = __shfl_sync(kAllLanes, digit_of(keys[0], job, pass), 0);
  u32 differences = 0;
  EACH_ITEM(i) {
    const u32 digit = digit_of(keys[i], job, pass);
    differences |= digit ^ first;
    atomicAdd(&shared.counters[threadIdx.x / 32][digit], 1);
  }
  return __all_sync(kAllLanes, differences == 0);
}

// A sum over the earlier bins is `earlier_lanes`, and after a barrier `earlier_warps`.
__device__ __forceinline__ u32 earlier_lanes(u32 value, u32* warp_sums) {
  u32 sum = value;
#pragma unroll
  for (u32 step = 1; step < 32; step *= 2) {
    const u32 other = __shfl_up_sync(kAllLanes, sum, step);
    if (threadIdx.x % 32 >= step) sum += other;
  }
  if (threadIdx.x % 32 == 31) warp_sums[threadIdx.x / 32] = sum;
  return sum - value;
}

__device__ __forceinline__ u32 earlier_warps(const u32* warp_sums) {
  u32 sum = 0;
#pragma unroll
  for (u32 warp = 0; warp < kBins / 32 - 1; ++warp) sum += warp < threadIdx.x / 32 ? warp_sums[warp] : 0;
  return sum;
}

// The tile's keys in this thread's bin.
__device__ __forceinline__ u32 bin_size(const Shared& shared) {
  u32 size = 0;
#pragma unroll
  for (u32 warp = 0; warp < kWarps; ++warp) size += shared.counters[warp][threadIdx.x];
  return size;
}

// Turns the counts of this thread's bin, which begins at `start`, into each warp's first place.
__device__ __forceinline__ void deal_places(Shared& shared, u32 start) {
#pragma unroll
  for (u32 warp = 0; warp < kWarps; ++warp) {
    const u32 size = shared.counters[warp][threadIdx.x];
    shared.counters[warp][threadIdx.x] = start;
    start += size;
  }
}

// Calls `put(item, place)` for each of this thread's keys.
template <class Put>
__device__ __forceinline__ void place_keys(
    Shared& shared, const Key (&keys)[ITEMS], const Job& job, u32 pass, bool all_same, Put put) {
  u32* next_places = shared.counters[threadIdx.x / 32];
  if (all_same) {
    // An atomic add would serve these lanes one at a time.
    const u32 first = next_places[digit_of(keys[0], job, pass)] + (threadIdx.x % 32 ^ job.lane_flip);
    EACH_ITEM(i) put(i, first + 32 * i);
    return;
  }
  // In fours, so that no add waits for the store before it.
#pragma unroll
  for (u32 end = 3; end <= ITEMS; end += 4) {
    if (end > job.items) break;
    const u32 begin = end == 3 ? 0 : end - 4;
    u32 places[4];
#pragma unroll
    for (u32 i = begin; i < end; ++i) places[i % 4] = atomicAdd(next_places + digit_of(keys[i], job, pass), 1);
#pragma unroll
    for (u32 i = begin; i < end; ++i) put(i, places[i % 4]);
  }
}

// The digits that the passes up to `pass` have put in order.
__device__ __forceinline__ Key sorted_digits(Key key, const Job& job, u32 pass) {
  return rank_of(key, job) << 8 * (KEY_BYTES - 1 - pass);
}

// Sorts neighbours until `is_misplaced(place)` holds for none. It takes a round for each place that a key
// is out by, which is less than a warp's width. `origins` may be null.
template <class IsMisplaced>
__device__ __forceinline__ void repair(Key* keys, u16* origins, u32 len, IsMisplaced is_misplaced) {
  for (u32 round = 0, quiet_rounds = 0; quiet_rounds < 2; ++round) {
    bool swapped = false;
#pragma unroll 1
    for (u32 place = 1 + 2 * threadIdx.x + round % 2; place < len; place += 2 * THREADS) {
      if (!is_misplaced(place)) continue;
      swapped = true;
      const Key key = keys[place];
      keys[place] = keys[place - 1], keys[place - 1] = key;
      if (!origins) continue;
      const u16 origin = origins[place];
      origins[place] = origins[place - 1], origins[place - 1] = origin;
    }
    quiet_rounds = __syncthreads_or(swapped) ? 0 : quiet_rounds + 1;
  }
}
