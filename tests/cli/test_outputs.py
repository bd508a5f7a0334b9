"""No command overwrites one of its own inputs."""

import os
import subprocess

import pytest

SOURCE = ".version 8.0\n.target sm_80\n.address_size 64\n.entry k(.param .u64 out) { ret; }\n"
MODULE = "define void @k(i64 %i) { ret void }\n"


@pytest.fixture(autouse=True)
def inputs(tmp_path):
    (tmp_path / "a.ptx").write_text(SOURCE)
    (tmp_path / "a.ll").write_text(MODULE)
    (tmp_path / "data").write_bytes(bytes(4))
    (tmp_path / "soft").symlink_to("a.ptx")
    (tmp_path / "hard").hardlink_to(tmp_path / "a.ptx")
    yield
    assert (tmp_path / "a.ptx").read_text() == SOURCE
    assert (tmp_path / "a.ll").read_text() == MODULE


@pytest.mark.parametrize(
    "command",
    [
        "link a.ptx -t cpu -o a.ptx",
        "link a.ptx -t cpu -o ./soft",
        "link soft -t cpu -o hard",
        "bundle a.ptx -o a.ptx",
        "wrap a.ptx -o soft",
        "map a.ll -o a.ll",
        "embed a.ll a.ptx -o a.ptx",
        "run a.ptx out=a.ptx:u32[1]",
        "run a.ptx out=data:u32[]=@data",
    ],
)
def test_an_output_that_is_an_input_is_refused(gpulink, command):
    assert "would overwrite the input" in gpulink(*command.split(), status=1).stderr


@pytest.mark.parametrize("command", ["link - -t cpu -o a.ptx < a.ptx", "link a.ptx -t cpu -o - >> a.ptx"])
def test_the_standard_streams_count_too(build, tmp_path, command):
    result = subprocess.run(
        f"'{build}/bin/gpulink' {command}", shell=True, cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 1 and "would overwrite the input" in result.stderr


def test_extract_does_not_write_over_its_input(gpulink, tmp_path):
    gpulink("bundle", "a.ptx", "-o", "0.sm_80.ptx")
    before = (tmp_path / "0.sm_80.ptx").read_bytes()
    assert "would overwrite the input" in gpulink("extract", "0.sm_80.ptx", "-o", ".", status=1).stderr
    assert (tmp_path / "0.sm_80.ptx").read_bytes() == before


def test_a_device_may_be_read_and_written(gpulink):
    with open(os.devnull) as nothing:
        assert gpulink("link", "a.ptx", "-t", "cpu", "-o", os.devnull, stdin=nothing).stderr == ""
