"""Measures how often `isogpu check` and `isogpu compare` misjudge.

    python3 benches/verdicts.py ISOGPU [--kernels N] [--device D]... [--jobs N]

Each random kernel is well defined, so real devices differ on it by rounding alone, and any failure is a false
alarm. Each also has a copy with one small fault planted in it, which must fail against every device's result.
The exit status is 1 if more than 1% are misjudged either way.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

# A fault counts if it moves some element of the CPU's result by this many ULPs: 3e-5 of it in f32, 3% in f16.
LEAST_ULPS = {"f16": 32, "f32": 256, "f64": 256}

UNARY = [
    "sin({})",
    "cos({})",
    "tanh(clamp({}, -9.0, 9.0))",
    "atan({})",
    "exp(-abs({}))",
    "exp2(clamp({}, -8.0, 3.0))",
    "log(1.0 + abs({}))",
    "log2(0.5 + abs({}))",
    "pow(0.1 + abs({}), 0.7)",
    "asinh({})",
    "sinh(clamp({}, -2.0, 2.0))",
    "tan(clamp({}, -1.2, 1.2))",
    "inverseSqrt(0.3 + abs({}))",
]
ALGEBRAIC_UNARY = ["sqrt(0.1 + abs({}))", "(({} - 0.3) * 2.5)", "(1.7 / (0.5 + abs({})))"]
BINARY = [
    "({} + {})",
    "({} - {})",
    "({} * {})",
    "({} * 0.37 + {})",
    "({} / (1.1 + abs({})))",
    "fma({}, {}, 0.21)",
    "mix({}, {}, 0.3)",
    "max({}, {})",
]

# Each calls `f(a, b, i)`, where `i` says whether this is the unlucky thread. `x` has 4,096 normal values.
FAMILIES = {
    "map": "y[i] = f(x[i], x[i + 1024u], i);",
    "dot": """var sum = T(0);
        for (var k = 0u; k < n; k++) { sum += f(x[i + k], x[k], i) * x[3000u + k]; }
        y[i] = sum;""",
    "stencil": """let c = x[i + 1u];
        y[i] = f(x[i], c, i) + f(x[i + 2u], c, 0u) - 1.9 * f(c, c, 0u) + x[i + 3u] - x[i + 4u];""",
    "tree": """tile[l] = f(x[i], x[i + 1024u], i);
        for (var s = 32u; s > 0u; s /= 2u) { workgroupBarrier(); if l < s { tile[l] += tile[l + s]; } }
        if l == 0u { y[i / 64u] = tile[0]; }""",
    "atomic": "atomicAdd(&y[i % 16u], f(x[i], x[i + 1024u], i));",
    "polynomial": """let t = clamp(f(x[i], x[i + 1024u], i) * 0.2, -1.0, 1.0); var p = T(0);
        for (var k = 0u; k < n / 4u; k++) { p = p * t + x[k]; }
        y[i] = p;""",
    "softmax": """var sum = T(0);
        for (var k = 0u; k < n; k++) { sum += exp(x[i + k] * 2.0); }
        y[i] = exp(clamp(f(x[i], x[i + 1024u], i), -20.0, 20.0)) / sum;""",
    "gravity": """let p = vec3(x[i], x[i + 1024u], x[i + 2048u]); var pull = vec3(T(0));
        for (var k = 0u; k < n; k++) {
            let d = vec3(x[k], x[k + 1024u], x[k + 2048u]) - p; let r = inverseSqrt(dot(d, d) + 0.01);
            pull += d * (r * r * r) * f(x[k], p.x, i);
        }
        y[i] = pull.x;""",
    "spring": """var q = x[i]; var v = x[i + 1024u]; let force = f(q, v, i);
        for (var k = 0u; k < n; k++) { v += (force - q - 0.2 * v) * 0.05; q += v * 0.05; }
        y[i] = q;""",
    "geometry": """let u = vec3(x[i], x[i + 1u], f(x[i + 2u], x[i + 3u], i)); let w = vec3(x[i + 5u], 1.5, x[i + 6u]);
        y[i] = dot(normalize(u + vec3(0.0, 9.0, 0.0)), cross(u, w)) + length(reflect(u, normalize(w)));""",
}
KINDS = [(family, "f32") for family in FAMILIES] + [("map", "f16"), ("dot", "f64")]

FAULTS = {
    "one thread is scaled by 1.001": "return select(r, r * (1.0 + SMALL), i == 321u);",
    "a constant is off in its fourth digit": "return r * (1.0 + SMALL * 0.3);",
    "an offset of 0.001": "return r + SMALL;",
    "one thread swaps its operands": "return select(r, g(b, a), i == 321u);",
    "one thread drops its term": "return select(r, T(0), i == 321u);",
    "a value is cut to 1/4096": "return trunc(r * (4.096 / SMALL)) * (SMALL / 4.096);",
}


def expression(dice: random.Random, depth: int, dtype: str) -> str:
    if depth == 0:
        return dice.choice("ab")
    if dice.random() < 0.45:
        forms = ALGEBRAIC_UNARY + (UNARY if dtype != "f64" else [])
        return dice.choice(forms).format(expression(dice, depth - 1, dtype))
    depths = [depth - 1, dice.randrange(depth)]
    return dice.choice(BINARY).format(*(expression(dice, it, dtype) for it in depths))


def case(number: int, is_faulty: bool) -> tuple[str, str, str]:
    """The case's text, its type, and what it is."""
    dice = random.Random(number)
    family, dtype = KINDS[number % len(KINDS)]
    fault = dice.choice(list(FAULTS))
    formula = (
        f"{expression(dice, dice.randint(1, 2 if dtype == 'f16' else 4), dtype)} + 0.5 * a * b - a"
    )
    element = "atomic<T>" if family == "atomic" else "T"
    text = f"""seed = {number}
buffers.x = {{ type = "{dtype}", shape = 4096, generate = "normal" }}
buffers.y = {{ type = "{dtype}", shape = 512 }}
steps = [{{ launch = "k", threads = 512, bind = {{ x = "x", y = "y" }}, set.n = 24 }}, {{ read = "y" }}]
kernels.k.source = '''{"enable f16;" if dtype == "f16" else ""}
alias T = {dtype};
const SMALL = {0.1 if dtype == "f16" else 0.001};
@group(0) @binding(0) var<storage, read> x: array<T>;
@group(0) @binding(1) var<storage, read_write> y: array<{element}>;
@group(0) @binding(2) var<uniform> n: u32;
var<workgroup> tile: array<T, 64>;
fn g(a: T, b: T) -> T {{ return {formula}; }}
fn f(a: T, b: T, i: u32) -> T {{ let r = g(a, b); {FAULTS[fault] if is_faulty else "return r;"} }}
@compute @workgroup_size(64)
fn k(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) l: u32) {{
    let i = id.x;
    {FAMILIES[family]}
}}'''
"""
    return text, dtype, f"kernel {number} ({dtype} {family}" + (f"; {fault})" if is_faulty else ")")


def measure(
    isogpu: Path, devices: list[str], numbers: range
) -> tuple[Counter[tuple[str, str, bool]], int]:
    """Counts of (device, test, is misjudged), and how many faults were too small to count."""
    counts: Counter[tuple[str, str, bool]] = Counter()
    with tempfile.TemporaryDirectory() as folder:

        def call(line: str) -> dict[int, Any]:
            words = [str(isogpu), *line.split(), "--json"]
            done = subprocess.run(words, cwd=folder, capture_output=True, text=True, check=False)
            if done.returncode > 1:
                sys.exit(done.stdout + done.stderr)
            return {int(it["name"]): it for it in json.loads(done.stdout)["cases"]}

        def count(device: str, test: str, cases: dict[int, Any], should_fail: bool) -> None:
            for number, it in cases.items():
                statuses = {result["status"] for result in it["results"]}
                if "skipped" in statuses:
                    continue
                is_wrong = "differs" not in statuses if should_fail else statuses != {"passed"}
                counts[device, test, is_wrong] += 1
                if is_wrong:
                    details = [line for result in it["results"] for line in result["details"]]
                    print(
                        f"{device}, {test}: {case(number, should_fail)[2]}",
                        *details[:2],
                        file=sys.stderr,
                    )

        for name, is_faulty in [("sound", False), ("faulty", True)]:
            Path(folder, name).mkdir()
            for number in numbers:
                Path(folder, name, f"{number}.toml").write_text(case(number, is_faulty)[0])
            call(f"check {name} --device cpu --no-sanitize --save {name}.report")
        real = {
            number
            for number, it in call("compare sound.report faulty.report --by-name").items()
            if it["results"][1]["reads"][0]["distance"]["max_ulps"]
            >= LEAST_ULPS[case(number, True)[1]]
        }
        for device in devices:
            count(
                device,
                "rounding, by check",
                call(f"check sound --device cpu --device {device}"),
                False,
            )
            call(f"check sound --device {device} --no-sanitize --save device.report")
            count(device, "rounding, by compare", call("compare sound.report device.report"), False)
            faulty = call("compare device.report faulty.report --by-name")
            count(device, "faults", {number: faulty[number] for number in real}, True)
    return counts, len(numbers) - len(real)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("isogpu", type=Path)
    parser.add_argument("--kernels", type=int, default=204)
    parser.add_argument("--first", type=int, default=0, help="the first kernel's number")
    parser.add_argument(
        "--device", action="append", help="to compare with the CPU [default: vulkan:0]"
    )
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    devices = args.device or ["vulkan:0"]
    shares = [
        range(args.first + job, args.first + args.kernels, args.jobs) for job in range(args.jobs)
    ]
    with ThreadPoolExecutor(args.jobs) as pool:
        results = list(
            pool.map(lambda numbers: measure(args.isogpu.resolve(), devices, numbers), shares)
        )
    counts = sum((it[0] for it in results), Counter[tuple[str, str, bool]]())
    print(f"{args.kernels} kernels; {sum(it[1] for it in results)} faults were too small to count")
    is_good = bool(counts)
    for device, test in sorted({key[:2] for key in counts}):
        wrong, right = counts[device, test, True], counts[device, test, False]
        print(f"{device}, {test}: {wrong} of {wrong + right} misjudged")
        is_good &= wrong * 100 <= wrong + right
    sys.exit(0 if is_good else 1)


if __name__ == "__main__":
    main()
