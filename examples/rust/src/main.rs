//! The last step of a GPU JIT: a relocatable AMDGPU object becomes a code object that `hipModuleLoadData` takes. It
//! needs no ROCm, no `ld.lld` and no temporary file, and no target either, since the object names its own.

use gpulink::{Input, Options};
use std::error::Error;
use std::process::ExitCode;

fn link(object_path: &str, hsaco_path: &str) -> Result<(), Box<dyn Error>> {
    // A JIT has these bytes from LLVM's code generator.
    let object = std::fs::read(object_path)?;
    let hsaco = gpulink::link(&[Input::bytes(object_path, &object)], None, &Options::new())?;
    for warning in hsaco.diagnostics() {
        eprintln!("{warning}");
    }
    for kernel in hsaco.kernels() {
        println!("{}: {} parameters", kernel.name, kernel.parameters.len());
    }
    Ok(std::fs::write(hsaco_path, hsaco)?)
}

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [object_path, hsaco_path] = &arguments[..] else {
        eprintln!("usage: amd-object INPUT.o OUTPUT.hsaco");
        return ExitCode::from(2);
    };
    match link(object_path, hsaco_path) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
