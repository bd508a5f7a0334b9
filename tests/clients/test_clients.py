"""Runs the Python programs of examples/clients under gpulink exec. `make test-clients` installs what they need."""

import re

import pytest


@pytest.fixture
def example(gpulink, root, build, tmp_path):
    def run(name, *flags, **settings):
        program = build / "clients/bin/python", root / "examples/clients" / name
        caches = {"XDG_CACHE_HOME": str(tmp_path), "TRITON_HOME": str(tmp_path)}
        return gpulink("exec", *flags, *program, env=caches | settings)

    return run


RESULTS = {
    "use_cuda_bindings.py": "sum 1498500\n",
    "use_cuda_core.py": "sum 328350\n",
    "use_numba.py": "1 12 66 220 495 792 924 792 495 220 66 12 1 0 0 0\n",
    "use_triton.py": "largest error 0.0, tensor cores True\n",
}


@pytest.mark.parametrize("device", ["cpu", "gfx1100"])
@pytest.mark.parametrize("name", RESULTS)
def test_result(example, amd_interpreter, name, device):
    result = example(name, **({} if device == "cpu" else amd_interpreter(device)))
    assert result.stdout == RESULTS[name]
    assert "gpulink" not in re.sub(r"\S*/\S*", "", result.stderr)


def test_tinygrad_trains_with_graphs(example):
    result = example("use_tinygrad.py", "--trace")
    first, last, accuracy = map(
        float, re.fullmatch(r"CUDA: loss (.*) to (.*), accuracy (.*)\n", result.stdout).groups()
    )
    assert last < first / 5
    assert accuracy > 0.95
    assert result.stderr.count("cuGraphLaunch(") > 90
