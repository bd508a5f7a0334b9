"""Counts the storages on the device, in the terms of PyTorch's caching allocator. Nothing is cached here, so what is
reserved is what is allocated."""

from typing import Any

GRAIN_BYTES = 512
SMALL_POOL_BYTES = 1 << 20  # a larger block belongs to the large pool
POOLS = "all", "small_pool", "large_pool"


class Count:
    __slots__ = ("current", "peak", "allocated", "freed")

    def __init__(self) -> None:
        self.current = self.peak = self.allocated = self.freed = 0

    def change(self, amount: int) -> None:
        self.current += amount
        if amount < 0:
            self.freed -= amount
        else:
            self.allocated += amount
            self.peak = max(self.peak, self.current)

    def figures(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in self.__slots__}


_counts = {pool: (Count(), Count(), Count()) for pool in POOLS}  # of blocks, of their bytes, and of the bytes asked for


def change(size: int, sign: int) -> None:
    """Adds a storage of that size, or with a sign of -1 removes it."""
    for pool in ("all", "small_pool" if size <= SMALL_POOL_BYTES else "large_pool") if size else ():
        blocks, rounded, requested = _counts[pool]
        blocks.change(sign)
        rounded.change(sign * (size + -size % GRAIN_BYTES))
        requested.change(sign * size)


def allocated() -> Count:
    return _counts["all"][1]


def reset_peaks() -> None:
    for counts in _counts.values():
        for count in counts:
            count.peak = count.current


def reset_totals() -> None:
    for counts in _counts.values():
        for count in counts:
            count.allocated = count.freed = 0


def statistics() -> dict[str, Any]:
    """What torch.cuda.memory_stats_as_nested_dict gives."""
    blocks, rounded, requested = ({pool: _counts[pool][kind].figures() for pool in POOLS} for kind in range(3))
    none = Count().figures()
    return {
        **dict.fromkeys(["allocation", "segment", "active"], blocks),
        **dict.fromkeys(["allocated_bytes", "reserved_bytes", "active_bytes"], rounded),
        "requested_bytes": requested,
        **dict.fromkeys(["inactive_split", "inactive_split_bytes"], dict.fromkeys(POOLS, none)),
        **dict.fromkeys(["oversize_allocations", "oversize_segments"], none),
        **dict.fromkeys(["num_alloc_retries", "num_ooms", "num_sync_all_streams"], 0),
        "num_device_alloc": blocks["all"]["allocated"],
        "num_device_free": blocks["all"]["freed"],
        "max_split_size": -1,
    }
