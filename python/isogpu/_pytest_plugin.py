"""The fixture `isogpu_device`, and its options. No device is opened unless a test asks for it."""

from collections.abc import Iterator

import pytest

from . import _native
from ._devices import default_device
from ._native import Device


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("isogpu", "the devices of the fixture `isogpu_device`")
    group.addoption(
        "--isogpu-device", action="append", metavar="NAME", help="only this device; repeatable"
    )
    group.addoption(
        "--isogpu-like", action="append", metavar="PROFILE", help="impose this profile; repeatable"
    )
    group.addoption("--isogpu-sanitize", action="store_true", help="look for races on the CPU")
    group.addoption("--isogpu-strict-float", action="store_true", help="the same bits everywhere")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "isogpu_device" in metafunc.fixturenames:
        names = metafunc.config.getoption("isogpu_device") or _native.survey()
        profiles = metafunc.config.getoption("isogpu_like") or [None]
        choices = [(name, like) for name in names for like in profiles]
        ids = [f"{name}-like-{like}" if like else name for name, like in choices]
        metafunc.parametrize("isogpu_device", choices, ids=ids, indirect=True)


@pytest.fixture
def isogpu_device(request: pytest.FixtureRequest) -> Iterator[Device]:
    """Runs the test once on each device, as the default. A fault that it left unread fails it."""
    name, like = request.param
    device = Device(
        name,
        like=like,
        sanitize=request.config.getoption("isogpu_sanitize"),
        strict_float=request.config.getoption("isogpu_strict_float"),
    )
    with default_device(device):
        yield device
    device.synchronize()
