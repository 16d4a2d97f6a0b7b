// One pass of Onesweep (Adinets and Merrill, arXiv 2206.01784): each block orders a tile by one digit,
// learns from the tiles before it where each bin goes, and writes the bins out as runs.
//
// Short runs waste the cache's bandwidth, so tiles are as large as will fit: the values wait in registers,
// and go through the keys' shared memory after them.

#include "tile.cuh"

typedef WordOf<VALUE_BYTES>::Type Value;
constexpr u32 kWidestBytes = VALUE_BYTES > KEY_BYTES ? VALUE_BYTES : KEY_BYTES;

// Equal integers with no values cannot be told apart, so their order needs no origins to check it.
constexpr bool kHasOrigins = VALUE_BYTES > 0 || FLOAT_KEYS;

// An entry of the look-back is a turn bit, which flips with each pass that runs, and a count: of the tile's
// own keys in the bin or, from kTotal up, of all the row's keys before the end of those.
constexpr u32 kTurn = 1u << 31;
constexpr u32 kTotal = 1u << 16;
static_assert(THREADS * ITEMS < kTotal, "a tile's count must not look like a total");

// The row's keys that go before this tile's, in the bin that `entry` belongs to.
__device__ __forceinline__ u32 look_back(const volatile u32* entry, int earlier_tiles, u32 turn) {
  constexpr int kInFlight = 4;
  u32 sum = 0;
  for (;;) {
    u32 words[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) words[i] = i < earlier_tiles ? entry[-(i + 1) * int(kBins)] ^ turn : kTurn;
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (words[i] & kTurn) break;
      sum += words[i];
      if (words[i] >= kTotal) return sum - kTotal;
      entry -= kBins, --earlier_tiles;
    }
  }
}

__device__ __forceinline__ void prefetch(const Value* values, u32 len) {
  constexpr u32 kLine = 128 / sizeof(Value);
#pragma unroll 1
  for (u32 i = threadIdx.x * kLine; i < len; i += THREADS * kLine) {
    asm volatile("{ .reg .u64 a; cvta.to.global.u64 a, %0; prefetch.global.L2 [a]; }" ::"l"(values + i));
  }
}

// With an `if`, the compiler moves each store's loads inside its branch, where they cannot overlap.
#define STORE_IF(bits) \
  "{ .reg .pred p; .reg .u64 a; setp.ne.u32 p, %0, 0; cvta.to.global.u64 a, %1; @p st.global.b" #bits " [a], %2; }"

__device__ __forceinline__ void store_if(bool wanted, u32* to, u32 word) {
  asm volatile(STORE_IF(32)::"r"(u32(wanted)), "l"(to), "r"(word));
}

__device__ __forceinline__ void store_if(bool wanted, u64* to, u64 word) {
  asm volatile(STORE_IF(64)::"r"(u32(wanted)), "l"(to), "l"(word));
}

extern "C" __global__ __launch_bounds__(THREADS, RESIDENT) void sort_sweep(
    Key* keys, Key* spare_keys, Value* values, Value* spare_values, Control* control, u32* status, Job job, u32 pass) {
  const u32 thread = threadIdx.x, tile_len = THREADS * job.items;
  Shared& shared = shared_memory[0];
  Key* tile_keys = reinterpret_cast<Key*>(shared_memory + 1);
  Value* tile_values = reinterpret_cast<Value*>(shared_memory + 1);
  u16* origins = reinterpret_cast<u16*>(shared_memory + 1) + tile_len * (kWidestBytes / 2);

  if (thread == 0) {
    const u32 varying = control->varying;
    // Tickets go out in the order that blocks start, so a block waits only for others that are running.
    shared.ticket = atomicAdd(&control->tickets[pass], 1);
    // A constant digit needs no pass, but an odd number of passes would end in the spare.
    shared.passes = __popc(varying) % 2 ? varying | (varying + 1) : varying;
  }
  clear_own_counters(shared);
  __syncthreads();
  if (!(shared.passes >> pass & 1)) return;

  const bool is_odd = __popc(shared.passes & ((1 << pass) - 1)) % 2;
  const u32 turn = is_odd ? 0 : kTurn;
  const u32 row = shared.ticket / job.row_tiles, tile = shared.ticket % job.row_tiles;
  const u32 len = min(tile_len, job.row_len - tile * tile_len);
  const u64 row_start = u64(row) * job.row_len, tile_start = row_start + tile * tile_len;
  const u32 first = first_item(job);
  volatile u32* entry = status + u64(shared.ticket) * kBins + thread;

  // The filling is counted too, but only in a row's last tile, which no other looks back at.
  Key held[ITEMS];
  const Key* keys_in = (is_odd ? spare_keys : keys) + tile_start + first;
  EACH_ITEM(i) held[i] = int(32 * i) < int(len - first) ? keys_in[32 * i] : last_key(job);
  const bool all_same = count(shared, held, job, pass);
  __syncthreads();

  u32 size, start, before;
  if (thread < kBins) {
    size = bin_size(shared);
    if (tile > 0) *entry = turn | size;
    start = earlier_lanes(size, shared.warp_sums[0]);
    if (tile == 0) {
      const u32* histogram = reinterpret_cast<u32*>(control + 1) + (u64(row) * KEY_BYTES + pass) * kBins;
      before = earlier_lanes(histogram[thread], shared.warp_sums[1]);
    }
  }
  __syncthreads();
  if (thread < kBins) {
    start += earlier_warps(shared.warp_sums[0]);
    deal_places(shared, start);
    if (tile == 0) {
      before += earlier_warps(shared.warp_sums[1]);
      *entry = turn | (kTotal + before + size);
    }
  }
  __syncthreads();

  const Value* values_in = (is_odd ? spare_values : values) + tile_start;
  if (VALUE_BYTES) prefetch(values_in, len);
  place_keys(shared, held, job, pass, all_same, [&](u32 item, u32 place) {
    tile_keys[place] = held[item];
    if (kHasOrigins) origins[place] = first + 32 * item;
  });
  const int left = len - thread;
  Value waiting[ITEMS];
  if (VALUE_BYTES) {
    EACH_ITEM(i) if (int(THREADS * i) < left) waiting[i] = (values_in + thread)[THREADS * i];
  }
  if (thread < kBins) {
    if (tile > 0) {
      before = look_back(entry, tile, turn);
      *entry = turn | (kTotal + before + size);
    }
    shared.shifts[thread] = before - start;
  }
  __syncthreads();

  const auto is_misplaced = [&](u32 place) -> bool {
    const Key previous = (tile_keys + place)[-1], key = tile_keys[place];
    if (!kHasOrigins) return sorted_digits(previous, job, pass) > sorted_digits(key, job, pass);
    return (digit_of(previous, job, pass) == digit_of(key, job, pass)) & ((origins + place)[-1] > origins[place]);
  };
  Key* keys_out = (is_odd ? keys : spare_keys) + row_start;
  u32 digits[(ITEMS + 3) / 4] = {};
  bool needs_repair = false;
  EACH_ITEM(i) {
    const u32 place = THREADS * i + thread;
    const Key key = tile_keys[place];
    const u32 digit = digit_of(key, job, pass);
    digits[i / 4] |= digit << 8 * (i % 4);
    needs_repair |= (i > 0 || thread > 0) & is_misplaced(place);
    store_if(int(THREADS * i) < left, keys_out + (shared.shifts[digit] + place), key);
  }
  // Without origins, a key whose digits so far are all ones could also have changed places with the filling.
  const auto is_like_filling = [&](u32 place) -> bool { return tile_keys[place] == last_key(job); };
  if (!kHasOrigins) {
#pragma unroll 1
    for (u32 place = len + thread; place < tile_len; place += THREADS) needs_repair |= !is_like_filling(place);
  }
  if (__syncthreads_or(needs_repair)) {
    repair(tile_keys, kHasOrigins ? origins : nullptr, tile_len, [&](u32 place) -> bool {
      const bool is_at_end = !kHasOrigins && place + 32 > len;
      return is_misplaced(place) || (is_at_end && is_like_filling(place - 1) && !is_like_filling(place));
    });
#pragma unroll 1
    for (u32 place = thread; place < len; place += THREADS) {
      keys_out[shared.shifts[digit_of(tile_keys[place], job, pass)] + place] = tile_keys[place];
    }
    __syncthreads();
  }

  if (VALUE_BYTES) {
    EACH_ITEM(i) tile_values[THREADS * i + thread] = waiting[i];
    __syncthreads();
    Value* values_out = (is_odd ? values : spare_values) + row_start;
    EACH_ITEM(i) {
      const u32 place = THREADS * i + thread, shift = shared.shifts[byte_of(digits[i / 4], i % 4)];
      store_if(int(THREADS * i) < left, values_out + (shift + place), tile_values[origins[place]]);
    }
  }
}
