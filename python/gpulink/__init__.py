"""Links PTX, LLVM IR and fatbins for NVIDIA GPUs, AMD GPUs or the CPU, and runs the result.

PYTEST_DONT_REWRITE: `gpulink exec` imports this package before pytest can."""
