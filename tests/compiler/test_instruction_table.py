"""The instruction table against its page, against ptxas, and against what the back ends really compile.

GPULINK_TEST_ROUNDS=50 makes the comparison with ptxas that many times longer, and GPULINK_TEST_SEED draws other changes."""

import os
import random
import re
import shutil
import subprocess

import instances
import pytest

ROUNDS = int(os.environ.get("GPULINK_TEST_ROUNDS", "1"))
SEED = int(os.environ.get("GPULINK_TEST_SEED", "1"))
PTXAS = shutil.which("ptxas") or shutil.which("ptxas", path=os.environ.get("CUDA_HOME", "/usr/local/cuda") + "/bin")
needs_ptxas = pytest.mark.skipif(not PTXAS, reason="ptxas is not installed")
BATCH = 190  # fewer than the errors that gpulink shows


def batches(lines):
    return [lines[start : start + BATCH] for start in range(0, len(lines), BATCH)]


def refused_by_gpulink(build, folder, lines, *header, asks_ptxas=False):
    (folder / "check.ptx").write_text(instances.module(lines, *header))
    settings = os.environ if asks_ptxas else {**os.environ, "GPULINK_NVJITLINK": "none"}
    command = [build / "bin/gpulink", "check", folder / "check.ptx"]
    result = subprocess.run(command, capture_output=True, text=True, env=settings)
    assert result.returncode in (0, 1), result.stderr
    errors = re.findall(r"check\.ptx:(\d+):\d+: error: (.*)", result.stderr)
    return {lines[int(line) - instances.FIRST_LINE]: message for line, message in errors}


def run_ptxas(folder, lines, version, target):
    (folder / "ptxas.ptx").write_text(instances.module(lines, version, target))
    arch = target if int(target.rstrip("a")) >= 75 else "75"
    command = [PTXAS, f"-arch=sm_{arch}", folder / "ptxas.ptx", "-o", folder / "out.cubin"]
    return subprocess.run(command, capture_output=True, text=True)


def refused_by_ptxas(folder, lines, version="9.0", target="90a"):
    """A last, wrong line shows that ptxas read them all, and keeps it from generating code."""
    errors = re.findall(
        r"line (\d+); (?:error|fatal) *: (.*)", run_ptxas(folder, [*lines, "not.b32 1;"], version, target).stderr
    )
    found = {int(line) - instances.FIRST_LINE: message for line, message in errors}
    refused = {lines[index]: message for index, message in found.items() if 0 <= index < len(lines)}
    if len(lines) in found:
        return refused
    if len(lines) == 1:
        return {lines[0]: "ptxas stopped"}
    cut = max(found) + 1 if found and 0 <= max(found) < len(lines) - 1 else len(lines) // 2
    for part in (lines[cut:], lines[:cut] if cut - 1 not in found else []):
        refused |= refused_by_ptxas(folder, part, version, target) if part else {}
    return refused


def refused_by_each(build, folder, lines, *header):
    """By gpulink's table, and by ptxas."""
    ours, theirs = {}, {}
    for batch in batches(lines):
        ours |= refused_by_gpulink(build, folder, batch, *header)
        theirs |= refused_by_ptxas(folder, batch, *header)
    return ours, theirs


def test_the_page_is_current(build, root):
    page = subprocess.check_output([build / "tests/instruction_table", "page"], text=True)
    assert (root / "docs/instructions.md").read_text() == page, (
        "run: build/tests/instruction_table page > docs/instructions.md"
    )


def test_every_form_passes_the_checker(build, tmp_path):
    drawn = [instance for instance in instances.draw(build, 20) if instance.runs_on != "retired"]
    newest = [instance.text for instance in drawn if not instance.suits("9.0", "120a") and instance.suits("9.5", "90a")]
    assert newest and refused_by_gpulink(build, tmp_path, newest, "9.5", "90a") == {}
    others = [instance.text for instance in drawn if instance.text not in set(newest)]
    assert refused_by_gpulink(build, tmp_path, others, "9.0", "120a") == {}


@needs_ptxas
@pytest.mark.parametrize(
    "header", [("6.0", "50"), ("6.5", "75"), ("7.0", "80"), ("7.8", "89"), ("8.0", "90"), ("9.0", "90a")]
)
def test_versions_and_targets_ask_no_more_than_ptxas(build, tmp_path, header):
    lines = [instance.text for instance in instances.draw(build, 2 * ROUNDS) if instance.runs_on != "nvidia"]
    for batch in batches(lines):
        ours, theirs = refused_by_gpulink(build, tmp_path, batch, *header), refused_by_ptxas(tmp_path, batch, *header)
        assert {line: message for line, message in ours.items() if line not in theirs} == {}


@needs_ptxas
@pytest.mark.parametrize("header", [("6.5", "75"), ("7.8", "86"), ("9.0", "90a"), ("9.0", "100a"), ("9.0", "120a")])
def test_changed_instructions_are_judged_as_by_ptxas(build, tmp_path, nvjitlink, header):
    sound = [instance for instance in instances.draw(build, 20) if instance.suits(*header)]
    lines = list(dict.fromkeys(instances.changed(sound, 1500 * ROUNDS, random.Random(SEED))))
    ours, theirs = refused_by_each(build, tmp_path, lines, *header)
    # Alone, since ptxas is asked about whole modules, and a changed branch can make a name a label for its batch.
    compiled = [line for line in ours if line not in theirs and run_ptxas(tmp_path, [line], *header).returncode == 0]
    assert [line for line in compiled if refused_by_gpulink(build, tmp_path, [line], *header, asks_ptxas=True)] == []
    lenient = theirs.keys() - ours.keys()
    print(f"{len(lines)} changes, {len(theirs)} invalid, {len(lenient)} of those pass, {len(compiled)} need ptxas")
    # Most of the leniency is for modifiers in another order, and for operands that only NVIDIA's GPUs take.
    assert len(lenient) < 0.1 * len(theirs)


@needs_ptxas
def test_the_table_is_seldom_lenient_with_portable_forms(build, tmp_path):
    sound = [
        instance for instance in instances.draw(build, 20) if instance.runs_on == "all" and instance.suits("9.0", "90a")
    ]
    lines = list(dict.fromkeys(instances.changed(sound, 3000 * ROUNDS, random.Random(SEED))))
    ours, theirs = refused_by_each(build, tmp_path, lines, "9.0", "90a")
    assert len(theirs.keys() - ours.keys()) < 0.04 * len(theirs)


RUNS_ON = {"cpu": ["all", "not-amd"], "gfx1100": ["all"]}


def portable(build, per_form, runs_on):
    """What ends a thread comes last, so that it hides nothing."""
    lines = [instance.text for instance in instances.draw(build, per_form) if instance.runs_on in runs_on]
    return sorted(lines, key=lambda line: bool(re.match(r"ret|exit|trap|brkpt|bra|brx", line)))


@pytest.mark.parametrize("target", ["cpu", "gfx1100"])
def test_every_form_that_is_said_to_run_is_lowered(build, gpulink, tmp_path, target):
    lines = portable(build, 6 * ROUNDS, RUNS_ON[target])
    (tmp_path / "new.ptx").write_text(instances.plain_kernels(lines))
    (tmp_path / "old.ptx").write_text(instances.module(portable(build, 6, ["retired"]), target="60"))
    for name in ("new.ptx", "old.ptx"):
        gpulink("link", name, "-t", target, "--emit", "llvm", "-o", "out.ll")


@pytest.mark.parametrize("target", ["cpu", "gfx1100"])
def test_every_form_that_is_said_to_run_becomes_machine_code(build, gpulink, tmp_path, target):
    (tmp_path / "forms.ptx").write_text(instances.kernels(portable(build, ROUNDS, RUNS_ON[target])))
    gpulink("link", "forms.ptx", "-t", target, "-o", "out")


@pytest.mark.parametrize("target", ["cpu", "gfx1100"])
def test_every_other_form_is_refused_as_unsupported(build, gpulink, tmp_path, target):
    lines = [
        instance.text for instance in instances.draw(build, 1) if instance.runs_on not in [*RUNS_ON[target], "retired"]
    ]
    for batch in batches(lines):
        (tmp_path / "forms.ptx").write_text(instances.module(batch, target="120a"))
        errors = gpulink("check", "forms.ptx", "-t", target, status=1).stderr
        assert errors.count("is valid PTX, but cannot run on") == len(batch)
