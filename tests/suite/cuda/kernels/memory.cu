#include "harness.cuh"

__constant__ unsigned kPrimes[8] = {2, 3, 5, 7, 11, 13, 17, 19};
__constant__ struct {
  char tag;
  short weights[3];
  u64 key;
} kRecord = {'k', {-1, 2, -3}, 0x123456789abcdef0};
__device__ int offsets[5] = {-2, -1, 0, 1, 2};
__device__ unsigned scratch[kThreads];

KERNEL(load_bytes) {
  Thread t(in, out);
  unsigned at = t.u(2) % 1024;
  t.put(((const unsigned char*)in)[at], ((const signed char*)in)[at], ((const unsigned short*)in)[at], ((const short*)in)[at]);
  t.put((i64)((const signed char*)in)[at + 1], __ldg(in + at));
}

// Neighbours write parts of one word.
KERNEL(store_bytes) {
  Thread t(in, out);
  ((unsigned char*)t.take_row())[t.id] = t.u(0);
  ((unsigned short*)t.take_row())[t.id ^ 1] = t.u(1);
  ((unsigned char*)t.take_row())[t.id * 3] = t.id;
}

KERNEL(wide_accesses) {
  Thread t(in, out);
  unsigned at = t.u(2) % 128;
  uint4 four = ((const uint4*)in)[at];
  uint2 two = ((const uint2*)in)[at];
  ulonglong2 longs = ((const ulonglong2*)in)[at + 1];
  ((uint4*)out)[t.id] = {four.w, four.z + two.x, four.y, four.x ^ two.y};
  ((ulonglong2*)out)[kThreads + t.id] = {longs.y, longs.x + 1};
  ((u64*)out)[4 * kThreads + t.id] = ((const u64*)in)[at];
}

KERNEL(narrow_vectors) {
  Thread t(in, out);
  uchar4 pixel = ((const uchar4*)in)[t.id];
  short2 pair = ((const short2*)in)[t.id + kThreads];
  ((uchar4*)t.take_row())[t.id] = {pixel.w, pixel.z, (unsigned char)(pixel.x + pixel.y), 255};
  ((short2*)t.take_row())[t.id] = {(short)(pair.y >> 2), (short)(pair.x / 3)};
}

KERNEL(shared_transpose) {
  Thread t(in, out);
  __shared__ unsigned tile[8][9];
  tile[t.local / 8][t.local % 8] = t.u(0);
  __syncthreads();
  t.put(tile[t.local % 8][t.local / 8]);
}

KERNEL(shared_of_each_width) {
  Thread t(in, out);
  __shared__ signed char bytes[kBlock];
  __shared__ unsigned short shorts[kBlock];
  __shared__ u64 longs[kBlock];
  __shared__ uint4 vectors[kBlock];
  bytes[t.local] = t.u(0), shorts[t.local] = t.u(1), longs[t.local] = t.ul(0), vectors[t.local] = {t.u(0), t.u(1), t.u(2), t.id};
  __syncthreads();
  unsigned other = t.u(2) % kBlock;
  uint4 vector = vectors[other];
  t.put(bytes[other], shorts[other], longs[other], vector.x + vector.y, vector.z ^ vector.w);
}

KERNEL(dynamic_shared) {
  Thread t(in, out);
  DYNAMIC_SHARED(u64, pool);
  __shared__ unsigned fixed[kBlock];
  unsigned* words = (unsigned*)(pool + kBlock);
  pool[t.local] = t.ul(0), words[t.local] = t.u(0), words[kBlock + t.local] = t.u(1), fixed[t.local] = t.u(2);
  __syncthreads();
  t.put(pool[63 - t.local], words[t.u(2) % 128], fixed[t.local ^ 5]);
}

KERNEL(constant_memory) {
  Thread t(in, out);
  t.put(kPrimes[t.u(0) % 8], kPrimes[3], kRecord.tag + kRecord.weights[t.u(1) % 3], kRecord.key);
}

KERNEL(device_variables) {
  Thread t(in, out);
  scratch[t.id] = t.u(0);
  __syncthreads();
  t.put(offsets[t.u(1) % 5], scratch[t.id ^ 33]);
}

KERNEL(local_array) {
  Thread t(in, out);
  unsigned values[12];
  for (unsigned k = 0; k < 12; k++) values[k] = t.u(k % 3) * (k + 1);
  for (unsigned k = 1; k < 12; k++) {
    for (unsigned at = k; at > 0 && values[at - 1] > values[at]; at--) {
      unsigned larger = values[at - 1];
      values[at - 1] = values[at], values[at] = larger;
    }
  }
  t.put(values[0], values[t.u(2) % 12], values[11]);
}

KERNEL(local_bytes) {
  Thread t(in, out);
  union {
    unsigned char bytes[16];
    short shorts[8];
    u64 longs[2];
  } local;
  local.longs[0] = t.ul(0), local.longs[1] = t.ul(1);
  local.bytes[t.u(0) % 16] = 0xa5;
  t.put(local.bytes[t.u(1) % 16], local.shorts[t.u(2) % 8], local.longs[t.id % 2]);
}

KERNEL(generic_pointers) {
  Thread t(in, out);
  __shared__ unsigned shared[kBlock];
  unsigned local[4] = {t.u(0), t.u(1), t.u(2), t.id};
  shared[t.local] = t.u(1);
  __syncthreads();
  unsigned choice = t.u(2) % 4;
  const unsigned* source = choice == 0 ? shared : choice == 1 ? local : choice == 2 ? kPrimes : in;
  t.put(source[t.id / 4 % 4]);
}

KERNEL(pointers_in_memory) {
  Thread t(in, out);
  __shared__ const unsigned* rows[kBlock];
  const unsigned* own[3] = {in + t.id, (const unsigned*)offsets, in + 7};
  rows[t.local] = in + t.u(0) % 512;
  __syncthreads();
  t.put(rows[t.local ^ 1][2], own[t.u(1) % 3][1]);
}

KERNEL(pointer_arithmetic) {
  Thread t(in, out);
  const unsigned *begin = in + t.u(0) % 64, *end = begin + t.u(1) % 9, *found = nullptr;
  unsigned sum = 0;
  for (const unsigned* at = end; at != begin;) {
    sum += *--at;
    if (*at % 3 == 0) found = at;
  }
  const unsigned* aligned = (const unsigned*)((u64)(begin + 3) & ~15ull);
  t.put(sum, found ? (int)(found - in) : -1, begin < end, *aligned);
}

KERNEL(swapped_buffers) {
  Thread t(in, out);
  __shared__ unsigned first[kBlock], second[kBlock];
  unsigned *from = first, *to = second;
  from[t.local] = t.u(0);
  for (unsigned step = 1; step <= in[2 * kThreads + kBlock] % 16 + 16; step *= 2) {
    __syncthreads();
    to[t.local] = from[t.local] + (t.local >= step ? from[t.local - step] : 0);
    unsigned* other = from;
    from = to, to = other;
  }
  t.put(from[t.local]);
}

KERNEL(copy_structs) {
  Thread t(in, out);
  struct Item {
    unsigned key;
    unsigned char name[7];
    bool flag;
  } item;
  memcpy(&item, (const char*)in + t.u(0) % 100, 11);
  item.flag = item.name[t.id % 7] > 100;
  ((Item*)out)[t.id] = item;
}
