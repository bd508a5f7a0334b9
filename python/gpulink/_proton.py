"""Adapts proton, Triton's profiler, by naming gpulink's stand-in to it as the CUPTI that it is to open."""

import os
from typing import Any

from triton._C.libproton import proton

from . import _cupti
from ._installation import CUPTI


def install() -> None:
    _cupti.load()
    os.environ["TRITON_CUPTI_LIB_PATH"] = os.path.dirname(CUPTI)
    start = proton.start

    def start_unless_sampling(*arguments: Any) -> Any:
        __tracebackhide__ = True
        mode = arguments[-1]
        if mode.lower().startswith("pcsampling"):
            raise NotImplementedError(
                "proton's mode 'pcsampling' does not work under gpulink: there is no SASS to sample"
            )
        return start(*arguments)

    proton.start = start_unless_sampling
