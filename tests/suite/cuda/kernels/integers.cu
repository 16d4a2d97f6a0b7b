#include "harness.cuh"

KERNEL(add_and_multiply) {
  Thread t(in, out);
  unsigned a = t.u(0), b = t.u(1), c = t.u(2);
  t.put(a + b, a - b, -a, a * b, a * b + c, __umulhi(a, b), __mulhi(a, b), (u64)a * b, (i64)t.i(0) * t.i(1));
  t.put((u64)a * b + t.ul(0), __umul24(a, b), __mul24(a, b), __umulhi(a, b) + c);
}

KERNEL(divide) {
  Thread t(in, out);
  unsigned b = t.u(1) ? t.u(1) : 3;
  int a = t.i(0), divisor = (int)b == -1 ? -7 : (int)b;
  t.put(t.u(0) / b, t.u(0) % b, a / divisor, a % divisor, t.u(0) / 7, a / 7, a % 10, a / 16, a % 16);
}

KERNEL(logic_and_shifts) {
  Thread t(in, out);
  unsigned a = t.u(0), b = t.u(1), c = t.u(2), by = b % 32;
  t.put(a & b, a | b, a ^ b, ~a, (a & b) | (~a & c), a << by, a >> by, t.i(0) >> by, a << by | a >> (-by & 31));
  t.put(__funnelshift_l(a, c, b), __funnelshift_r(a, c, b), __funnelshift_lc(a, c, b % 40), __funnelshift_rc(a, c, b % 40));
}

KERNEL(count_bits) {
  Thread t(in, out);
  t.put(__popc(t.u(0)), __clz(t.u(0)), __ffs(t.u(0)), __brev(t.u(0)));
  t.put(__popcll(t.ul(0)), __clzll(t.ul(0)), __ffsll(t.ul(0)), __brevll(t.ul(0)));
}

KERNEL(bit_fields) {
  Thread t(in, out);
  unsigned a = t.u(0), b = t.u(1);
  t.put(a >> 5 & 0x7ff, (int)(a << 7) >> 20, (a & ~0xff00u) | (b << 8 & 0xff00), t.ul(0) >> 29 & 0xfffff);
  t.put(__byte_perm(a, b, t.u(2) & 0x7777), __byte_perm(a, 0, 0x0123), (int)(signed char)a, (int)(short)a);
}

KERNEL(compare_integers) {
  Thread t(in, out);
  unsigned a = t.u(0), b = t.u(1);
  int i = a, j = b;
  t.put(a < b, a <= b, a == b, i < j, i >= j, (a > b) != (i > j), a > b && t.i(2) < 0, i < 0 ? b : t.u(2));
  t.put(min(a, b), max(a, b), min(i, j), max(i, j), abs(i / 2), __sad(i, j, 5), __usad(a, b, 5), __hadd(i, j), __urhadd(a, b));
}

KERNEL(narrow_integers) {
  Thread t(in, out);
  short a = t.u(0), b = t.u(1) >> 7;
  unsigned short p = a, q = b | 1;
  unsigned char byte = t.u(2);
  t.put((short)(a + b), (short)(a * b), (unsigned short)(p / q), (unsigned short)(p % q), (short)(a >> 3), (unsigned short)(p << 5));
  t.put((short)(a < b ? a : b), (unsigned char)(byte * 37 + 1), (signed char)byte / 3, p < q, (i64)a, (u64)byte);
}

KERNEL(wide_arithmetic) {
  Thread t(in, out);
  u64 a = t.ul(0), b = t.ul(1);
  t.put(a + b, a - b, -a, a * b, a * b + t.ul(2), __umul64hi(a, b), __mul64hi(a, b), (i64)t.i(0));
}

KERNEL(wide_division) {
  Thread t(in, out);
  u64 b = t.ul(1) >> t.u(2) % 64;
  b = b + 1 < 2 ? 5 : b;
  t.put(t.ul(0) / b, t.ul(0) % b, t.l(0) / (i64)b, t.l(0) % (i64)b, t.ul(0) / 1000003, t.l(0) % 10);
}

KERNEL(wide_logic) {
  Thread t(in, out);
  u64 a = t.ul(0), b = t.ul(1);
  unsigned by = t.u(2) % 64;
  t.put(a << by, a >> by, t.l(0) >> by, a << by | a >> (-by & 63), (a & b) ^ ~t.ul(2));
  t.put(a < b, t.l(0) < t.l(1), a == b, min(a, b), max(t.l(0), t.l(1)), llabs(t.l(0) / 2));
}

KERNEL(carries) {
  Thread t(in, out);
  unsigned low, middle, high, difference, borrow, product, upper;
#ifdef __CUDACC__
  asm("add.cc.u32 %0, %3, %4; addc.cc.u32 %1, %4, %5; addc.u32 %2, 0, 0;"
      : "=&r"(low), "=&r"(middle), "=r"(high) : "r"(t.u(0)), "r"(t.u(1)), "r"(t.u(2)));
  asm("sub.cc.u32 %0, %2, %3; subc.u32 %1, 0, 0;" : "=r"(difference), "=r"(borrow) : "r"(t.u(0)), "r"(t.u(1)));
  asm("mad.lo.cc.u32 %0, %2, %3, %4; madc.hi.u32 %1, %2, %3, 0;"
      : "=&r"(product), "=r"(upper) : "r"(t.u(0)), "r"(t.u(1)), "r"(t.u(2)));
#else
  u64 first = (u64)t.u(0) + t.u(1), second = (first >> 32) + t.u(1) + t.u(2), whole = (u64)t.u(0) * t.u(1) + t.u(2);
  low = first, middle = second, high = second >> 32, product = whole, upper = whole >> 32;
  difference = t.u(0) - t.u(1), borrow = -(t.u(0) < t.u(1));
#endif
  t.put(low, middle, high, difference, borrow, product, upper);
}

// PTX defines what C leaves open: a shift by too much, and a field that runs off the end.
KERNEL(assembly_bit_operations) {
  Thread t(in, out);
  unsigned a = t.u(0), b = t.u(1), c = t.u(2), at = b % 40, length = c % 40;
  unsigned left, right, field, inserted, highest, majority, saturated;
#ifdef __CUDACC__
  asm("shl.b32 %0, %1, %2;" : "=r"(left) : "r"(a), "r"(at));
  asm("shr.s32 %0, %1, %2;" : "=r"(right) : "r"(a), "r"(at));
  asm("bfe.u32 %0, %1, %2, %3;" : "=r"(field) : "r"(a), "r"(at), "r"(length));
  asm("bfi.b32 %0, %1, %2, %3, %4;" : "=r"(inserted) : "r"(a), "r"(c), "r"(at), "r"(length));
  asm("bfind.s32 %0, %1;" : "=r"(highest) : "r"(a));
  asm("lop3.b32 %0, %1, %2, %3, 0xe8;" : "=r"(majority) : "r"(a), "r"(b), "r"(c));
  asm("add.sat.s32 %0, %1, %2;" : "=r"(saturated) : "r"(a), "r"(b));
#else
  u64 ones = (1ull << length) - 1;
  left = (u64)a << at, right = (i64)t.i(0) >> at, field = (u64)a >> at & ones;
  inserted = (c & ~(ones << at)) | (a & ones) << at;
  highest = 31 - __clz(t.i(0) < 0 ? ~a : a), majority = (a & b) | (a & c) | (b & c);
  saturated = max(min((i64)t.i(0) + t.i(1), 0x7fffffffll), -0x80000000ll);
#endif
  t.put(left, right, field, inserted, highest, majority, saturated);
}

KERNEL(packed_bytes) {
  Thread t(in, out);
  unsigned a = t.u(0), b = t.u(1);
  t.put(__dp4a(a, b, t.u(2)), __dp4a(t.i(0), t.i(1), 7), __vadd4(a, b), __vmaxu4(a, b), __vabsdiffu4(a, b), __vsadu4(a, b));
}
