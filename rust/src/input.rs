//! What calls are given: inputs and options, and their forms for C.

use crate::{sys, Image, Result};
use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

/// PTX, LLVM IR, AMD assembly, an object, an archive, a fatbin or a bundle. The content tells which.
#[derive(Clone, Copy, Debug)]
pub struct Input<'a> {
    name: &'a OsStr,
    bytes: Option<&'a [u8]>,
}

impl<'a> Input<'a> {
    /// Bytes in memory, and the name that diagnostics give them.
    pub fn bytes(name: &'a str, bytes: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { name: name.as_ref(), bytes: Some(bytes.as_ref()) }
    }

    /// A file, which the call reads.
    pub fn file(path: &'a (impl AsRef<Path> + ?Sized)) -> Self {
        Self { name: path.as_ref().as_os_str(), bytes: None }
    }
}

impl<'a> From<&'a Image> for Input<'a> {
    fn from(image: &'a Image) -> Self {
        Self::bytes("image", image)
    }
}

/// The options of a call, which checks them. gpulink's docs/c-api.md lists all; those without a method go to [`set`].
///
/// ```
/// let options = gpulink::Options::new().max_registers(64).set("inline", "off");
/// ```
///
/// [`set`]: Options::set
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options {
    words: Vec<Vec<u8>>,
}

impl Options {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets any option by its name. A flag takes "1" and "0".
    pub fn set(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.words.push([name.as_bytes(), b"=", value.as_ref().as_bytes()].concat());
        self
    }

    /// Keeps only this kernel and what it needs. It may be repeated.
    pub fn kernel(self, name: &str) -> Self {
        self.set("kernel", name)
    }

    /// The most registers that a thread may use; 0 leaves it to the compiler.
    pub fn max_registers(self, count: u32) -> Self {
        self.set("max_registers", count.to_string())
    }

    /// From 0 to 3: how far ptxas optimises, and LLVM the inputs of IR.
    pub fn optimize(self, level: u32) -> Self {
        self.set("optimize", level.to_string())
    }

    /// The file or folder of nvJitLink.
    pub fn nvjitlink(self, path: impl AsRef<Path>) -> Self {
        self.set("nvjitlink", path.as_ref())
    }

    /// The folder of the cache.
    pub fn cache(self, folder: impl AsRef<Path>) -> Self {
        self.set("cache", folder.as_ref())
    }

    /// Neither reads nor fills a cache.
    pub fn without_cache(self) -> Self {
        self.set("cache", "off")
    }

    /// Fails a compiler's job that takes longer.
    pub fn time_limit(self, limit: Duration) -> Self {
        self.set("time_limit_ms", limit.as_millis().clamp(1, i32::MAX as u128).to_string())
    }
}

/// A list of C's, and the strings that it points into.
pub(crate) struct List<T> {
    items: Vec<T>,
    _strings: Vec<CString>,
}

impl<T> List<T> {
    pub fn as_ptr(&self) -> *const T {
        self.items.as_ptr()
    }
}

impl List<sys::Text> {
    pub fn of_options(options: &Options) -> Result<Self> {
        let strings = options.words.iter().map(|word| sys::c_string(&word[..])).collect::<Result<Vec<_>>>()?;
        let items = strings.iter().map(|word| word.as_ptr()).chain([std::ptr::null()]).collect();
        Ok(Self { items, _strings: strings })
    }
}

impl List<sys::Input> {
    /// The list also points into the inputs' bytes.
    pub fn of_inputs(inputs: &[Input<'_>]) -> Result<Self> {
        let names = inputs.iter().map(|input| sys::c_string(input.name.as_bytes())).collect::<Result<Vec<_>>>()?;
        let items = std::iter::zip(inputs, &names)
            .map(|(input, name)| sys::Input {
                data: input.bytes.map_or(std::ptr::null(), <[u8]>::as_ptr),
                size: input.bytes.map_or(0, <[u8]>::len),
                name: name.as_ptr(),
            })
            .collect();
        Ok(Self { items, _strings: names })
    }
}
