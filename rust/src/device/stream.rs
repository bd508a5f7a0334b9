//! Streams of work, and the events that join them.

use super::Device;
use crate::error::call;
use crate::sys::{self, Owned};
use crate::{Error, ErrorKind, Result};
use std::time::Duration;

/// Work on a stream runs in order. Streams run independently of each other, and of the device's own.
pub struct Stream<'a> {
    handle: Owned<sys::Stream>,
    device: &'a Device,
}

/// Stands for the work that a stream held when the event was recorded.
pub struct Event<'a> {
    handle: Owned<sys::Event>,
    device: &'a Device,
}

impl Device {
    /// A new stream.
    pub fn stream(&self) -> Result<Stream<'_>> {
        let mut handle = Owned::empty(sys::loaded().gpulink_stream_free);
        // SAFETY: the device exists.
        call(|api, log| unsafe { (api.gpulink_stream_create)(self.raw(), log, &mut handle.raw) })?;
        Ok(Stream { handle, device: self })
    }

    fn check_owns(&self, event: &Event<'_>) -> Result<()> {
        if std::ptr::eq(self, event.device) {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Usage, "the event is of another device".into()))
    }
}

impl<'a> Stream<'a> {
    pub(super) fn raw(&self) -> *mut sys::Stream {
        self.handle.raw
    }

    /// Waits for its work.
    pub fn wait(&self) -> Result<()> {
        // SAFETY: the stream is this device's.
        call(|api, log| unsafe { (api.gpulink_stream_wait)(self.device.raw(), self.raw(), log) }).map(drop)
    }

    /// Whether all of its work has finished.
    pub fn is_idle(&self) -> Result<bool> {
        let mut is_idle = true;
        // SAFETY: the stream is this device's.
        call(|api, log| match unsafe { (api.gpulink_stream_query)(self.device.raw(), self.raw(), log) } {
            sys::NOT_READY => {
                is_idle = false;
                sys::OK
            }
            status => status,
        })?;
        Ok(is_idle)
    }

    /// An event for the work that it holds now.
    pub fn record(&self) -> Result<Event<'a>> {
        let mut handle = Owned::empty(sys::loaded().gpulink_event_free);
        // SAFETY: the stream and the event are this device's.
        unsafe {
            call(|api, log| (api.gpulink_event_create)(self.device.raw(), log, &mut handle.raw))?;
            call(|api, log| (api.gpulink_event_record)(handle.raw, self.raw(), log))?;
        }
        Ok(Event { handle, device: self.device })
    }

    /// Makes its later work wait for an event.
    pub fn follow(&self, event: &Event<'_>) -> Result<()> {
        self.device.check_owns(event)?;
        // SAFETY: the stream and the event are of one device.
        call(|api, log| unsafe { (api.gpulink_event_precede)(event.handle.raw, self.raw(), log) }).map(drop)
    }
}

impl Event<'_> {
    /// Waits for the work that it stands for.
    pub fn wait(&self) -> Result<()> {
        // SAFETY: the event exists.
        call(|api, log| unsafe { (api.gpulink_event_wait)(self.handle.raw, log) }).map(drop)
    }

    /// Waits for both events, and gives the time between them on the device; zero if `earlier` came later.
    pub fn since(&self, earlier: &Event<'_>) -> Result<Duration> {
        self.device.check_owns(earlier)?;
        earlier.wait()?;
        self.wait()?;
        let mut milliseconds = 0.0;
        // SAFETY: the events are of one device.
        call(|api, log| unsafe {
            (api.gpulink_event_elapsed)(earlier.handle.raw, self.handle.raw, log, &mut milliseconds)
        })?;
        Ok(Duration::from_secs_f64(milliseconds.max(0.0) / 1e3))
    }
}
