"""What `make` does to the system's packages, seen through stand-ins for apt that install nothing."""

import os
import subprocess

import pytest


@pytest.fixture
def apt_commands(root, tmp_path):
    """apt_commands("demo") is what `make demo` asks of apt on a machine that has no package."""
    stand_ins = {"dpkg-query": "exit 1", "apt-get": f'echo "$*" >> {tmp_path}/asked', "sudo": '"$@"', "cmake": ""}
    for name, body in stand_ins.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)

    def run(*arguments):
        (tmp_path / "asked").write_text("")
        settings = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
        subprocess.run(["make", f"BUILD={tmp_path}/build", *arguments], cwd=root, env=settings, check=True)
        return [line.split() for line in (tmp_path / "asked").read_text().splitlines()]

    return run


def test_the_product_needs_few_packages_and_removes_none(apt_commands):
    [_update, install] = apt_commands("product")
    assert {"--no-remove", "cmake", "llvm-22-dev"} <= set(install)
    assert not [word for word in install if "omp" in word or "pytest" in word or "cmocka" in word]


def test_no_llvm_is_installed_when_one_is_named(apt_commands):
    words = sum(apt_commands("all", "CMAKE_FLAGS=-DGPULINK_LLVM_CONFIG=/opt/llvm/bin/llvm-config"), [])
    assert "cmake" in words and not [word for word in words if "-22" in word]


def test_nothing_is_installed_on_request(apt_commands):
    assert apt_commands("all", "GPULINK_INSTALL=no") == []
