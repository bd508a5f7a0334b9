//! Loads code on an NVIDIA GPU, an AMD GPU or the CPU, and runs it.
//!
//! Whatever is made on a [`Device`] borrows it. Dropping memory or a module first waits for queued work, so a kernel
//! never outlives what it uses. Once a kernel has faulted, every call that queues work or waits returns that fault.
//!
//! ```
//! use gpulink::device::{Device, Launch};
//! use gpulink::{Input, Options};
//!
//! let ptx = r".version 8.0
//! .target sm_80
//! .address_size 64
//! .entry scale(.param .u64 numbers, .param .f32 factor) {
//!     .reg .b32 %thread, %x, %factor;
//!     .reg .b64 %address;
//!     ld.param.u64 %address, [numbers];
//!     ld.param.f32 %factor, [factor];
//!     mov.u32 %thread, %tid.x;
//!     mad.wide.u32 %address, %thread, 4, %address;
//!     ld.f32 %x, [%address];
//!     mul.f32 %x, %x, %factor;
//!     st.f32 [%address], %x;
//! }";
//! let device = Device::open(None, &Options::new())?;
//! let module = device.load(&[Input::bytes("scale.ptx", ptx)], &Options::new())?;
//! let numbers = device.upload(&[1.0f32, 2.0, 3.0])?;
//! // SAFETY: each of the three threads accesses its own element.
//! unsafe { module.kernel("scale")?.launch(&Launch::new(1, 3), &[&numbers, &2.0f32])? };
//! assert_eq!(numbers.to_vec()?, [2.0, 4.0, 6.0]);
//! # Ok::<(), gpulink::Error>(())
//! ```

mod memory;
mod module;
mod stream;

pub use memory::{Buffer, Plain};
pub use module::{Argument, Dimensions, Kernel, Launch, Module};
pub use stream::{Event, Stream};

use crate::error::call;
use crate::input::List;
use crate::sys::{self, OptionalText, Owned};
use crate::{Options, Result};

/// What a device is, and its limits.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// "cpu", "hip" or "cuda".
    pub kind: String,
    /// For people.
    pub name: String,
    /// As [`link`](crate::link) takes it.
    pub target: String,
    /// All of its memory.
    pub memory_bytes: u64,
    /// Multiprocessors, compute units or host threads.
    pub processors: u32,
    /// In a block.
    pub max_threads: u32,
    /// Of a block, static and dynamic together.
    pub max_shared_bytes: u32,
    /// 1 without clusters.
    pub max_cluster_blocks: u32,
}

/// A GPU or the CPU. Threads may share it, and all that is made on it.
pub struct Device(Owned<sys::Device>);

impl Device {
    /// The name is "cpu", "hip" or "cuda", or "cuda:1" for the second such GPU. Without one, `GPULINK_DEVICE` decides,
    /// or else it is a GPU if there is one, and else the CPU.
    pub fn open<'a>(name: impl Into<Option<&'a str>>, options: &Options) -> Result<Self> {
        let (name, words) = (OptionalText::new(name.into())?, List::of_options(options)?);
        let mut handle = Owned::empty(sys::api()?.gpulink_device_free);
        // SAFETY: the strings outlive the call.
        call(|api, log| unsafe { (api.gpulink_device_open)(name.as_ptr(), words.as_ptr(), log, &mut handle.raw) })?;
        Ok(Self(handle))
    }

    /// What it is, and its limits.
    pub fn info(&self) -> DeviceInfo {
        // SAFETY: the description lasts as long as the device.
        unsafe {
            let raw = &*(sys::loaded().gpulink_device_describe)(self.raw());
            DeviceInfo {
                kind: sys::string(raw.kind),
                name: sys::string(raw.name),
                target: sys::string(raw.target),
                memory_bytes: raw.memory_bytes,
                processors: raw.processors,
                max_threads: raw.max_threads,
                max_shared_bytes: raw.max_shared_bytes,
                max_cluster_blocks: raw.max_cluster_blocks,
            }
        }
    }

    /// Waits for the work of every stream.
    pub fn wait(&self) -> Result<()> {
        // SAFETY: the device exists.
        call(|api, log| unsafe { (api.gpulink_device_wait)(self.raw(), log) }).map(drop)
    }

    fn raw(&self) -> *mut sys::Device {
        self.0.raw
    }
}
