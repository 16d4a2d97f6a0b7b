#include "harness.cuh"

#define EACH_ROUNDING(function, ...) \
  t.put(function##_rn(__VA_ARGS__), function##_rz(__VA_ARGS__), function##_ru(__VA_ARGS__), function##_rd(__VA_ARGS__))

KERNEL(float_arithmetic) {
  Thread t(in, out);
  float x = t.f(0), y = t.f(1);
  t.put(x + y, x - y, x * y, x / y, sqrtf(x), 1 / x, fmaf(x, y, t.f(2)), -x, fabsf(x));
}

KERNEL(float_sums_rounded) {
  Thread t(in, out);
  EACH_ROUNDING(__fadd, t.f(0), t.f(1));
  EACH_ROUNDING(__fsub, t.f(0), t.f(1));
}

KERNEL(float_products_rounded) {
  Thread t(in, out);
  EACH_ROUNDING(__fmul, t.f(0), t.f(1));
  EACH_ROUNDING(__fmaf, t.f(0), t.f(1), t.f(2));
}

KERNEL(float_quotients_rounded) {
  Thread t(in, out);
  EACH_ROUNDING(__fdiv, t.f(0), t.f(1));
  EACH_ROUNDING(__frcp, t.f(0));
  EACH_ROUNDING(__fsqrt, t.f(0));
}

KERNEL(compare_floats) {
  Thread t(in, out);
  float x = t.f(0), y = t.f(1);
  t.put(x < y, x <= y, x == y, x != y, !(x > y), !(x >= y), x < y || x > y, (bool)isnan(x), (bool)isinf(x), (bool)isfinite(x));
  t.put(fminf(x, y) + 0.0f, fmaxf(x, y) + 0.0f, copysignf(x, y), __saturatef(x) + 0.0f, (bool)signbit(x));
}

KERNEL(whole_floats) {
  Thread t(in, out);
  float x = t.f(0), half = t.i(2) % 9 * 0.5f;
  t.put(floorf(x), ceilf(x), truncf(x), rintf(x), roundf(x), rintf(half), roundf(half), floorf(half));
}

KERNEL(compensated_sum) {
  Thread t(in, out);
  float sum = 1e6f, lost = 0;
  for (unsigned k = 0; k < 20 + t.lane; k++) {
    float term = t.tame(k % 3) / 3 - lost, next = sum + term;
    lost = (next - sum) - term, sum = next;
  }
  t.put(sum, lost);
}

KERNEL(double_arithmetic) {
  Thread t(in, out);
  double x = t.d(0), y = t.d(1);
  t.put(x + y, x - y, x * y, x / y, sqrt(x), fma(x, y, t.d(2)), -fabs(x), x < y, x != y, fmin(x, y) + 0.0, floor(x), rint(x));
}

KERNEL(double_sums_rounded) {
  Thread t(in, out);
  EACH_ROUNDING(__dadd, t.d(0), t.d(1));
  EACH_ROUNDING(__dmul, t.d(0), t.d(1));
  EACH_ROUNDING(__fma, t.d(0), t.d(1), t.d(2));
}

KERNEL(double_quotients_rounded) {
  Thread t(in, out);
  EACH_ROUNDING(__ddiv, t.d(0), t.d(1));
  EACH_ROUNDING(__dsqrt, t.d(0));
}

KERNEL(float_to_integer) {
  Thread t(in, out);
  EACH_ROUNDING(__float2int, t.f(0));
  EACH_ROUNDING(__float2uint, t.f(0));
  EACH_ROUNDING(__float2ll, t.f(0));
  EACH_ROUNDING(__float2ull, t.f(0));
}

KERNEL(integer_to_float) {
  Thread t(in, out);
  EACH_ROUNDING(__int2float, t.i(0));
  EACH_ROUNDING(__uint2float, t.u(0));
  EACH_ROUNDING(__ll2float, t.l(0));
  EACH_ROUNDING(__ull2float, t.ul(0));
  t.put((float)(short)t.u(1), (float)(unsigned char)t.u(1));
}

KERNEL(double_to_integer) {
  Thread t(in, out);
  EACH_ROUNDING(__double2int, t.d(0));
  EACH_ROUNDING(__double2uint, t.d(0));
  EACH_ROUNDING(__double2ll, t.d(0));
  EACH_ROUNDING(__double2ull, t.d(0));
}

KERNEL(to_and_from_double) {
  Thread t(in, out);
  EACH_ROUNDING(__double2float, t.d(0));
  EACH_ROUNDING(__ll2double, t.l(0));
  EACH_ROUNDING(__ull2double, t.ul(0));
  t.put((double)t.f(0), (double)t.i(0), (double)t.u(0));
}

// These results are not fixed to the bit, so each is held to an identity or to a series.
__device__ bool near(float value, float exact, float error) { return fabsf(value - exact) <= error * fmaxf(1, fabsf(exact)); }

// The terms x^k / k! from k = first, with `step` between them.
__device__ float series(float x, int first, int step, float sign) {
  float term = first ? x : 1, sum = 0;
#pragma unroll 1
  for (int k = first; k < 16; k += step) {
    sum += term;
    term *= step == 1 ? x / (k + 1) : sign * x * x / ((k + 1) * (k + 2));
  }
  return sum;
}

KERNEL(fast_functions) {
  Thread t(in, out);
  float x = t.tame(0), small = x / 16, root = rsqrtf(x), power = series(small, 0, 1, 1);
  t.put(near(root * root * x, 1, 2e-6f), near(__fdividef(3, x) * x, 3, 2e-6f), near(__expf(small), power, 2e-6f));
  t.put(near(__logf(power), small, 2e-6f), near(__sinf(small), series(small, 1, 2, -1), 2e-6f));
  t.put(near(__cosf(small), series(small, 0, 2, -1), 2e-6f));
}

KERNEL(float_library) {
  Thread t(in, out);
  float x = t.tame(0), small = x / 16, power = series(small, 0, 1, 1);
  t.put(near(expf(small), power, 1e-6f), near(logf(power), small, 1e-6f), near(powf(x, 3), x * x * x, 1e-6f));
  t.put(near(tanhf(small), (power * power - 1) / (power * power + 1), 1e-6f), fmodf(x, t.tame(1)), ldexpf(x, t.i(1) % 140));
}

// A large argument takes the library's slow path, with its table and local array.
KERNEL(float_trigonometry) {
  Thread t(in, out);
  float small = t.tame(0) / 16, large = t.tame(1) * 1e9f, sine = sinf(large), cosine = cosf(large);
  t.put(near(sinf(small), series(small, 1, 2, -1), 1e-6f), near(sine * sine + cosine * cosine, 1, 1e-6f), sine < 0, cosine < 0);
}

KERNEL(double_library) {
  Thread t(in, out);
  double x = t.tame(0);
  t.put((float)exp(x), (float)log(x), (float)sin(x * 1e10), (float)pow(x, 1.7), (float)atan2(x, 3.0));
}
