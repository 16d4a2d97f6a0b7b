#include "harness.cuh"

KERNEL(nested_branches) {
  Thread t(in, out);
  unsigned a = t.u(0), b = t.u(1), result;
  if (a % 2 && (b > a || in[b % 64] % 3 == 0)) result = in[a % 100];
  else if (b % 4 == 1 || in[a % 32] > 9) result = a % 5 ? in[b % 200] : 4;
  else result = 9;
  t.put(result);
}

KERNEL(uneven_loops) {
  Thread t(in, out);
  unsigned n = t.u(2) % 1000 + 1, steps = 0, peak = 0;
  for (; n != 1; steps++) n = n % 2 ? 3 * n + 1 : n / 2, peak = max(peak, n);
  t.put(steps, peak);
}

KERNEL(breaks_and_continues) {
  Thread t(in, out);
  unsigned sum = 0, row, column = 0;
  for (row = 0; row < t.u(0) % 9; row++) {
    if (in[row + t.id] % 4 == 0) continue;
    for (column = 0; column < t.u(1) % 11; column++) {
      unsigned value = in[256 + row * 16 + column];
      if (value % 7 == 0) break;
      if (value % 3 == 0) continue;
      sum += value;
    }
    if (sum % 11 == 1) break;
  }
  t.put(sum, row, column);
}

KERNEL(jumps_out_of_loops) {
  Thread t(in, out);
  unsigned result = 0;
  for (unsigned i = 0; i < 3 + t.lane % 3; i++) {
    for (unsigned j = 0; j < 2 + t.id % 5; j++) {
      for (unsigned k = 0; k < t.u(2) % 4; k++) {
        result = result * 31 + in[256 + i * 40 + j * 5 + k + t.lane];
        if (result % 13 == 0) goto next;
        if (result % 29 == 1) goto found;
        if (result % 31 == 2) return;
      }
    }
    result ^= i;
  next:;
  }
  result = ~result;
found:
  t.put(result);
}

KERNEL(switch_with_fallthrough) {
  Thread t(in, out);
  unsigned value = t.u(0);
  for (unsigned code = t.u(2); code; code /= 12) {
    switch (code % 12) {
      case 0: value += in[value % 50];
      case 1: value *= 3; break;
      case 2: value ^= in[code % 70]; continue;
      case 3:
      case 4: value >>= 1;
      case 5: value -= in[300]; break;
      case 6: value = __brev(value); break;
      case 7: value += __popc(value);
      case 8: value = ~value; break;
      default: value++;
    }
    value += 7;
  }
  t.put(value);
}

KERNEL(binary_search) {
  Thread t(in, out);
  unsigned low = 0, high = 65536;
  do {
    unsigned middle = (low + high) / 2;
    (middle * middle <= t.u(2) ? low : high) = middle;
  } while (high - low > 1);
  t.put(low);
}

KERNEL(grid_stride_loop) {
  Thread t(in, out);
  for (size_t at = t.id; at < 1000 + in[0] % 2; at += gridDim.x * blockDim.x) out[at] = in[at] * 2 + at;
}

__device__ __noinline__ unsigned gcd(unsigned a, unsigned b) {
  while (b) {
    unsigned rest = a % b;
    a = b, b = rest;
  }
  return a;
}

__device__ __noinline__ unsigned gcd_of_three(unsigned a, unsigned b, unsigned c) { return c % 2 ? gcd(gcd(a, b), c) : gcd(a, c); }

KERNEL(nested_calls) {
  Thread t(in, out);
  t.put(gcd(t.u(0), t.u(1)), gcd_of_three(t.u(0) % 900, t.u(1) % 600, t.u(2) % 300));
}

struct Mixed {
  char tag;
  short count;
  float weight;
  u64 sum;
};

__device__ __noinline__ Mixed merged(Mixed a, Mixed b, bool swap) {
  return {swap ? b.tag : a.tag, (short)(a.count + b.count), a.weight + b.weight, a.sum + b.sum};
}

KERNEL(structs_through_calls) {
  Thread t(in, out);
  Mixed all = merged({'a', (short)t.u(0), t.tame(0), t.ul(0)}, {'b', -5, t.tame(1), t.ul(1)}, t.u(2) % 2);
  t.put(all.tag, all.count, all.weight, all.sum);
}

__device__ __noinline__ void accumulate(unsigned* total, const unsigned* values, unsigned count) {
  for (unsigned k = 0; k < count; k++) *total += values[k];
}

KERNEL(pointers_through_calls) {
  Thread t(in, out);
  __shared__ unsigned shared[kBlock];
  unsigned total = 1;
  shared[t.local] = 2;
  accumulate(&total, in + t.id, t.u(2) % 5);
  accumulate(shared + t.local, &total, 1);
  accumulate(t.take_row() + t.id, shared + t.local, 1);
}

__device__ __noinline__ unsigned neighbour(unsigned value) {
  __shared__ unsigned values[kBlock];
  __syncthreads();
  values[threadIdx.x] = value;
  __syncthreads();
  return values[(threadIdx.x + 1) % kBlock];
}

KERNEL(barriers_in_calls) {
  Thread t(in, out);
  t.put(neighbour(neighbour(t.u(2)) + t.id));
}

__device__ __noinline__ unsigned twice(unsigned a) { return 2 * a; }
__device__ __noinline__ unsigned reversed(unsigned a) { return __brev(a); }
__device__ unsigned (*handlers[2])(unsigned) = {twice, reversed};

KERNEL(calls_through_pointers) {
  Thread t(in, out);
  t.put(handlers[t.u(2) % 2](t.u(0)));
}
