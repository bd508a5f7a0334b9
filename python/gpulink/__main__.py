"""The `gpulink` command of the wheel, which hands over to the native one."""

import os
import signal
import sys

from ._installation import COMMAND, nvjitlink_of_extra


def main() -> None:
    for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(ignored_by_python, signal.SIG_DFL)
    if nvjitlink := nvjitlink_of_extra():
        os.environ["GPULINK_NVJITLINK"] = nvjitlink
    os.execv(COMMAND, ["gpulink", *sys.argv[1:]])


if __name__ == "__main__":
    main()
