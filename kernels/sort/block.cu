// Sorts rows that fit in shared memory, one to a block, with a single read and a single write.

#include "tile.cuh"

template <class Value>
__device__ __forceinline__ void permute(Value* values, const u32 (&origins)[ITEMS], const Job& job) {
  values += u64(blockIdx.x) * job.row_len;
  const u32 first = first_item(job);
  Value held[ITEMS];
  EACH_ITEM(i) if (first + 32 * i < job.row_len) held[i] = values[origins[i]];
  __syncthreads();
  EACH_ITEM(i) if (first + 32 * i < job.row_len) values[first + 32 * i] = held[i];
}

extern "C" __global__ __launch_bounds__(THREADS, RESIDENT) void sort_block(
    Key* keys, void* values, Job job, u32 value_bytes) {
  const u32 thread = threadIdx.x, tile_len = THREADS * job.items, first = first_item(job);
  Shared& shared = shared_memory[0];
  Key* tile_keys = reinterpret_cast<Key*>(shared_memory + 1);
  u16* tile_origins = reinterpret_cast<u16*>(tile_keys + tile_len);
  keys += u64(blockIdx.x) * job.row_len;

  Key held[ITEMS];
  u32 origins[ITEMS];
  const Key first_rank = rank_of(keys[0], job);
  EACH_ITEM(i) {
    origins[i] = first + 32 * i;
    held[i] = origins[i] < job.row_len ? (keys + first)[32 * i] : last_key(job);
  }
  Key varying = 0;
  EACH_ITEM(i) if (origins[i] < job.row_len) varying |= rank_of(held[i], job) ^ first_rank;

#pragma unroll 1
  for (u32 pass = 0; pass < KEY_BYTES; ++pass) {
    if (!__syncthreads_or(byte_of(varying, pass))) continue;
    clear_own_counters(shared);
    const bool all_same = count(shared, held, job, pass);
    __syncthreads();
    u32 start;
    if (thread < kBins) start = earlier_lanes(bin_size(shared), shared.warp_sums[0]);
    __syncthreads();
    if (thread < kBins) deal_places(shared, start + earlier_warps(shared.warp_sums[0]));
    __syncthreads();
    place_keys(shared, held, job, pass, all_same, [&](u32 item, u32 place) {
      tile_keys[place] = held[item];
      tile_origins[place] = origins[item];
    });
    __syncthreads();

    const auto is_misplaced = [&](u32 place) -> bool {
      const Key previous = sorted_digits((tile_keys + place)[-1], job, pass);
      const Key own = sorted_digits(tile_keys[place], job, pass);
      return (previous > own) | ((previous == own) & ((tile_origins + place)[-1] > tile_origins[place]));
    };
#pragma unroll 1
    for (;;) {
      bool needs_repair = false;
      EACH_ITEM(i) {
        const u32 place = first + 32 * i;
        held[i] = tile_keys[place], origins[i] = tile_origins[place];
        needs_repair |= (i > 0 || first > 0) & is_misplaced(place);
      }
      if (!__syncthreads_or(needs_repair)) break;
      repair(tile_keys, tile_origins, tile_len, is_misplaced);
    }
  }

  EACH_ITEM(i) if (first + 32 * i < job.row_len) (keys + first)[32 * i] = held[i];
  if (value_bytes == 4) permute(static_cast<u32*>(values), origins, job);
  if (value_bytes == 8) permute(static_cast<u64*>(values), origins, job);
}
