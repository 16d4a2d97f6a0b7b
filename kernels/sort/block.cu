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
  const u32 thread = threadIdx.x, first = first_item(job);
  Shared& shared = shared_memory[0];
  Key* tile_keys = reinterpret_cast<Key*>(shared_memory + 1);
  u16* tile_origins = reinterpret_cast<u16*>(tile_keys + THREADS * job.items);
  keys += u64(blockIdx.x) * job.row_len;

  // Equal integers with no values cannot be told apart, so their order needs no origins to check it.
  const bool has_origins = FLOAT_KEYS || value_bytes > 0;
  // The warps that would hold nothing but filling only keep the barriers.
  const u32 warp_len = 32 * job.items, tile_len = (job.row_len + warp_len - 1) / warp_len * warp_len;
  const bool has_keys = first < tile_len;

  Key held[ITEMS];
  u32 origins[ITEMS];
  const Key first_rank = rank_of(keys[0], job);
  EACH_ITEM(i) {
    origins[i] = first + 32 * i;
    held[i] = origins[i] < job.row_len ? (keys + first)[32 * i] : last_key(job);
  }
  Key differences = 0, varying = 0;
  EACH_ITEM(i) if (origins[i] < job.row_len) differences |= rank_of(held[i], job) ^ first_rank;
#pragma unroll
  for (u32 pass = 0; pass < KEY_BYTES; ++pass) {
    if (__syncthreads_or(byte_of(differences, pass))) varying |= Key(255) << 8 * pass;
  }

  // The digits that are in order. Those that need no pass tell the filling from any key that differs from it.
  Key sorted = ~varying;
#pragma unroll 1
  for (u32 pass = 0; pass < KEY_BYTES; ++pass) {
    if (!byte_of(varying, pass)) continue;
    sorted |= Key(255) << 8 * pass;
    clear_own_counters(shared);
    const bool all_same = has_keys && count(shared, held, job, pass);
    __syncthreads();
    u32 start;
    if (thread < kBins) start = earlier_lanes(bin_size(shared), shared.warp_sums[0]);
    __syncthreads();
    if (thread < kBins) deal_places(shared, start + earlier_warps(shared.warp_sums[0]));
    __syncthreads();
    if (has_keys) {
      place_keys(shared, held, job, pass, all_same, [&](u32 item, u32 place) {
        tile_keys[place] = held[item];
        if (has_origins) tile_origins[place] = origins[item];
      });
    }
    __syncthreads();

    const auto is_misplaced = [&](u32 place) -> bool {
      const Key previous = rank_of((tile_keys + place)[-1], job) & sorted, own = rank_of(tile_keys[place], job) & sorted;
      const bool came_later = has_origins && (tile_origins + place)[-1] > tile_origins[place];
      return (previous > own) | ((previous == own) & came_later);
    };
#pragma unroll 1
    for (;;) {
      bool needs_repair = false;
      if (has_keys) {
        EACH_ITEM(i) {
          const u32 place = first + 32 * i;
          held[i] = tile_keys[place];
          if (has_origins) origins[i] = tile_origins[place];
          needs_repair |= (i > 0 || first > 0) & is_misplaced(place);
        }
      }
      if (!__syncthreads_or(needs_repair)) break;
      repair(tile_keys, has_origins ? tile_origins : nullptr, tile_len, is_misplaced);
    }
  }

  EACH_ITEM(i) if (first + 32 * i < job.row_len) (keys + first)[32 * i] = held[i];
  if (value_bytes == 4) permute(static_cast<u32*>(values), origins, job);
  if (value_bytes == 8) permute(static_cast<u64*>(values), origins, job);
}
