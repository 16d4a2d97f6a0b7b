"""What the Python layer adds to the library's arrays, against NumPy."""

import copy
import pickle

import isogpu as xp
import numpy as np
import pytest

A = np.arange(24, dtype=np.float32).reshape(2, 3, 4) % 7 - 2
N = np.array([3, 1, 2, 1, 0], dtype=np.int32)

EXPRESSIONS = [
    "2 - a * 3 / (1 + m.abs(a)) ** 2",
    "(7 // (n + 1), 7 % (n + 1), 2 ** n, 1 << n, 5 & ~n, 300 / m.astype(n + 1, m.uint8))",
    "(1 < a, m.less(1, a), m.maximum(0, a), m.where(a > 0, a, 0.5), m.clip(a, max=1))",
    "(a + A, A - a, np.float32(2) * a, n * [1, 2, 3, 4, 5], a * 1j, n == 2**70)",
    "(a[1, ::-2, None, ...], a[..., [2, 0]], a[a > 0], a[True], a[:, []], a[-2**80:2**80])",
    "(a[np.int8(1), n[1:3]], a.T, a.mT, a.reshape(4, -1), a.transpose(1, 0, 2), (a * 1j).imag)",
    "(m.moveaxis(a, (0, 1), (-1, 0)), m.expand_dims(a, axis=(0, -1)), m.squeeze(a[:1], axis=0))",
    "(m.roll(a, (1, -5), axis=(0, 2)), m.roll(a, 5), m.flip(a), m.tile(n, (2, 2)))",
    "(m.concat([a, A], axis=None), m.stack([n, n], axis=1), m.repeat(n, n), *m.unstack(a, axis=1))",
    "(*m.meshgrid(n, n[:2], n[:3]), *m.broadcast_arrays(a, n[:4]), m.take(a, n), m.tril(a, k=1))",
    "(m.sum(n, dtype=m.int8), a.sum((0, 2), keepdims=True), np.mean(a, 1), np.std(a, ddof=1))",
    "(m.cumulative_sum(a, axis=1, include_initial=True), m.diff(n, n=2, prepend=n[:1]))",
    "(a @ a.mT, m.tensordot(a, a, axes=([0, 2], [0, 2])), m.vecdot(a, a[0]), m.argmax(a))",
    "(m.sort(a), m.argsort(n, stable=True), m.searchsorted(m.sort(n), 1, side='right'))",
    "(*m.unique_counts(m.sort(n))[1:], *m.nonzero(a), m.isin(a, n), m.isin(2, n), m.isin(n, 1))",
    "(m.median(a, axis=1), *m.histogram(a, 4), m.astype(m.quantile(a, [0.1, 0.9]), m.float32))",
    "(m.linspace(0, 1, 4, endpoint=False), m.arange(5, 0, -2), m.eye(2, 3, k=1), m.full(2, 1j))",
    "(m.fft.irfftn(m.fft.rfftn(a), s=(3, 5), axes=(1, 2)), m.fft.fft(a, n=5, norm='ortho'))",
    "(m.fft.hfft(a * 1j + 1), m.fft.ihfft(a, norm='forward'), m.fft.fftshift(a, axes=1))",
    "(a.T.ravel(), a.flatten(), a.cumsum(), a[range(2)], m.clip(n > 1, max=True))",
    "(m.fft.fftfreq(5, d=0.1), m.fft.rfftfreq(6), m.fft.ifftshift(n))",
]


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_an_expression_gives_numpys_values_and_types(expression, isogpu_device):
    if isogpu_device.default_float != xp.float64:
        pytest.skip("NumPy's default float is float64, which this device lacks")
    ours = eval(expression, {"m": xp, "a": xp.asarray(A), "n": xp.asarray(N), "A": A, "np": np})
    theirs = eval(expression, {"m": np, "a": A, "n": N, "A": A, "np": np})
    if not isinstance(theirs, tuple):
        ours, theirs = [ours], [theirs]
    for got, expected in zip(ours, theirs, strict=True):
        assert isinstance(got, xp.Array) and got.device == isogpu_device
        np.testing.assert_allclose(np.asarray(got), expected, rtol=1e-5, atol=1e-5, strict=True)


@pytest.mark.parametrize(
    "statement",
    [
        "a + a[..., :3]",
        "a[2]",
        "a[0, 0, 0, 0]",
        "a[1.5]",
        "a[a[0, 0]]",
        "a['x']",
        "a[::0]",
        "a[0] = a[:, 0]",
        "a + 'x'",
        "a & a",
        "n + 2**40",
        "n /= 2",
        "n[:1] += n",
        "m.sum(a, axis=3)",
        "m.sum(a, axis=(0, 0))",
        "m.reshape(a, (5, -1))",
        "m.reshape(a.T, -1, copy=False)",
        "m.zeros(-1)",
        "m.zeros(2.5)",
        "m.zeros(2, dtype='nothing')",
        "m.asarray([[1], [1, 2]])",
        "m.asarray([300], dtype=m.uint8)",
        "m.asarray([1], copy=False)",
        "m.max(a[:0])",
        "m.concat([])",
        "m.broadcast_to(n, (2, 5))[0, 0] = 1",
        "m.broadcast_to(n, (2, 5))[...] = 1",
        "m.fft.fft(a, norm='none')",
        "m.fft.fft(a, n=0)",
        "bool(a)",
        "float(a)",
        "len(m.sum(a))",
        "iter(m.sum(a))",
        "hash(a)",
    ],
)
def test_a_mistake_raises_what_numpy_does(statement):
    with pytest.raises(Exception) as theirs:
        exec(statement, {"m": np, "a": A.copy(), "n": N.copy()})  # noqa: S102
    builtins = [it for it in theirs.type.__mro__[:-3] if it.__module__ == "builtins"]
    with pytest.raises(Exception) as ours:
        exec(statement, {"m": xp, "a": xp.asarray(A), "n": xp.asarray(N)})  # noqa: S102
    assert all(isinstance(ours.value, it) for it in builtins), (ours.value, theirs.value)


def test_a_write_is_seen_by_views_and_not_by_earlier_expressions(isogpu_device):
    x = xp.arange(6, dtype=xp.int32)
    same, view, doubled = x, x[::2], x * 2
    x += 10
    x[1:] = x[:-1]
    x[x > 13] = 0
    view[0] = -1
    assert x is same
    assert (x.tolist(), view.tolist()) == ([-1, 10, 11, 12, 13, 0], [-1, 11, 13])
    assert doubled.tolist() == [0, 2, 4, 6, 8, 10]


def test_any_numpy_array_is_taken_and_copied(isogpu_device):
    frozen = A.copy()
    frozen.flags.writeable = False
    unaligned = np.frombuffer(b"\0" + A.tobytes(), np.float32, offset=1)
    for host in [A.T[::-1], A.astype(">f4"), frozen, unaligned, A[0, 0, 0], A[:0], A > 0]:
        np.testing.assert_array_equal(np.asarray(xp.asarray(host)), host)
    host = A.copy()
    x = xp.asarray(host)
    host[:] = 0
    assert x.tolist() == A.tolist()
    for wrong in [np.array(["x"]), np.ma.array([1], mask=[True]), None]:
        with pytest.raises(TypeError):
            xp.asarray(wrong)


def test_without_doubles_the_default_float_is_single():
    mac, info = xp.Device("cpu", like="apple-m1"), xp.__array_namespace_info__()
    assert info.default_dtypes(device=mac)["complex floating"] == xp.complex64
    assert "float64" not in info.dtypes(device=mac) and "float64" in info.dtypes(device="cpu")
    with xp.default_device(mac):
        assert info.default_device() in info.devices()
        made = [xp.ones(2), xp.asarray([1.5]), xp.arange(3) / 2, xp.ones(2) * np.sqrt(2.0)]
        assert {x.dtype for x in made} == {xp.float32}
        assert xp.result_type(xp.int32, xp.float32) == xp.float32
        with pytest.raises(xp.MissingFeatureError, match="f64"):
            xp.asarray(np.ones(2))
    assert xp.astype(xp.ones(2, device="cpu"), xp.float32, device=mac).device == mac


def test_devices_are_equal_by_their_settings():
    assert xp.Device("cpu") == xp.ones(1, device="cpu").device
    assert len({xp.Device("cpu"), xp.Device("cpu"), xp.Device("cpu", strict_float=True)}) == 2
    other = xp.Device("cpu", like="jetson-nano")
    x = xp.ones(1, device="cpu")
    with pytest.raises(xp.WrongDeviceError):
        x + xp.ones(1, device=other)
    assert x.to_device(other).device == other and x.to_device("cpu") is x
    with pytest.raises(xp.NoDeviceError):
        xp.Device("cuda:99")


def test_random_numbers_are_the_same_on_every_device():
    def draw():
        source = xp.random.default_rng(7)
        return source.random(100, xp.float32), source.integers(1, 7, 100), source.permutation(9)

    floats, dice, order = xp.testing.assert_devices_agree(
        draw, exact=True, allow_single_device=True
    )
    assert 0.4 < floats.mean() < 0.6 and xp.unique_values(dice).tolist() == [1, 2, 3, 4, 5, 6]
    assert sorted(order.tolist()) == list(range(9))


def test_an_array_is_shown_and_copied_as_numpys_is():
    x = xp.asarray([[1.5, 2]], device="cpu")
    assert repr(x) == "Array([[1.5, 2. ]], dtype=float64, device='cpu')"
    assert f"{x[0, 0]:.2f}" == "1.50" and 2 in x and 3 not in x
    long = np.arange(4000).reshape(2, 2000)
    assert str(xp.asarray(long)) == str(long)
    assert "shape=(1000000, 1000000)" in repr(xp.broadcast_to(x[0, 0], (10**6, 10**6)))
    for twin in [copy.copy(x), copy.deepcopy(x), pickle.loads(pickle.dumps(x))]:
        twin += 1
        assert (twin.tolist(), x.tolist()) == ([[2.5, 3]], [[1.5, 2]])
