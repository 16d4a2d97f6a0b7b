"""The baseline of `isogpu bench propagate/`: one RK4IP step in PyTorch, replayed as a CUDA graph.

    python3 benches/propagate.py propagate/f32/8x8192

The step has the Raman effect, self-steepening and a dense tensor. It is written for speed: every
constant is folded into a table beforehand, the tensor is applied as one real matrix product, and
nothing leaves the GPU. Like other solvers it does not look for symmetry in the tensor, so it is also
the baseline of the row `asymmetric/propagate/...`, where isogpu finds none.
"""

import json
import math
import re
import sys
import time

import torch

LIGHT_SPEED = 2.99792458e-4
N2 = 2.3e-20
WAVELENGTH = 1550e-9
DT = 0.005
DZ = 2e-5
RAMAN_FRACTION = 0.18
STEPS_IN_A_GRAPH = 8
WARM_UPS = 10
REPLAYS = 250


class Fibre:
    """The tables of one step, computed in f64 and kept on the GPU."""

    def __init__(self, modes: int, points: int, real: torch.dtype) -> None:
        def on_gpu(table: torch.Tensor) -> torch.Tensor:
            return table.to("cuda", real.to_complex() if table.is_complex() else real)

        omega = 2 * math.pi * torch.fft.fftfreq(points, DT, dtype=torch.float64)
        mode = torch.arange(modes, dtype=torch.float64)[:, None]
        beta = -500 * mode + 0.05 * mode * omega - 0.028 / 2 * omega**2
        self.half_step = on_gpu(torch.exp(0.5j * DZ * beta))

        # The 1/N of each inverse transform is in the table that follows it.
        self.carrier = 2 * math.pi * LIGHT_SPEED / WAVELENGTH
        self.omega = omega.cuda()
        self.gain = on_gpu(1j * (1 + omega / self.carrier) / points)
        raman = (0.0122**-2 + 0.032**-2) / ((1 / 0.032 - 1j * omega) ** 2 + 0.0122**-2)
        self.response = on_gpu((1 - RAMAN_FRACTION + RAMAN_FRACTION * raman) / points)

        tensor = 5e8 * (0.5 + torch.rand([modes] * 4, dtype=torch.float64))
        for swap in [(1, 0, 2, 3), (0, 1, 3, 2), (2, 3, 0, 1)]:
            tensor = (tensor + tensor.permute(swap)) / 2
        scale = DZ * N2 * self.carrier / LIGHT_SPEED
        self.coupling = on_gpu(scale * tensor.reshape(modes**2, modes**2))

    def nonlinear(self, spectrum: torch.Tensor) -> torch.Tensor:
        """Δz times the nonlinear term."""
        modes, points = spectrum.shape
        field = torch.fft.fft(spectrum)
        products = torch.view_as_real(field[:, None] * field.conj()).view(modes**2, 2 * points)
        potential = torch.view_as_complex((self.coupling @ products).view(modes, modes, points, 2))
        potential = torch.fft.fft(torch.fft.ifft(potential, norm="forward").mul_(self.response))
        term: torch.Tensor = torch.fft.ifft(potential.mul_(field).sum(1), norm="forward")
        return term.mul_(self.gain)

    def step(self, spectrum: torch.Tensor) -> None:
        middle = self.half_step * spectrum
        k1 = self.nonlinear(spectrum).mul_(self.half_step)
        k2 = self.nonlinear(middle.add(k1, alpha=0.5))
        k3 = self.nonlinear(middle.add(k2, alpha=0.5))
        k4 = self.nonlinear((middle + k3).mul_(self.half_step))
        middle.add_(k1, alpha=1 / 6).add_(k2.add_(k3), alpha=1 / 3).mul_(self.half_step)
        torch.add(middle, k4, alpha=1 / 6, out=spectrum)

    def photons(self, spectrum: torch.Tensor) -> float:
        return float((spectrum.abs().double() ** 2 / (self.carrier + self.omega)).sum())


def step_ms(modes: int, points: int, real: torch.dtype) -> float:
    fibre = Fibre(modes, points, real)
    t = (torch.arange(points, dtype=torch.float64) - points // 2) * DT
    # In phase, so that the modes cannot cancel and leave the nonlinear term with nothing to do.
    pulse = 1200 / modes * torch.ones(modes, 1, dtype=torch.complex128) / torch.cosh(t / 0.1)
    spectrum = torch.fft.ifft(pulse).to("cuda", real.to_complex())
    start = spectrum.clone()

    # cuFFT and cuBLAS plan on first use, which a graph cannot hold.
    fibre.step(spectrum)
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(STEPS_IN_A_GRAPH):
            fibre.step(spectrum)

    def seconds_for(replays: int) -> float:
        began = time.perf_counter()
        for _ in range(replays):
            graph.replay()
        torch.cuda.synchronize()
        return time.perf_counter() - began

    seconds_for(WARM_UPS)
    ms = 1e3 * seconds_for(REPLAYS) / (REPLAYS * STEPS_IN_A_GRAPH)

    drift = fibre.photons(spectrum) / fibre.photons(start) - 1
    reshaped = float((spectrum.abs() - start.abs()).norm() / start.norm())
    if not (abs(drift) < 1e-3 and reshaped > 1e-2):
        sys.exit(f"the result is wrong: photons drifted by {drift}, the spectrum by {reshaped}")
    return ms


def main() -> None:
    torch.manual_seed(1)
    rows = []
    for name in sys.argv[1:]:
        if known := re.fullmatch(r"propagate/(f32|f64)/(\d+)x(\d+)", name):
            real = torch.float32 if known[1] == "f32" else torch.float64
            ms = step_ms(int(known[2]), int(known[3]), real)
            rows.append({"name": name, "device": "cuda:0", "ms": ms})
    print(json.dumps(rows))


if __name__ == "__main__":
    main()
