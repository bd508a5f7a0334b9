"""Runs every program of tests/ptx on every path, and compares what it prints with what its comments want.

GPULINK_TEST_DEVICE=cuda or hip runs them on that GPU instead.
"""

import os
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path

import pytest

FOLDER = Path(__file__).resolve().parent.parent / "ptx"
REAL_GPU = os.environ.get("GPULINK_TEST_DEVICE")
PATHS = [REAL_GPU] if REAL_GPU else ["simd", "threads", "gfx1030", "gfx1100", "gfx1200", "gfx90a", "gfx942"]
COMMENT = re.compile(r"^// (run|want|fails|skip \w+): ?(.*)$", re.MULTILINE)


@dataclass
class Run:
    arguments: list
    want: list = field(default_factory=list)
    fails: str = ""


def expand(words):
    for word in words:
        repeat = re.fullmatch(r"(\d+)\*(.+)", word)
        yield from [repeat[2]] * int(repeat[1]) if repeat else [word]


def read_program(program):
    runs, skips = [], {}
    for key, text in COMMENT.findall(program.read_text()):
        if key == "run":
            runs.append(Run(shlex.split(text)))
        elif key == "want":
            runs[-1].want += expand(text.split())
        elif key == "fails":
            runs[-1].fails = text
        else:
            skips[key.removeprefix("skip ")] = text
    assert runs and all(run.want or run.fails for run in runs), "each run needs a want: or a fails:"
    return runs, skips


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("program", sorted(FOLDER.glob("*/*.ptx")), ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_program(gpulink, amd_interpreter, program, path):
    if path == REAL_GPU:
        settings = {"GPULINK_DEVICE": path}
    elif path.startswith("gfx"):
        settings = amd_interpreter(path)
    else:
        settings = {"GPULINK_DEVICE": "cpu", "GPULINK_CPU_PATH": path}
    runs, skips = read_program(program)
    if reason := skips.get(settings["GPULINK_DEVICE"]):
        pytest.skip(reason)
    for run in runs:
        result = gpulink("run", program.name, *run.arguments, cwd=program.parent, env=settings, status=bool(run.fails))
        assert run.fails in result.stderr
        assert result.stdout.split() == run.want


@pytest.mark.parametrize("program", sorted(FOLDER.glob("simd/*.ptx")), ids=lambda file: file.stem)
@pytest.mark.parametrize(("level", "flag"), [("x86-64", "cx16"), ("x86-64-v3", "avx2")])
def test_wide_code_for_older_processors(gpulink, program, level, flag):
    if flag not in Path("/proc/cpuinfo").read_text().split():
        pytest.skip(f"this processor has no {flag}")
    gpulink("link", program, "-t", f"cpu:{level}", "--cpu-path", "simd", "-o", "image")
    for run in read_program(program)[0]:
        assert gpulink("run", "image", "-d", "cpu", *run.arguments).stdout.split() == run.want
