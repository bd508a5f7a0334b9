//! Memory on a device.

use super::Device;
use crate::error::call;
use crate::{sys, Error, ErrorKind, Result};
use std::ffi::c_void;
use std::marker::PhantomData;
use std::ptr::null_mut;

/// A type that is nothing but its bytes, so that it can be copied to and from a device.
///
/// # Safety
///
/// Every pattern of bits must be a valid value, and the type must have no padding.
pub unsafe trait Plain: Copy + Send + Sync + 'static {}

macro_rules! plain {
    ($($number:ty),*) => {$(
        // SAFETY: a number has no padding, and any bits are one.
        unsafe impl Plain for $number {}
    )*};
}
plain!(u8, i8, u16, i16, u32, i32, u64, i64, u128, i128, usize, isize, f32, f64);

// SAFETY: an array adds no padding to its elements.
unsafe impl<T: Plain, const N: usize> Plain for [T; N] {}

/// An array in a device's memory. As a kernel's argument, it is the address of its first element.
///
/// Its copies follow the work on the device's own stream, and have finished when they return.
pub struct Buffer<'a, T: Plain> {
    device: &'a Device,
    pub(super) address: usize,
    len: usize,
    is_allocation: bool,
    elements: PhantomData<T>,
}

impl Device {
    fn allocate<T: Plain>(&self, len: usize) -> Result<Buffer<'_, T>> {
        let size = len.checked_mul(size_of::<T>()).ok_or_else(|| {
            Error::new(ErrorKind::OutOfMemory, format!("{len} elements of {} bytes are too many", size_of::<T>()))
        })?;
        let mut address = null_mut();
        // SAFETY: the device exists.
        call(|api, log| unsafe {
            (api.gpulink_memory_allocate)(self.raw(), sys::MEMORY_DEVICE, size.max(1), log, &mut address)
        })?;
        Ok(Buffer { device: self, address: address as usize, len, is_allocation: true, elements: PhantomData })
    }

    /// A buffer of `len` elements whose bytes are zero.
    pub fn zeros<T: Plain>(&self, len: usize) -> Result<Buffer<'_, T>> {
        let buffer = self.allocate(len)?;
        // SAFETY: the range is the buffer's.
        buffer.transfer(|api, log| unsafe {
            (api.gpulink_memory_fill)(self.raw(), null_mut(), buffer.as_ptr(), 0, 1, buffer.size(), log)
        })?;
        Ok(buffer)
    }

    /// A buffer with a copy of the values.
    pub fn upload<T: Plain>(&self, values: &[T]) -> Result<Buffer<'_, T>> {
        let mut buffer = self.allocate(values.len())?;
        buffer.write(values)?;
        Ok(buffer)
    }
}

impl<'a, T: Plain> Buffer<'a, T> {
    /// Memory that something else owns for `'a`.
    pub(super) fn borrowed(device: &'a Device, address: *mut c_void, len: usize) -> Self {
        Self { device, address: address as usize, len, is_allocation: false, elements: PhantomData }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The address that kernels know it by.
    pub fn as_ptr(&self) -> *mut c_void {
        self.address as *mut c_void
    }

    fn size(&self) -> usize {
        self.len * size_of::<T>()
    }

    /// Queues work on the buffer, and waits for it, so that every stream sees its effect.
    fn transfer(&self, queue: impl FnOnce(&sys::Api, *mut sys::Log) -> sys::Status) -> Result<()> {
        if self.size() == 0 {
            return Ok(());
        }
        call(queue)?;
        // SAFETY: the device exists, and null is its own stream.
        call(|api, log| unsafe { (api.gpulink_stream_wait)(self.device.raw(), null_mut(), log) }).map(drop)
    }

    /// Both must be valid for the buffer's size.
    unsafe fn copy(&self, to: *mut c_void, from: *const c_void) -> Result<()> {
        // SAFETY: as the caller promises.
        self.transfer(|api, log| unsafe {
            (api.gpulink_memory_copy)(self.device.raw(), null_mut(), to, from, self.size(), log)
        })
    }

    fn check_len(&self, len: usize) -> Result<()> {
        if len == self.len {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Usage, format!("the buffer has {} elements, and the slice {len}", self.len)))
    }

    /// Copies a slice of the same length into it.
    pub fn write(&mut self, values: &[T]) -> Result<()> {
        self.check_len(values.len())?;
        // SAFETY: both have the same size.
        unsafe { self.copy(self.as_ptr(), values.as_ptr().cast()) }
    }

    /// Copies it into a slice of the same length.
    pub fn read(&self, values: &mut [T]) -> Result<()> {
        self.check_len(values.len())?;
        // SAFETY: both have the same size, and any bytes are values.
        unsafe { self.copy(values.as_mut_ptr().cast(), self.as_ptr()) }
    }

    /// A copy of it.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        // SAFETY: any bytes are a value, and so are zeros.
        let mut values = vec![unsafe { std::mem::zeroed() }; self.len];
        self.read(&mut values)?;
        Ok(values)
    }
}

impl<T: Plain> Drop for Buffer<'_, T> {
    fn drop(&mut self) {
        if self.is_allocation {
            // SAFETY: the allocation is this buffer's alone, and the call waits for queued work.
            unsafe { (sys::loaded().gpulink_memory_free)(self.device.raw(), self.as_ptr(), null_mut()) };
        }
    }
}
