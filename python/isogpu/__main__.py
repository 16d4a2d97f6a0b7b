"""The `isogpu` command."""

import os
import sys

from . import _native

# How `check` starts its workers. They import nothing from the current folder.
WORKER = (
    "import sys; sys.path[:] = filter(None, sys.path); from isogpu.__main__ import main; main()"
)


def main() -> None:
    if sys.platform == "linux":
        # Without it Mesa prints an error, though nothing is wrong.
        os.environ.setdefault("XDG_RUNTIME_DIR", os.devnull)
    sys.exit(_native.command_line([sys.executable, "-c", WORKER], ["isogpu", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
