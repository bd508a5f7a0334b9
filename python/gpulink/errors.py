"""Statuses and logs of the C API, as exceptions and warnings."""

import enum
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ctypes import c_size_t, c_void_p
from dataclasses import dataclass

from ._native import library, text


class Status(enum.IntEnum):
    USAGE = 1
    OUT_OF_MEMORY = 2
    FILE = 3
    FORMAT = 4
    INVALID_CODE = 5
    LINK = 6
    UNSUPPORTED = 7
    NO_CODE = 8
    NOT_FOUND = 9
    MISSING_LIBRARY = 10
    COMPILER = 11
    LIMIT = 12
    CANCELLED = 13
    DEVICE = 14
    LAUNCH_RESOURCES = 15
    NOT_READY = 16
    FAULT_ADDRESS = 17
    FAULT_ALIGNMENT = 18
    FAULT_TRAP = 19
    FAULT_ASSERT = 20
    FAULT_STACK = 21
    FAULT_DEADLOCK = 22


@dataclass(frozen=True)
class Diagnostic:
    severity: str  # "note", "warning" or "error"
    file: str
    line: int  # from 1; 0 where unknown
    column: int
    message: str
    text: str  # all of it for people, with the source line and a caret


class Error(Exception):
    def __init__(self, status: Status, diagnostics: Sequence[Diagnostic]) -> None:
        super().__init__(status, diagnostics)
        self.status, self.diagnostics = status, diagnostics

    def __str__(self) -> str:
        return "".join(each.text for each in self.diagnostics).rstrip() or text(
            library.gpulink_status_text(self.status)
        )


class KernelFault(Error):
    """A kernel went wrong while it ran."""


class LinkWarning(UserWarning):
    pass


class Log:
    def __init__(self) -> None:
        self._as_parameter_ = c_void_p(library.gpulink_log_create())

    def diagnostics(self) -> list[Diagnostic]:
        count = library.gpulink_log_count(self)
        found = [library.gpulink_log_get(self, c_size_t(index))[0] for index in range(count)]
        severities = "note", "warning", "error"
        return [
            Diagnostic(severities[it.severity], text(it.file), it.line, it.column, text(it.message), text(it.text))
            for it in found
        ]

    def check(self, status: int) -> None:
        __tracebackhide__ = True
        if status:
            raise (KernelFault if Status(status).name.startswith("FAULT") else Error)(
                Status(status), self.diagnostics()
            )


@contextmanager
def logged() -> Iterator[Log]:
    """A log for some calls. If they all succeed, its warnings become Python's."""
    log = Log()
    try:
        yield log
        for diagnostic in log.diagnostics():
            if diagnostic.severity == "warning":
                warnings.warn(diagnostic.text.rstrip(), LinkWarning, stacklevel=4)
    finally:
        library.gpulink_log_free(log)
