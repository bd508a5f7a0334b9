"""Which nvJitLink and which plugin a link takes, and what a host can learn of that at its start."""

import os
import shutil
import subprocess

import pytest

PTX = ".version 8.0\n.target sm_80\n.address_size 64\n.visible .entry {}() {{ ret; }}\n"

# A plugin whose answer to every job is this PTX: a status, no diagnostics, and a field that holds two fields.
OTHER_PLUGIN = r"""
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
typedef struct { const void *data; size_t size; } Bytes;
typedef struct { char *data; size_t size, capacity; _Bool failed; } Buffer;
static void field(Buffer *to, const void *data, uint64_t size) {
    memcpy(to->data + to->size, &size, 8);
    memcpy(to->data + to->size + 8, data, size);
    to->size += 8 + size + 1;
}
_Bool gpulink_plugin_run(Bytes job, Buffer *result) {
    const char *ptx = ".version 8.0\n.target sm_80\n.address_size 64\n.visible .entry from_the_other() { ret; }\n";
    Buffer answer = {calloc(1, 999)};
    field(&answer, "ptx", 3);
    field(&answer, ptx, strlen(ptx));
    free(result->data);
    *result = (Buffer){calloc(1, 999), 4 + 8, 999};
    field(result, answer.data, answer.size);
    free(answer.data);
    return 1;
}
"""


@pytest.fixture
def fake(root, tools):
    """fake("a/lib64", 7) makes a library of release 13.7 in that folder."""

    def make(folder, minor=0):
        path = tools.folder / folder / "libnvJitLink.so.13"
        path.parent.mkdir(parents=True)
        source = root / "examples/testing/fake_nvjitlink.c"
        tools("cc", "-shared", "-fPIC", "-Wl,-soname,libnvJitLink.so.13", f"-DMINOR={minor}", source, "-o", path)
        return path

    return make


@pytest.fixture
def link(gpulink, tools):
    def run(*arguments, kernel="k", **settings):
        return gpulink(
            "link", tools.write("k.ptx", PTX.format(kernel)), "-t", "sm_90", "-o", "-", *arguments, **settings
        )

    return run


def test_the_option_names_a_file_or_a_folder_and_overrides_the_variable(fake, link, tools):
    library = fake("tool[kit]/lib64")
    for place in (library, library.parent, library.parent.parent):
        assert "-arch=sm_90" in link("--nvjitlink", place, env={"GPULINK_NVJITLINK": "/nowhere"}).stdout
    assert "/nowhere" in link("--nvjitlink", "/nowhere", status=1).stderr
    assert f"{tools.folder}/libnvJitLink.so" in link("--nvjitlink", tools.folder, status=1).stderr


def test_an_error_of_nvjitlinks_names_it(fake, link):
    library = fake("lib", 7)
    errors = link("--nvjitlink", library, kernel="refuse", status=1).stderr
    assert "refused" in errors and f"nvJitLink 13.7, in {library}" in errors


def test_the_virtual_environments_comes_first_and_then_the_newest(fake, link, tools):
    older, newer = fake("path", 90), fake("conda/lib", 91)
    own = fake("venv/lib/python3.12/site-packages/nvidia/cu13/lib", 1)
    settings = {"LD_LIBRARY_PATH": str(older.parent), "CONDA_PREFIX": str(tools.folder / "conda")}
    assert str(newer) in link(kernel="refuse", env=settings, status=1).stderr
    assert (
        str(own) in link(kernel="refuse", env=settings | {"VIRTUAL_ENV": str(tools.folder / "venv")}, status=1).stderr
    )


def test_each_linker_of_a_process_has_its_own(build, fake, tools):
    source = r"""
#include <gpulink/compiler.h>
#include <stdio.h>
int main(int argc, char **argv) {
    for (gpulink_compiler_info info; *++argv; puts(info.version))
        if (gpulink_compiler_open("sm_90", (const char *[]){*argv, NULL}, NULL, &info))
            return 1;
}"""
    program = tools.link_with_gpulink("two", tools.write("two.c", source))
    options = [f"nvjitlink={fake(f'lib{minor}', minor)}" for minor in (3, 4)]
    assert tools.run(program, *options, options[0]).split() == ["13.3", "13.4", "13.3"]


def test_options_reach_nvjitlink(fake, link):
    chosen = ("--nvjitlink", fake("lib"))
    assert "-maxrregcount=40" in link(*chosen, "--max-registers", "40").stdout
    assert "maxrregcount" not in link(*chosen, "--max-registers", "40", "--max-registers", "0").stdout
    assert "-Xptxas=-O1" in link(*chosen, "--optimize", "1").stdout.split()
    assert "-g" in link(*chosen, "--debug").stdout.split()
    assert "from 0 to" in link("--max-registers", "", status=2).stderr


def test_doctor_shows_each_compiler(fake, gpulink):
    library = fake("lib", 7)
    lines = gpulink("doctor", "--nvjitlink", library.parent).stdout
    assert f"nvJitLink 13.7 ({library})" in lines and "libgpulink-llvm" in lines


def test_example_daemon(build, tools):
    tools.need_nvjitlink()
    requests = f"{tools.write('bad.ptx', 'nonsense')} bad.cubin\n{tools.write('k.ptx', PTX.format('k'))} k.cubin\n"

    def serve(target, library):
        command = [build / "examples/daemon", target, library]
        return subprocess.run(command, input=requests, cwd=tools.folder, capture_output=True, text=True, check=False)

    ready, *answers = serve("sm_121", tools.cuda).stdout.splitlines()
    assert ready.startswith("ready: nvJitLink 1") and answers == ["bad.ptx: failed", "k.ptx: done"]
    assert tools.read("k.cubin").startswith(b"\x7fELF")
    for target, library, complaint in (("sm_121", "/nowhere", "/nowhere"), ("sm_999", tools.cuda, "sm_999")):
        refusal = serve(target, library)
        assert (refusal.returncode, refusal.stdout) == (1, "") and complaint in refusal.stderr


def test_another_plugin_reads_what_the_usual_one_cannot(build, gpulink, tools):
    plugins = tools.folder / "plugins"
    plugins.mkdir()
    [usual] = (build / "lib/gpulink").glob("libgpulink-llvm*.so")
    for file in (usual, usual.with_name("gpulink-worker")):
        shutil.copy(file, plugins)
    tools("cc", "-shared", "-fPIC", tools.write("other.c", OTHER_PLUGIN), "-o", plugins / "libgpulink-llvm99.so")

    def link(attribute, place, status=0):
        source = tools.write("k.ll", f"define ptx_kernel void @k() {attribute} {{ ret void }}")
        settings = {"GPULINK_PLUGIN": os.fspath(place)}
        return gpulink("link", source, "-t", "cpu", "--emit", "ptx", "-o", "-", env=settings, status=status)

    assert "from_the_other" in link("futuristic", plugins).stdout
    assert "from_the_other" not in link("nounwind", plugins).stdout
    assert "newer LLVM" in link("futuristic", plugins / usual.name, status=1).stderr
