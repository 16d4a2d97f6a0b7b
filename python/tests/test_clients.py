"""Libraries that take any array of the standard."""

import isogpu as xp
import isogpu.scipy_fft
import numpy as np
import pytest

A = np.random.default_rng(1).standard_normal((12, 10))


@pytest.fixture
def doubles(isogpu_device):
    if isogpu_device.default_float != xp.float64:
        pytest.skip("the device lacks float64")


@pytest.mark.parametrize(
    "call",
    [
        "scipy.fft.irfft(scipy.fft.rfft(a, axis=0), axis=0)",
        "scipy.fft.fftn(a, norm='ortho')",
        "scipy.signal.fftconvolve(a, a[:3, :4], mode='same')",
        "scipy.stats.zscore(a)",
        "scipy.stats.skew(a)",
        "scipy.stats.gmean(abs(a), axis=1)",
        "scipy.special.logsumexp(a, axis=0)",
    ],
)
def test_scipy_gives_numpys_answers(call, doubles, needs):
    names = {"scipy": needs("scipy")}
    got = eval(call, names | {"a": xp.asarray(A)})
    assert isinstance(got, xp.Array)
    np.testing.assert_allclose(np.asarray(got), eval(call, names | {"a": A}), atol=1e-12)


def test_scikit_learn_gives_numpys_answers(doubles, needs):
    sklearn, metrics = needs("sklearn"), needs("sklearn.metrics")
    scaler, a = needs("sklearn.preprocessing").MinMaxScaler, xp.asarray(A)
    with sklearn.config_context(array_api_dispatch=True):
        scaled, kernel = scaler().fit_transform(a), metrics.pairwise.rbf_kernel(a)
        score = metrics.r2_score(a[:, 0], a[:, 1])
    assert isinstance(scaled, xp.Array) and isinstance(kernel, xp.Array)
    np.testing.assert_allclose(np.asarray(scaled), scaler().fit_transform(A), atol=1e-12)
    np.testing.assert_allclose(np.asarray(kernel), metrics.pairwise.rbf_kernel(A), atol=1e-12)
    assert score == pytest.approx(metrics.r2_score(A[:, 0], A[:, 1]))


@pytest.mark.parametrize(
    "call",
    [
        "fft(a, 7, 0, 'ortho')",
        "irfft(x=a.astype('F'), n=9, workers=2)",
        "rfft2(a[None], (4, -1))",
        "ifftn(a.astype('i2'), axes=0)",
        "irfftn(a, s=(5,))",
        "hfft(a.T.astype('>f8'))",
    ],
)
def test_the_backend_does_scipys_transforms(call, doubles, needs):
    fft = needs("scipy.fft")
    with fft.set_backend(isogpu.scipy_fft, only=True):
        got = eval(call, vars(fft) | {"a": A})
    np.testing.assert_allclose(got, eval(call, vars(fft) | {"a": A}), atol=1e-6, strict=True)


def test_the_backend_leaves_the_rest_to_scipy(needs):
    fft, mac = needs("scipy.fft"), xp.Device("cpu", like="apple-m1")
    for call in [lambda: fft.dct(A), lambda: fft.fft(A), lambda: fft.fft(A.astype(int))]:
        expected = call()
        with xp.default_device(mac), fft.set_backend(isogpu.scipy_fft):
            np.testing.assert_array_equal(call(), expected, strict=True)
    with fft.set_backend(isogpu.scipy_fft), pytest.raises(ValueError, match="invalid number"):
        fft.fft(A, n=0)
