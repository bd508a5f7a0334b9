#!/usr/bin/env python3
"""Runs random kernels in the CPU's interpreter, on its SIMD path and on the AMD interpreter, and compares the results.

tests/random/compare.py --count 20000       # exits with 1 if any differ
tests/random/compare.py --races             # with races inside a converged warp, on the CPU alone
tests/random/compare.py --patterns          # pointwise kernels, loops over a grid, and matrix products
tests/random/compare.py --tiles             # bounds, clamps, and exchanges through shared memory
tests/random/compare.py --show 1234         # prints one seed's kernel
"""

import argparse
import ctypes
import json
import os
import signal
import subprocess
import sys
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from ctypes import POINTER, Structure, byref, c_char_p, c_size_t, c_uint32, c_uint64, c_void_p
from functools import partial
from pathlib import Path

from generator import COUNTER_WORDS, Program, generate
from patterns import generate_pattern
from tiles import generate_tiles

BUILD = Path(os.environ.get("GPULINK_BUILD", Path(__file__).resolve().parents[2] / "build")).resolve()
WAYS = {"threads": ("cpu", [b"cpu_path=threads"]), "simd": ("cpu", [b"cpu_path=simd", b"time"]), "amd": ("hip", [])}
ARCHITECTURES = ["gfx1030", "gfx1100", "gfx1200", "gfx90a", "gfx942"]
BATCH = 50  # seeds for one process; batches take the architectures in turn
SECONDS_FOR_A_KERNEL = 60


class Input(Structure):
    _fields_ = (("data", c_char_p), ("size", c_size_t), ("name", c_char_p))


class Launch(Structure):
    _fields_ = (
        ("grid", c_uint32 * 3),
        ("block", c_uint32 * 3),
        ("defaults", c_uint32 * 5),
        ("stream", c_void_p),
        ("arguments", POINTER(c_void_p)),
        ("rest", c_uint64 * 6),
    )


class GpulinkError(Exception):
    pass


class Runner:
    """Keeps the devices open between kernels."""

    def __init__(self, level: str | None) -> None:
        self.level = level
        self.library = ctypes.CDLL(str(BUILD / "lib/libgpulink.so"))
        self.library.gpulink_log_create.restype = c_void_p
        self.library.gpulink_log_text.restype = c_char_p
        self.library.gpulink_image_data.restype = c_void_p
        self.library.gpulink_image_size.restype = c_size_t
        self.log = c_void_p(self.library.gpulink_log_create())
        self.devices: dict[str, c_void_p] = {}

    def log_text(self) -> str:
        return str(self.library.gpulink_log_text(self.log).decode())

    def call(self, name: str, *arguments: object, results: tuple[c_void_p, ...] = ()) -> None:
        if self.library[f"gpulink_{name}"](*arguments, self.log, *map(byref, results)):
            raise GpulinkError(self.log_text().strip())

    def make(self, name: str, *arguments: object) -> c_void_p:
        result = c_void_p()
        self.call(name, *arguments, results=(result,))
        return result

    def load(self, device: c_void_p, program: Program, way: str) -> c_void_p:
        data, options = program.ptx.encode(), WAYS[way][1]
        settings = (c_char_p * (len(options) + 2))(b"cache=off", *options)
        source = Input(data, len(data), b"random.ptx")
        if way == "simd" and self.level:
            image = self.make("link", byref(source), c_size_t(1), f"cpu:{self.level}".encode(), settings)
            data = ctypes.string_at(self.library.gpulink_image_data(image), self.library.gpulink_image_size(image))
            self.library.gpulink_image_free(image)
            source = Input(data, len(data), b"random.so")
        return self.make("module_load", device, byref(source), c_size_t(1), settings)

    def execute(self, device: c_void_p, program: Program, way: str) -> bytes:
        module = self.load(device, program, way)
        kernel = self.make("module_kernel", module, b"kernel")
        host = ctypes.create_string_buffer(program.input + bytes(4 * (COUNTER_WORDS + program.output_words)))
        size = c_size_t(len(host))
        memory = self.make("memory_allocate", device, 0, size)
        self.call("memory_copy", device, None, memory, host, size)
        counters = (memory.value or 0) + len(program.input)
        values = [memory, c_void_p(counters + 4 * COUNTER_WORDS), c_void_p(counters), *map(c_uint32, program.scalars)]
        arguments = (c_void_p * len(values))(*map(ctypes.addressof, values))
        self.call("kernel_launch", kernel, byref(Launch(program.grid, program.block, arguments=arguments)))
        self.call("memory_copy", device, None, host, memory, size)
        self.call("memory_free", device, memory)
        self.library.gpulink_module_free(module)
        return host.raw[len(program.input) :]

    def run(self, program: Program, way: str) -> bytes:
        kind = WAYS[way][0]
        self.library.gpulink_log_clear(self.log)
        if kind not in self.devices:
            self.devices[kind] = self.make("device_open", kind.encode(), None)
        try:
            return self.execute(self.devices[kind], program, way)
        except GpulinkError as error:
            self.library.gpulink_device_free(self.devices.pop(kind))
            raise GpulinkError(f"{way}: {error}") from None


def compare(runner: Runner, program: Program, ways: list[str]) -> tuple[list[str], str]:
    """The ways that ran the kernel, and what went wrong, if anything."""
    ran: list[str] = []
    try:
        wanted = runner.run(program, "threads")
        for way in ways:
            if way == "amd" and not program.is_portable:
                continue
            got = runner.run(program, way)
            if got != wanted:
                word = next(i for i, (a, b) in enumerate(zip(got, wanted, strict=True)) if a != b) // 4
                return ran, f"{way} differs from threads, first in word {word - COUNTER_WORDS} of the output"
            if way != "simd" or "takes the SIMD path" in runner.log_text():
                ran.append(way)
            if way == "simd" and "inner blocks" in runner.log_text():
                ran.append("inner")
    except GpulinkError as error:
        return ran, str(error)
    return ran, ""


def serve(seeds: range, ways: list[str], level: str | None, write: Callable[[int], Program]) -> None:
    runner = Runner(level)
    for seed in seeds:
        signal.alarm(SECONDS_FOR_A_KERNEL)
        print(json.dumps(compare(runner, write(seed), ways)), flush=True)


def run_batch(seeds: range, flags: list[str]) -> Counter[str]:
    """In a process of its own, so that a crash or a hang costs one seed."""
    architecture = ARCHITECTURES[seeds.start // BATCH % len(ARCHITECTURES)]
    settings = {"AMDSIM_ARCH": architecture, "GPULINK_HIP_LIBRARY": str(BUILD / "tests/libamdhip64.so")}
    tally: Counter[str] = Counter()
    while seeds:
        command = [sys.executable, __file__, "--serve", f"--first={seeds.start}", f"--count={len(seeds)}"]
        child = subprocess.run(
            [*command, *flags],
            stdout=subprocess.PIPE,
            env={"GPULINK_THREADS": "2", **os.environ, **settings},
            check=False,
        )
        outcomes = [json.loads(line) for line in child.stdout.splitlines()]
        if child.returncode:
            outcomes.append(([], f"the process ended with status {child.returncode}"))
        for seed, (ran, problem) in zip(seeds, outcomes, strict=False):
            tally.update([*ran, "failed" if problem else "agreed"])
            if problem:
                print(f"seed {seed} ({architecture}): {problem}", flush=True)
        seeds = seeds[len(outcomes) :]
    return tally


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--against", nargs="+", choices=["simd", "amd"], default=["simd", "amd"])
    parser.add_argument("--level", help="the SIMD path's, such as x86-64-v3; default: this machine's")
    parser.add_argument("--races", action="store_true", help="also races, which only the CPU's tiers must agree on")
    parser.add_argument("--patterns", action="store_true", help="the kinds of kernel that wide code treats specially")
    parser.add_argument("--tiles", action="store_true", help="kernels with inner blocks, whose warps may be fused")
    parser.add_argument("--show", type=int, metavar="SEED")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.count)
    write: Callable[[int], Program] = partial(generate, has_races=options.races)
    write = generate_pattern if options.patterns else generate_tiles if options.tiles else write
    if options.show is not None:
        program = write(options.show)
        print(f"// grid {program.grid}, block {program.block}, a and b {program.scalars}\n{program.ptx}")
        return 0
    if options.serve:
        serve(seeds, options.against, options.level, write)
        return 0
    flags = ["--races", "--against", "simd"] if options.races else ["--against", *options.against]
    flags += ["--level", options.level] if options.level else []
    flags += ["--patterns"] if options.patterns else []
    flags += ["--tiles"] if options.tiles else []
    starts = range(seeds.start - seeds.start % BATCH, seeds.stop, BATCH)
    batches = [range(max(start, seeds.start), min(start + BATCH, seeds.stop)) for start in starts]
    with ThreadPoolExecutor(options.jobs) as pool:
        tally = sum(pool.map(lambda batch: run_batch(batch, flags), batches), Counter[str]())
    print(f"{tally['agreed']} kernels agreed and {tally['failed']} failed; beside the CPU's interpreter,", end=" ")
    print(f"{tally['simd']} ran on the SIMD path, {tally['inner']} of them with an inner form,", end=" ")
    print(f"and {tally['amd']} on the AMD interpreter")
    return 1 if tally["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
