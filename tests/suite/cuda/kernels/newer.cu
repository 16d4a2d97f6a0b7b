// Instructions that need a later card than the default, so this file is compiled for compute_90.
#include "harness.cuh"

#ifdef __CUDACC__
#define ASSEMBLY(...) asm volatile(__VA_ARGS__)
#define ON_HOST(...)
#else
#define ASSEMBLY(...)
#define ON_HOST(...) __VA_ARGS__

// The value of a float of 8 bits, without its sign.
static double quarter(unsigned bits, int fraction) {
  int exponent = bits >> fraction, digits = bits % (1 << fraction), bias = (1 << (6 - fraction)) - 1;
  return ldexp(exponent ? digits + (1 << fraction) : digits, max(exponent, 1) - bias - fraction);
}

static unsigned nearest_quarter(float value, int fraction, unsigned last) {
  if (isnan(value)) return 0x7f;
  double size = fmin(fabs(value), 1e6);
  unsigned best = 0;
  for (unsigned bits = 1; bits <= last; bits++) {
    double gain = fabs(quarter(best, fraction) - size) - fabs(quarter(bits, fraction) - size);
    if (gain > 0 || (gain == 0 && bits % 2 == 0)) best = bits;
  }
  return best | signbit(value) << 7;
}

static unsigned quarter_as_half(unsigned bits, int fraction) {
  return __half_as_ushort(quarter(bits & 0x7f, fraction)) | (bits & 0x80) << 8;
}
#endif

KERNEL(eight_bit_floats) {
  Thread t(in, out);
  float x = t.f(0), y = ldexpf(t.u(2) % 64, t.u(1) % 30 - 20);
  unsigned short finite = t.u(2) & 0xfbfb, narrow, wide;
  unsigned first, second;
  ASSEMBLY("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(narrow) : "f"(x), "f"(y));
  ASSEMBLY("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(wide) : "f"(x), "f"(y));
  ASSEMBLY("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(first) : "h"(finite));
  ASSEMBLY("cvt.rn.f16x2.e5m2x2 %0, %1;" : "=r"(second) : "h"(finite));
  ON_HOST(narrow = nearest_quarter(x, 3, 0x7e) << 8 | nearest_quarter(y, 3, 0x7e));
  ON_HOST(wide = nearest_quarter(x, 2, 0x7b) << 8 | nearest_quarter(y, 2, 0x7b));
  ON_HOST(first = quarter_as_half(finite >> 8, 3) << 16 | quarter_as_half(finite & 255, 3));
  ON_HOST(second = quarter_as_half(finite >> 8, 2) << 16 | quarter_as_half(finite & 255, 2));
  t.put((unsigned)narrow, (unsigned)wide, first, second);
}

KERNEL(saturating_conversions) {
  Thread t(in, out);
  float x = t.f(2), y = t.tame(0) - 8.1f, least;
  int a = t.i(0) >> t.u(2) % 32, b = t.i(1) >> t.u(2) % 32;
  unsigned rounded, shorts, bytes;
  unsigned short half;
  ASSEMBLY("cvt.rna.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(x));
  ASSEMBLY("cvt.rn.satfinite.f16.f32 %0, %1;" : "=h"(half) : "f"(x));
  ASSEMBLY("cvt.pack.sat.s16.s32 %0, %1, %2;" : "=r"(shorts) : "r"(a), "r"(b));
  ASSEMBLY("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %3;" : "=r"(bytes) : "r"(a), "r"(b), "r"(t.u(2)));
  ASSEMBLY("min.xorsign.abs.f32 %0, %1, %2;" : "=f"(least) : "f"(x), "f"(y));
  ON_HOST(rounded = __float_as_uint(ldexpf(roundf(ldexpf(x, 10 - ilogbf(x))), ilogbf(x) - 10)));
  ON_HOST(half = __half_as_ushort(max(min(x, 65504.f), -65504.f)));
  ON_HOST(shorts = (unsigned)max(min(a, 32767), -32768) << 16 | (max(min(b, 32767), -32768) & 0xffff));
  ON_HOST(bytes = t.u(2) << 16 | max(min(a, 255), 0) << 8 | max(min(b, 255), 0));
  ON_HOST(least = copysignf(min(fabsf(x), fabsf(y)), x * y));
  t.put(rounded, (unsigned)half, shorts, bytes, least);
}

KERNEL(asynchronous_copies) {
  Thread t(in, out);
  __shared__ uint4 whole[kBlock], part[kBlock];
  const uint4* from = (const uint4*)in + t.u(2) % 100;
  unsigned bytes = t.id % 17;
  ASSEMBLY("cp.async.cg.shared.global [%0], [%1], 16;" ::"l"(__cvta_generic_to_shared(whole + t.local)), "l"(from) : "memory");
  ASSEMBLY("cp.async.ca.shared.global [%0], [%1], 16, %2;" ::"l"(__cvta_generic_to_shared(part + t.local)), "l"(from), "r"(bytes) : "memory");
  ASSEMBLY("cp.async.wait_all;" ::: "memory");
  ON_HOST(whole[t.local] = *from, part[t.local] = {}, memcpy(part + t.local, from, bytes));
  __syncthreads();
  uint4 a = whole[t.local ^ 1], b = part[t.local ^ 2];
  t.put(a.x, a.w, b.x, b.y, b.z, b.w);
}

KERNEL(warp_reductions) {
  Thread t(in, out);
  unsigned sum = t.u(0);
  int least = t.i(2);
  ASSEMBLY("redux.sync.add.u32 %0, %0, -1;" : "+r"(sum));
  ASSEMBLY("redux.sync.min.s32 %0, %0, -1;" : "+r"(least));
  ON_HOST(for (int k = 16; k; k /= 2) sum += __shfl_xor_sync(kAll, sum, k), least = min(least, __shfl_xor_sync(kAll, least, k)));
  t.put(sum, least);
}
