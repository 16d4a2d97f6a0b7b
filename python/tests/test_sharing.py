import gc
import weakref

import isogpu as xp
import numpy as np
import pytest


@pytest.fixture
def cuda():
    if "cuda" not in [device.backend for device in xp.devices()]:
        pytest.skip("there is no CUDA device")
    return xp.Device("cuda:0")


@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "f2", "f4", "i8", "c8", "c16"])
def test_numpy_and_the_cpu_device_see_each_others_writes_at_once(dtype):
    host = (np.arange(48).reshape(4, 12) % 5).astype(dtype)
    expected = host.copy()
    x = xp.from_dlpack(host[::-1])
    before = x.copy()
    host[0], expected[0] = 1, 1
    x[1], expected[2] = 0, 0
    np.testing.assert_array_equal(host, expected)
    np.testing.assert_array_equal(np.asarray(x), expected[::-1])
    assert before[-1, 0] == 0 and np.shares_memory(np.from_dlpack(x.T), host)


def test_a_long_write_has_ended_when_the_call_returns():
    host = np.random.default_rng(1).random(1 << 18, np.float32)
    x, expected = xp.asarray(host, device="cpu", copy=False), np.sort(host)
    x[:] = xp.sort(x)
    assert np.array_equal(host, expected)


def test_two_imports_of_one_memory_may_overlap():
    host = np.arange(100_000)
    xp.from_dlpack(host[1:])[...] = xp.from_dlpack(host[:-1])
    assert np.array_equal(host[1:], np.arange(99_999))


def test_memory_that_cannot_be_shared_is_copied_or_refused():
    words = np.arange(8, dtype=np.float32)
    unaligned = np.frombuffer(bytearray(b"\0" + words.tobytes()), np.float32, offset=1)
    for host in [words.astype(">f4"), unaligned, np.arange(3, dtype=np.uint8)]:
        assert xp.from_dlpack(host).tolist() == host.tolist()
        with pytest.raises(BufferError):
            xp.from_dlpack(host, copy=False)
        with pytest.raises(ValueError, match="copy"):
            xp.asarray(host, device="cpu", copy=False)


def test_read_only_memory_is_never_written():
    host = np.arange(4.0)
    host.flags.writeable = False
    x = xp.from_dlpack(host)
    with pytest.raises(ValueError, match="read-only"):
        x[1:].reshape(3, 1)[0] = 9
    assert not np.from_dlpack(x).flags.writeable
    y = x.copy()
    y += 1
    assert (y.tolist(), host.tolist()) == ([1, 2, 3, 4], [0, 1, 2, 3])


def test_an_export_outlives_its_array_and_an_import_keeps_its_owner(isogpu_device):
    exported = np.from_dlpack(xp.arange(1000, dtype=xp.int32) * 2, device="cpu")
    host = np.arange(1000)
    owner, x = weakref.ref(host), xp.from_dlpack(host)[10:]
    del host
    gc.collect()
    xp.synchronize(*(xp.full(1000, -1, dtype=xp.int32) for _ in range(4)))
    assert np.array_equal(exported, np.arange(1000) * 2) and x[0] == 10 and owner() is not None
    del x
    xp.Device("cpu").synchronize()
    assert owner() is None


def test_only_cuda_arrays_have_the_cuda_interface(isogpu_device):
    assert hasattr(xp.ones(1), "__cuda_array_interface__") == (isogpu_device.backend == "cuda")


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_cuda_arrays_are_worked_on_where_they_lie(library, cuda):
    other = pytest.importorskip(library)
    host = np.random.default_rng(1).random((1 << 22,), np.float32)
    theirs = other.asarray(host, **({"device": "cuda"} if library == "torch" else {}))
    x = xp.asarray(theirs)
    assert x.device == cuda
    # No wait comes between these, so each side must follow the other.
    for _ in range(20):
        theirs += 1
        x[:] = xp.sort(x) - 1
        host = np.sort(host + 1) - 1 if _ == 0 else host + 1 - 1
    assert np.array_equal(np.asarray(theirs.tolist(), np.float32), host)
    address = theirs.__cuda_array_interface__["data"][0]
    assert x.__cuda_array_interface__["data"][0] == address

    spectrum = other.from_dlpack(xp.fft.fft(x.reshape(-1, 64)).T)
    gc.collect()
    expected = np.fft.fft(host.reshape(-1, 64)).T
    np.testing.assert_allclose(spectrum[:, -4:].tolist(), expected[:, -4:], atol=1e-4)


def test_a_side_stream_is_ordered_with_ours(cuda):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        theirs = cupy.sort(cupy.arange(1 << 24, 0, -1, dtype="int32"))
        back = cupy.from_dlpack(xp.sort(xp.asarray(theirs), descending=True))
        assert (back[0].item(), back[-1].item()) == (1 << 24, 1)


def test_the_cuda_array_interface_works_alone_both_ways(cuda):
    cupy = pytest.importorskip("cupy")

    class Only:
        def __init__(self, array):
            self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__

    theirs = cupy.arange(12, dtype="float32").reshape(3, 4)
    x = xp.asarray(Only(theirs[::-1, 1::2]))
    x *= 2
    assert theirs[0].tolist() == [0, 2, 2, 6]
    assert cupy.asarray(Only((x + 1).T)).tolist() == [[19, 11, 3], [23, 15, 7]]


def test_jax_arrays_are_taken_and_given(cuda):
    jnp = pytest.importorskip("jax.numpy")
    x = xp.asarray(jnp.arange(1000.0)[::-1])
    assert x.device == cuda and jnp.from_dlpack(xp.sort(x)).tolist() == list(range(1000))
