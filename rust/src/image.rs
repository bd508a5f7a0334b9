//! What a link or a step of offloading gives.

use crate::error::call;
use crate::input::List;
use crate::sys::{self, OptionalText, Owned};
use crate::{Diagnostic, Input, Options, Result};
use std::fmt;

/// The place of a kernel's parameter in the buffer of all of them, which is laid out as in CUDA.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Parameter {
    /// In bytes.
    pub offset: u32,
    /// In bytes.
    pub size: u32,
}

/// What a kernel takes and needs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelInfo {
    /// Its symbol.
    pub name: String,
    /// In order.
    pub parameters: Vec<Parameter>,
    /// The static shared memory of a block.
    pub shared_bytes: u32,
    /// The local memory of a thread.
    pub local_bytes: u32,
    /// Of a thread, where the target has such a figure.
    pub registers: Option<u32>,
    /// The most threads in a block, if there is a bound.
    pub max_threads: Option<u32>,
    /// The one shape of block that it takes, if any.
    pub required_block: Option<[u32; 3]>,
    /// The one shape of cluster that it takes, if any.
    pub required_cluster: Option<[u32; 3]>,
}

impl KernelInfo {
    /// `raw` must come from the library, and what it belongs to must still exist.
    pub(crate) unsafe fn copy(raw: *const sys::KernelInfo) -> Self {
        // SAFETY: as the caller promises.
        unsafe {
            let raw = &*raw;
            Self {
                name: sys::string(raw.name),
                parameters: (0..raw.parameter_count as usize).map(|index| *raw.parameters.add(index)).collect(),
                shared_bytes: raw.shared_bytes,
                local_bytes: raw.local_bytes,
                registers: (raw.registers != 0).then_some(raw.registers),
                max_threads: (raw.max_threads != 0).then_some(raw.max_threads),
                required_block: (raw.required_block != [0; 3]).then_some(raw.required_block),
                required_cluster: (raw.required_cluster != [0; 3]).then_some(raw.required_cluster),
            }
        }
    }
}

/// A cubin, an hsaco, a CPU image, a bundle, or whatever else a call was asked to make.
pub struct Image {
    handle: Owned<sys::Image>,
    diagnostics: Vec<Diagnostic>,
}

impl Image {
    /// Copies bytes that a link gave earlier, or that another compiler wrote, and reads their description.
    pub fn open(bytes: &[u8]) -> Result<Self> {
        // SAFETY: the bytes are readable for their length.
        Self::made_by(|api, log, image| unsafe { (api.gpulink_image_open)(bytes.as_ptr(), bytes.len(), log, image) })
    }

    /// They are aligned to 16, and a NUL follows them.
    pub fn bytes(&self) -> &[u8] {
        let api = sys::loaded();
        // SAFETY: the image owns these bytes, and never changes them.
        unsafe {
            match (api.gpulink_image_size)(self.handle.raw) {
                0 => &[],
                size => std::slice::from_raw_parts((api.gpulink_image_data)(self.handle.raw), size),
            }
        }
    }

    /// The kernels in it.
    pub fn kernels(&self) -> impl ExactSizeIterator<Item = KernelInfo> + '_ {
        let api = sys::loaded();
        // SAFETY: the image is borrowed, and each index is below the count.
        unsafe {
            (0..(api.gpulink_image_kernel_count)(self.handle.raw))
                .map(|index| KernelInfo::copy((api.gpulink_image_kernel)(self.handle.raw, index)))
        }
    }

    /// The warnings and notes of the call that made it.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    pub(crate) fn filled_by(fill: impl FnOnce(*mut *mut sys::Image) -> Result<Vec<Diagnostic>>) -> Result<Self> {
        let mut handle = Owned::empty(sys::api()?.gpulink_image_free);
        let diagnostics = fill(&mut handle.raw)?;
        Ok(Self { handle, diagnostics })
    }

    pub(crate) fn made_by(
        function: impl FnOnce(&sys::Api, *mut sys::Log, *mut *mut sys::Image) -> sys::Status,
    ) -> Result<Self> {
        Self::filled_by(|image| call(|api, log| function(api, log, image)))
    }

    pub(crate) fn from_one(function: sys::FromOne, input: Input<'_>, options: &Options) -> Result<Self> {
        let (input, words) = (List::of_inputs(&[input])?, List::of_options(options)?);
        // SAFETY: the lists outlive the call.
        Self::made_by(|_, log, image| unsafe { function(input.as_ptr(), words.as_ptr(), log, image) })
    }

    pub(crate) fn from_many(
        function: sys::FromMany,
        inputs: &[Input<'_>],
        targets: Option<&str>,
        options: &Options,
    ) -> Result<Self> {
        let (list, targets, words) =
            (List::of_inputs(inputs)?, OptionalText::new(targets)?, List::of_options(options)?);
        // SAFETY: the lists and the string outlive the call.
        Self::made_by(|_, log, image| unsafe {
            function(list.as_ptr(), inputs.len(), targets.as_ptr(), words.as_ptr(), log, image)
        })
    }
}

impl AsRef<[u8]> for Image {
    fn as_ref(&self) -> &[u8] {
        self.bytes()
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kernels: Vec<String> = self.kernels().map(|kernel| kernel.name).collect();
        formatter.debug_struct("Image").field("size", &self.bytes().len()).field("kernels", &kernels).finish()
    }
}
