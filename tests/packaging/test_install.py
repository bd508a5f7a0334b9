"""gpulink as its users get it: installed, packaged, and as a dependency of another project."""

import os
import re
import shutil
import subprocess
import tarfile

import pytest

HEADERS = ["compiler.h", "gpulink.h", "device.h", "offload.h"]


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, errors="replace", timeout=900, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def prefix(build, tmp_path):
    """Installed in one place and moved to another."""
    run("cmake", "--install", build, "--prefix", tmp_path / "first")
    yield (tmp_path / "first").rename(tmp_path / "moved here")
    shutil.rmtree(tmp_path / "moved here")


@pytest.fixture
def demo(root):
    return [root / "examples/demo/kernel.ptx", root / "examples/demo/square.ptx"]


def assert_does_the_main_job(prefix, root, build):
    assert "add up to 333328333350000" in run(root / "examples/demo/run", prefix / "bin/gpulink")
    binaries = [prefix / "bin/gpulink", *prefix.glob("lib*/gpulink/**/*.so*"), *prefix.glob("lib*/gpulink/*-worker")]
    # glibc's ldd fails on a filter library, so that one is loaded instead.
    driver_filter = next(prefix.glob("lib*/gpulink/stand-in/libcuda.so"))
    binaries.remove(driver_filter)
    assert run("/usr/bin/python3", "-c", f"import ctypes; print(ctypes.CDLL('{driver_filter}').cuInit(0))") == "0\n"
    libraries = run("ldd", *binaries)
    assert not re.search(rf"not found|LLVM|libstdc\+\+|{re.escape(str(build))}/lib", libraries), libraries


def test_an_installed_tree_works_wherever_it_is_moved(prefix, root, build):
    assert_does_the_main_job(prefix, root, build)
    assert "Library soname: [libgpulink.so.0]" in run("readelf", "-d", next(prefix.glob("lib*/libgpulink.so")))
    driver = "import ctypes; print(ctypes.CDLL('libcuda.so.1').cuInit(0), open('/proc/self/maps').read())"
    status, maps = run(prefix / "bin/gpulink", "exec", "--", "/usr/bin/python3", "-c", driver).split(" ", 1)
    assert status == "0" and re.search(r"moved here/lib\w*/gpulink/libcuda\.so\.1", maps)


@pytest.mark.skipif(not shutil.which("dpkg-shlibdeps"), reason="this is not Debian")
def test_packages_work_without_llvm_or_a_compiler(root, build, tmp_path):
    run("cpack", "--config", build / "CPackConfig.cmake", "-B", tmp_path)
    deb = next(tmp_path.glob("*.deb"))
    assert set(re.findall(r"(?:^|, )(\S+)", run("dpkg-deb", "-f", deb, "Depends"))) <= {
        "libc6",
        "liblz4-1",
        "libzstd1",
        "zlib1g",
    }
    run("dpkg-deb", "-x", deb, tmp_path / "deb")
    assert_does_the_main_job(tmp_path / "deb/usr", root, build)
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as archive:
        archive.extractall(tmp_path / "tar")
    assert_does_the_main_job(next((tmp_path / "tar").iterdir()), root, build)
    shutil.rmtree(tmp_path)


def test_a_consumer_builds_through_pkg_config(prefix, root, demo, tmp_path):
    libdir = next(prefix.glob("lib*"))
    script = 'eval "flags=($(pkg-config --cflags --libs gpulink))"; cc "$0" "${flags[@]}" -o consumer'
    environment = {**os.environ, "PKG_CONFIG_PATH": str(libdir / "pkgconfig"), "LD_LIBRARY_PATH": str(libdir)}
    run("bash", "-c", script, root / "tests/consumer/consumer.c", cwd=tmp_path, env=environment)
    assert "total.kd" in run(tmp_path / "consumer", "gfx1100", "emit=image", *demo, env=environment)


def test_a_consumer_builds_through_find_package(prefix, root, demo, tmp_path):
    run("cmake", "-S", root / "tests/consumer", "-B", tmp_path / "b", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path / "b")
    assert run(tmp_path / "b/consumer", "cpu", "emit=image", *demo).startswith("\x7fELF")


def test_a_consumer_builds_through_fetch_content(root, demo, tmp_path):
    """Only the library is built, to save minutes, so the consumer links as far as it can without the plugin."""
    repository = tmp_path / "repository"
    for folder in ("cmake", "include", "packaging", "python", "src"):
        shutil.copytree(root / folder, repository / folder)
    shutil.copy(root / "CMakeLists.txt", repository)
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    run(*git, "init", "-b", "main")
    run(*git, "add", ".")
    run(*git, "commit", "-m", "gpulink")
    run(
        "cmake",
        "-S",
        root / "tests/consumer",
        "-B",
        tmp_path / "b",
        "-G",
        "Ninja",
        f"-DGPULINK_URL=file://{repository}",
    )
    run("cmake", "--build", tmp_path / "b", "--target", "consumer")
    assert ".entry total(" in run(tmp_path / "b/consumer", "cpu", "emit=ptx", *demo)


@pytest.mark.parametrize("header", HEADERS)
@pytest.mark.parametrize("compiler", [["cc", "-xc", "-std=c99"], ["c++", "-xc++", "-std=c++11"]])
def test_each_header_stands_alone(root, header, compiler):
    flags = ["-pedantic-errors", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", "-I", root / "include"]
    run(*compiler, *flags, "-", input=f"#include <gpulink/{header}>\n" * 2)


def test_the_library_exports_the_listed_symbols_and_the_headers_declare_them(root, build):
    """A name may be added to the list, but never taken off it while the soname stays."""
    listed = (root / "packaging/exported-symbols.txt").read_text().split()
    table = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", build / "lib/libgpulink.so").split()
    assert sorted(name for name in table if not re.fullmatch(r"GPULINK_[\d.]+", name)) == listed
    headers = "".join(path.read_text() for path in (root / "include/gpulink").iterdir())
    declared = re.findall(r"^GPULINK_API [^(]*?(\w+)\(", headers, re.MULTILINE)
    assert sorted(declared) == sorted(name.split("@")[0] for name in listed)


def test_the_man_page_has_every_command_and_option(build, gpulink):
    page = (build / "packaging/gpulink.1").read_text()
    commands = re.findall(r"^  ([a-z]+) ", gpulink("--help").stdout, re.MULTILINE)
    assert "link" in commands and re.findall(r"^\.SS (\w+)", page, re.MULTILINE) == commands
    assert r"\-\-max\-registers N" in page


@pytest.mark.parametrize(
    ("words", "choices"),
    [
        (["li"], ["link"]),
        (["link", "--max"], ["--max-registers"]),
        (["link", "-t", "cpu,gfx11"], ["cpu,gfx1100"]),
        (["cache", "c"], ["clear"]),
        (["link", "file"], []),
    ],
)
def test_bash_completion(root, build, words, choices):
    script = """. "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _gpulink "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}" """
    assert (
        run("bash", "-c", script, root / "packaging/completion.bash", build / "bin/gpulink", *words).split() == choices
    )
