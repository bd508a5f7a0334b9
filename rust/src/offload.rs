//! From device code to a host program that runs it, and reading what such files hold.
//!
//! gpulink's docs/offloading.md explains the steps and their options. Each gives an [`Image`], which can be the next
//! step's input.
//!
//! ```
//! use gpulink::offload::{self, Contents};
//! use gpulink::{Input, Options};
//!
//! let device = "target triple = \"amdgcn-amd-amdhsa\"\ndefine amdgpu_kernel void @k(i32 %n) { ret void }";
//! let host = "define i32 @main() { ret i32 0 }";
//! let options = Options::new();
//! let mapped = offload::map(Input::bytes("device.ll", device), &options)?;
//! let bundle = offload::bundle(&[Input::from(&mapped)], "gfx942", &options)?;
//! let embedded = offload::embed(Input::bytes("host.ll", host), Input::from(&bundle), &options)?;
//! let object = offload::wrap(&[Input::from(&embedded)], None, &options)?;
//!
//! let contents = Contents::open(Input::from(&object), &options)?;
//! assert_eq!(contents.entries().next().unwrap().target, "gfx942");
//! assert_eq!(contents.extract(0)?.kernels().next().unwrap().parameters.len(), 2);
//! # Ok::<(), gpulink::Error>(())
//! ```

use crate::error::call;
use crate::input::List;
use crate::sys::{self, Owned};
use crate::{Image, Input, Options, Result};

/// Rebuilds the kernels of a module of LLVM IR with the arguments that libomptarget passes.
pub fn map(module: Input<'_>, options: &Options) -> Result<Image> {
    Image::from_one(sys::api()?.gpulink_map, module, options)
}

/// Puts images into one bundle, without compiling. The targets, joined by commas, are for inputs that name none.
pub fn bundle<'a>(images: &[Input<'_>], targets: impl Into<Option<&'a str>>, options: &Options) -> Result<Image> {
    Image::from_many(sys::api()?.gpulink_bundle, images, targets.into(), options)
}

/// Adds a bundle to the section `.llvm.offloading` of a host module or object.
pub fn embed(host: Input<'_>, bundle: Input<'_>, options: &Options) -> Result<Image> {
    let (host, bundle, words) = (List::of_inputs(&[host])?, List::of_inputs(&[bundle])?, List::of_options(options)?);
    // SAFETY: the lists outlive the call.
    Image::made_by(|api, log, image| unsafe {
        (api.gpulink_embed)(host.as_ptr(), bundle.as_ptr(), words.as_ptr(), log, image)
    })
}

/// Compiles the inputs' device code, and gives a host object that registers it when the program starts.
/// Without targets, it is compiled for those that the inputs name.
pub fn wrap<'a>(inputs: &[Input<'_>], targets: impl Into<Option<&'a str>>, options: &Options) -> Result<Image> {
    Image::from_many(sys::api()?.gpulink_wrap, inputs, targets.into(), options)
}

/// The instructions of an image or object for an AMD GPU or a CPU.
pub fn disassemble(code: Input<'_>, options: &Options) -> Result<String> {
    let text = Image::from_one(sys::api()?.gpulink_disassemble, code, options)?;
    Ok(String::from_utf8_lossy(text.bytes()).into_owned())
}

/// One image among [`Contents`]. A string that does not apply is empty.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// The input's name, or "libk.a(k.o)".
    pub source: String,
    /// "ptx", "cubin", "hsaco", "bitcode" and so on.
    pub kind: String,
    /// Such as "sm_90" or "gfx90a:xnack-".
    pub target: String,
    /// LLVM's.
    pub triple: String,
    /// "openmp", "cuda" or "hip".
    pub runtime: String,
    /// "lz4" or "zstd".
    pub compression: String,
    /// In bytes, before it is expanded.
    pub stored_size: u64,
}

/// The images in a bundle, a fatbin, a host module, an object, an executable, a library or an archive.
pub struct Contents(Owned<sys::Contents>);

impl Contents {
    /// Lists the images, and expands none. A file without device code has no entries.
    pub fn open(input: Input<'_>, options: &Options) -> Result<Self> {
        let (input, words) = (List::of_inputs(&[input])?, List::of_options(options)?);
        let mut handle = Owned::empty(sys::api()?.gpulink_contents_free);
        // SAFETY: the lists outlive the call, which copies the bytes.
        call(|api, log| unsafe { (api.gpulink_contents_open)(input.as_ptr(), words.as_ptr(), log, &mut handle.raw) })?;
        Ok(Self(handle))
    }

    /// In the order of the file.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = Entry> + '_ {
        let api = sys::loaded();
        // SAFETY: the contents are borrowed, and each index is below the count.
        unsafe {
            (0..(api.gpulink_contents_count)(self.0.raw)).map(|index| {
                let raw = &*(api.gpulink_contents_entry)(self.0.raw, index);
                Entry {
                    source: sys::string(raw.source),
                    kind: sys::string(raw.kind),
                    target: sys::string(raw.target),
                    triple: sys::string(raw.triple),
                    runtime: sys::string(raw.runtime),
                    compression: sys::string(raw.compression),
                    stored_size: raw.stored_size,
                }
            })
        }
    }

    /// An entry's bytes, expanded, and its kernels.
    pub fn extract(&self, index: usize) -> Result<Image> {
        // SAFETY: the call checks the index.
        Image::made_by(|api, log, image| unsafe { (api.gpulink_contents_extract)(self.0.raw, index, log, image) })
    }
}
