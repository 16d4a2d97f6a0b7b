// What every test kernel starts from. Each runs as 2 blocks of 64 threads, with 1,024 bytes of dynamic shared memory.
// `in` and `out` are rows of one word for each thread. A host compiler takes the same text, through host.h.
#pragma once

#ifdef __CUDACC__
#define DYNAMIC_SHARED(type, name) extern __shared__ type name[]
#else
#include "host.h"
#endif

#define KERNEL(name) extern "C" __global__ void name(const unsigned* in, unsigned* out)

typedef unsigned long long u64;
typedef long long i64;

constexpr unsigned kBlock = 64, kThreads = 128, kAll = 0xffffffff;

// The first block has every pair of eight awkward values as its operands, and the second has random ones.
struct Thread {
  const unsigned* in;
  unsigned* out;
  unsigned id, local, lane, row;

  __device__ Thread(const unsigned* in, unsigned* out)
      : in(in), out(out), id(blockIdx.x * kBlock + threadIdx.x), local(threadIdx.x), lane(threadIdx.x % 32), row(0) {}

  // Operands 0 to 2 of each type.
  __device__ unsigned u(unsigned n) const { return in[n * kThreads + id]; }
  __device__ int i(unsigned n) const { return u(n); }
  __device__ float f(unsigned n) const { return __uint_as_float(u(3 + n)); }
  __device__ u64 ul(unsigned n) const { return (u64)u(7 + 2 * n) << 32 | u(6 + 2 * n); }
  __device__ i64 l(unsigned n) const { return ul(n); }
  __device__ double d(unsigned n) const { return __longlong_as_double(ul(3 + n)); }
  // From 1/256 to 16.
  __device__ float tame(unsigned n) const { return (u(n) % 4096 + 1) / 256.0f; }

  // Each fills the next row, or two. A NaN's sign and payload are not compared.
  __device__ void put(unsigned value) { out[row++ * kThreads + id] = value; }
  __device__ void put(int value) { put((unsigned)value); }
  __device__ void put(u64 value) { put((unsigned)value), put((unsigned)(value >> 32)); }
  __device__ void put(i64 value) { put((u64)value); }
  __device__ void put(float value) { put(value != value ? kAll : __float_as_uint(value)); }
  __device__ void put(double value) { put(value != value ? -1 : __double_as_longlong(value)); }
  template <class First, class Second, class... Rest>
  __device__ void put(First first, Second second, Rest... rest) {
    put(first), put(second, rest...);
  }

  // A row that starts as zeros, for threads to share.
  __device__ unsigned* take_row() { return out + row++ * kThreads; }
};
