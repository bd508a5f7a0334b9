"""What `gpulink exec` makes of the commands of nvcc, clang and linkers. A program that prints its arguments plays each."""

import shlex
import subprocess

import pytest

PRINTER = r"""
#include <stdio.h>
#include <string.h>

int main(int count, char **words)
{
    if (count == 2 && strcmp(words[1], "--list-gpu-arch") == 0)
        return puts("compute_75\ncompute_80") < 0;
    for (int i = 1; i < count; i++) {
        FILE *file = words[i][0] == '@' ? fopen(words[i] + 1, "r") : NULL;
        for (int c; file && (c = getc(file)) != EOF;)
            putchar(c);
        if (!file)
            printf("'%s' ", words[i]);
    }
}
"""


@pytest.fixture(scope="module")
def printer(tmp_path_factory):
    path = tmp_path_factory.mktemp("printer") / "printer"
    subprocess.run(["cc", "-xc", "-", "-o", path], input=PRINTER, text=True, check=True)
    return path


@pytest.fixture
def steered(gpulink, printer, tmp_path):
    def run(command, *flags):
        tool, *words = shlex.split(command)
        if not (tmp_path / tool).exists():
            (tmp_path / tool).symlink_to(printer)
        return shlex.split(gpulink("exec", *flags, "--", tmp_path / tool, *words).stdout)

    return run


def ptx(number):
    return f"--generate-code=arch=compute_{number},code=compute_{number}"


@pytest.mark.parametrize(
    ("command", "added"),
    [
        ("nvcc x.cu", []),
        ("nvcc -arch=sm_90a x.cu", []),
        ("nvcc --generate-code=arch=compute_80,code=[compute_80,sm_80] x.cu", []),
        ("nvcc -gencode arch=compute_86,code=sm_86 -gencode=arch=compute_90a,code=sm_90a x.cu", [ptx(86), ptx("90a")]),
        ("nvcc -gencode arch=compute_86,code=sm_86 -gencode arch=compute_86,code=compute_86 x.cu", []),
        ("nvcc -arch compute_80 -code sm_80 x.cu", [ptx(80)]),
        ("nvcc -arch=native x.cu", [ptx(80)]),
        ("nvcc --gpu-architecture=all-major x.cu", [ptx(80)]),
        ("nvcc -arch=native -Xcompiler -E x.cu", [ptx(80)]),
        ("nvcc -arch=native -cubin x.cu", []),
        ("nvcc -ptx -gencode arch=compute_80,code=sm_80 x.cu", []),
        ("nvcc -arch", []),
        ("clang++-22 x.cu", ["--cuda-include-ptx=all"]),
        ("clang -x cuda x.cpp", ["--cuda-include-ptx=all"]),
        ("clang -x hip x.cu", []),
        ("clang x.c", []),
        ("clang-tidy x.cu", []),
    ],
)
def test_ptx_is_added_and_nothing_is_taken_away(steered, command, added):
    assert steered(command) == shlex.split(command)[1:] + added


def test_native_is_what_the_device_reports(steered):
    assert steered("nvcc -arch=native", "--compute-capability", "12.0")[-1] == ptx(120)


def test_architectures_in_a_file_of_options(steered, tmp_path):
    (tmp_path / "flags").write_text('"-gencode" arch=compute_89,code=sm_89\n')
    assert steered("nvcc --options-file flags x.cu") == ["--options-file", "flags", "x.cu", ptx(89)]


def test_one_architecture(steered):
    many = " ".join(f"-gencode arch=compute_{n},code=sm_{n}" for n in (90, 75, 80, 120))
    assert steered(f"nvcc {many} x.cu", "--one-arch") == ["x.cu", ptx(80)]
    assert steered("nvcc -arch=sm_90a x.cu", "--one-arch") == ["x.cu", ptx("90a")]


def test_a_retired_architecture_is_raised(steered):
    assert steered("nvcc -arch=sm_60 x.cu") == ["x.cu", "--generate-code=arch=compute_75,code=sm_75", ptx(75)]


def test_the_checker_gets_lines(steered):
    assert steered("nvcc x.cu", "--check") == ["x.cu", "-lineinfo"]
    assert steered("nvcc -G x.cu", "--check") == ["-G", "x.cu"]
    assert steered("clang++ x.cu", "--check")[-1] == "-gline-tables-only"


def test_pycuda_gets_ptx_for_its_cubin(steered):
    words = ["-arch", "sm_80", "-I/site/pycuda/cuda", "kernel.cu"]
    assert steered(f"nvcc --cubin {shlex.join(words)}") == ["--ptx", *words, "--output-file=kernel.cubin"]


@pytest.mark.parametrize("linker", ["ld", "ld.lld", "x86_64-linux-gnu-ld.gold"])
def test_linkers_take_the_shared_runtime(steered, tmp_path, linker):
    toolkit = tmp_path / "the toolkit"
    toolkit.mkdir()
    (toolkit / "libcudart_static.a").touch()
    assert steered(f"{linker} '{toolkit}/libcudart_static.a'") == [f"{toolkit}/libcudart_static.a"]
    (toolkit / "libcudart.so.12").touch()
    shared = ["--push-state", "-Bdynamic", f"{toolkit}/libcudart.so.12", "--pop-state", "b.o", f"-rpath={toolkit}"]
    assert steered(f"{linker} '{toolkit}/libcudart_static.a' b.o") == shared
    for spelling in ("-lcudart_static", "-l cudart_static", "--library=:libcudart_static.a"):
        assert steered(f"{linker} -L. -L '{toolkit}' {spelling} b.o") == ["-L.", "-L", str(toolkit), *shared]
    (tmp_path / "words").write_text(f"'-L{toolkit}'\n" + 'a\\"b.o -lcudart_static b.o')
    assert steered(f"{linker} @words") == [f"-L{toolkit}", 'a"b.o', *shared]
    assert steered(f"{linker} -static '-L{toolkit}' -lcudart_static")[-1] == "-lcudart_static"
