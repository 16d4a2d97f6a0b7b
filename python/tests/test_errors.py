import inspect
import json
import pickle
import re
from pathlib import Path

import isogpu as xp
import pytest
from test_kernels import SCALE


def next_line():
    return f"{__file__}:{inspect.currentframe().f_back.f_lineno + 1}"


def test_a_late_fault_blames_the_line_that_queued_it(isogpu_device):
    x = xp.arange(5, dtype=xp.float32)
    line = next_line()
    taken = xp.take(x, xp.asarray([1, 9]))
    with pytest.raises(IndexError) as caught:
        (taken + 1).tolist()
    error = caught.value
    assert (error.kind, error.index, error.length, error.caller) == ("out-of-bounds", 9, 5, line)

    y = xp.zeros(3, dtype=xp.float32)
    line = next_line()
    xp.Kernel(SCALE)(x=x, y=y, factor=1, count=4, shift=(0, 0), threads=4)
    with pytest.raises(xp.OutOfBoundsError, match="index 3 is out of bounds for `y`") as caught:
        xp.synchronize(y)
    assert (caught.value.caller, caught.value.fields["line"]) == (line, 8)
    restored = pickle.loads(pickle.dumps(caught.value))
    assert (str(restored), restored.fields) == (str(caught.value), caught.value.fields)


def test_every_kind_of_the_librarys_has_a_class():
    source = (Path(__file__).parents[2] / "src/error.rs").read_text()
    kinds = set(re.findall(r'Self::\w+ => "([a-z-]+)"', source))
    classes = [it for it in vars(xp).values() if isinstance(it, type) and issubclass(it, xp.Error)]
    # An interruption is Python's own KeyboardInterrupt.
    assert {it.kind for it in classes} == kinds - {"interrupted"}


def test_injected_faults_raise_their_kinds(isogpu_device):
    short = xp.Device(isogpu_device.id, faults=xp.Faults(fail_allocation=2))
    xp.asarray([1], device=short)
    with pytest.raises(MemoryError) as caught:
        xp.asarray([1], device=short)
    assert caught.value.kind == "out-of-memory"

    doomed = xp.Device(isogpu_device.id, faults=xp.Faults(lose_device_at_launch=1))
    line = next_line()
    total = xp.sum(xp.asarray([1, 2], device=doomed))
    with pytest.raises(xp.DeviceLostError, match=re.escape(line)):
        int(total)


def test_a_profile_imposes_its_limits():
    nano = xp.Device("cpu", like="jetson-nano")
    with pytest.raises(xp.LimitExceededError) as caught:
        xp.zeros(1 << 31, dtype=xp.float32, device=nano)
    assert caught.value.limit == nano.info["limits"]["buffer_bytes"]
    assert json.loads(json.dumps(nano.info))["like"] == "jetson-nano"


def test_the_sanitiser_finds_a_race():
    race = xp.Kernel("""@group(0) @binding(0) var<storage, read_write> total: array<u32>;
        @compute @workgroup_size(8) fn add() { total[0] += 1; }""")
    total = xp.zeros(1, dtype=xp.uint32, device=xp.Device("cpu", sanitize=True))
    with pytest.raises(xp.DataRaceError):
        race(total=total, threads=8)


def test_the_fallback_moves_on_only_when_the_device_is_at_fault():
    lose, both = xp.Faults(lose_device_at_launch=1), ["cpu", "cpu"]
    done = xp.run_with_fallback(lambda: xp.asarray([1, 2]) * 2, devices=both, faults=lose)
    assert done.value.tolist() == [2, 4] and done.value.device == done.device
    assert [(name, type(why)) for name, why in done.given_up] == [("cpu", xp.DeviceLostError)]

    for mistake, error in [(lambda: xp.ones(2) + xp.ones(3), ValueError), ({}.popitem, KeyError)]:
        calls = []
        with pytest.raises(error):
            xp.run_with_fallback(lambda it: (calls.append(it), mistake()), devices=both)  # noqa: B023
        assert len(calls) == 1
