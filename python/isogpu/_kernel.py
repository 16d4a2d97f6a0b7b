"""The user's own kernels."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._conversion import asarray
from ._devices import DeviceLike, resolve
from ._errors import InvalidBindingError
from ._native import Array, Device
from ._sharing import is_on_cuda
from ._typing import ShapeLike, lengths

# A kernel keeps the devices that it was built for open.
MAX_DEVICES = 4


class Options(NamedTuple):
    name: str
    entry: str | None
    block: list[int] | None
    shared_bytes: int
    overrides: list[tuple[str, float]]
    defines: list[tuple[str, str]]
    include: Sequence[str | os.PathLike[str]]


def _extent(counts: ShapeLike) -> list[int]:
    found = lengths(counts)
    if not 1 <= len(found) <= 3:
        raise ValueError(f"a launch has 1 to 3 dimensions, not {counts}")
    return found + [1] * (3 - len(found))


def _flattened(arguments: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in arguments.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _packed(kernel: _native.Kernel, name: str, value: Any) -> bytes:
    if isinstance(value, bytes):
        return value
    given, wanted = np.asarray(value), kernel.scalar_type(name)
    # Bare PTX gives only a parameter's size.
    if wanted is None and type(value) in (int, float) and kernel.size(name) in (2, 4, 8):
        kind = "f" if isinstance(value, float) else "i" if value < 0 else "u"
        wanted = np.dtype(f"{kind}{kernel.size(name)}")
    # A struct of several types, or a name that the launch will refuse.
    if wanted is None or given.dtype.kind == "V":
        return given.tobytes()
    if given.dtype.kind == "c":
        given = np.stack([given.real, given.imag], axis=-1)
    if given.dtype.kind not in ("biuf" if wanted.kind == "f" else "biu"):
        raise InvalidBindingError(f"`{name}` takes {wanted}, not {value!r}", binding=name)
    packed = given.astype(wanted)
    if wanted.kind != "f" and packed.tolist() != given.tolist():
        raise OverflowError(f"`{name}` takes {wanted}, which cannot hold {value!r}")
    return packed.tobytes()


class Kernel:
    """A kernel in WGSL, CUDA C or PTX, which runs on any device with every access checked.

    `source` is its text, or a `pathlib.Path`. CUDA C needs NVRTC (`pip install
    nvidia-cuda-nvrtc-cu12`) or nvcc. It is compiled for a device when it is first called there.

    - `entry` chooses among several kernels.
    - `overrides` sets WGSL's `override`s.
    - `block` gives the threads of a block, and `shared_bytes` its dynamic shared memory, for CUDA.
    - `defines` and `include` are nvcc's `-D` and `-I`.
    """

    def __init__(
        self,
        source: str | os.PathLike[str],
        entry: str | None = None,
        *,
        overrides: Mapping[str, float] | None = None,
        block: ShapeLike | None = None,
        shared_bytes: int = 0,
        defines: Mapping[str, object] | None = None,
        include: Sequence[str | os.PathLike[str]] = (),
    ) -> None:
        self._text: str | None
        if not isinstance(source, str) or re.fullmatch(r"[^\n{}]+\.(wgsl|wesl|cu|ptx)", source):
            name = os.fspath(source)
            self._text = None if name.endswith(".cu") else _native.read_kernel(name)
        else:
            is_ptx = re.search(r"^\s*\.version\s", source, re.MULTILINE)
            is_cuda = "__global__" in source and "@compute" not in source
            name, self._text = f"kernel.{'ptx' if is_ptx else 'cu' if is_cuda else 'wgsl'}", source
        self._options = Options(
            name,
            entry,
            None if block is None else _extent(block),
            shared_bytes,
            list((overrides or {}).items()),
            [(macro, str(value)) for macro, value in (defines or {}).items()],
            list(include),
        )
        self._sources: dict[bool, str] = {}
        self._built: dict[Device, _native.Kernel] = {}

    def _source(self, is_strict: bool) -> str:
        if self._text is not None and not self._options.name.endswith(".cu"):
            return self._text
        if is_strict not in self._sources:
            self._sources[is_strict] = _native.compile_cuda(self._text, self._options, is_strict)
        return self._sources[is_strict]

    def _on(self, device: Device) -> _native.Kernel:
        built = self._built.get(device)
        if built is None:
            built = _native.Kernel(device, self._source(device.strict_float), self._options)
            self._built = dict([*self._built.items(), (device, built)][-MAX_DEVICES:])
        return built

    def __call__(
        self,
        arguments: Mapping[Any, Any] | None = None,
        /,
        *,
        threads: ShapeLike | None = None,
        workgroups: ShapeLike | None = None,
        device: DeviceLike = None,
        **named: Any,
    ) -> None:
        """Queues a launch of at least so many `threads`, or of so many `workgroups` or blocks.

        Arrays and numbers are given by name, and take the kernel's types. A struct is a dict, or
        its members by name. The mapping `arguments` takes names that keywords cannot, and a PTX
        parameter's position. An array that the kernel writes must be contiguous.
        """
        extent = workgroups if threads is None else threads
        if extent is None or threads is not None and workgroups is not None:
            raise TypeError("a launch needs either `threads` or `workgroups`")
        given = [*_flattened(arguments or {}), *_flattened(named)]
        owner = next((it.device for _, it in given if isinstance(it, Array)), None)
        device = resolve(device or owner)
        kernel = self._on(device)
        arrays, values = [], []
        for name, value in given:
            is_buffer, is_written = kernel.binding(name) or (isinstance(value, Array), False)
            if is_buffer and isinstance(value, Array):
                arrays.append((name, value, is_written))
            elif is_buffer and is_written and np.ndim(value) and not is_on_cuda(value):
                message = f"the kernel may write `{name}`, so it takes an isogpu array"
                raise InvalidBindingError(message, binding=name)
            elif is_buffer and np.ndim(value):
                dtype = kernel.scalar_type(name) if isinstance(value, list | tuple) else None
                array = asarray(
                    value, dtype=dtype, device=device, copy=False if is_written else None
                )
                arrays.append((name, array, is_written))
            else:
                values.append((name, _packed(kernel, name, value)))
        kernel.launch(arrays, values, _extent(extent), threads is not None)

    def __repr__(self) -> str:
        entry = f", {self._options.entry!r}" if self._options.entry else ""
        return f"Kernel({self._options.name!r}{entry})"
