#include "harness.cuh"

#ifdef __CUDACC__
#include <cuda_fp16.h>
#endif

__device__ __half operand(const Thread& t, unsigned n) { return __ushort_as_half(t.u(n) >> 16); }
__device__ unsigned bits(__half value) { return __hisnan(value) ? kAll : __half_as_ushort(value); }

KERNEL(half_arithmetic) {
  Thread t(in, out);
  __half x = operand(t, 0), y = operand(t, 1), z = operand(t, 2);
  t.put(bits(__hadd_rn(x, y)), bits(__hsub_rn(x, y)), bits(__hmul_rn(x, y)), bits(__hfma(x, y, z)), bits(__hneg(x)), bits(__habs(x)));
}

KERNEL(compare_halves) {
  Thread t(in, out);
  __half x = operand(t, 0), y = operand(t, 1);
  t.put(__hlt(x, y), __hge(x, y), __heq(x, y), __hneu(x, y), __hltu(x, y), __hisnan(x));
}

KERNEL(half_pairs) {
  Thread t(in, out);
  __half2 x = __halves2half2(operand(t, 0), operand(t, 1)), y = __halves2half2(operand(t, 2), operand(t, 0));
  __half2 results[] = {__hadd2_rn(x, y), __hmul2_rn(x, y), __hfma2(x, y, x), __hlt2(x, y)};
  for (__half2 pair : results) t.put(bits(__low2half(pair)), bits(__high2half(pair)));
}

KERNEL(to_half) {
  Thread t(in, out);
  float x = t.f(0);
  int whole = t.i(0) >> t.u(2) % 24;
  t.put(bits(__float2half_rn(x)), bits(__float2half_rz(x)), bits(__float2half_ru(x)), bits(__float2half_rd(x)));
  t.put(bits(__int2half_rn(whole)), bits(__int2half_rz(whole)), bits(__int2half_ru(whole)), bits(__int2half_rd(whole)));
}

KERNEL(from_half) {
  Thread t(in, out);
  __half x = operand(t, 0);
  t.put(__half2float(x), __half2int_rn(x), __half2int_rz(x), __half2int_ru(x), __half2int_rd(x), bits(hfloor(x)), bits(hrint(x)));
}
