"""Other people's tools, which make inputs for gpulink and read its outputs. A test that lacks one is skipped."""

import os
import re
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("GPULINK_BUILD", ROOT / "build")).resolve()
FIXTURES = ROOT / "tests/offload/inputs"
LLVM = Path(re.search(r"^GPULINK_CLANG:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE)[1]).parent
# What scripts/fetch-test-tools unpacked. A sanitized build lies inside the plain one, and uses its tools.
FETCHED = BUILD / "tools" if (BUILD / "tools").exists() else BUILD.parent / "tools"
OPENMP = FETCHED / "openmp"
if (FETCHED / "cuda").exists():
    os.environ["CUDA_HOME"] = str(FETCHED / "cuda")
    os.environ["PATH"] += f"{os.pathsep}{FETCHED}/cuda/bin"


def skip(reason):
    import pytest  # noqa: PLC0415 (the benchmarks use this module too, and have no pytest)

    pytest.skip(reason)


class Toolchains:
    """Runs programs in the test's own folder."""

    def __init__(self, folder):
        self.folder = folder
        self.llvm = LLVM
        self.cuda = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))

    def run(self, *command, env=None):
        result = subprocess.run(
            list(map(str, command)),
            cwd=self.folder,
            env={**os.environ, **(env or {})},
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def __call__(self, tool, *arguments):
        path = shutil.which(tool, path=os.pathsep.join([str(self.llvm), str(self.cuda / "bin"), os.environ["PATH"]]))
        if not path:
            skip(f"{tool} is not installed")
        return self.run(path, *arguments)

    def write(self, name, contents):
        (self.folder / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return name

    def read(self, name):
        return (self.folder / name).read_bytes()

    def need(self, path):
        if not path.exists():
            skip(f"{path.name} is not installed")
        return path

    def cuda_file(self, relative):
        return self.need(self.cuda / relative)

    def need_nvjitlink(self):
        self.cuda_file("lib64/libnvJitLink.so")

    def need_nvidia_gpu(self):
        if not Path("/dev/nvidiactl").exists():
            skip("there is no NVIDIA GPU")

    def link_program(self, name, *objects, libraries):
        folders = {library.parent for library in libraries}
        self("cc", *objects, *libraries, *(f"-Wl,-rpath,{folder}" for folder in folders), "-o", name)
        return self.folder / name

    def link_with_gpulink(self, name, *arguments):
        self(
            "cc", f"-I{ROOT}/include", *arguments, f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lgpulink", "-o", name
        )
        return self.folder / name

    def openmp_libraries(self):
        return [self.need(OPENMP / name) for name in ("libomptarget.so.22.1", "libomp.so")]
