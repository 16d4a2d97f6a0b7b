// Atomics, barriers and warps. No result depends on the order of the threads.
#include "harness.cuh"

KERNEL(global_atomics) {
  Thread t(in, out);
  unsigned at = t.id % 5;
  atomicAdd(t.take_row() + at, t.u(0)), atomicSub(t.take_row() + at, t.u(0)), atomicXor(t.take_row() + at, t.u(0));
  atomicOr(t.take_row() + at, 1u << t.u(1) % 32), atomicMax(t.take_row() + at, t.u(1) / 3);
  atomicMin((int*)t.take_row() + at, t.i(1) / 3), atomicMax((int*)t.take_row() + at, t.i(2));
}

KERNEL(wrapping_atomics) {
  Thread t(in, out);
  atomicInc(t.take_row() + t.id % 3, 9), atomicDec(t.take_row() + t.id % 3, 11);
}

KERNEL(atomic_results) {
  Thread t(in, out);
  unsigned *own = t.take_row() + t.id, *counter = t.take_row(), *tickets = t.take_row();
  t.put(atomicExch(own, t.u(0)));
  t.put(atomicCAS(own, t.u(1), 77));
  t.put(atomicAnd(own, t.u(2)));
  t.put(atomicMin(own, t.u(1)));
  tickets[atomicAdd(counter, 1)] = 1;
}

KERNEL(shared_atomics) {
  Thread t(in, out);
  __shared__ unsigned counts[kBlock];
  __shared__ int least;
  counts[t.local] = 0;
  if (t.local == 0) least = 0;
  __syncthreads();
  atomicAdd(&counts[t.u(2) % 16], 1), atomicMin(&least, t.i(2));
  __syncthreads();
  t.put(counts[t.local], least);
}

KERNEL(float_atomics) {
  Thread t(in, out);
  __shared__ float sum;
  if (t.local == 0) sum = 0;
  __syncthreads();
  atomicAdd(&sum, t.tame(0)), atomicAdd((float*)t.take_row() + t.id % 3, t.tame(1));
  __syncthreads();
  t.put(sum);
}

KERNEL(wide_atomics) {
  Thread t(in, out);
  atomicAdd((u64*)t.take_row() + t.id % 3, t.ul(0)), atomicMax((u64*)t.take_row() + t.id % 3, t.ul(2));
}

KERNEL(double_atomics) {
  Thread t(in, out);
  atomicAdd((double*)t.take_row() + t.id % 3, (double)t.tame(0));
}

KERNEL(compare_and_swap_loop) {
  Thread t(in, out);
  unsigned *product = t.take_row() + t.id % 4, seen = 0, assumed;
  do {
    assumed = seen;
    seen = atomicCAS(product, assumed, (assumed + 1) * (t.u(0) | 1) - 1);
  } while (seen != assumed);
}

KERNEL(tree_reduction) {
  Thread t(in, out);
  __shared__ unsigned sums[kBlock];
  sums[t.local] = t.u(0);
  __syncthreads();
  for (unsigned half = blockDim.x / 2; half > 0; half /= 2) {
    if (t.local < half) sums[t.local] += sums[t.local + half];
    __syncthreads();
  }
  t.put(sums[0], gridDim.x, blockDim.y, (int)warpSize);
}

KERNEL(counting_barriers) {
  Thread t(in, out);
  t.put(__syncthreads_count(t.u(2) % 3), __syncthreads_and(t.id != 70), __syncthreads_or(t.id == 5));
  unsigned left = t.u(2) % 7, rounds = 0;
  while (__syncthreads_or(left)) left -= left > 0, rounds++;
  t.put(rounds);
}

KERNEL(barrier_after_exits) {
  Thread t(in, out);
  __shared__ unsigned values[kBlock];
  if (t.local >= 40) return;
  values[t.local] = t.u(0);
  __syncthreads();
  t.put(values[39 - t.local]);
}

KERNEL(shuffles) {
  Thread t(in, out);
  unsigned a = t.u(2);
  t.put(__shfl_sync(kAll, a, 3), __shfl_sync(kAll, a, t.u(0) % 64), __shfl_up_sync(kAll, a, 2), __shfl_down_sync(kAll, a, 5));
  t.put(__shfl_xor_sync(kAll, a, 9), __shfl_xor_sync(kAll, t.ul(2), 1), __shfl_down_sync(kAll, t.tame(2), 1));
}

KERNEL(segmented_shuffles) {
  Thread t(in, out);
  unsigned a = t.u(2);
  t.put(__shfl_sync(kAll, a, 11, 8), __shfl_up_sync(kAll, a, 3, 4), __shfl_down_sync(kAll, a, 3, 16), __shfl_xor_sync(kAll, a, 12, 8));
}

KERNEL(warp_scan) {
  Thread t(in, out);
  __shared__ unsigned totals[2];
  unsigned sum = t.u(0);
  for (unsigned step = 1; step < 32; step *= 2) {
    unsigned before = __shfl_up_sync(kAll, sum, step);
    if (t.lane >= step) sum += before;
  }
  if (t.lane == 31) totals[t.local / 32] = sum;
  __syncthreads();
  t.put(sum + (t.local >= 32 ? totals[0] : 0));
}

KERNEL(votes) {
  Thread t(in, out);
  t.put(__ballot_sync(kAll, t.u(2) % 3), __any_sync(kAll, t.id == 40), __all_sync(kAll, t.id != 100), __uni_sync(kAll, t.id < 70));
}

KERNEL(matches) {
  Thread t(in, out);
  int same = 0;
  t.put(__match_any_sync(kAll, t.u(2) % 5), __match_any_sync(kAll, (u64)(t.u(2) % 3) << 40), __match_all_sync(kAll, t.id / 48, &same));
  t.put(same);
}

KERNEL(partial_warps) {
  Thread t(in, out);
  bool joins = t.u(2) % 3 != 0;
  unsigned members = __ballot_sync(kAll, joins), value = 0;
  if (joins) value = __shfl_sync(members, t.u(1), __ffs(members) - 1) + __ballot_sync(members, t.id % 2);
  t.put(value);
}

KERNEL(first_warp_alone) {
  Thread t(in, out);
  __shared__ unsigned values[kBlock];
  values[t.local] = t.u(2);
  __syncthreads();
  if (t.local >= 32) return;
  unsigned sum = values[t.local] + values[t.local + 32];
  for (unsigned step = 16; step > 0; step /= 2) sum += __shfl_xor_sync(kAll, sum, step);
  t.put(sum);
}

KERNEL(warp_barrier) {
  Thread t(in, out);
  __shared__ unsigned values[kBlock];
  unsigned value = t.u(2);
  for (unsigned step = 1; step < 8; step *= 2) {
    values[t.local] = value;
    __syncwarp();
    value = value * 3 + values[t.local ^ step];
    __syncwarp();
  }
  t.put(value);
}

KERNEL(lock) {
  Thread t(in, out);
  __shared__ unsigned is_held;
  __shared__ unsigned total;
  if (t.local == 0) is_held = total = 0;
  __syncthreads();
  for (unsigned tries = 0; tries < 20000; tries++) {
    if (atomicCAS(&is_held, 0, 1) == 0) {
      atomicExch(&total, atomicAdd(&total, 0) + t.u(2));
      __threadfence_block();
      atomicExch(&is_held, 0);
      break;
    }
  }
  __syncthreads();
  t.put(total);
}

KERNEL(last_block_sums) {
  Thread t(in, out);
  unsigned *parts = t.take_row(), *done = t.take_row();
  if (t.local != 0) return;
  parts[blockIdx.x] = t.u(2);
  __threadfence();
  if (atomicAdd(done, 1) == gridDim.x - 1) __threadfence(), done[1] = parts[0] + parts[1];
}
