"""Runs the samples of the README and the manual.

A page's `sh` blocks run in order, in a stand-in for the repository, and a `text` block after one is what it prints.
A `c` block with a main is compiled and run. `console` blocks need hardware or a download, and are not run.
"""

import re
import subprocess

import pytest
from toolchains import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("tests/**/README.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)")

# CI runs the make targets themselves, and most of them lead back to this test.
PRELUDE = f'make() {{ command make -n -C "{ROOT}" "$@" >/dev/null; }}\n'


def page_name(page):
    return str(page.relative_to(ROOT))


def has_samples(page):
    return any(kind in ("sh", "c") for kind, _ in BLOCK.findall(page.read_text()))


@pytest.fixture
def repository(tmp_path, build):
    """What samples write into build/ stays out of the real one."""
    (tmp_path / "build").mkdir()
    for entry in ROOT.iterdir():
        if entry.name != "build":
            (tmp_path / entry.name).symlink_to(entry)
    for name in ("bin", "lib", "tests", "examples", "cmake_install.cmake"):
        (tmp_path / "build" / name).symlink_to(build / name)
    return tmp_path


def shell(script, folder):
    command = ["bash", "-eo", "pipefail", "-c", PRELUDE + script]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600, check=False)
    assert result.returncode == 0, script + result.stderr
    return result.stdout


@pytest.mark.parametrize("page", filter(has_samples, PAGES), ids=page_name)
def test_samples_work(page, repository):
    printed = None
    for kind, text in BLOCK.findall(page.read_text()):
        if kind == "sh":
            printed = shell(text, repository)
        elif kind == "text":
            assert printed == text
        elif kind == "c" and "int main(" in text:
            (repository / "sample.c").write_text(text)
            shell(
                "cc -Wall -Werror -Iinclude sample.c -Lbuild/lib -lgpulink && LD_LIBRARY_PATH=build/lib ./a.out",
                repository,
            )


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_links_lead_somewhere(page):
    for path, anchor in LINK.findall(BLOCK.sub("", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"


def test_the_demo_runs_with_and_without_nvjitlink(repository):
    assert "add up to 333328333350000" in shell("examples/demo/run build/bin/gpulink", repository)
    assert "sm_90    skipped" in shell("GPULINK_NVJITLINK=/absent examples/demo/run build/bin/gpulink", repository)
