import os
import subprocess
import sys
import textwrap

import pytest

pytest_plugins = ["pytester"]
# SciPy reads it when it is imported.
os.environ["SCIPY_ARRAY_API"] = "1"


@pytest.fixture
def script():
    """Runs Python in a process of its own, which must succeed in silence on standard error."""

    def run(text, **environment):
        command = [sys.executable, "-W", "ignore", "-c", textwrap.dedent(text)]
        done = subprocess.run(
            command,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return run


@pytest.fixture
def needs():
    """Imports a module. Without it the test is skipped, or fails where every tool is required."""

    def load(name):
        if os.environ.get("ISOGPU_REQUIRE_TOOLS"):
            __import__(name)
        return pytest.importorskip(name)

    return load
