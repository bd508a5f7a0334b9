"""Python runs this at its start under `gpulink exec`, which puts this folder on PYTHONPATH."""

import os
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec


def run_hidden_sitecustomize() -> None:
    """Python imports only the first module of this name, and the installation may have one of its own."""
    here = os.path.dirname(os.path.abspath(__file__))
    folders = [os.path.abspath(folder) for folder in sys.path]
    later = [folder for folder in folders[folders.index(here) :] if folder != here]
    spec = PathFinder.find_spec(__name__, later)
    if spec and spec.loader:
        sys.modules[__name__] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[__name__])


if sys.version_info >= (3, 10):  # noqa: UP036 - any Python may run under `gpulink exec`
    from gpulink import _adapters

    _adapters.install()
run_hidden_sitecustomize()
