"""Adapts PyTorch and Triton when the program imports them, so that a program which does not pays nothing."""

import os
import sys
import warnings
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType

from ._installation import DRIVER

# The function to call once a module is imported.
ADAPTERS = {
    "torch": "_torch.install",
    "torch._dynamo": "_torch.dynamo.install",
    "torch._inductor.compile_fx": "_torch.inductor.leave_out_graphs",
    "torch._inductor.config": "_torch.inductor.configure",
    "torch._inductor.runtime.benchmarking": "_torch.inductor.shorten_benchmarks",
    "torch._inductor.runtime.triton_heuristics": "_torch.inductor.shorten_autotuning",
    "triton": "_triton.install",
    "triton.profiler": "_proton.install",
}


class AdaptingLoader:
    """Stands in for a module's loader until that has run."""

    def __init__(self, spec: ModuleSpec, afterwards: Callable[[], None]) -> None:
        self.spec, self.loader, self.afterwards = spec, spec.loader, afterwards

    def __getattr__(self, name: str) -> object:
        return getattr(self.loader, name)

    def exec_module(self, module: ModuleType) -> None:
        assert self.loader
        self.spec.loader = module.__loader__ = self.loader
        self.loader.exec_module(module)
        self.afterwards()


class AdaptingFinder:
    def __init__(self) -> None:
        self.waiting = set(ADAPTERS)
        self.searching: set[str] = set()

    def adapt(self, name: str) -> None:
        if name in self.waiting:
            self.waiting.remove(name)
            module, _, function = ADAPTERS[name].rpartition(".")
            try:
                getattr(import_module(f"gpulink.{module}"), function)()
            except (AttributeError, ImportError) as error:
                version = getattr(sys.modules[name.partition(".")[0]], "__version__", "of this version")
                warnings.warn(f"gpulink cannot adapt {name} {version}, so it may find no GPU: {error}", stacklevel=1)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in self.waiting or name in self.searching:
            return None
        self.searching.add(name)
        try:
            spec = find_spec(name)
        finally:
            self.searching.remove(name)
        if spec and spec.loader:  # a bare folder of that name has none
            spec.loader = AdaptingLoader(spec, lambda: self.adapt(name))  # type: ignore[assignment]
        return spec


class NvidiaFinder:
    """On an NVIDIA GPU nothing is adapted. But PyTorch needs NVIDIA's own driver, which `gpulink exec` has hidden
    behind gpulink's. Of two libraries of one name the first that is loaded serves, so this loads NVIDIA's."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> None:
        if name != "torch":
            return
        import ctypes
        import re
        import subprocess

        listed = subprocess.run(["/sbin/ldconfig", "-p"], capture_output=True, text=True, check=False).stdout
        candidates = [os.environ.get("GPULINK_CUDA_DRIVER", "")]
        candidates += [f"{folder}/libcuda.so.1" for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":")]
        candidates += re.findall(r"libcuda\.so\.1 .*64.* => (.*)", listed)
        for candidate in candidates:
            if os.path.isfile(candidate) and not os.path.samefile(candidate, DRIVER):
                ctypes.CDLL(candidate)
                return


def install() -> None:
    if any(isinstance(finder, (AdaptingFinder, NvidiaFinder)) for finder in sys.meta_path):
        return
    if os.environ.get("GPULINK_DEVICE", "").startswith("cuda"):
        sys.meta_path.insert(0, NvidiaFinder())
        return
    finder = AdaptingFinder()
    sys.meta_path.insert(0, finder)
    for name in ADAPTERS:
        if name in sys.modules:
            finder.adapt(name)
