import isogpu as xp
import numpy as np
import pytest
from isogpu.testing import Disagreement, assert_agree, assert_devices_agree, compare

THREE = ["cpu"] * 3


def test_a_comparison_explains_its_verdict(isogpu_device):
    expected = np.ones((2, 3), np.float32)
    near, far = xp.asarray(np.nextafter(expected, 2)), xp.asarray(expected)
    far[1, 2] = 1.5
    assert "at most 1 ULPs" in compare(near, expected).explanation
    assert compare(near, expected) and not compare(near, expected, exact=True)
    assert compare(far, expected, absolute=0.5) and not compare(far[0], expected)
    with pytest.raises(Disagreement, match=r"1 of 6 elements differ(.|\n)*\[1, 2\] 1.5"):
        assert_agree(far, expected)
    with pytest.raises(ValueError, match="tolerance"):
        compare(far, expected, relative=float("nan"))


def test_the_machines_devices_agree_within_rounding():
    if len(xp.devices()) < 2:
        pytest.skip("there is only one device")

    def work():
        x = xp.linspace(0, 9, 1000, dtype=xp.float32)
        return {"wave": xp.sin(x) * x, "peak": int(xp.argmax(xp.sin(x) * x))}

    result = assert_devices_agree(work)
    assert result["wave"].device.id == "cpu" and result["peak"] == 886


def test_a_device_that_differs_is_named_with_the_result():
    seen = []

    def work(device):
        seen.append(device)
        return xp.ones(2), xp.asarray([1, int(len(seen) % 3 == 0)])

    with pytest.raises(Disagreement, match=r"result\[1\]: .*1 of 2 elements differ") as caught:
        assert_devices_agree(work, devices=THREE)
    assert caught.value.odd_one_out == "cpu"


def test_errors_are_compared_and_raised():
    with pytest.raises(xp.OutOfBoundsError):
        assert_devices_agree(lambda: xp.ones(2)[[5]], devices=THREE)
    indices = iter([0, 0, 5])
    with pytest.raises(Disagreement, match="failed with out-of-bounds"):
        assert_devices_agree(lambda: xp.ones(2)[[next(indices)]], devices=THREE)
    with pytest.raises(ZeroDivisionError):
        assert_devices_agree(lambda: 1 / 0, devices=THREE)


def test_nothing_compared_is_no_pass():
    with pytest.raises(Disagreement, match="nothing was compared"):
        assert_devices_agree(lambda: xp.ones(1), devices=["cpu"])
    with pytest.raises(TypeError, match="must return"):
        assert_devices_agree(lambda: None, devices=THREE)


def test_the_fixture_runs_a_test_on_each_device_and_profile(pytester):
    pytester.makepyfile("""
        import isogpu as xp
        def test_doubles(isogpu_device):
            assert xp.ones(1, dtype=xp.float64).device == isogpu_device
        def test_unread_fault(isogpu_device):
            xp.ones(2, dtype=xp.float32)[[5]]
    """)
    profiles = ["--isogpu-like=jetson-nano", "--isogpu-like=apple-m1"]
    result = pytester.runpytest_subprocess("--isogpu-device=cpu", *profiles)
    result.assert_outcomes(passed=3, failed=1, errors=2)
    result.stdout.fnmatch_lines(["FAILED*test_doubles?cpu-like-apple-m1?*"])
