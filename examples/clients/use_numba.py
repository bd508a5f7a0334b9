"""numba-cuda: a histogram in shared memory, with atomics, whose bins come from a function in a PTX file."""

from pathlib import Path
from typing import Any

import numpy as np
from numba import cuda

BINS = 16

# Numba's convention: the result goes through a pointer, and a status is returned.
bit_count = cuda.declare_device("bit_count", "int32(int32)", link=str(Path(__file__).with_name("bit_count.ptx")))


def count_bins(values: Any, histogram: Any) -> None:
    counts = cuda.shared.array(BINS, np.int32)
    thread = cuda.threadIdx.x
    if thread < BINS:
        counts[thread] = 0
    cuda.syncthreads()
    for i in range(cuda.grid(1), values.size, cuda.gridsize(1)):
        cuda.atomic.add(counts, bit_count(values[i]), 1)
    cuda.syncthreads()
    if thread < BINS:
        cuda.atomic.add(histogram, thread, counts[thread])


histogram = cuda.to_device(np.zeros(BINS, np.int32))
cuda.jit(count_bins)[8, 128](cuda.to_device(np.arange(1 << 12, dtype=np.int32)), histogram)
print(*histogram.copy_to_host())
