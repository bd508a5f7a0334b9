"""The `gpulink` command of the wheel, which hands over to the native one."""

import os
import signal
import sys

from ._installation import COMMAND


def main() -> None:
    for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(COMMAND, ["gpulink", *sys.argv[1:]])


if __name__ == "__main__":
    main()
