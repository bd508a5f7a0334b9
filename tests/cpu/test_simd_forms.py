"""Each form that wide code takes gives what a warp in lock step gives, whatever the shape of the block."""

import pytest

HEAD = ".version 8.0\n.target sm_80\n.address_size 64\n"
BLOCKS = [(64, 1, 1), (40, 1, 1), (32, 3, 1), (16, 4, 1), (16, 3, 2), (16, 3, 1), (8, 4, 2), (5, 3, 7)]


def run(gpulink, tmp_path, body, block, words, *, path="simd", required=False, grid=1, note=""):
    """%t is the thread's number in its block, and %own the address of that word. Word i starts as i."""
    shape = ",".join(map(str, block))
    (tmp_path / "k.ptx").write_text(f"""{HEAD}.visible .entry k(.param .u64 data) {f".reqntid {shape}" * required} {{
    .reg .b64 %a, %own, %b; .reg .b32 %t, %x, %y, %z, %n, %s, %v<40>; .reg .pred %p; .shared .align 16 .b32 s[1024];
    ld.param.u64 %a, [data]; mov.u32 %x, %tid.x; mov.u32 %y, %tid.y; mov.u32 %z, %tid.z;
    mov.u32 %n, %ntid.y; mad.lo.u32 %t, %z, %n, %y; mov.u32 %n, %ntid.x; mad.lo.u32 %t, %t, %n, %x;
    mad.wide.u32 %own, %t, 4, %a;
    {body} }}""")
    data = "u32[]=" + ",".join(map(str, range(words)))
    result = gpulink("run", "k.ptx", "-d", "cpu", "--cpu-path", path, "-b", shape, "-g", str(grid), "--time", data)
    assert path != "simd" or ("takes the SIMD path" in result.stderr and note in result.stderr)
    return [int(word) for word in result.stdout.split()]


def threads_of(block):
    return block[0] * block[1] * block[2]


@pytest.mark.parametrize(("block", "required"), [*((block, False) for block in BLOCKS), ((8, 4, 2), True)])
def test_all_lanes_of_a_warp_load_before_any_stores(gpulink, tmp_path, block, required):
    """Each lane moves its word one up within its warp, and adds its index to it."""
    body = """ld.global.u32 %v0, [%own]; and.b32 %s, %t, 31; setp.ne.u32 %p, %s, 31;
        mad.lo.u32 %v0, %x, 1000, %v0; mad.lo.u32 %v0, %y, 100000, %v0; mad.lo.u32 %v0, %z, 1000000, %v0;
        @%p st.global.u32 [%own+4], %v0;"""
    wanted = list(range(threads_of(block) + 1))
    for t in range(threads_of(block)):
        x, y, z = t % block[0], t // block[0] % block[1], t // block[0] // block[1]
        if t % 32 != 31:
            wanted[t + 1] = t + 1000 * x + 100000 * y + 1000000 * z
    assert run(gpulink, tmp_path, body, block, len(wanted), required=required) == wanted


@pytest.mark.parametrize("block", [(16, 2, 1), (40, 1, 1), (16, 3, 1)])
def test_a_long_kernel_leaves_odd_blocks_to_the_interpreter(gpulink, tmp_path, block):
    body = "mov.u32 %s, %t;" + "mul.lo.u32 %s, %s, %s; add.u32 %s, %s, %t;" * 520 + "st.global.u32 [%own], %s;"
    wanted = list(range(64))
    for t in range(threads_of(block)):
        for _ in range(520):
            wanted[t] = (wanted[t] ** 2 + t) % 2**32
    assert run(gpulink, tmp_path, body, block, 64, note="odd rows") == wanted


def test_neighbouring_stores_keep_their_order_across_lanes(gpulink, tmp_path):
    body = """ld.global.u32 %s, [%own]; mad.wide.u32 %b, %s, 4, %a;
        st.global.u32 [%b], 1; st.global.u32 [%b+4], 2;"""
    assert run(gpulink, tmp_path, body, (32, 1, 1), 33) == [1] + [2] * 32


@pytest.mark.parametrize("block", [(128, 1, 1), (100, 1, 1), (64, 2, 1), (16, 6, 1)])
@pytest.mark.parametrize("leaving", [20, 64, 1000])
def test_regions_skip_only_gangs_with_nothing_to_do(gpulink, tmp_path, block, leaving):
    """Threads from `leaving` on exit. The rest count the turns in which their x is below a bound that halves."""
    body = f"""setp.ge.u32 %p, %t, {leaving}; @%p ret;
        mov.u32 %s, s; mad.lo.u32 %s, %t, 4, %s; st.shared.u32 [%s], 0; mov.u32 %v1, %ntid.x;
    turn: bar.sync 0; setp.ge.u32 %p, %x, %v1; @%p bra next;
        ld.shared.u32 %v0, [%s]; add.u32 %v0, %v0, 1; st.shared.u32 [%s], %v0;
    next: bar.sync 0; shr.u32 %v1, %v1, 1; setp.ne.u32 %p, %v1, 0; @%p bra turn;
        ld.shared.u32 %v0, [%s]; red.global.add.u32 [%own], %v0;"""
    bounds = [block[0] >> shift for shift in range(block[0].bit_length())]
    wanted = [t + 3 * (t < leaving) * sum(t % block[0] < bound for bound in bounds) for t in range(threads_of(block))]
    assert run(gpulink, tmp_path, body, block, len(wanted), grid=3, note="from barrier to barrier") == wanted


@pytest.mark.parametrize(
    "kind", ["m16n8k16.row.col.f32.f16.f16.f32", "m16n8k8.row.col.f32.tf32.tf32.f32", "m16n8k32.row.col.s32.s8.u8.s32"]
)
def test_fused_products_have_the_bits_of_single_ones(gpulink, tmp_path, kind):
    """Three tiles take more products than one chain holds, and a result is a factor of the last."""

    def registers(first, count):
        return "{" + ", ".join(f"%v{first + i}" for i in range(count)) + "}"

    def product(tile, a, b):
        return (
            f"mma.sync.aligned.{kind} {registers(tile, 4)}, {registers(a, 4)}, {registers(b, 2)}, {registers(tile, 4)};"
        )

    body = "".join(
        f"mad.lo.u32 %v{i}, %t, {2654435761 * (i + 1) % 2**32}, {i}; lop3.b32 %v{i}, %v{i}, 0x87ff87ff, 0x30003000, 0xea;"
        for i in range(28)
    )
    body += "".join(product(4 * (i % 3), 12 + 4 * (i // 2 % 2), 20 + 2 * (i % 4)) for i in range(17))
    body += "and.b32 %v20, %v0, 0x37ff37ff;" + product(4, 12, 20)
    body += "".join(f"st.global.u32 [%own+{256 * i}], %v{i};" for i in range(12))
    wide, interpreted = (run(gpulink, tmp_path, body, (64, 1, 1), 768, path=path) for path in ("simd", "threads"))
    assert wide == interpreted
    assert len(set(wide)) > 500
