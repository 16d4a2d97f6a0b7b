"""Import, threads, signals, forks, exit, and the command."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

posix = pytest.mark.skipif(os.name != "posix", reason="it needs fork and signals")

# Seconds of work for the CPU device, which then ends.
LONG = """
        import isogpu as xp
        x = xp.zeros(1, dtype=xp.uint32, device="cpu")
        xp.Kernel('''@group(0) @binding(0) var<storage, read_write> x: array<u32>;
            @compute @workgroup_size(1) fn spin() { for (var i = 0u; i < 2000000000; i++) { x[0] += i; } }
        ''')(x=x, threads=1)
"""


def test_import_opens_no_device(script):
    text = """
        import isogpu as xp
        try:
            xp.ones(1)
        except xp.NoDeviceError:
            print(xp.ones(1, device="cpu").device)
    """
    assert script(text, ISOGPU_DEVICE="cuda:99") == "cpu\n"


@posix
@pytest.mark.parametrize("wait", ["xp.synchronize(x)", "x.tolist()", "x[x > 0]"])
def test_ctrl_c_from_another_thread_ends_a_wait(wait, script):
    text = f"""{LONG}
        import os, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            {wait}
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert script(text) == "interrupted\n"


@posix
def test_use_after_a_fork_is_an_error_and_a_fork_before_is_none(script, isogpu_device):
    text = """
        import os, sys, isogpu as xp
        def in_child(work):
            if os.fork() == 0:
                try:
                    print(work())
                except xp.Error as error:
                    print(error.kind, "spawn" in str(error))
                sys.exit()
            assert os.wait()[1] == 0
        in_child(lambda: xp.sum(xp.arange(4)))
        x = xp.sort(xp.arange(4))
        in_child(lambda: x + 1)
        in_child(lambda: xp.Device("cpu"))
        print(x[3])
    """
    lines = script(text, ISOGPU_DEVICE=isogpu_device.id).splitlines()
    assert lines == ["6", "device-lost True", "device-lost True", "3"]


def test_exit_is_clean_with_work_queued_and_memory_shared(script, isogpu_device):
    text = """
        import threading, numpy as np, isogpu as xp
        def work():
            while True:
                float(xp.sum(xp.arange(5000, dtype=xp.float32)))
        threading.Thread(target=work, daemon=True).start()
        shared = xp.from_dlpack(np.ones(1 << 16, "f"))
        exported = np.from_dlpack(shared + 1)
        capsule = (shared * 2).__dlpack__()
        queued = [xp.sort(xp.arange(1 << 16, dtype=xp.float32) * -1) for _ in range(3)]
    """
    script(text, ISOGPU_DEVICE=isogpu_device.id)


def test_threads_share_a_device(isogpu_device):
    from concurrent.futures import ThreadPoolExecutor

    import isogpu as xp

    base = xp.arange(10_000, dtype=xp.int32)
    with ThreadPoolExecutor(4) as pool:
        totals = list(pool.map(lambda k: int(xp.sum(base * k)), range(40)))
    assert totals == [49_995_000 * k for k in range(40)]


def test_the_command_is_installed_and_starts_its_workers(tmp_path):
    (tmp_path / "numpy.py").write_text("raise SystemExit('a file of the folder was imported')")
    command = Path(sys.executable).with_name("isogpu")

    def run(*arguments):
        return subprocess.run([command, *arguments], cwd=tmp_path, capture_output=True, check=False)

    done = run("check", "--only", "sort-pairs", "--device", "cpu", "--deadline", "600", "--json")
    assert done.returncode == 0 and "sort-pairs" in str(json.loads(done.stdout)), done
    assert run("no-such-command").returncode == 2
