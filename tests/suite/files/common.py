"""What the scripts of this folder share. Their first argument is the isogpu command."""

import subprocess
import sys


def call(line: str, status: int = 0, *words: str, given: bytes = b"") -> bytes:
    """Runs isogpu on the CPU, checks its status and that it says the words, and returns its output."""
    device = [] if line.startswith("compare") else ["--device", "cpu"]
    command = [sys.argv[1], *line.split(" "), *device]
    done = subprocess.run(command, input=given, capture_output=True, check=False)
    said = (done.stdout + done.stderr).decode(errors="replace")
    assert done.returncode == status, (line, done.returncode, said)
    assert all(word in said for word in words), (line, said)
    return done.stdout
