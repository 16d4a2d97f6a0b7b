"""Standard streams, links, names that could drive a terminal, signals, and a cap on memory."""

import io
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from common import call


def shell(script: str) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(["sh", "-c", script, sys.argv[1]], capture_output=True, check=False)


def start(line: str, is_ready: Callable[[], bool], *wrapper: str) -> subprocess.Popen[bytes]:
    command = [*wrapper, sys.argv[1], *line.split(), "--device", "cpu"]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    while not is_ready():
        assert child.poll() is None, child.communicate()
        time.sleep(0.001)
    return child


# Standard output gets the data and nothing else, after what it already has.
Path("keys.txt").write_text("3\n1\n2\n")
for name in ["-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1", "/dev/fd/3 3>&1 >&2"]:
    Path("log.txt").write_text("old\n")
    done = shell(f'>>log.txt "$0" sort keys.txt --device cpu --format txt -o {name}')
    assert Path("log.txt").read_text() == "old\n1\n2\n3\n" and b"sorted" in done.stderr, name
assert call("sort - -o - --format csv --json", 0, '"dtype"', given=b"3\n1\n") == b"1\n3\n"
for form in ["npy", "npz", "mat"]:
    piped = call(f"sort keys.txt -o - --format {form}")
    assert np.load(io.BytesIO(call("sort - -o - --descending", given=piped))).tolist() == [3, 2, 1]
call("sort - -o out.npy", 2, "empty")
call("sort - -o out.npy --values - --values-out more.npy", 2, "only once", given=b"1")

Path("link.txt").symlink_to("target.txt")
call("sort keys.txt -o link.txt")
assert Path("link.txt").is_symlink() and Path("target.txt").read_text() == "1\n2\n3\n"
Path("loop").symlink_to("loop")
call("sort keys.txt -o loop", 2, "circle")

sly = "a\x1b[2J\x9b\u202e\u200f.npy"
os.environ["CLICOLOR_FORCE"] = "1"
os.environ.pop("NO_COLOR", None)
profile = json.loads(call("devices --json"))
profile["devices"][0]["name"] = sly
Path(f"{sly}.json").write_text(json.dumps(profile))
for line in [
    f"sort keys.txt -o '{sly}'",
    f"fft keys.txt -o '{sly}' --json",
    f"sort 'no{sly}' -o out.npy",
    f"sort keys.txt '{sly}' -o out.npy",
    f"devices --like '{sly}.json'",
]:
    done = shell(f'"$0" {line} --device cpu')
    said = (done.stdout + done.stderr).decode()
    assert "202e" in said and not any(it in said for it in ["\x1b[2J", *"\x9b\u202e\u200f"]), said
assert json.loads(call(f"sort keys.txt -o {sly} --json"))["output"] == sly
del os.environ["CLICOLOR_FORCE"]

done = shell('env -u XDG_RUNTIME_DIR "$0" sort keys.txt -o out.npy')
assert done.returncode == 0 and b"XDG" not in done.stderr, done
assert done.stderr.count(b"note:") <= 1, done

# A signal during a write.
Path("keys.bin").write_bytes(bytes([7]) * (4 << 20))
for number in [signal.SIGTERM, signal.SIGHUP]:
    child = start(
        "sort keys.bin --dtype f32 -o out.csv",
        lambda: bool(shell("find . -name '.isogpu-*' -size +0").stdout),
        *["env", "--default-signal"],
    )
    child.send_signal(number)
    assert child.wait() == 128 + number
    assert not [*Path().glob(".isogpu-*"), *Path().glob("out.csv")]

# A long run is stopped, killed and hung up on, and ends as if it had not been.
fibre = """
field = { shape = 'sech', fwhm = 0.2, energy = 30, points = 64 }
betas = [0, 0, -0.02]
coupling = { gamma = 0.01 }
wavelength = 1550e-9
dt = 0.05
length = 1
saves = 40
"""
Path("fibre.toml").write_text(fibre + "steps = 2000")
Path("other.toml").write_text(fibre + "steps = 4000")
call("propagate fibre.toml -o whole.npz")
line, kept = "propagate fibre.toml -o run.npz --checkpoint-every 0.001", Path("run.npz.checkpoint")
child = start(line, kept.exists)
child.send_signal(signal.SIGTERM)
assert b"add --resume" in child.communicate()[1] and child.returncode == 143
call("propagate other.toml -o run.npz --resume", 2, "another configuration", "`steps`")
size = kept.stat().st_size
child = start(f"{line} --resume", lambda: kept.stat().st_size > size)
child.kill()
child.wait()
forgotten = kept.read_bytes()
size = len(forgotten)
child = start(f"{line} --resume", lambda: kept.stat().st_size > size, "nohup")
child.send_signal(signal.SIGHUP)
assert b"resuming" in child.communicate()[1] and child.returncode == 0
assert Path("run.npz").read_bytes() == Path("whole.npz").read_bytes() and not kept.exists()
kept.write_bytes(forgotten)
call("propagate fibre.toml -o run.npz", 0, "--resume --checkpoint run.npz.checkpoint.1")
assert Path("run.npz.checkpoint.1").read_bytes() == forgotten

Path("wide.toml").write_text(fibre.replace("64", "1048576").replace("40", "1") + "steps = 1")
for cap, line in [
    (2048, "fft keys.txt -n 67108864"),
    (2048, "fft keys.txt -n 67108864 --dtype f32"),
    (2048, "fft keys.txt -n 20000003"),
    (256, "propagate wide.toml"),
]:
    done = shell(f'ulimit -v {cap << 10}; RAYON_NUM_THREADS=2 "$0" {line} -o o --device cpu --json')
    assert done.returncode == 1 and b'"out-of-memory"' in done.stdout, done
