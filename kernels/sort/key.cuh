// Keys and their digits. The build defines KEY_BYTES (4 or 8) and FLOAT_KEYS (0 or 1).

typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

template <int Bytes> struct WordOf { typedef u32 Type; };
template <> struct WordOf<8> { typedef u64 Type; };
typedef WordOf<KEY_BYTES>::Type Key;

constexpr u32 kBins = 256;
constexpr u32 kAllLanes = 0xffffffffu;

// What every launch of one sort is told. `Job` in src/ops/sort/cuda.rs has the same layout.
struct Job {
  u64 flip;       // the bits to invert in a rank, for signed keys and for descending order
  u32 row_len;
  u32 row_tiles;
  u32 items;      // keys for each thread, which may be fewer than the kernel has room for
  u32 lane_flip;  // 31 reverses each warp, which makes every tile need its repair; else 0
};

// The start of the control block, which is zeroed before each sort. Each row's histograms follow.
struct Control {
  u32 varying;     // bit p is set if digit p is not the same throughout every row
  u32 tickets[8];  // the next tile of each pass
  u32 unused[7];
};

constexpr Key kSign = Key(1) << (8 * KEY_BYTES - 1);
constexpr Key kInfinity = Key(KEY_BYTES == 4 ? 0x7f800000ull : 0x7ff0000000000000ull);

// Ascends in the sorted output. Both zeros have one rank, and so have all NaNs.
__device__ __forceinline__ Key rank_of(Key key, const Job& job) {
  if (FLOAT_KEYS && KEY_BYTES == 4) {
    // The sum turns -0 into +0, and every NaN into 0x7fffffff. The last key in either order gets all ones.
    const u32 bits = __float_as_uint(__fadd_rn(__uint_as_float(u32(key)), 0.0f));
    const u32 number = int(bits) < 0 ? u32(kSign) - bits : bits;
    return number * (u32(job.flip) | 1) + u32(kSign | (job.flip & ~kInfinity));
  }
  if (FLOAT_KEYS) {
    const Key magnitude = key & ~kSign;
    key = magnitude > kInfinity ? ~Key(0) : key & kSign ? kInfinity - magnitude : kInfinity + magnitude;
  }
  return key ^ Key(job.flip);
}

// A key whose rank is all ones, to fill a tile with.
__device__ __forceinline__ Key last_key(const Job& job) {
  return FLOAT_KEYS && job.flip ? kSign | kInfinity : ~Key(job.flip);
}

__device__ __forceinline__ u32 byte_of(u32 word, u32 place) { return __byte_perm(word, 0, 0x4440 + place); }

__device__ __forceinline__ u32 byte_of(u64 word, u32 place) {
  return __byte_perm(u32(word), u32(word >> 32), place) & 255;
}

__device__ __forceinline__ u32 digit_of(Key key, const Job& job, u32 pass) {
  return byte_of(rank_of(key, job), pass);
}
