"""`isogpu propagate` on tables of beta, MATLAB fields, larger fibres and pulses by energy."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from common import call
from scipy.interpolate import CubicSpline
from scipy.io import loadmat, savemat

random = np.random.default_rng(2)
time = (np.arange(64) - 32) * 0.05
omega = 2 * np.pi * np.fft.fftfreq(64, 0.05)
carrier = 299.792458 / 1.55
field = np.exp(-(time**2) / 0.08) * np.array([[30], [20j]])
np.save("field.npy", field)


def run(status: int = 0, *words: str, options: str = "-o out.npy", **keys: str) -> Any:
    usual = {"field": "'field.npy'", "betas": "[[0, 0]]", "coupling": "0", "wavelength": "1550e-9"}
    usual |= {"dt": "0.05", "length": "0.5", "steps": "4"}
    text = "".join(f"{key} = {value}\n" for key, value in (usual | keys).items())
    Path("fibre.toml").write_text(text)
    return json.loads(call(f"propagate fibre.toml {options} --json", status, *words))


def gives(right: Any, tolerance: float = 1e-12, **keys: str) -> None:
    run(0, options="-o out.npy", **keys)
    error = np.linalg.norm(np.load("out.npy") - right) / np.linalg.norm(right)
    assert error < tolerance, (keys, error)


# A table, uneven and descending as a mode solver leaves it. A linear fibre has a closed form.
wavelengths = np.linspace(1.45e-6, 1.65e-6, 11)
terahertz = 299.792458e-6 / wavelengths
offsets = 2 * np.pi * (terahertz - carrier)[:, None]
table = 5.8e6 + 4900 * offsets + [0, -3] + 20 * np.cos(offsets / [40, 50]) + 1e-3j * abs(offsets)
spline = CubicSpline(offsets[::-1, 0], table[::-1])
beta = spline(omega).T - spline(0)[0].real - spline(0, 1)[0].real * omega
right = np.fft.fft(np.fft.ifft(field) * np.exp(0.5j * beta))
savemat("table.mat", {"betas": table, "f": terahertz, "s": {"b": table.T / 1e3, "l": wavelengths}})
np.savetxt("table.txt", np.column_stack([2 * np.pi * terahertz, table]))
for betas in [
    "{ table = 'table.mat', frequency = 'table.mat:f' }",
    "{ table = 'table.mat:s.b', wavelength = 'table.mat:s.l', unit = '1/mm' }",
    "{ table = 'table.txt', omega = 0 }",
]:
    gives(right, 1e-7, betas=betas)
run(2, "check the unit", betas="{ table = 'table.mat', omega = 'table.mat:f' }")
run(2, "has 3 values", betas="{ table = 'table.mat', frequency = [1, 2, 3] }")

# Past its ends a table keeps its curvature, so a narrow one of a parabola is exact.
rows = [[-0.01 * (2 * np.pi * step) ** 2] * 2 for step in (-1, 0, 1, 2)]
narrow = f"{{ table = {rows}, frequency = {[carrier + step for step in (-1, 0, 1, 2)]} }}"
gives(np.fft.fft(np.fft.ifft(field) * np.exp(-0.005j * omega**2)), 1e-9, betas=narrow)

# A table is never taken for Taylor orders, with or without its carrier.
for samples in [table, table[:3], table - table[5], 20 * np.cos(offsets / [40, 50])]:
    savemat("betas.mat", {"betas": samples})
    run(2, "looks like a table", betas="'betas.mat'")
np.save("smooth.npy", np.arange(8.0).reshape(4, 2) * 1e-6)
run(0, betas="{ taylor = 'smooth.npy' }")

# The first two modes of three, with a field as MATLAB's solvers lay it out.
orders = np.array([[5852, 5851.99, 5851.98], [4892, 4892.1, 4892.2], [-28, -27, -26], [150] * 3])
tensor = random.uniform(1e9, 5e9, (3, 3, 3, 3))
savemat("fibre.mat", {"betas": orders, "SR": tensor, "in": {"fields": field[[0, 1, 1]].T}})
np.save("betas.npy", orders[:, :2] * [[1e3], [1], [1e-3], [1e-6]])
np.save("coupling.npy", tensor[:2, :2, :2, :2])
run(betas="'betas.npy'", coupling="'coupling.npy'")
larger = {"betas": "'fibre.mat'", "coupling": "'fibre.mat'"}
gives(np.load("out.npy"), 1e-9, **larger, field="'fibre.mat:in.fields'", modes="2")
run(2, "`modes = 2` takes the first", options="-o out.npy", **larger)
run(2, "replaces the whole file", options="-o fibre.mat", **larger, modes="2")

# A pulse by its energy and the full width of its power at half the peak.
for shape in ["sech", "gaussian"]:
    pulse = f"{{ shape = '{shape}', fwhm = 0.4, energy = [50, 10], points = 256 }}"
    summary = run(field=pulse, saves="2", options="-o out.mat --energy energy.csv")
    saved = loadmat("out.mat")
    power = abs(saved["field"][0]) ** 2
    np.testing.assert_allclose(power.sum(axis=1) * 0.05, [50, 10], rtol=1e-6)
    np.testing.assert_allclose(power[:, [124, 132]] / power[:, [128]], 0.5, rtol=1e-6)
    np.testing.assert_allclose(summary["mode_energies"], [50, 10], rtol=1e-5)
    along = np.loadtxt("energy.csv", delimiter=",")
    np.testing.assert_allclose(along, [[z, 50, 10] for z in (0, 0.25, 0.5)], rtol=1e-5)
    np.testing.assert_array_equal(np.column_stack([saved["z"][0], saved["energy"]]), along)
    assert saved["t"][0, 128] == 0 and saved["t"].shape == (1, 256)
run(2, "either `width` or `fwhm`", field=pulse.replace("fwhm", "width = 1, fwhm"))
run(2, "can only be 0", coupling="2")
