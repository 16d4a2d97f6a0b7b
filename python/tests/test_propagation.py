import isogpu as xp
import numpy as np
import pytest

PULSE = (1 / np.cosh((np.arange(256) - 128) * 0.1)).astype(np.float32)
SOLITON = {"betas": [0, 0, -1], "gamma": 1, "wavelength": 1550e-9, "dt": 0.1, "length": 1}


def test_a_soliton_keeps_its_shape(isogpu_device):
    outcome = xp.propagate(PULSE, **SOLITON, steps=50, saves=2)
    assert outcome.field.dtype == np.complex64 and outcome.distances.tolist() == [0, 0.5, 1]
    np.testing.assert_allclose(outcome.field[-1, 0], PULSE * np.exp(0.5j), atol=1e-4)
    np.testing.assert_allclose(outcome.mode_energies, 2, rtol=1e-4)


def test_an_interrupted_run_goes_on_from_its_checkpoint(tmp_path):
    def interrupt(step, distance):
        raise KeyboardInterrupt

    settings, kept = SOLITON | {"steps": 300, "device": "cpu"}, tmp_path / "run.checkpoint"
    with pytest.raises(KeyboardInterrupt):
        xp.propagate(PULSE, **settings, checkpoint=kept, progress=interrupt)
    assert kept.exists()
    resumed = xp.propagate(PULSE, **settings, checkpoint=kept)
    assert np.array_equal(resumed.field, xp.propagate(PULSE, **settings).field)


def test_wrong_settings_are_named():
    with pytest.raises(TypeError, match="`stesp`"):
        xp.propagate(PULSE, **SOLITON, stesp=1)
    with pytest.raises(ValueError, match="a column for each of 2 modes"):
        xp.propagate([PULSE, PULSE], **SOLITON, steps=1)
    with pytest.raises(xp.FileError, match="nowhere.toml"):
        xp.propagate("nowhere.toml")
