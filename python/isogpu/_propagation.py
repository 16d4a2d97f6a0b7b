"""A light pulse in a multimode fibre."""

import os
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._devices import DeviceLike, resolve

Numbers = np.ndarray[Any, Any]


class Outcome(NamedTuple):
    """What `propagate` gives. Its arrays are NumPy's."""

    field: Numbers
    """At the fibre's end as (modes, points), or with `saves` as (planes, modes, points)."""
    distances: Numbers
    """Where the energies were measured, in m."""
    mode_energies: Numbers
    """In pJ, as (distances, modes)."""
    energy_drift: float
    photon_drift: float
    steps: int
    error_estimate: float | None
    """With a `step_tolerance`, the final field's estimated relative error."""
    warnings: list[str]
    """The reasons to doubt the result. Each is also a `RuntimeWarning`."""


def _per_mode(name: str, table: Any, modes: int) -> Numbers:
    array = np.ascontiguousarray(table, dtype=np.complex128)
    if array.shape[1:] != (modes,) and (array.ndim, modes) != (1, 1):
        raise ValueError(f"{name} needs a column for each of {modes} modes, and has {array.shape}")
    return array


def _job(field: Any, settings: dict[str, Any]) -> _native.Propagation:
    if isinstance(field, str | os.PathLike):
        if settings:
            raise TypeError(f"a configuration file has its own settings, not {list(settings)}")
        return _native.Propagation.load(field)
    field = np.atleast_2d(np.asarray(field))
    if field.ndim != 2:
        raise ValueError(f"the field is (modes, points), not {field.shape}")
    modes, is_single = len(field), field.dtype.char in "efF"
    if "betas" in settings:
        settings["betas"] = _per_mode("betas", settings["betas"], modes)
    if "beta_table" in settings:
        frequencies, table = settings["beta_table"]
        frequencies = np.ascontiguousarray(frequencies, dtype=np.float64)
        settings["beta_table"] = frequencies, _per_mode("the table of beta", table, modes)
    if "coupling" in settings:
        coupling = np.asarray(settings["coupling"]).astype(np.float64, casting="same_kind")
        settings["coupling"] = np.ascontiguousarray(coupling)
    return _native.Propagation(np.ascontiguousarray(field, "F" if is_single else "D"), settings)


def propagate(
    field: Any,
    /,
    *,
    device: DeviceLike = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: Callable[[int, float], object] | None = None,
    **settings: Any,
) -> Outcome:
    """Solves the generalised multimode nonlinear Schrödinger equation. Units are ps, m and W.

    `field` is (modes, points), and its precision is the run's; or it is the path of a configuration
    file. The settings are that file's keys: `wavelength`, `dt`, `length`, and `steps` or
    `step_tolerance`; `betas` as (orders, modes), or `beta_table` as (frequencies in THz, betas);
    `coupling` or `gamma`; `raman_fraction`, `self_steepening`, `saves`, `method`, `planes` and
    `tolerance`.

    The run is kept in the file `checkpoint`, and goes on from it if it is there. `progress` is
    called with the steps and the distance so far, about ten times a second.
    """
    outcome = Outcome(**_job(field, settings).run(resolve(device), checkpoint, progress))
    for doubt in outcome.warnings:
        warnings.warn(doubt, RuntimeWarning, stacklevel=2)
    return outcome
