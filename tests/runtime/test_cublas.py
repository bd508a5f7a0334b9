"""The stand-in for cuBLAS, against sums that Python works out."""

import ctypes
import itertools
import math
import struct
import subprocess
import sys
from ctypes import byref, c_double, c_float, c_int, c_longlong, c_size_t, c_void_p

import pytest
from toolchains import BUILD

INVALID_VALUE, NOT_SUPPORTED = 7, 15
R_32F, R_16F, R_8I, R_32I, COMPUTE_32F, COMPUTE_32I = 0, 2, 3, 10, 68, 72


class Array:
    """Numbers in the device's memory, in a format of the struct module."""

    def __init__(self, code, values):
        self.format = f"{len(values)}{code}"
        self.size = c_size_t(struct.calcsize(self.format))
        self._as_parameter_ = c_void_p()
        assert cudart.cudaMalloc(byref(self._as_parameter_), self.size) == 0
        assert cudart.cudaMemcpy(self, struct.pack(self.format, *values), self.size, 1) == 0

    def read(self):
        data = ctypes.create_string_buffer(self.size.value)
        assert cudart.cudaMemcpy(data, self, self.size, 2) == 0
        return list(struct.unpack(self.format, data))


def numbers(count, seed):
    return [(i * seed) % 7 - 3 for i in range(count)]


def product(a, lda, transposes_a, b, ldb, transposes_b, c, ldc, m, n, k, alpha, beta):
    result = list(c)
    for i, j in itertools.product(range(m), range(n)):
        row = [a[p + i * lda] if transposes_a else a[i + p * lda] for p in range(k)]
        column = [b[j + p * ldb] if transposes_b else b[p + j * ldb] for p in range(k)]
        result[i + j * ldc] = alpha * sum(x * y for x, y in zip(row, column, strict=True)) + (
            beta and beta * c[i + j * ldc]
        )
    return result


def case_gemm():
    a, b, c = numbers(42, 3), numbers(48, 5), numbers(30, 2)
    forms = [(blas.cublasSgemm_v2, "f", c_float), (blas.cublasDgemm_v2, "d", c_double)]
    for (gemm, code, scalar), op_a, op_b in itertools.product(forms, (0, 1), (0, 2)):
        out = Array(code, c)
        assert (
            gemm(
                handle,
                op_a,
                op_b,
                3,
                4,
                5,
                byref(scalar(2)),
                Array(code, a),
                7,
                Array(code, b),
                8,
                byref(scalar(-1)),
                out,
                6,
            )
            == 0
        )
        assert out.read() == product(a, 7, op_a, b, 8, op_b, c, 6, 3, 4, 5, 2, -1)
    one, zero, out = byref(c_float(1)), byref(c_float(0)), Array("f", [math.nan] * 4)
    assert blas.cublasSgemm_v2(handle, 0, 0, 2, 2, 2, one, Array("f", a), 2, Array("f", b), 2, zero, out, 2) == 0
    assert out.read() == product(a, 2, 0, b, 2, 0, [0] * 4, 2, 2, 2, 2, 1, 0)
    assert blas.cublasSgemm_v2(handle, 0, 0, 2, 2, 0, one, None, 2, None, 1, zero, out, 2) == 0
    assert out.read() == [0] * 4
    assert blas.cublasSgemm_v2(handle, 0, 0, 2, 2, 2, one, out, 1, out, 2, zero, out, 2) == INVALID_VALUE


def case_mixed_types():
    a, b = numbers(16, 3), numbers(16, 5)
    wanted = product(a, 4, 1, b, 4, 0, [0] * 16, 4, 4, 4, 4, 3, 0)
    for code, kind, out_code, out_kind, scalar, compute in [
        ("e", R_16F, "e", R_16F, c_float, COMPUTE_32F),
        ("e", R_16F, "f", R_32F, c_float, COMPUTE_32F),
        ("b", R_8I, "i", R_32I, c_int, COMPUTE_32I),
    ]:
        out = Array(out_code, [9] * 16)
        inputs = (Array(code, a), kind, 4, Array(code, b), kind, 4)
        assert (
            blas.cublasGemmEx(
                handle, 1, 0, 4, 4, 4, byref(scalar(3)), *inputs, byref(scalar(0)), out, out_kind, 4, compute, -1
            )
            == 0
        )
        assert out.read() == wanted


def case_batches():
    a, b, one, zero = numbers(8, 3), numbers(4, 5), byref(c_float(1)), byref(c_float(0))
    wanted = [product(a[i:], 2, 0, b, 2, 0, [0] * 4, 2, 2, 2, 2, 1, 0) for i in (0, 4)]
    left, right, out, step = Array("f", a), Array("f", b), Array("f", [0] * 8), c_longlong(4)
    assert (
        blas.cublasSgemmStridedBatched(
            handle, 0, 0, 2, 2, 2, one, left, 2, step, right, 2, c_longlong(0), zero, out, 2, step, 2
        )
        == 0
    )
    assert out.read() == wanted[0] + wanted[1]

    def pointers(array, *offsets):
        return Array("Q", [array._as_parameter_.value + offset for offset in offsets])

    assert (
        blas.cublasSgemmBatched(
            handle,
            0,
            0,
            2,
            2,
            2,
            one,
            pointers(left, 0, 16),
            2,
            pointers(right, 0, 0),
            2,
            zero,
            pointers(out, 16, 0),
            2,
            2,
        )
        == 0
    )
    assert out.read() == wanted[1] + wanted[0]


def case_gemv():
    a, one = Array("d", [1, 2, 0, 3, 4, 0, 5, 6, 0]), byref(c_double(1))
    y = Array("d", [100, 7, 200])
    assert blas.cublasDgemv_v2(handle, 0, 2, 3, one, a, 3, Array("d", [3, 2, 1]), -1, one, y, 2) == 0
    assert y.read() == [122, 7, 228]
    assert blas.cublasDgemv_v2(handle, 1, 2, 3, one, a, 3, Array("d", [1, 10]), 1, one, y, 1) == 0
    assert y.read() == [143, 50, 293]


def case_vectors():
    x, y, result, index = Array("f", [3, -4, 12, -12]), Array("f", [1, 2, 3, 4]), c_float(), c_int()
    assert (blas.cublasSdot_v2(handle, 2, x, 2, y, -1, byref(result)), result.value) == (0, 18)
    assert (blas.cublasSnrm2_v2(handle, 3, x, 1, byref(result)), result.value) == (0, 13)
    assert (blas.cublasSasum_v2(handle, 4, x, 1, byref(result)), result.value) == (0, 31)
    assert (blas.cublasIsamax_v2(handle, 4, x, 1, byref(index)), index.value) == (0, 3)
    assert (blas.cublasIsamin_v2(handle, 4, x, 1, byref(index)), index.value) == (0, 1)
    assert (blas.cublasIsamax_v2(handle, 0, x, 1, byref(index)), index.value) == (0, 0)
    assert (blas.cublasSaxpy_v2(handle, 2, byref(c_float(2)), x, 1, y, 2), y.read()) == (0, [7, 2, -5, 4])
    assert (blas.cublasSscal_v2(handle, 2, byref(c_float(-1)), y, 3), y.read()) == (0, [-7, 2, -5, -4])
    assert (blas.cublasSswap_v2(handle, 2, x, 1, y, 1), x.read()) == (0, [-7, 2, 12, -12])
    assert (blas.cublasScopy_v2(handle, 4, x, 0, y, 1), y.read()) == (0, [-7] * 4)
    assert blas.cublasSetVector(2, 4, struct.pack("2f", 8, 9), 1, y, 3) == 0
    assert y.read() == [8, -7, -7, 9]


def case_rotations():
    a, b, c, s = c_double(3), c_double(4), c_double(), c_double()
    assert blas.cublasDrotg_v2(handle, *map(byref, (a, b, c, s))) == 0
    assert (a.value, c.value, s.value) == (5, 0.6, 0.8)
    x, y = Array("d", [3]), Array("d", [4])
    assert blas.cublasDrot_v2(handle, 1, x, 1, y, 1, byref(c), byref(s)) == 0
    assert x.read() + y.read() == pytest.approx([5, 0], abs=1e-14)
    for given in [(2, 3, 5, 1), (2, 3, 1, 5), (1e-9, 1e9, 1e6, 1)]:
        d1, d2, x1, y1 = map(c_double, given)
        matrix, x, y = (c_double * 5)(), Array("d", [given[2]]), Array("d", [given[3]])
        assert blas.cublasDrotmg_v2(handle, byref(d1), byref(d2), byref(x1), byref(y1), matrix) == 0
        assert blas.cublasDrotm_v2(handle, 1, x, 1, y, 1, matrix) == 0
        assert x.read() + y.read() == pytest.approx([x1.value, 0], abs=1e-9)
        assert d1.value * x1.value**2 == pytest.approx(given[0] * given[2] ** 2 + given[1] * given[3] ** 2)


def case_a_graph_with_scalars_on_the_device():
    stream, graph, executable = c_void_p(), c_void_p(), c_void_p()
    x, alpha, total = Array("f", [1, 2]), Array("f", [3]), Array("f", [0])
    assert cudart.cudaStreamCreate(byref(stream)) == 0
    assert blas.cublasSetStream_v2(handle, stream) == blas.cublasSetPointerMode_v2(handle, 1) == 0
    assert cudart.cudaStreamBeginCapture(stream, 0) == 0
    assert blas.cublasSscal_v2(handle, 2, alpha, x, 1) == blas.cublasSasum_v2(handle, 2, x, 1, total) == 0
    assert cudart.cudaStreamEndCapture(stream, byref(graph)) == 0
    assert cudart.cudaGraphInstantiate(byref(executable), graph, c_longlong(0)) == cudart.cudaGraphDestroy(graph) == 0
    assert total.read() == [0]
    assert cudart.cudaGraphLaunch(executable, stream) == cudart.cudaGraphLaunch(executable, stream) == 0
    assert total.read() == [27]


def case_what_is_missing():
    assert blas.cublasZgemm_v2() == ctypes.CDLL("libcublasLt.so.13").cublasLtMatmul() == NOT_SUPPORTED


@pytest.mark.parametrize("flags", [[], ["--check"]], ids=["plain", "checked"])
def test_results_and_refusals(gpulink, root, flags):
    if subprocess.run([sys.executable, "-c", "import ctypes; ctypes.CDLL('libopenblas.so.0')"], check=False).returncode:
        pytest.skip("OpenBLAS is not installed")
    result = gpulink("exec", *flags, "--", sys.executable, __file__, env={"PYTHONPATH": str(root / "tests")})
    assert len(result.stdout.split()) == 8
    assert "libcublas.so.13: cublasZgemm_v2 = CUBLAS_STATUS_NOT_SUPPORTED" in result.stderr
    assert "libcublasLt.so.13: cublasLtMatmul = CUBLAS_STATUS_NOT_SUPPORTED" in result.stderr


if __name__ == "__main__":
    cudart, blas = (ctypes.CDLL(str(BUILD / f"lib/gpulink/lib{name}.so.13")) for name in ("cudart", "cublas"))
    for name, case in list(globals().items()):
        if name.startswith("case_"):
            handle = c_void_p()
            assert blas.cublasCreate_v2(byref(handle)) == 0
            case()
            assert blas.cublasDestroy_v2(handle) == 0
            print(name)
