//! Finds the folder of libgpulink, or builds the library from the source tree that holds this crate.
//!
//! The crate opens the library when it is first used. Cargo cannot pass a run path on to the programs that depend on a
//! crate, so a program that was linked against the library would not find it outside `cargo run`.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

const LIBRARY: &str = "libgpulink.so.0";

fn installed_folder() -> Option<PathBuf> {
    let output = Command::new("pkg-config").args(["--variable=libdir", "gpulink"]).output().ok()?;
    let folder = PathBuf::from(String::from_utf8(output.stdout).ok()?.trim());
    (output.status.success() && folder.join(LIBRARY).exists()).then_some(folder)
}

fn run(command: &mut Command) {
    if !command.status().is_ok_and(|status| status.success()) {
        panic!(
            "cannot build libgpulink with {command:?}. Install gpulink, set GPULINK_LIB_DIR to the folder of \
             {LIBRARY}, or install what gpulink's docs/install.md lists for a build."
        );
    }
}

fn build(source: &Path) -> PathBuf {
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR")).join("build");
    let settings = ["-DGPULINK_BUILD_TESTS=OFF", "-DGPULINK_WARNINGS_AS_ERRORS=OFF"];
    run(Command::new("cmake").arg("-S").arg(source).arg("-B").arg(&folder).args(["-G", "Ninja"]).args(settings));
    let jobs = env::var("NUM_JOBS").expect("Cargo sets NUM_JOBS");
    run(Command::new("cmake").arg("--build").arg(&folder).args(["-j", &jobs, "--target", "gpulink", "gpulink_plugin"]));
    for part in ["src", "include"] {
        println!("cargo:rerun-if-changed={}", source.join(part).display());
    }
    folder.join("lib")
}

fn main() {
    println!("cargo:rerun-if-env-changed=GPULINK_LIB_DIR");
    println!("cargo:rerun-if-env-changed=PKG_CONFIG_PATH");
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let folder = env::var_os("GPULINK_LIB_DIR")
        .map(PathBuf::from)
        .or_else(installed_folder)
        .or_else(|| source.join("include/gpulink/gpulink.h").exists().then(|| build(&source)));
    println!("cargo:rustc-env=GPULINK_BUILT_WITH={}", folder.unwrap_or_default().join(LIBRARY).display());
}
