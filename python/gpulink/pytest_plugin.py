"""`pytest --gpulink`: runs the tests' GPU code on gpulink, and fails the test whose kernel went wrong.

The plugin takes the environment that `gpulink exec` would set, which serves every process that pytest starts. This
process has started already, so it loads the libraries that the environment names itself."""

import argparse
import ctypes
import json
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest

from . import _adapters, _driver
from ._installation import COMMAND, DRIVER_ALIAS

DEFAULT_TIMEOUT = 300


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("gpulink", "running GPU code on gpulink").addoption
    add("--gpulink", action="store_true", help="run CUDA kernels on gpulink; each option below implies it")
    add("--gpulink-device", metavar="NAME", help="cpu, hip or cuda (default: a GPU if there is one)")
    add("--gpulink-capability", metavar="X.Y", help="the compute capability that the device reports (default: 8.0)")
    add("--gpulink-check", action="store_true", help="check every access, and look for races and unset memory")
    add(
        "--gpulink-timeout",
        metavar="SECONDS",
        type=float,
        help=f"stop a kernel that runs longer (default: {DEFAULT_TIMEOUT}; 0: never)",
    )
    add("--gpulink-autotune", choices=["first", "all"], help="which of Triton's configurations run (default: first)")


def environment_of_exec(options: argparse.Namespace) -> dict[str, str]:
    flags = ["--check"] if options.gpulink_check else []
    if options.gpulink_device:
        flags += ["--device", options.gpulink_device]
    if options.gpulink_capability:
        flags += ["--compute-capability", options.gpulink_capability]
    done = subprocess.run([COMMAND, "exec", *flags, "--", "env", "-0"], capture_output=True, check=False)
    if done.returncode:
        raise pytest.UsageError(f"--gpulink: {done.stderr.decode(errors='replace').strip()}")
    return dict(os.fsdecode(setting).split("=", 1) for setting in done.stdout.split(b"\0") if b"=" in setting)


def preloaded(environment: dict[str, str]) -> list[str]:
    return [name for name in re.split("[: ]", environment.get("LD_PRELOAD", "")) if name]


class Watcher:
    """Looks for faults and for reports of the checker after each phase of each test."""

    def __init__(self, reports: Path, users_reports: str | None) -> None:
        self.reports, self.users_reports = reports.open("rb"), users_reports
        self.count_reports = _driver.library().gpulink_check_report_count
        self.counted = self.count_reports()

    def new_reports(self) -> list[str]:
        """Those of child processes too. The checker writes a finding once, and after that only counts it."""
        lines = self.reports.readlines()
        if lines and self.users_reports:
            with open(self.users_reports, "ab") as file:
                file.write(b"".join(lines))
        before, self.counted = self.counted, self.count_reports()
        again = ["error: the checker has again found what it reported in an earlier test"] * (self.counted != before)
        return [json.loads(line)["text"] for line in lines] or again

    def close(self) -> None:
        self.new_reports()
        self.reports.close()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: "pytest.CallInfo[None]") -> Iterator[None]:
        """A test that failed by itself keeps its traceback. One that passed or skipped is made to fail."""
        fault = _driver.fault(recover=True)
        found = self.new_reports() + ([fault] if fault and not item.get_closest_marker("gpulink_may_fault") else [])
        problems = "\n".join(text.rstrip() for text in found)
        has_failed = call.excinfo and not call.excinfo.errisinstance(pytest.skip.Exception)
        if problems and has_failed:
            item.add_report_section(call.when, "gpulink", problems)
        elif problems:
            path, line, name = item.reportinfo()
            try:
                pytest.fail(f"{problems}\n{path}:{(line or 0) + 1}: in {name}", pytrace=False)
            except pytest.fail.Exception:
                call.excinfo = pytest.ExceptionInfo.from_current()
        yield

    def pytest_report_header(self) -> str:
        capability = os.environ.get("GPULINK_COMPUTE_CAPABILITY") or "8.0"
        checking = ", checking" if os.environ.get("GPULINK_CHECK") == "1" else ""
        return f"gpulink: device {os.environ['GPULINK_DEVICE']}, compute capability {capability}{checking}"


class LeftAlone:
    def pytest_report_header(self) -> str:
        return "gpulink: not in use, as there is an NVIDIA GPU; --gpulink-device=cpu overrides that"


def start(config: pytest.Config, options: argparse.Namespace) -> None:
    settings = [value for name, value in vars(options).items() if name.startswith("gpulink")]
    is_asked = any(value is not None and value is not False for value in settings)
    if not is_asked or config.pluginmanager.has_plugin("gpulink-run"):
        return
    environment = environment_of_exec(options)
    if environment["GPULINK_DEVICE"].startswith("cuda"):
        config.pluginmanager.register(LeftAlone(), "gpulink-run")
        return

    if options.gpulink_timeout is not None:
        environment["GPULINK_TIMEOUT"] = str(options.gpulink_timeout)
    elif environment["GPULINK_DEVICE"].startswith("cpu"):  # a GPU cannot stop a kernel
        environment.setdefault("GPULINK_TIMEOUT", str(DEFAULT_TIMEOUT))
    if autotune := options.gpulink_autotune:
        environment["GPULINK_AUTOTUNE"] = autotune
    folder = tempfile.TemporaryDirectory(prefix="gpulink-")
    reports = Path(folder.name, "reports.jsonl")
    reports.touch()
    users_reports = environment.get("GPULINK_CHECK_REPORT")
    environment["GPULINK_CHECK_REPORT"] = str(reports)

    added = [name for name in preloaded(environment) if name not in preloaded(dict(os.environ))]
    patch = pytest.MonkeyPatch()
    for name, value in environment.items():
        patch.setenv(name, value)
    _driver.library()
    ctypes.CDLL(DRIVER_ALIAS)
    for name in added:
        folders = [""] if "/" in name else environment["LD_LIBRARY_PATH"].split(":")
        paths = [os.path.join(each, name) for each in folders]
        ctypes.CDLL(next(filter(os.path.exists, paths)), ctypes.RTLD_GLOBAL)
    _adapters.install()

    watcher = Watcher(reports, users_reports and os.path.abspath(users_reports))
    config.pluginmanager.register(watcher, "gpulink-run")
    for cleanup in folder.cleanup, watcher.close, patch.undo:
        config.add_cleanup(cleanup)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A conftest.py often asks for the GPU as it is imported."""
    start(early_config, early_config.known_args_namespace)


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "gpulink_may_fault: a kernel's fault does not itself fail this test")
    start(config, config.option)
