"""Adapts PyTorch and Triton when the program imports them, so that a program which does not pays nothing."""

import os
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType

ADAPTERS = {"torch": "gpulink._torch", "triton": "gpulink._triton"}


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
            import_module(ADAPTERS[name]).install()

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


def install() -> None:
    """Does nothing on an NVIDIA GPU, where both work as they are."""
    is_nvidia = os.environ.get("GPULINK_DEVICE", "").startswith("cuda")
    if is_nvidia or any(isinstance(finder, AdaptingFinder) for finder in sys.meta_path):
        return
    finder = AdaptingFinder()
    sys.meta_path.insert(0, finder)
    for name in ADAPTERS:
        if name in sys.modules:
            finder.adapt(name)
