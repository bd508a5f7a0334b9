"""Exporting an allocation moves its pages, which other allocations may share."""

import pytest
from cuda_api import HEADER, TESTED, output_of

COUNT = f"""{HEADER}.entry k(.param .u64 at) {{
    .reg .b64 a; .reg .b32 n; .reg .pred p; ld.param.u64 a, [at]; mov.u32 n, 0;
    again: red.global.add.u32 [a], 1; add.u32 n, n, 1; setp.lt.u32 p, n, 20000; @p bra again;
}}"""


@pytest.mark.skipif(TESTED != "cpu", reason="these choose their own devices")
def test_no_write_to_a_neighbour_is_lost(build):
    program = f"""
import threading
kernel, counter = cuda.function({COUNT!r}), cuda.words(0)
def count():
    cuda.cuCtxSetCurrent(context)
    for _ in range(50):
        cuda.launch(kernel, counter)
thread = threading.Thread(target=count)
thread.start()
while thread.is_alive():
    neighbour = cuda.words(0)
    cuda.cuIpcGetMemHandle(ctypes.create_string_buffer(64), neighbour)
    cuda.cuMemFree_v2(neighbour)
print(*cuda.read(counter, 1))
"""
    assert output_of(build, program).stdout == "1000000\n"
