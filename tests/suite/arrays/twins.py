"""Arrays that live both in NumPy and, through `server.rs`, on a device."""

import json
import struct
import sys
from typing import Any

import numpy as np
import numpy.typing as npt

Host = npt.NDArray[Any]
NAMES = {
    "bool": "bool", "u8": "uint8", "i8": "int8", "u16": "uint16", "i16": "int16",
    "u32": "uint32", "i32": "int32", "u64": "uint64", "i64": "int64",
    "f16": "float16", "f32": "float32", "f64": "float64", "c64": "complex64", "c128": "complex128",
}  # fmt: skip
HAS_F64 = sys.argv[-1] == "f64"
TYPES = [np.dtype(it) for it in NAMES.values() if HAS_F64 or it not in ("float64", "complex128")]
complaints: list[str] = []
np.seterr(all="ignore")


class RefusedError(Exception):
    """The device's side returned an error."""


class Remote:
    """An array on the device."""

    def __init__(self, number: int, dtype: str, shape: list[int]) -> None:
        self.number, self.dtype, self.shape = number, np.dtype(NAMES[dtype]), tuple(shape)

    def __del__(self) -> None:
        if not sys.is_finalizing():
            sys.stdout.buffer.write(b'["free", [%d]]\n' % self.number)

    def download(self) -> Host:
        several("download", self)
        data = sys.stdin.buffer.read(int(np.prod(self.shape)) * self.dtype.itemsize)
        return np.frombuffer(data, self.dtype).reshape(self.shape)


def bits(value: float) -> int:
    return int.from_bytes(struct.pack("<d", value), "little")


def encode(value: Any) -> Any:
    if isinstance(value, Remote):
        return {"array": value.number}
    if isinstance(value, np.dtype):
        return value.name
    if isinstance(value, np.generic):
        return encode(value.item())
    if isinstance(value, list | tuple):
        return [encode(it) for it in value]
    if isinstance(value, slice):
        return encode([value.start, value.stop, value.step])
    if isinstance(value, float):
        return {"real": bits(value)}
    if isinstance(value, complex):
        return {"real": bits(value.real), "imag": bits(value.imag)}
    return "..." if value is Ellipsis else value


def several(name: str, *arguments: Any, data: bytes = b"") -> list[Remote]:
    """The arrays that an operation makes. NumPy's among its arguments are uploaded."""
    held = [upload(it) if isinstance(it, np.ndarray) else it for it in arguments]
    sys.stdout.buffer.write(json.dumps([name, encode(held)]).encode() + b"\n" + data)
    sys.stdout.buffer.flush()
    reply = json.loads(sys.stdin.buffer.readline())
    if isinstance(reply, dict):
        raise RefusedError(f"{name}: {reply['kind']}: {reply['message'][:2000]}")
    return [Remote(*it) for it in reply]


def call(name: str, *arguments: Any) -> Remote:
    return several(name, *arguments)[0]


def upload(host: Host) -> Remote:
    return several("upload", host.shape, host.dtype, data=host.tobytes())[0]


def on_device(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """What stands for one of NumPy's result types there."""
    return dtype if dtype in TYPES else np.dtype("complex64" if dtype.kind == "c" else "float32")


def is_wrong(got: Host, want: Host, allowed: Any, has_signs: Any) -> Host:
    if want.dtype.kind == "c":
        parts = [(got.real, want.real), (got.imag, want.imag)]
        first, second = (is_wrong(*it, allowed, has_signs) for it in parts)
        return np.asarray(first | second)
    if want.dtype.kind != "f":
        return np.asarray(got != want)
    is_near = np.isfinite(want) & (np.abs(got.astype("f8") - want) <= allowed)
    is_flipped = has_signs & (got == 0) & (want == 0) & (np.signbit(got) != np.signbit(want))
    return np.asarray(~(is_near | (got == want) | np.isnan(got) & np.isnan(want)) | is_flipped)


def expect(
    what: str,
    remote: Remote,
    want: Any,
    allowed: Any = 0,
    inputs: tuple[Host, ...] = (),
    has_signs: Any = False,
    ignored: Any = False,
) -> None:
    """Complains unless `remote` has the type and shape of `want`, and values within `allowed`."""
    want = np.asarray(want)
    want = want.astype(on_device(want.dtype))
    if (remote.dtype, remote.shape) != (want.dtype, want.shape):
        complaints.append(f"{what}: {remote.dtype}{remote.shape}, not {want.dtype}{want.shape}")
        return
    got = remote.download()
    wrong = np.argwhere(is_wrong(got, want, allowed, has_signs) & np.logical_not(ignored))
    if len(wrong):
        complaints.append(f"{what}: {len(wrong)} of {want.size} are wrong")
        for at in map(tuple, wrong[:: -(-len(wrong) // 4)]):
            given = ", ".join(str(it[at]) for it in inputs) or str([int(it) for it in at])
            complaints.append(f"    {given}: {got[at]!s}, not {want[at]!s}")


def random_array(random: np.random.Generator, shape: Any, dtype: Any, most: int = 9) -> Host:
    """Small whole numbers, whose sums and products are exact in any order."""
    dtype = np.dtype(dtype)
    values: Any = random.integers(0 if dtype.kind in "ub" else -most, most + 1, shape)
    if dtype.kind == "c":
        values = values + 1j * random.integers(-most, most + 1, shape)
    return np.asarray(values % 2 if dtype.kind == "b" else values).astype(dtype)


def finish() -> None:
    sys.exit("\n".join(complaints) or None)
