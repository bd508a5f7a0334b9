//! Modules, their kernels, and launches.

use super::{Buffer, Device, Plain, Stream};
use crate::error::call;
use crate::input::List;
use crate::sys::{self, Owned};
use crate::{Error, ErrorKind, Input, KernelInfo, Options, Result};
use std::ffi::c_void;
use std::marker::PhantomData;
use std::ptr::{null, null_mut};

/// Code on a device, with one instance of each of its variables.
pub struct Module<'a> {
    handle: Owned<sys::Module>,
    device: &'a Device,
}

impl Device {
    /// Takes whatever [`link`](crate::link) takes, or one image. It resolves symbols, and compiles nothing yet, unless
    /// the inputs have constructors. Those run now, and are trusted as a linked library's are.
    pub fn load(&self, inputs: &[Input<'_>], options: &Options) -> Result<Module<'_>> {
        let (list, words) = (List::of_inputs(inputs)?, List::of_options(options)?);
        let mut handle = Owned::empty(sys::loaded().gpulink_module_free);
        // SAFETY: the lists outlive the call.
        call(|api, log| unsafe {
            (api.gpulink_module_load)(self.raw(), list.as_ptr(), inputs.len(), words.as_ptr(), log, &mut handle.raw)
        })?;
        Ok(Module { handle, device: self })
    }
}

impl Module<'_> {
    /// The names of its kernels.
    pub fn kernel_names(&self) -> impl Iterator<Item = String> + '_ {
        // SAFETY: the module is borrowed, and the name past the last is null.
        (0..).map_while(|index| unsafe {
            let name = (sys::loaded().gpulink_module_kernel_name)(self.handle.raw, index);
            (!name.is_null()).then(|| sys::string(name))
        })
    }

    /// Compiles the kernel, if that is still to do.
    pub fn kernel(&self, name: &str) -> Result<Kernel<'_>> {
        let (name, mut raw) = (sys::c_string(name)?, null_mut());
        // SAFETY: the name outlives the call, and the kernel lasts as long as the module.
        let info = unsafe {
            call(|api, log| (api.gpulink_module_kernel)(self.handle.raw, name.as_ptr(), log, &mut raw))?;
            KernelInfo::copy((sys::loaded().gpulink_kernel_describe)(raw))
        };
        Ok(Kernel { raw, info, module: PhantomData })
    }

    /// A `.global` or `.const` variable, as an array of `T`. The module stays borrowed, so nothing else can alias it.
    pub fn variable<T: Plain>(&mut self, name: &str) -> Result<Buffer<'_, T>> {
        let (c_name, mut address, mut size) = (sys::c_string(name)?, null_mut(), 0);
        // SAFETY: the name outlives the call.
        call(|api, log| unsafe {
            (api.gpulink_module_variable)(self.handle.raw, c_name.as_ptr(), log, &mut address, &mut size)
        })?;
        if size.checked_rem(size_of::<T>()) != Some(0) {
            let message = format!("'{name}' has {size} bytes, which is no multiple of {}", size_of::<T>());
            return Err(Error::new(ErrorKind::Usage, message));
        }
        Ok(Buffer::borrowed(self.device, address, size / size_of::<T>()))
    }
}

/// The extent of a grid, a block or a cluster. It is made from a number, a pair or a triple.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dimensions(pub [u32; 3]);

impl From<u32> for Dimensions {
    fn from(x: u32) -> Self {
        Self([x, 1, 1])
    }
}

impl From<(u32, u32)> for Dimensions {
    fn from((x, y): (u32, u32)) -> Self {
        Self([x, y, 1])
    }
}

impl From<(u32, u32, u32)> for Dimensions {
    fn from((x, y, z): (u32, u32, u32)) -> Self {
        Self([x, y, z])
    }
}

/// The shape of a launch, and its stream.
#[derive(Clone, Copy)]
#[must_use]
pub struct Launch<'a> {
    grid: Dimensions,
    block: Dimensions,
    cluster: Option<Dimensions>,
    shared_bytes: u32,
    is_cooperative: bool,
    stream: Option<&'a Stream<'a>>,
}

impl<'a> Launch<'a> {
    /// A grid of blocks, and a block of threads, on the device's own stream.
    pub fn new(grid: impl Into<Dimensions>, block: impl Into<Dimensions>) -> Self {
        Self {
            grid: grid.into(),
            block: block.into(),
            cluster: None,
            shared_bytes: 0,
            is_cooperative: false,
            stream: None,
        }
    }

    /// Groups the blocks into clusters.
    pub fn cluster(self, blocks: impl Into<Dimensions>) -> Self {
        Self { cluster: Some(blocks.into()), ..self }
    }

    /// The dynamic shared memory of a block.
    pub fn shared_bytes(self, shared_bytes: u32) -> Self {
        Self { shared_bytes, ..self }
    }

    /// Runs all blocks at once, so that they may wait for each other.
    pub fn cooperative(self) -> Self {
        Self { is_cooperative: true, ..self }
    }

    /// Queues the kernel on this stream.
    pub fn on(self, stream: &'a Stream<'a>) -> Self {
        Self { stream: Some(stream), ..self }
    }
}

/// What a kernel can be given: a [`Plain`] value, or a [`Buffer`].
pub trait Argument {
    /// The bytes of the kernel's parameter.
    fn parameter_bytes(&self) -> &[u8];
}

impl<T: Plain> Argument for T {
    fn parameter_bytes(&self) -> &[u8] {
        // SAFETY: a plain value has no padding, so all of its bytes are initialised.
        unsafe { std::slice::from_raw_parts(std::ptr::from_ref(self).cast(), size_of::<T>()) }
    }
}

impl<T: Plain> Argument for Buffer<'_, T> {
    fn parameter_bytes(&self) -> &[u8] {
        self.address.parameter_bytes()
    }
}

/// A compiled kernel of a [`Module`].
pub struct Kernel<'a> {
    raw: *mut sys::Kernel,
    info: KernelInfo,
    module: PhantomData<&'a Module<'a>>,
}

// SAFETY: any thread may launch a kernel.
unsafe impl Send for Kernel<'_> {}
// SAFETY: and several may do so at once.
unsafe impl Sync for Kernel<'_> {}

impl Kernel<'_> {
    /// What it takes and needs on this device.
    pub fn info(&self) -> &KernelInfo {
        &self.info
    }

    fn check_arguments(&self, arguments: &[&[u8]]) -> Result<()> {
        let expected = || self.info.parameters.iter().map(|parameter| parameter.size as usize);
        let given = || arguments.iter().map(|bytes| bytes.len());
        if expected().eq(given()) {
            return Ok(());
        }
        let (name, expected, given) = (&self.info.name, Vec::from_iter(expected()), Vec::from_iter(given()));
        Err(Error::new(ErrorKind::Usage, format!("'{name}' takes arguments of {expected:?} bytes, not of {given:?}")))
    }

    /// Queues the kernel. The number and the sizes of the arguments are checked, and they are copied. A grid without
    /// blocks does nothing.
    ///
    /// # Safety
    ///
    /// With this shape and these arguments, the kernel must access no memory but its buffers and its module's
    /// variables. While it runs, nothing else may write what it accesses, or read what it writes. A stream must be of
    /// the kernel's device.
    pub unsafe fn launch(&self, launch: &Launch<'_>, arguments: &[&dyn Argument]) -> Result<()> {
        let values: Vec<&[u8]> = arguments.iter().map(|argument| argument.parameter_bytes()).collect();
        self.check_arguments(&values)?;
        if launch.grid.0.contains(&0) || launch.block.0.contains(&0) {
            return Ok(()); // C would take 0 for 1
        }
        let pointers: Vec<*const c_void> = values.iter().map(|bytes| bytes.as_ptr().cast()).collect();
        let raw = sys::Launch {
            grid: launch.grid.0,
            block: launch.block.0,
            cluster: launch.cluster.map_or([0; 3], |cluster| cluster.0),
            shared_bytes: launch.shared_bytes,
            flags: if launch.is_cooperative { sys::LAUNCH_COOPERATIVE } else { 0 },
            stream: launch.stream.map_or(null_mut(), Stream::raw),
            arguments: pointers.as_ptr(),
            packed: null(),
            packed_size: 0,
            reserved: [0; 4],
        };
        // SAFETY: each pointer leads to as many bytes as its parameter has; the rest is the caller's promise.
        call(|api, log| unsafe { (api.gpulink_kernel_launch)(self.raw, &raw, log) }).map(drop)
    }
}
