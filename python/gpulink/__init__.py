"""Links PTX, LLVM IR and fatbins for NVIDIA GPUs, AMD GPUs or the CPU, and runs the result.

PYTEST_DONT_REWRITE: `gpulink exec` imports this package before pytest can."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .device import Array, Device, DeviceInfo, Kernel, Module
    from .errors import Diagnostic, Error, KernelFault, LinkWarning, Status
    from .linking import Entry, Image, KernelInfo, Source, check, inspect, link, version

__all__ = [
    "Array",
    "Device",
    "DeviceInfo",
    "Diagnostic",
    "Entry",
    "Error",
    "Image",
    "Kernel",
    "KernelFault",
    "KernelInfo",
    "LinkWarning",
    "Module",
    "Source",
    "Status",
    "check",
    "inspect",
    "link",
    "version",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Every Python process under `gpulink exec` imports the package, so the API is loaded only when it is used."""
        from importlib import import_module

        if name not in __all__:
            raise AttributeError(f"module 'gpulink' has no attribute '{name}'")
        modules = [import_module(f"gpulink.{module}") for module in ("errors", "linking", "device")]
        return next(getattr(module, name) for module in modules if hasattr(module, name))

    def __dir__() -> list[str]:
        return __all__
