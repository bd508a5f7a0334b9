"""The cache, as the commands link, run, precompile and cache show it."""

import os
import re
import resource
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

HIT = "find the whole result in the cache"


def program(values):
    """Kernel kN stores values[N]."""
    kernels = (
        f".visible .entry k{i}(.param .u64 out) {{ .reg .b64 %out; ld.param.u64 %out, [out];\n"
        f"st.global.b32 [%out], {value}; ret; }}\n"
        for i, value in enumerate(values)
    )
    return ".version 8.0\n.target sm_80\n.address_size 64\n" + "".join(kernels)


@pytest.fixture
def cache(tmp_path):
    (tmp_path / "a.ptx").write_text(program([10, 11, 12]))
    return tmp_path / "gpulink-cache"


@pytest.fixture
def link(gpulink, cache):
    """Links a.ptx to `out`, and returns the notes of --time."""
    return lambda *options, target="cpu", **settings: (
        gpulink("link", "a.ptx", "-t", target, "-o", "out", "--time", *options, **settings).stderr
    )


@pytest.fixture
def run(gpulink):
    return lambda kernel, **settings: gpulink("run", "a.ptx", "--kernel", kernel, "u32[1]", "--time", **settings)


def slices_from_cache(notes):
    return int(re.search(r"from the cache: (\d+)", notes)[1])


@pytest.mark.parametrize("target", ["sm_90", "gfx1100", "cpu"])
def test_a_warm_link_parses_nothing(link, request, tmp_path, target):
    if target == "sm_90":
        request.getfixturevalue("nvjitlink")
    assert "parse" in link(target=target)
    cold = (tmp_path / "out").read_bytes()
    notes = link(target=target)
    assert HIT in notes and "parse" not in notes
    assert (tmp_path / "out").read_bytes() == cold


def test_a_warm_load_parses_nothing(cache, run):
    assert "parse" in run("k1").stderr
    warm = run("k1")
    assert "parse" not in warm.stderr and warm.stdout.split() == ["11"]
    assert run("k2").stdout.split() == ["12"]


def test_an_edit_recompiles_only_its_slice(gpulink, link, tmp_path):
    link()
    (tmp_path / "a.ptx").write_text("// every line moves\n" + program([10, 99, 12]))
    assert slices_from_cache(link()) == 2
    assert gpulink("run", "out", "--kernel", "k1", "u32[1]").stdout.split() == ["99"]


def test_keys_hold_target_and_options(link):
    link()
    for notes in link(target="gfx1100"), link("--check"), link(env={"GPULINK_CPU_PATH": "threads"}):
        assert slices_from_cache(notes) == 0
    assert HIT in link("--threads", "1")


def test_warnings_are_repeated(link, tmp_path):
    (tmp_path / "a.ptx").write_text(program([1]).replace("8.0", "99.0"))
    assert "a.ptx:1:10: warning" in link()
    notes = link()
    assert "a.ptx:1:10: warning" in notes and slices_from_cache(notes) == 1


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-1], lambda b: b"", lambda b: b[:70] + bytes([b[70] ^ 1]) + b[71:], lambda b: bytes(len(b))]
)
def test_damage_costs_only_time(cache, link, tmp_path, damage):
    link()
    good = (tmp_path / "out").read_bytes()
    for entry in cache.iterdir():
        entry.write_bytes(damage(entry.read_bytes()))
    assert slices_from_cache(link()) == 0
    assert (tmp_path / "out").read_bytes() == good
    assert HIT in link()


@pytest.mark.parametrize("folder", ["/proc/no/such/folder", "a.ptx"])
def test_an_unwritable_cache_is_silent(gpulink, cache, folder):
    settings = {"GPULINK_CACHE": folder, "TMPDIR": folder, "HOME": folder}
    result = gpulink("run", "a.ptx", "--kernel", "k0", "u32[1]", env=settings)
    assert (result.stdout.split(), result.stderr) == (["10"], "")
    assert "cannot write to the cache" in gpulink("precompile", "a.ptx", "-t", "cpu", env=settings, status=1).stderr


def test_a_limit_on_file_size_does_not_kill_the_host(gpulink, cache):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64))

    gpulink("link", "a.ptx", "-t", "cpu", "--emit", "lazy", "-o", "-", preexec_fn=limit, text=False)
    assert not cache.exists()


def test_the_default_cache_is_private(link, monkeypatch, tmp_path):
    monkeypatch.delenv("GPULINK_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    link(preexec_fn=lambda: os.umask(0))
    folder = tmp_path / "xdg/gpulink"
    assert {path.stat().st_mode & 0o777 for path in [folder, *folder.iterdir()]} == {0o700, 0o600}
    assert HIT in link()
    folder.chmod(0o777)
    assert slices_from_cache(link()) == 0


def test_off_writes_nothing(cache, link, tmp_path):
    link(env={"GPULINK_CACHE": "off"})
    link("--cache", "off")
    assert not cache.exists() and not (tmp_path / "off").exists()


def test_a_base_folder_is_only_read(gpulink, cache, link, run, tmp_path, monkeypatch):
    monkeypatch.setenv("GPULINK_CPU_PATH", "simd")  # a load then has the same slices as a link
    gpulink("precompile", "a.ptx", "-t", "cpu", "--cache", "base")
    before = {entry: entry.stat().st_mtime_ns for entry in (tmp_path / "base").iterdir()}
    assert "parse" not in run("k2", env={"GPULINK_CACHE_BASE": "base"}).stderr
    assert slices_from_cache(link(env={"GPULINK_CACHE_BASE": "base"})) == 3
    assert {entry: entry.stat().st_mtime_ns for entry in (tmp_path / "base").iterdir()} == before


def test_size_is_capped(gpulink, cache, link, tmp_path):
    (tmp_path / "a.ptx").write_text(program(range(40)))
    link(target="gfx1100", env={"GPULINK_CACHE_SIZE": "32K"})
    assert 16 << 10 < sum(entry.stat().st_size for entry in cache.iterdir()) <= 32 << 10
    assert "GPULINK_CACHE_SIZE" in gpulink("cache", env={"GPULINK_CACHE_SIZE": "big"}, status=2).stderr


def test_many_processes_share_a_cache(gpulink, cache):
    def link(_):
        return gpulink("link", "a.ptx", "-t", "gfx1100", "-o", "-", text=False).stdout

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(link, range(16)))) == 1
    assert len(list(cache.iterdir())) == 4


def test_show_and_clear(gpulink, cache, link):
    link()
    (cache / "notes.txt").write_text("not gpulink's")
    assert re.search(rf"folder +{cache}\nentries +4\n", gpulink("cache").stdout)
    gpulink("cache", "clear")
    assert [entry.name for entry in cache.iterdir()] == ["notes.txt"]
    gpulink("cache", "burn", status=2)


def test_precompile_walks_folders(gpulink, cache, run, tmp_path):
    (tmp_path / "tree/deeper").mkdir(parents=True)
    shutil.copy(tmp_path / "a.ptx", tmp_path / "tree/deeper/any name")
    shutil.copy("/bin/true", tmp_path / "tree")
    (tmp_path / "tree/README").write_text("words\n")
    result = gpulink("precompile", "tree")
    assert (result.stdout, result.stderr) == ("programs: 1, slices: 3, programs with errors: 0\n", "")
    assert "parse" not in run("k2").stderr
    gpulink("precompile", "tree/README", status=1)


def test_precompile_goes_on_after_a_kernel_fails(gpulink, cache, run, tmp_path):
    nvidia_only = ".entry bad() { .reg .b32 %r; addc.sat.s32 %r, %r, %r; ret; }\n"
    (tmp_path / "a.ptx").write_text(program([10]) + nvidia_only)
    assert "a.ptx:6:" in gpulink("precompile", "a.ptx", "-t", "cpu", status=1).stderr
    assert "parse" not in run("k0").stderr


def test_precompile_draws_a_bar_on_a_terminal(build, cache, tmp_path):
    (tmp_path / "a.ptx").write_text(program(range(150)))
    screen, terminal = os.openpty()
    subprocess.run(
        [build / "bin/gpulink", "precompile", "a.ptx", "-t", "cpu"], cwd=tmp_path, stderr=terminal, check=True
    )
    assert re.search(rb"\[[#.]{30}\] \d+/150 a\.ptx", os.read(screen, 65536))
    os.close(screen)
    os.close(terminal)


def test_a_warm_link_leaves_nvjitlink_closed(link, nvjitlink, tmp_path):
    def loaded(**settings):
        notes = link(target="sm_90", env={"LD_DEBUG": "files", "GPULINK_ISOLATE": "off", **settings})
        return re.findall(r"calling init: (\S*libnvJitLink\S*)", notes)

    (library,) = loaded()
    assert not loaded()
    (tmp_path / "libnvJitLink.so").symlink_to(library)
    chosen = {"GPULINK_NVJITLINK": str(tmp_path / "libnvJitLink.so")}
    assert not loaded(**chosen)
    (tmp_path / "libnvJitLink.so").unlink()
    assert "cannot open nvJitLink" in link(target="sm_90", env=chosen, status=1)
