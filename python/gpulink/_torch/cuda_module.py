"""What `torch.cuda` and `torch.accelerator` answer. PyTorch's own work is always over by the time a call returns, so
streams matter only to the kernels of other libraries, and to wait for one is to wait for the device."""

import contextlib
import functools
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from ctypes import byref, c_void_p
from types import SimpleNamespace
from typing import Any, NoReturn

import torch

from .. import _driver
from . import generators, places

# Fields of get_device_properties, with their numbers in CUdevice_attribute.
ATTRIBUTES = {
    "max_threads_per_block": 1,
    "shared_memory_per_block": 8,
    "warp_size": 10,
    "clock_rate": 13,
    "multi_processor_count": 16,
    "is_integrated": 18,
    "pci_bus_id": 33,
    "pci_device_id": 34,
    "memory_clock_rate": 36,
    "memory_bus_width": 37,
    "L2_cache_size": 38,
    "max_threads_per_multi_processor": 39,
    "pci_domain_id": 50,
    "major": 75,
    "minor": 76,
    "shared_memory_per_multiprocessor": 81,
    "regs_per_multiprocessor": 82,
    "is_multi_gpu_board": 84,
    "shared_memory_per_block_optin": 97,
}


class Event:
    def __init__(self, enable_timing: bool = False, *arguments: Any, **options: Any) -> None:
        self.enable_timing = enable_timing
        self.recorded_at: float | None = None
        self.device = places.DEVICE

    def record(self, stream: "Stream | None" = None) -> None:
        _driver.synchronize()
        self.recorded_at = time.perf_counter()

    def query(self) -> bool:
        """An event has happened once it is recorded, so nothing is left for `wait` or `synchronize` either."""
        return True

    def wait(self, stream: "Stream | None" = None) -> None:
        pass

    def synchronize(self) -> None:
        pass

    def elapsed_time(self, end_event: "Event") -> float:
        if not (self.enable_timing and end_event.enable_timing):
            raise ValueError("Both events must be created with argument 'enable_timing=True'.")
        if self.recorded_at is None or end_event.recorded_at is None:
            raise ValueError("Both events must be recorded before calculating elapsed time.")
        return (end_event.recorded_at - self.recorded_at) * 1000


class ExternalStream:
    def __init__(self, stream_ptr: int, device: Any = None, priority: int = 0) -> None:
        self.cuda_stream = self.stream_id = self.native_handle = stream_ptr
        self.device, self.device_index, self.priority = places.DEVICE, 0, priority

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ExternalStream) and other.cuda_stream == self.cuda_stream

    def __hash__(self) -> int:
        return self.cuda_stream

    def __repr__(self) -> str:
        return f"<torch.cuda.Stream device=cuda:0 cuda_stream={self.cuda_stream:#x}>"

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.cuda_stream

    def __enter__(self) -> "ExternalStream":
        current.outer.append(current.stream)
        current.stream = self
        return self

    def __exit__(self, *exception: object) -> None:
        current.stream = current.outer.pop()

    def synchronize(self) -> None:
        _driver.synchronize()

    def query(self) -> bool:
        _driver.synchronize()
        return True

    def is_capturing(self) -> bool:
        return False

    def wait_stream(self, stream: "Stream") -> None:
        _driver.synchronize()

    def wait_event(self, event: Event) -> None:
        event.wait()

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record()
        return event


class AnyStream(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, ExternalStream)


class Stream(ExternalStream, metaclass=AnyStream):
    """As in PyTorch, streams come in turn from a pool and are never destroyed."""

    POOL_SIZE = 32
    made = 0

    def __init__(self, device: Any = None, priority: int = 0) -> None:
        Stream.made += 1
        super().__init__(pooled_stream(Stream.made % Stream.POOL_SIZE), device, priority)


@functools.cache
def pooled_stream(number: int) -> int:
    handle = c_void_p()
    _driver.call_in_primary("cuStreamCreate", byref(handle), 1)  # CU_STREAM_NON_BLOCKING
    return handle.value or 0


DEFAULT_STREAM = ExternalStream(0)


class Current(threading.local):
    def __init__(self) -> None:
        self.stream = DEFAULT_STREAM
        self.outer: list[ExternalStream] = []


current = Current()


@functools.cache
def properties() -> SimpleNamespace:
    fields = {name: _driver.attribute(number) for name, number in ATTRIBUTES.items()}
    name = _driver.device_name()
    identity = uuid.uuid5(uuid.NAMESPACE_OID, name)
    return SimpleNamespace(name=name, gcnArchName=name, uuid=identity, total_memory=_driver.memory_info()[1], **fields)


def of_device(answer: Callable[[], Any]) -> Callable[..., Any]:
    """Makes a function whose one argument, if it is given, must name the device."""

    def ask(device: Any = None) -> Any:
        __tracebackhide__ = True
        is_given = device is not None and not (isinstance(device, int) and device < 0)
        if is_given and not places.is_cuda(getattr(device, "idx", device)):
            raise ValueError(f"Expected a cuda device, but got: {device}")
        return answer()

    return ask


def select_device(index: int) -> int:
    """Returns the device that was current before. A negative index selects none."""
    if index < 0:
        return -1
    places.is_cuda(index)
    _driver.ensure_context()
    return 0


def reset_peak() -> None:
    places.usage.peak = places.usage.now


def memory_statistics() -> dict[str, int]:
    figures = {"current": places.usage.now, "peak": places.usage.peak}
    kinds = "allocated", "reserved", "active", "requested"
    return {f"{kind}_bytes.all.{name}": figure for kind in kinds for name, figure in figures.items()}


def seed(value: int) -> None:
    generators.default.manual_seed(int(value))


def refuse(name: str, why: str) -> Callable[..., NoReturn]:
    def fail(*arguments: Any, **options: Any) -> NoReturn:
        __tracebackhide__ = True
        raise NotImplementedError(f"torch.cuda.{name} does not work under gpulink: {why}")

    return fail


@contextlib.contextmanager
def profiler_range(*arguments: Any, **options: Any) -> Iterator[None]:
    yield


def nothing(*arguments: Any, **options: Any) -> None:
    """For hints to an allocator or a profiler, of which there is none."""


def cuda_answers() -> dict[str, Any]:
    answers: dict[str, Any] = {
        "is_available": lambda: True,
        "is_initialized": lambda: _driver.primary_context.cache_info().currsize > 0,
        "init": _driver.ensure_context,
        "_lazy_init": _driver.ensure_context,
        "device_count": lambda: 1,
        "current_device": lambda: select_device(0),
        "set_device": of_device(_driver.ensure_context),
        "_exchange_device": select_device,
        "_maybe_exchange_device": select_device,
        "get_device_properties": of_device(properties),
        "get_device_name": of_device(lambda: properties().name),
        "get_device_capability": of_device(lambda: (properties().major, properties().minor)),
        "get_arch_list": lambda: [f"sm_{properties().major}{properties().minor}"],
        "is_bf16_supported": lambda including_emulation=True: including_emulation or properties().major >= 8,
        "is_tf32_supported": lambda: properties().major >= 8,
        "synchronize": of_device(_driver.synchronize),
        "Event": Event,
        "Stream": Stream,
        "ExternalStream": ExternalStream,
        "get_stream_from_external": ExternalStream,
        "current_stream": of_device(lambda: current.stream),
        "default_stream": of_device(lambda: DEFAULT_STREAM),
        "set_stream": lambda stream: setattr(current, "stream", stream or current.stream),
        "stream": lambda stream: stream or contextlib.nullcontext(),
        "is_current_stream_capturing": lambda: False,
        "default_generators": (generators.default,),
        "manual_seed": seed,
        "manual_seed_all": seed,
        "seed": generators.default.seed,
        "seed_all": generators.default.seed,
        "initial_seed": generators.default.initial_seed,
        "get_rng_state": of_device(generators.default.get_state),
        "get_rng_state_all": lambda: [generators.default.get_state()],
        "set_rng_state": lambda new_state, device=None: generators.default.set_state(new_state),
        "set_rng_state_all": lambda new_states: generators.default.set_state(next(iter(new_states))),
        "mem_get_info": of_device(_driver.memory_info),
        "memory_stats": of_device(memory_statistics),
    }
    for name in "memory_allocated", "memory_reserved":
        answers[name] = of_device(lambda: places.usage.now)
        answers[f"max_{name}"] = of_device(lambda: places.usage.peak)
    for name in "reset_peak_memory_stats", "reset_max_memory_allocated", "reset_max_memory_cached":
        answers[name] = of_device(reset_peak)
    for name in "empty_cache", "ipc_collect", "reset_accumulated_memory_stats", "set_per_process_memory_fraction":
        answers[name] = nothing
    for name in "graph", "graph_pool_handle", "make_graphed_callables":
        answers[name] = refuse(name, "PyTorch's operators run at once on the CPU, so a graph cannot capture them")
    for name in "cudart", "current_blas_handle", "caching_allocator_alloc", "memory_snapshot", "memory_summary":
        answers[name] = refuse(name, "PyTorch's own CUDA libraries and allocator are not in use")
    return answers


def install() -> None:
    answers = cuda_answers()
    for name, answer in answers.items():
        setattr(torch.cuda, name, answer)
        for module in torch.cuda.memory, torch.cuda.random, torch.cuda.streams, torch.cuda.graphs, torch.accelerator:
            if hasattr(module, name):
                setattr(module, name, answer)
    torch.cuda.CUDAGraph.__new__ = answers["graph"]
    torch.cuda.nvtx.range = profiler_range
    torch.cuda.nvtx.range_push = torch.cuda.nvtx.range_pop = torch.cuda.nvtx.mark = nothing
    torch.accelerator.current_accelerator = lambda check_available=False: torch.device("cuda")
    torch.accelerator.current_device_index = answers["current_device"]
    torch.accelerator.set_device_index = answers["set_device"]
    torch._C._cuda_getCurrentRawStream = lambda index: current.stream.cuda_stream
    torch._C._accelerator_exchangeDevice = torch._C._accelerator_maybeExchangeDevice = select_device
    torch._C._cuda_getDevice = answers["current_device"]
    torch.version.cuda = torch.version.cuda or "13.0"
