//! Linking, in one call or in steps.

use crate::error::{call, Log};
use crate::input::List;
use crate::sys::{self, OptionalText, Owned};
use crate::{Diagnostic, Image, Input, Options, Result};
use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

/// Links the inputs into one image.
///
/// The target is "sm_90", "gfx1100", "cpu" and so on; several, joined by commas, give a bundle. It may be `None` if an
/// input is an object or AMD assembly that names its target.
pub fn link<'a>(inputs: &[Input<'_>], target: impl Into<Option<&'a str>>, options: &Options) -> Result<Image> {
    Image::from_many(sys::api()?.gpulink_link, inputs, target.into(), options)
}

/// The linker is freed before its log.
struct Shared {
    handle: Owned<sys::Linker>,
    log: Mutex<Log>,
}

/// A link in steps, which another thread can follow or cancel.
///
/// ```
/// use gpulink::{ErrorKind, Input, Linker, Options};
///
/// let mut linker = Linker::new("cpu", &Options::new())?;
/// linker.add(Input::bytes("k.ptx", ".version 8.0\n.target sm_80\n.address_size 64\n.entry k() { ret; }"))?;
/// assert_eq!(linker.link()?.kernels().len(), 1);
///
/// let supervisor = linker.supervisor();
/// std::thread::spawn(move || supervisor.cancel()).join().unwrap();
/// assert_eq!(linker.link().unwrap_err().kind(), ErrorKind::Cancelled);
/// # Ok::<(), gpulink::Error>(())
/// ```
pub struct Linker(Arc<Shared>);

impl Linker {
    /// Checks the target and the options, which are those of [`link`].
    pub fn new<'a>(target: impl Into<Option<&'a str>>, options: &Options) -> Result<Self> {
        let (target, words) = (OptionalText::new(target.into())?, List::of_options(options)?);
        let (api, mut log) = (sys::api()?, Log::new()?);
        let mut handle = Owned::empty(api.gpulink_linker_free);
        // SAFETY: the strings outlive the call, and the log the linker.
        let status =
            unsafe { (api.gpulink_linker_create)(target.as_ptr(), words.as_ptr(), log.raw(), &mut handle.raw) };
        log.take(status)?;
        Ok(Self(Arc::new(Shared { handle, log: Mutex::new(log) })))
    }

    fn step(&mut self, function: impl FnOnce(&sys::Api, *mut sys::Linker) -> sys::Status) -> Result<Vec<Diagnostic>> {
        let status = function(sys::loaded(), self.0.handle.raw);
        self.0.log.lock().expect("reading a log does not panic").take(status)
    }

    /// Copies an input. Once one has failed, so does every later step.
    pub fn add(&mut self, input: Input<'_>) -> Result<()> {
        let input = List::of_inputs(&[input])?;
        // SAFETY: the list outlives the call, and no other thread is in a step.
        self.step(|api, linker| unsafe { (api.gpulink_linker_add)(linker, input.as_ptr()) }).map(drop)
    }

    /// Finds every problem of the inputs so far, without generating code. Returns the warnings if there is no error.
    pub fn check(&mut self) -> Result<Vec<Diagnostic>> {
        // SAFETY: no other thread is in a step.
        self.step(|api, linker| unsafe { (api.gpulink_linker_check)(linker) })
    }

    /// Links the inputs so far. More may be added for another link.
    pub fn link(&mut self) -> Result<Image> {
        // SAFETY: no other thread is in a step.
        Image::filled_by(|image| self.step(|api, linker| unsafe { (api.gpulink_linker_link)(linker, image) }))
    }

    /// Fills the cache with what loading the inputs on a device would compile. Returns the warnings.
    pub fn precompile(&mut self) -> Result<Vec<Diagnostic>> {
        // SAFETY: no other thread is in a step.
        self.step(|api, linker| unsafe { (api.gpulink_linker_precompile)(linker) })
    }

    /// A handle for another thread.
    pub fn supervisor(&self) -> Supervisor {
        Supervisor(Arc::clone(&self.0))
    }
}

/// How far the running step of a [`Linker`] has come, in slices of the program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// Those that are compiled.
    pub done: usize,
    /// Those that have been found so far.
    pub total: usize,
}

/// Follows or cancels a [`Linker`], from any thread.
#[derive(Clone)]
pub struct Supervisor(Arc<Shared>);

impl Supervisor {
    /// Makes the running step, and every later one, fail soon with [`ErrorKind::Cancelled`](crate::ErrorKind).
    pub fn cancel(&self) {
        // SAFETY: any thread may call this while the linker exists.
        unsafe { (sys::loaded().gpulink_linker_cancel)(self.0.handle.raw) }
    }

    /// How far the running step has come.
    pub fn progress(&self) -> Progress {
        let mut progress = Progress::default();
        // SAFETY: any thread may call this while the linker exists.
        unsafe { (sys::loaded().gpulink_linker_progress)(self.0.handle.raw, &mut progress.done, &mut progress.total) };
        progress
    }
}

/// The compiler that serves a target.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Compiler {
    /// "nvJitLink" or "LLVM".
    pub name: String,
    /// Such as "13.0".
    pub version: String,
    /// Of nvJitLink, or of gpulink's plugin.
    pub path: PathBuf,
}

impl Compiler {
    /// Finds the compiler that a link would use, and tries it, so that a program can refuse to start without one.
    ///
    /// ```
    /// use gpulink::{Compiler, ErrorKind, Options};
    ///
    /// assert_eq!(Compiler::open("gfx942", &Options::new())?.name, "LLVM");
    /// let error = Compiler::open("sm_90", &Options::new().nvjitlink("/nowhere")).unwrap_err();
    /// assert_eq!(error.kind(), ErrorKind::MissingLibrary);
    /// # Ok::<(), gpulink::Error>(())
    /// ```
    pub fn open(target: &str, options: &Options) -> Result<Self> {
        let (target, words) = (sys::c_string(target)?, List::of_options(options)?);
        let mut info = sys::CompilerInfo { name: [0; 32], version: [0; 32], path: [0; 4096] };
        // SAFETY: the strings outlive the call, which ends each field of the result with a NUL.
        unsafe {
            call(|api, log| (api.gpulink_compiler_open)(target.as_ptr(), words.as_ptr(), log, &mut info))?;
            Ok(Self {
                name: sys::string(info.name.as_ptr()),
                version: sys::string(info.version.as_ptr()),
                path: OsStr::from_bytes(CStr::from_ptr(info.path.as_ptr()).to_bytes()).into(),
            })
        }
    }
}
