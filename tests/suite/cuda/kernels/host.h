// Enough of CUDA for a host compiler to run the test kernels, written from NVIDIA's manuals. It shares nothing with
// isogpu, so it supplies the expected values. Each thread is a coroutine that runs until it has to wait.
#pragma once

#include <fenv.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#define __global__
#define __device__
#define __constant__
#define __noinline__
#define __shared__ static
#define DYNAMIC_SHARED(type, name) static type name[1024 / sizeof(type)]

typedef unsigned long long u64;
typedef long long i64;

struct uint2 { unsigned x, y; };
struct uint4 { unsigned x, y, z, w; };
struct uchar4 { unsigned char x, y, z, w; };
struct short2 { short x, y; };
struct ulonglong2 { u64 x, y; };

// Threads.

static uint4 threadIdx, blockIdx;
constexpr uint4 blockDim{64, 1, 1}, gridDim{2, 1, 1};
constexpr int warpSize = 32;

static ucontext_t scheduler, threads[64];
static u64 running;

// Where a set of threads wait for each other, and exchange values.
static struct Meeting {
  u64 members, arrived, round, offered[64], values[64];
} meetings[256];

static const u64* meet(u64 members, u64 value) {
  Meeting* at = meetings;
  while (at->members && at->members != members) at++;
  at->members = members, at->offered[threadIdx.x] = value, at->arrived |= 1ull << threadIdx.x;
  for (u64 round = at->round; at->round == round;) {
    if (members & running & ~at->arrived) {
      swapcontext(&threads[threadIdx.x], &scheduler);
      continue;
    }
    for (int k = 0; k < 64; k++) at->values[k] = at->arrived >> k & 1 ? at->offered[k] : 0;
    at->arrived = 0, at->round++;
  }
  return at->values;
}

extern "C" void launch(void (*kernel)(const unsigned*, unsigned*), const unsigned* in, unsigned* out) {
  static char stacks[64][1 << 16];
  static struct { decltype(kernel) kernel_; const unsigned* in; unsigned* out; } call;
  call = {kernel, in, out};
  for (blockIdx.x = 0; blockIdx.x < gridDim.x; blockIdx.x++) {
    memset(meetings, 0, sizeof meetings);
    for (int k = 0; k < 64; k++) {
      getcontext(&threads[k]);
      threads[k].uc_stack = {stacks[k], 0, sizeof stacks[k]}, threads[k].uc_link = &scheduler;
      makecontext(&threads[k], [] { call.kernel_(call.in, call.out), running &= ~(1ull << threadIdx.x); }, 0);
    }
    for (running = ~0ull, threadIdx.x = 0; running; threadIdx.x = (threadIdx.x + 1) % 64) {
      if (running >> threadIdx.x & 1) swapcontext(&scheduler, &threads[threadIdx.x]);
    }
  }
}

template <class To, class From>
To same_bits(From from) {
  To to{};
  memcpy(&to, &from, sizeof to < sizeof from ? sizeof to : sizeof from);
  return to;
}

inline int __syncthreads_count(int vote) {
  const u64* votes = meet(~0ull, vote != 0);
  int count = 0;
  for (int k = 0; k < 64; k++) count += votes[k];
  return count;
}
inline void __syncthreads() { __syncthreads_count(0); }
inline void __threadfence() {}
inline void __threadfence_block() {}
inline int __syncthreads_or(int vote) { return __syncthreads_count(vote) > 0; }
inline int __syncthreads_and(int vote) { return __syncthreads_count(!vote) == 0; }

inline const u64* lanes(unsigned mask, u64 value) { return meet((u64)mask << (threadIdx.x & 32), value) + (threadIdx.x & 32); }
inline void __syncwarp(unsigned mask = ~0u) { lanes(mask, 0); }

inline unsigned lanes_with(unsigned mask, u64 value, u64 wanted) {
  const u64* values = lanes(mask, value);
  unsigned found = 0;
  for (int k = 0; k < 32; k++) found |= unsigned(values[k] == wanted) << k;
  return found & mask;
}
inline unsigned __ballot_sync(unsigned mask, int vote) { return lanes_with(mask, vote != 0, 1); }
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) == mask; }
inline int __uni_sync(unsigned mask, int vote) { return lanes_with(mask, vote != 0, vote != 0) == mask; }
inline unsigned __match_any_sync(unsigned mask, u64 value) { return lanes_with(mask, value, value); }
inline unsigned __match_all_sync(unsigned mask, u64 value, int* same) { return (*same = __match_any_sync(mask, value) == mask) ? mask : 0; }

#define SHUFFLE(name, source, is_valid)                                                    \
  template <class T>                                                                       \
  T name(unsigned mask, T value, int n, int width = 32) {                                  \
    int lane = threadIdx.x % 32, first = lane / width * width, from = source;              \
    return same_bits<T>(lanes(mask, same_bits<u64>(value))[is_valid ? from : lane]);       \
  }
SHUFFLE(__shfl_sync, first + n % width, true)
SHUFFLE(__shfl_up_sync, lane - n, from >= first)
SHUFFLE(__shfl_down_sync, lane + n, from < first + width)
SHUFFLE(__shfl_xor_sync, lane ^ n, from < first + width)

template <class T> T min(T a, T b) { return a < b ? a : b; }
template <class T> T max(T a, T b) { return a > b ? a : b; }
template <class T> T __ldg(const T* at) { return *at; }

#define ATOMIC(name, update)                         \
  template <class T>                                 \
  T name(T* at, decltype(T()) value) {               \
    T old = *at;                                     \
    return *at = update, old;                        \
  }
ATOMIC(atomicAdd, old + value)
ATOMIC(atomicSub, old - value)
ATOMIC(atomicAnd, old & value)
ATOMIC(atomicOr, old | value)
ATOMIC(atomicXor, old ^ value)
ATOMIC(atomicMin, min(old, value))
ATOMIC(atomicMax, max(old, value))
ATOMIC(atomicExch, value)
ATOMIC(atomicInc, old >= value ? 0 : old + 1)
ATOMIC(atomicDec, old == 0 || old > value ? value : old - 1)
inline unsigned atomicCAS(unsigned* at, unsigned expected, unsigned value) { return atomicExch(at, *at == expected ? value : *at); }

// Integers.

inline unsigned __umulhi(unsigned a, unsigned b) { return (u64)a * b >> 32; }
inline int __mulhi(int a, int b) { return (i64)a * b >> 32; }
inline u64 __umul64hi(u64 a, u64 b) { return (unsigned __int128)a * b >> 64; }
inline i64 __mul64hi(i64 a, i64 b) { return (__int128)a * b >> 64; }
inline unsigned __umul24(unsigned a, unsigned b) { return (a & 0xffffff) * (b & 0xffffff); }
inline int __mul24(unsigned a, unsigned b) { return i64(int(a << 8) >> 8) * (int(b << 8) >> 8); }
inline int __hadd(int a, int b) { return ((i64)a + b) >> 1; }
inline unsigned __urhadd(unsigned a, unsigned b) { return ((u64)a + b + 1) >> 1; }
inline unsigned __sad(int a, int b, unsigned c) { return llabs((i64)a - b) + c; }
inline unsigned __usad(unsigned a, unsigned b, unsigned c) { return llabs((i64)a - b) + c; }
inline int __popcll(u64 a) { return __builtin_popcountll(a); }
inline int __popc(unsigned a) { return __popcll(a); }
inline int __clzll(u64 a) { return a ? __builtin_clzll(a) : 64; }
inline int __clz(unsigned a) { return __clzll(a) - 32; }
inline int __ffsll(u64 a) { return __builtin_ffsll(a); }
inline int __ffs(unsigned a) { return __ffsll(a); }
inline u64 __brevll(u64 a) {
  u64 reversed = 0;
  for (int k = 0; k < 64; k++) reversed = reversed << 1 | (a >> k & 1);
  return reversed;
}
inline unsigned __brev(unsigned a) { return __brevll(a) >> 32; }
inline unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned by) { return ((u64)high << 32 | low) << min(by, 32u) >> 32; }
inline unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned by) { return ((u64)high << 32 | low) >> min(by, 32u); }
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by) { return __funnelshift_lc(low, high, by % 32); }
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) { return __funnelshift_rc(low, high, by % 32); }
inline unsigned __byte_perm(unsigned a, unsigned b, unsigned picks) {
  unsigned result = 0;
  for (int k = 0; k < 4; k++) result |= (((u64)b << 32 | a) >> (picks >> 4 * k & 7) * 8 & 255) << 8 * k;
  return result;
}

#define OVER_BYTES(Byte, term)                  \
  unsigned sum = 0;                             \
  for (int k = 0; k < 32; k += 8) {             \
    int x = Byte(a >> k), y = Byte(b >> k);     \
    sum += term;                                \
  }
typedef unsigned char u8;
typedef signed char i8;
inline unsigned __dp4a(unsigned a, unsigned b, unsigned c) { OVER_BYTES(u8, x * y) return sum + c; }
inline int __dp4a(int a, int b, int c) { OVER_BYTES(i8, x * y) return sum + c; }
inline unsigned __vadd4(unsigned a, unsigned b) { OVER_BYTES(u8, (x + y & 255u) << k) return sum; }
inline unsigned __vmaxu4(unsigned a, unsigned b) { OVER_BYTES(u8, (unsigned)max(x, y) << k) return sum; }
inline unsigned __vabsdiffu4(unsigned a, unsigned b) { OVER_BYTES(u8, (unsigned)abs(x - y) << k) return sum; }
inline unsigned __vsadu4(unsigned a, unsigned b) { OVER_BYTES(u8, abs(x - y)) return sum; }

// Floats. The processor does the rounding.

inline float __uint_as_float(unsigned a) { return same_bits<float>(a); }
inline unsigned __float_as_uint(float a) { return same_bits<unsigned>(a); }
inline double __longlong_as_double(i64 a) { return same_bits<double>(a); }
inline i64 __double_as_longlong(double a) { return same_bits<i64>(a); }
inline float __saturatef(float a) { return a > 0 ? min(a, 1.0f) : 0; }
inline float __fdividef(float a, float b) { return a / b; }
inline float rsqrtf(float a) { return 1 / sqrtf(a); }
#define __expf expf
#define __logf logf
#define __sinf sinf
#define __cosf cosf

#define IN_MODE(mode, Result, name, parameters, value) \
  inline Result name parameters {                      \
    fesetround(mode);                                  \
    volatile Result result = value;                    \
    return fesetround(FE_TONEAREST), +result;          \
  }
#define ROUNDED(Result, name, parameters, value)                 \
  IN_MODE(FE_TONEAREST, Result, name##_rn, parameters, value)    \
  IN_MODE(FE_TOWARDZERO, Result, name##_rz, parameters, value)   \
  IN_MODE(FE_UPWARD, Result, name##_ru, parameters, value)       \
  IN_MODE(FE_DOWNWARD, Result, name##_rd, parameters, value)

// Conversions saturate. A NaN gives zero, or the top bit alone where either side has 64 bits.
template <class To, class From>
To saturated(From value) {
  To top = To(1ull << (8 * sizeof(To) - 1)), least = To(-1) < 0 ? top : 0, most = ~least;
  if (value != value) return sizeof(To) == 8 || sizeof(From) == 8 ? top : 0;
  long double whole = rintl(value);
  return whole <= least ? least : whole >= most ? most : To(whole);
}

#define ARITHMETIC(T, prefix, fused, word)                        \
  ROUNDED(T, prefix##add, (T a, T b), a + b)                      \
  ROUNDED(T, prefix##sub, (T a, T b), a - b)                      \
  ROUNDED(T, prefix##mul, (T a, T b), a * b)                      \
  ROUNDED(T, prefix##div, (T a, T b), a / b)                      \
  ROUNDED(T, prefix##rcp, (T a), 1 / a)                           \
  ROUNDED(T, prefix##sqrt, (T a), sqrt(a))                        \
  ROUNDED(T, fused, (T a, T b, T c), fma(a, b, c))                \
  ROUNDED(int, __##word##2int, (T a), saturated<int>(a))          \
  ROUNDED(unsigned, __##word##2uint, (T a), saturated<unsigned>(a)) \
  ROUNDED(i64, __##word##2ll, (T a), saturated<i64>(a))           \
  ROUNDED(u64, __##word##2ull, (T a), saturated<u64>(a))          \
  ROUNDED(T, __int2##word, (int a), (long double)a)               \
  ROUNDED(T, __uint2##word, (unsigned a), (long double)a)         \
  ROUNDED(T, __ll2##word, (i64 a), (long double)a)                \
  ROUNDED(T, __ull2##word, (u64 a), (long double)a)
ARITHMETIC(float, __f, __fmaf, float)
ARITHMETIC(double, __d, __fma, double)
ROUNDED(float, __double2float, (double a), a)

// Halves.

typedef _Float16 __half;
struct __half2 { __half x, y; };

ROUNDED(__half, __float2half, (float a), a)
ROUNDED(__half, __int2half, (int a), (double)a)
ROUNDED(int, __half2int, (__half a), saturated<int>((float)a))
inline float __half2float(__half a) { return a; }
inline __half __ushort_as_half(unsigned short a) { return same_bits<__half>(a); }
inline unsigned short __half_as_ushort(__half a) { return same_bits<unsigned short>(a); }
inline __half __hadd_rn(__half a, __half b) { return (double)a + (double)b; }
inline __half __hsub_rn(__half a, __half b) { return (double)a - (double)b; }
inline __half __hmul_rn(__half a, __half b) { return (double)a * (double)b; }
inline __half __hfma(__half a, __half b, __half c) { return (long double)a * (long double)b + (long double)c; }
inline __half __hneg(__half a) { return -a; }
inline __half __habs(__half a) { return fabsf(a); }
inline __half hfloor(__half a) { return floorf(a); }
inline __half hrint(__half a) { return rintf(a); }
inline bool __hisnan(__half a) { return a != a; }
inline bool __hlt(__half a, __half b) { return a < b; }
inline bool __hge(__half a, __half b) { return a >= b; }
inline bool __heq(__half a, __half b) { return a == b; }
inline bool __hneu(__half a, __half b) { return a != b; }
inline bool __hltu(__half a, __half b) { return !(a >= b); }
inline __half2 __halves2half2(__half x, __half y) { return {x, y}; }
inline __half __low2half(__half2 a) { return a.x; }
inline __half __high2half(__half2 a) { return a.y; }
inline __half2 __hadd2_rn(__half2 a, __half2 b) { return {__hadd_rn(a.x, b.x), __hadd_rn(a.y, b.y)}; }
inline __half2 __hmul2_rn(__half2 a, __half2 b) { return {__hmul_rn(a.x, b.x), __hmul_rn(a.y, b.y)}; }
inline __half2 __hfma2(__half2 a, __half2 b, __half2 c) { return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)}; }
inline __half2 __hlt2(__half2 a, __half2 b) { return {__half(a.x < b.x), __half(a.y < b.y)}; }
