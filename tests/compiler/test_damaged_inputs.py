"""A short, seeded round of the fuzz targets, which also replays what longer runs found."""

import subprocess

import pytest

FORMATS = ["fatbin", "offload", "hip", "archive", "host", "image", "lazy"]
ROUNDS = {"ptx/text": 100, "link/modules": 100} | {f"container/{name}": 1000 for name in FORMATS}


@pytest.fixture(scope="module")
def corpus(root, build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    subprocess.run(["env", "GPULINK_CACHE=off", root / "tests/fuzz/seed", build / "bin/gpulink", folder], check=True)
    return folder


@pytest.mark.parametrize("name", ROUNDS)
def test_damaged_inputs_are_survived(build, corpus, tmp_path, name):
    seeds = sorted((corpus / name).iterdir())
    command = [build / "tests" / f"fuzz_{name.split('/')[0]}", str(ROUNDS[name]), *seeds]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace", timeout=600)
    assert result.returncode == 0, f"{result.stderr}\nthe input is {tmp_path / 'damaged'}"
    assert seeds and result.stdout == f"{len(seeds)} files\n"
