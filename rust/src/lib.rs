//! Links PTX, LLVM IR, objects and fatbins into code for an NVIDIA GPU, an AMD GPU or the CPU, and runs it.
//!
//! | to | use |
//! | --- | --- |
//! | get a cubin, an hsaco or a CPU image | [`link`], or a [`Linker`] to check, cancel or follow the work |
//! | know at a program's start that a target can be compiled for | [`Compiler::open`] |
//! | put device code into a host program | [`offload`] |
//! | run kernels | [`device`] |
//!
//! ```
//! use gpulink::{Input, Options};
//!
//! let ptx = ".version 8.0\n.target sm_80\n.address_size 64\n.entry nothing(.param .u32 n) { ret; }";
//! let hsaco = gpulink::link(&[Input::bytes("nothing.ptx", ptx)], "gfx1100", &Options::new())?;
//! assert!(hsaco.bytes().starts_with(b"\x7fELF"));
//! assert_eq!(hsaco.kernels().next().unwrap().name, "nothing");
//! # Ok::<(), gpulink::Error>(())
//! ```
//!
//! Every failure is an [`Error`], which holds the diagnostics with their files, lines and columns.
//!
//! # The library
//!
//! The crate opens `libgpulink.so.0` when it is first used. It takes the file that `GPULINK_LIBRARY` names; without
//! that variable, the one that it was built with, or else the one that the system's loader finds. It is built with the
//! library in `GPULINK_LIB_DIR`, or else the one that pkg-config knows, or else one that it compiles from source.

pub mod device;
mod error;
mod image;
mod input;
mod linker;
pub mod offload;
mod sys;

pub use error::{Diagnostic, Error, ErrorKind, Result, Severity};
pub use image::{Image, KernelInfo, Parameter};
pub use input::{Input, Options};
pub use linker::{link, Compiler, Linker, Progress, Supervisor};

/// The version of the library that is running.
///
/// ```
/// assert!(gpulink::version()?.starts_with("0."));
/// # Ok::<(), gpulink::Error>(())
/// ```
pub fn version() -> Result<String> {
    let api = sys::api()?;
    // SAFETY: the call takes nothing, and returns a static string.
    Ok(unsafe { sys::string((api.gpulink_version)()) })
}
