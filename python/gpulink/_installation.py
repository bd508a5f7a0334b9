"""Where the native files that belong to this copy of the package are."""

import os

_package = os.path.dirname(os.path.abspath(__file__))

# A wheel holds the installed tree inside the package. Elsewhere the package is lib/gpulink/python/gpulink of that tree.
LIBRARY_FOLDER = os.path.join(_package, "native", "lib")
if not os.path.isdir(LIBRARY_FOLDER):
    LIBRARY_FOLDER = os.path.normpath(os.path.join(_package, "../../.."))

LIBRARY = os.path.join(LIBRARY_FOLDER, "libgpulink.so.0")
DRIVER = os.path.join(LIBRARY_FOLDER, "gpulink", "libcuda.so.1")
DRIVER_ALIAS = os.path.join(LIBRARY_FOLDER, "gpulink", "stand-in", "libcuda.so")
CUPTI = os.path.join(LIBRARY_FOLDER, "gpulink", "stand-in", "libcupti.so")
COMMAND = os.path.normpath(os.path.join(LIBRARY_FOLDER, "../bin/gpulink"))


def nvjitlink_of_extra() -> str | None:
    """What `gpulink[nvidia]` installs, unless the user has chosen. The library looks only in an active environment."""
    path = os.path.normpath(os.path.join(_package, "../nvidia/cu13/lib/libnvJitLink.so.13"))
    return path if os.path.exists(path) and not os.environ.get("GPULINK_NVJITLINK") else None
