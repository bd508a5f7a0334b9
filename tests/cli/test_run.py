"""gpulink run and gpulink doctor."""

import struct

import pytest

IDLE = """.version 7.0
.target sm_70
.address_size 64
.visible .entry idle(.param .u64 buffer) { ret; }
"""


@pytest.fixture
def idle(gpulink, tmp_path):
    """Runs a kernel that leaves its one buffer alone."""
    (tmp_path / "idle.ptx").write_text(IDLE)
    return lambda *arguments, **options: gpulink("run", "idle.ptx", *arguments, **options)


@pytest.mark.parametrize(
    ("argument", "printed"),
    [
        ("u8[3]", "0 0 0"),
        ("s8[]=-128,127,010", "-128 127 10"),
        ("u64[]=18446744073709551615", "18446744073709551615"),
        ("b16[]=-1,0x2a", "0xffff 0x002a"),
        ("s32[5]=1,2", "1 2 1 2 1"),
        ("s16[3]=iota:5:-4", "5 1 -3"),
        ("f32[3]=iota:0.5:0.25", "0.5 0.75 1"),
        ("f32[]=0.1,100,1e20,-0,1e-45,inf,nan", "0.1 100 1e+20 -0 1e-45 inf nan"),
        ("f64[]=0.30000000000000004,0x1p-2", "0.30000000000000004 0.25"),
        ("f16[]=2049,65504", "2048 65504"),
        ("bf16[]=257,259", "256 260"),
    ],
)
def test_a_buffer_is_read_and_printed(idle, argument, printed):
    assert idle(argument).stdout == printed + "\n"


def test_random_values_follow_their_seed(idle):
    first, again, other = (idle(f"bf16[500]=random:{seed}").stdout for seed in (1, 1, 2))
    assert first == again != other
    assert all(0 <= float(word) < 1 for word in first.split())


def test_buffers_come_from_files_and_go_to_files(idle, tmp_path):
    (tmp_path / "in").write_bytes(struct.pack("<2f", 1.5, 2.5))
    assert idle("out=a:b.bin:f32[3]=@in").stdout == ""
    assert (tmp_path / "a:b.bin").read_bytes() == struct.pack("<3f", 1.5, 2.5, 0)
    assert "more than the 1 of" in idle("f32[1]=@in", status=1).stderr
    assert "cannot read absent" in idle("f32[]=@absent", status=1).stderr


def test_scalars_reach_the_kernel_and_only_outputs_are_printed(gpulink, root):
    saxpy = (root / "bench/kernels/saxpy.ptx").read_text()
    arguments = ["--grid", "2", "--block", "2", "f32[4]=iota", "out:f32[4]=10", "f32:-2", "s32:3"]
    assert gpulink("run", "-", *arguments, input=saxpy).stdout == "10 8 6 10\n"


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["u8[]=256"], "'256' is no u8"),
        (["u32[]=-1"], "'-1' is no u32"),
        (["s32[]=1,2.5"], "'2.5' is no s32"),
        (["f16[]=70000"], "'70000' is no f16"),
        (["u32[1]=1,2"], "more values than the count"),
        (["u32[]=iota"], "needs a count"),
        (["u32[0]"], "a count above 0"),
        (["out:u32:1"], "an output is a buffer"),
        (["7"], "needs a type"),
        (["u32:7"], "has 8 bytes, but 'u32:7' has 4"),
        ([], "has 1 parameter, and was given 0"),
        (["u8[1]", "--grid", "0"], "not X[,Y,Z]"),
        (["u8[1]", "--block", "1,2,3,4"], "not X[,Y,Z]"),
    ],
)
def test_wrong_usage_is_explained(idle, arguments, complaint):
    assert complaint in idle(*arguments, status=2).stderr


def test_a_kernel_must_be_chosen_among_several(idle, tmp_path):
    (tmp_path / "other.ptx").write_text(IDLE.replace("idle", "other"))
    assert "choose one with --kernel" in idle("other.ptx", "u8[1]", status=2).stderr
    assert idle("other.ptx", "u8[1]", "--kernel", "other").stdout == "0\n"
    assert "absent" in idle("u8[1]", "--kernel", "absent", status=1).stderr


def test_a_failed_run_saves_nothing(idle, tmp_path):
    idle("out=result:u8[1]", "--block", "2000", status=1)
    assert not (tmp_path / "result").exists()


def test_doctor_says_what_works_and_how_to_mend_the_rest(gpulink):
    report = gpulink("doctor", env={"GPULINK_NVJITLINK": "/absent/libnvJitLink.so"}).stdout
    assert "gfx1100   works" in report
    assert "cpu       works: " in report
    assert "GPULINK_NVJITLINK" in report
    assert "/absent/libnvJitLink.so" in report


def test_doctor_fails_when_the_default_device_does(gpulink):
    settings = {"GPULINK_DEVICE": "hip", "GPULINK_HIP_LIBRARY": "/absent/libamdhip64.so"}
    assert "default   a library is missing" in gpulink("doctor", env=settings, status=1).stdout
