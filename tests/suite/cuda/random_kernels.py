"""Seeded random CUDA C, for kernels/harness.cuh.

Every kernel ends and has one right result. Arithmetic is unsigned or goes through intrinsics, indices and shifts are
reduced, loops are counted, expressions have no side effects, and threads meet only where all of them arrive.
"""

import random
import re

# `{u}`, `{l}`, `{f}`, `{d}` and `{b}` stand for an unsigned, a u64, a float, a double and a bool. `{r}` is a rounding mode.
EXPRESSIONS = {
    "u": """
        ({u} + {u}); ({u} - {u}); ({u} * {u}); ({u} & {u}); ({u} | {u}); ({u} ^ {u}); (~{u}); ({u} * {u} + {u})
        ({u} / ({u} | 1)); ({u} % ({u} | 1)); unsigned(int({u}) / int({u} % 999 + 1))
        unsigned(int({u}) % (-2 - int({u} % 99))); ({u} << {u} % 32); ({u} >> {u} % 32)
        unsigned(int({u}) >> {u} % 32); min({u}, {u}); unsigned(max(int({u}), int({u}))); __umulhi({u}, {u})
        unsigned(__mulhi({u}, {u})); __umul24({u}, {u}); unsigned(__popc({u})); unsigned(__clz({u})); __brev({u})
        unsigned(__clzll({l})); __byte_perm({u}, {u}, {u} & 0x7777); __funnelshift_l({u}, {u}, {u})
        __usad({u}, {u}, {u}); unsigned(short({u})); unsigned((signed char){u}); unsigned((unsigned char){u})
        ({u} >> 7 & 0x3ff); unsigned({l}); unsigned({l} >> 32); unsigned({b}); ({b} ? {u} : {u}); ({b} ? {u} : {u})
        unsigned(__float2int_{r}({f})); __float2uint_{r}({f}); unsigned(__double2int_{r}({d}))
        in[{u} % 2048]; own[{u} % 8]; own[{u} % 8]; kTable[{u} % 4]; at[{u} % 4]
        unsigned(((const unsigned char*)in)[{u} % 4096]); unsigned(((const short*)in)[{u} % 4096])
        unsigned(((const unsigned char*)own)[{u} % 32]); ((const uint4*)in)[{u} % 512].z
    """,
    "l": """
        ({l} + {l}); ({l} - {l}); ({l} * {l}); ({l} ^ {l}); ({l} & {l}); ({l} << {u} % 64); ({l} >> {u} % 64)
        u64(i64({l}) >> {u} % 64); ({l} / ({l} >> {u} % 64 | 1)); u64(i64({l}) % i64({u} | 1)); __umul64hi({l}, {l})
        u64({u}); u64(i64(int({u}))); (u64({u}) * {u}); min({l}, {l}); ({b} ? {l} : {l}); u64(__float2ll_{r}({f}))
        __double2ull_{r}({d}); ((const u64*)in)[{u} % 1024]
    """,
    "f": """
        ({f} + {f}); ({f} - {f}); ({f} * {f}); ({f} / {f}); fmaf({f}, {f}, {f}); sqrtf({f}); (-{f}); fabsf({f})
        floorf({f}); rintf({f}); __fadd_{r}({f}, {f}); __fmul_{r}({f}, {f}); float(int({u})); float({u} % 1000)
        __uint2float_{r}({u}); __ll2float_{r}({l}); __double2float_{r}({d}); ({b} ? {f} : {f})
    """,
    "d": """
        ({d} + {d}); ({d} - {d}); ({d} * {d}); ({d} / {d}); fma({d}, {d}, {d}); sqrt({d}); trunc({d}); double({f})
        double(int({u})); __ull2double_{r}({l}); ({b} ? {d} : {d})
    """,
    "b": """
        ({u} < {u}); ({u} % 3 == 0); ({u} % 2 != 0); (int({u}) >= int({u})); ({l} > {l}); (i64({l}) < i64({l}))
        ({f} < {f}); ({f} != {f}); ({d} >= {d}); (!{b}); ({b} && {b}); ({b} || {b}); ({b} != {b})
    """,
}
# `{U}`, `{L}`, `{F}` and `{D}` are variables.
ASSIGNMENTS = """
    {U} = {u}; {U} += {u}; {U} ^= {u}; {U} -= {u}; {L} = {l}; {L} += {l}; {F} = {f}; {D} = {d}
    store(own, {u} % 8, {u}); store((unsigned char*)own, {u} % 32, {u}); store((unsigned short*)own, {u} % 16, {u})
    store((unsigned char*)(mine + t.id), {u} % 4, {u}); atomicAdd(sums + {u} % 8, {u}); atomicMax(peaks + {u} % 8, {u})
    at = {b} ? own + {u} % 5 : in + {u} % 100; at = {b} ? at : kTable
"""
# For where every thread of the block arrives.
MEETINGS = """
    {U} += __shfl_sync(kAll, {u}, {u} % 32); {U} ^= __shfl_xor_sync(kAll, {u}, {u} % 32)
    {U} += __shfl_down_sync(kAll, {u}, 3, 16); {L} += __shfl_up_sync(kAll, {l}, 1); {U} += __ballot_sync(kAll, {b})
    {U} += __any_sync(kAll, {b}); {U} += __match_any_sync(kAll, {u} % 4); {U} += __syncthreads_count({b})
    {U} += exchange({u}, {u}); {U} ^= exchange({u}, {u})
"""
LITERALS = {
    "u": "0u 1u 2u 7u 255u 1000u 0x8000u 0x7fffffffu 0x80000000u 0xffffffffu 0x9e3779b9u t.id t.lane",
    "l": "1ull 0xffffffffull 0x100000000ull 0x8000000000000000ull 0xda942042e4dd58b5ull",
    "f": "1.0f 0.1f (-2.5f) 3e9f 1e-39f",
    "d": "1.0 0.1 -2.5 1e18",
}
VARIABLES = {"u": 4, "l": 2, "f": 2, "d": 1}

PRELUDE = """#include "harness.cuh"

__constant__ unsigned kTable[4] = {3, 0x10001, 0xfffffff0, 77};

template <class T>
__device__ void store(T* to, unsigned at, unsigned value) {
  T narrow = value;
  memcpy(to + at, &narrow, sizeof narrow);
}

__device__ unsigned exchange(unsigned value, unsigned from) {
  __shared__ unsigned values[kBlock];
  __syncthreads();
  values[threadIdx.x] = value;
  __syncthreads();
  return values[from % kBlock];
}
"""
STATE = (
    "Thread& t, const unsigned* in, unsigned* own, unsigned* mine, unsigned* sums, unsigned* peaks"
)


def choices(table: str) -> list[str]:
    return [it.strip() for it in re.split(r"[;\n]", table) if it.strip()]


class Generator:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.seed = seed
        # Most kernels leave some types out, so that devices which lack them take part.
        self.absent = self.random.choice(["", "d", "fd", "fd", "lfd"])
        self.names = 0
        self.counters: list[str] = []
        self.functions: list[str] = []

    def fresh(self, prefix: str) -> str:
        self.names += 1
        return f"{prefix}{self.names}"

    def variable(self, kind: str) -> str:
        return f"{kind}{self.random.randrange(VARIABLES[kind])}"

    def pick(self, table: str, depth: int) -> str:
        def fill(hole: re.Match[str]) -> str:
            kind = hole[1]
            if kind == "r":
                return self.random.choice(["rn", "rz", "rz", "ru", "rd"])
            return self.variable(kind.lower()) if kind.isupper() else self.value(kind, depth)

        allowed = [
            it
            for it in choices(table)
            if not any(f"{{{kind}}}" in it.lower() for kind in self.absent)
        ]
        return re.sub(r"\{(\w)\}", fill, self.random.choice(allowed))

    def value(self, kind: str, depth: int) -> str:
        if kind == "b" and depth <= 0:
            return f"({self.variable('u')} >> {self.random.randrange(8)} & 1 ? true : false)"
        if kind == "b" or depth > 0 and self.random.random() < 0.75:
            return self.pick(EXPRESSIONS[kind], depth - 1)
        if self.random.random() < 0.75:
            return self.variable(kind)
        return self.random.choice(LITERALS[kind].split() + (self.counters if kind == "u" else []))

    def block(self, depth: int, together: bool, exits: list[str]) -> str:
        """`together` says that all threads come here. `exits` are the statements that may leave it."""
        count = self.random.randint(1, 3) if depth else self.random.randint(4, 7)
        return "".join(self.statement(depth + 1, together, exits) + "\n" for _ in range(count))

    def statement(self, depth: int, together: bool, exits: list[str]) -> str:
        roll = self.random.random()
        if depth > 3 or roll < 0.35:
            return self.pick(ASSIGNMENTS, 2) + ";"
        if roll < 0.5 and together:
            return self.pick(MEETINGS, 1) + ";"
        if roll < 0.55 and exits:
            return f"if ({self.value('b', 1)}) {self.random.choice(exits)};"
        if roll < 0.6 and self.functions:
            arguments = f"t, in, own, mine, sums, peaks, {self.value('u', 1)}"
            call = f"{self.random.choice(self.functions)}({arguments})"
            return f"{{ unsigned result = {call}; {self.variable('u')} += result; }}"
        if roll < 0.72:
            branches = [self.block(depth, False, exits) for _ in range(self.random.randint(1, 2))]
            return f"if ({self.value('b', 2)}) {{\n" + "} else {\n".join(branches) + "}"
        if roll < 0.78:
            cases = "".join(
                f"{label}: {{\n{self.block(depth + 1, False, exits)}}}"
                + self.random.choice(["\n", " break;\n"])
                for label in ["case 0", "case 1", "case 3", "default"]
            )
            return f"switch (0u + {self.value('u', 1)} % 5) {{\n{cases}}}"
        if roll < 0.84:
            label = self.fresh("past")
            return f"{{\n{self.block(depth, False, [*exits, f'goto {label}'])}}}\n{label}:;"
        return self.loop(depth, together, exits)

    def loop(self, depth: int, together: bool, exits: list[str]) -> str:
        counter = self.fresh("k")
        together = together and self.random.random() < 0.5
        rounds = f"in[{self.random.randrange(320, 384)}]" if together else self.value("u", 1)
        self.counters.append(counter)
        body = self.block(depth, together, [] if together else [*exits, "break", "continue"])
        self.counters.pop()
        start = f"unsigned {counter} = 0, end_{counter} = {rounds} % 5"
        if self.random.random() < 0.3:
            return f"{{ {start};\ndo {{\n{body}}} while ({counter}++ < end_{counter}); }}"
        return f"for ({start}; {counter} < end_{counter}; {counter}++) {{\n{body}}}"

    def declarations(self) -> str:
        types = {
            "u": ("unsigned", "u"),
            "l": ("u64", "ul"),
            "f": ("float", "f"),
            "d": ("double", "d"),
        }
        return "const unsigned* at = in;\n" + "".join(
            f"{name} {kind}{n} = t.{source}({(n + 2) % 3});\n"
            for kind, (name, source) in types.items()
            if kind not in self.absent
            for n in range(VARIABLES[kind])
        )

    def kernel(self) -> str:
        text = ""
        for _ in range(self.random.randrange(3)):
            name = self.fresh(f"function_{self.seed}_")
            inlining = self.random.choice(["__noinline__ ", ""])
            body = self.block(2, False, ["return u1"])
            text += f"__device__ {inlining}unsigned {name}({STATE}, unsigned given) {{\n"
            text += f"{self.declarations()}u0 += given;\n{body}return u0 ^ u2;\n}}\n"
            self.functions.append(name)
        results = [
            f"{kind}{n}"
            for kind, count in VARIABLES.items()
            if kind not in self.absent
            for n in range(count)
        ]
        return (
            f"{text}KERNEL(seed_{self.seed}) {{\nThread t(in, out);\n{self.declarations()}"
            "unsigned own[8] = {u0, u1, u2, u3, 4, 5, 6, t.id};\n"
            "unsigned *mine = t.take_row(), *sums = t.take_row(), *peaks = t.take_row();\n"
            f"{self.block(0, True, [])}"
            f"t.put({', '.join(results)}, *at);\n"
            "for (unsigned word : own) t.put(word);\n}\n"
        )


def source(seeds: range) -> str:
    """One kernel for each seed."""
    return PRELUDE + "".join("\n" + Generator(seed).kernel() for seed in seeds)
