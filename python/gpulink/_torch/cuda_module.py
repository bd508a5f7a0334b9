"""What `torch.cuda` and `torch.accelerator` answer."""

import contextlib
import functools
import uuid
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NoReturn

import torch

from .. import _cupti, _driver
from . import generators, graphs, places, streams, usage
from .streams import DEFAULT_STREAM, Event, ExternalStream, GenericEvent, GenericStream, Stream, current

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


class Properties(SimpleNamespace):
    __hash__ = object.__hash__  # type: ignore[assignment]


@functools.cache
def properties() -> Properties:
    fields = {name: _driver.attribute(number) for name, number in ATTRIBUTES.items()}
    name = _driver.device_name()
    identity = uuid.uuid5(uuid.NAMESPACE_OID, name)
    return Properties(name=name, gcnArchName=name, uuid=identity, total_memory=_driver.memory_info()[1], **fields)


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


def scatter(tensor: torch.Tensor, devices: list[int], *splitting: Any) -> list[torch.Tensor]:
    """For DataParallel, which has one device to share the tensor among."""
    (device,) = devices
    return [tensor.cuda(device)]


def seed(value: int) -> None:
    generators.default.manual_seed(int(value))


def refuse(name: str, why: str) -> Callable[..., NoReturn]:
    def fail(*arguments: Any, **options: Any) -> NoReturn:
        __tracebackhide__ = True
        raise NotImplementedError(f"torch.cuda.{name} does not work under gpulink: {why}")

    return fail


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
        "_maybe_exchange_device": distinct(select_device),
        "_CudaDeviceProperties": Properties,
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
        "is_current_stream_capturing": lambda: current.stream.is_capturing(),
        "CUDAGraph": graphs.CUDAGraph,
        "graph": graphs.Capturing,
        "graph_pool_handle": graphs.graph_pool_handle,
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
        "get_memory_info": of_device(_driver.memory_info),
        "memory_stats_as_nested_dict": of_device(usage.statistics),
        "reset_accumulated_memory_stats": of_device(usage.reset_totals),
        "get_per_process_memory_fraction": of_device(lambda: 1.0),
        "get_allocator_backend": lambda: "native",
        "can_device_access_peer": lambda device, peer_device: False,
        "_initialized": True,  # or a checkpoint would not save the generator's state
    }
    for name in "memory_allocated", "memory_reserved":
        answers[name] = of_device(lambda: usage.allocated().current)
        answers[f"max_{name}"] = of_device(lambda: usage.allocated().peak)
    for name in "reset_peak_memory_stats", "reset_max_memory_allocated", "reset_max_memory_cached":
        answers[name] = of_device(usage.reset_peaks)
    for name in "empty_cache", "ipc_collect", "set_per_process_memory_fraction":
        answers[name] = nothing
    for name in "cudart", "current_blas_handle", "caching_allocator_alloc", "memory_snapshot", "host_memory_stats":
        answers[name] = refuse(name, "PyTorch's own CUDA libraries and allocator are not in use")
    for name in "utilization", "memory_usage", "device_memory_used", "temperature", "power_draw", "clock_rate":
        answers[name] = refuse(name, "it asks NVML, which knows only NVIDIA's GPUs")
    return answers


def distinct(answer: Any) -> Any:
    """Dynamo has a rule for each of these names, and refuses two rules for one function."""
    return answer if isinstance(answer, type) else lambda *arguments, **options: answer(*arguments, **options)


def install() -> None:
    answers = cuda_answers()
    for name, answer in answers.items():
        setattr(torch.cuda, name, answer)
        for module in torch.cuda.memory, torch.cuda.random, torch.cuda.streams, torch.cuda.graphs, torch.accelerator:
            if hasattr(module, name):
                setattr(module, name, distinct(answer) if module is torch.accelerator else answer)
    torch.Stream, torch.Event = GenericStream, GenericEvent
    torch.cuda.MemPool.__new__ = refuse("MemPool", "PyTorch's own allocator is not in use")
    torch.cuda.profiler.start = torch.cuda.profiler.stop = nothing
    torch.accelerator.memory_stats = distinct(torch.cuda.memory_stats)
    torch._use_cudnn_rnn_flatten_weight = lambda: False
    torch._C._get_accelerator = lambda check=False: torch.device("cuda")
    torch._C._accelerator_getAccelerator = lambda: torch.device("cuda")
    torch._C._cuda_get_sync_debug_mode = lambda: streams.sync_debug_mode
    torch._C._cuda_set_sync_debug_mode = streams.set_sync_debug_mode
    torch._C._scatter = scatter
    no_jiterator = refuse("jiterator", "it compiles and launches through PyTorch's own CUDA libraries")
    torch._C._cuda_jiterator_compile_and_launch_kernel = no_jiterator
    nvtx = torch.cuda.nvtx
    nvtx.range_push, nvtx.range_pop = _cupti.push_range, _cupti.pop_range
    nvtx.mark = nvtx.range_start = nvtx.range_end = nothing
    torch.accelerator.current_accelerator = lambda check_available=False: torch.device("cuda")
    torch.accelerator.current_device_index = distinct(answers["current_device"])
    torch.accelerator.set_device_index = answers["set_device"]
    torch._C._cuda_getCurrentRawStream = lambda index: current.stream.cuda_stream
    torch._C._accelerator_exchangeDevice = torch._C._accelerator_maybeExchangeDevice = select_device
    torch._C._cuda_getDevice = answers["current_device"]
    torch.version.cuda = torch.version.cuda or "13.0"
