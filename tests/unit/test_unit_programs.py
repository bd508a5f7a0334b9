"""Runs the cmocka programs of tests/unit."""

import re
import subprocess
from pathlib import Path

import pytest

SOURCES = sorted((Path(__file__).resolve().parent.parent / "unit").glob("*_test.c"))


@pytest.mark.parametrize("name", [source.stem for source in SOURCES])
def test_unit_program(build, tmp_path, name):
    result = subprocess.run([build / "tests" / name], cwd=tmp_path, capture_output=True, text=True, timeout=900)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "[  PASSED  ]" in result.stderr
    if "[  SKIPPED ]" in result.stdout + result.stderr:
        reasons = re.findall(r"^skipped: (.*)", result.stdout, re.MULTILINE)
        pytest.skip("\n".join(reasons) or "a test was skipped, and did not say why")
