//! Diagnostics, the error that holds them, and the log that they come from.

use crate::sys::{self, Owned};
use std::fmt;

/// The result of anything that can fail.
pub type Result<T> = std::result::Result<T, Error>;

/// How much a [`Diagnostic`] matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// More about the diagnostic before it, or what an option such as `time` asked for.
    Note,
    /// The work went on.
    Warning,
    /// The work failed.
    Error,
}

/// One message. It displays as a compiler prints it, with the source line and a caret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    /// How much it matters.
    pub severity: Severity,
    /// The name of the input that it is about.
    pub file: Option<String>,
    /// Counted from 1.
    pub line: Option<u32>,
    /// Counted from 1.
    pub column: Option<u32>,
    /// The message alone, without its place.
    pub message: String,
    text: String,
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.text.trim_end())
    }
}

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A wrong argument, option or order of calls.
    Usage,
    /// Memory ran out.
    OutOfMemory,
    /// A file cannot be read or written.
    File,
    /// An input is damaged, or of no known kind.
    Format,
    /// PTX, IR or assembly breaks its language's rules.
    InvalidCode,
    /// A symbol is undefined, defined twice or mismatched.
    Link,
    /// Valid input that the target cannot run.
    Unsupported,
    /// An input holds nothing for the target.
    NoCode,
    /// There is no such kernel, variable or device.
    NotFound,
    /// libgpulink, its plugin, nvJitLink or a driver cannot be opened.
    MissingLibrary,
    /// A compiler failed, crashed or ran out of time.
    Compiler,
    /// An input is past one of gpulink's stated limits.
    Limit,
    /// [`Supervisor::cancel`](crate::Supervisor::cancel) was called.
    Cancelled,
    /// The device or its driver failed.
    Device,
    /// A launch asks for more than the kernel or the device allows.
    LaunchResources,
    /// Queued work has not finished.
    NotReady,
    /// A kernel accessed memory that is not its own.
    AddressFault,
    /// A kernel accessed memory at a misaligned address.
    AlignmentFault,
    /// A kernel ran `trap`.
    Trap,
    /// An assertion in a kernel failed.
    Assert,
    /// A kernel ran out of stack.
    StackOverflow,
    /// A barrier can never complete.
    Deadlock,
    /// A kind that is newer than this crate.
    Other,
}

impl ErrorKind {
    fn of(status: sys::Status) -> Self {
        use ErrorKind::*;
        #[rustfmt::skip]
        const BY_STATUS: [ErrorKind; 23] = [
            Other, Usage, OutOfMemory, File, Format, InvalidCode, Link, Unsupported, NoCode, NotFound, MissingLibrary,
            Compiler, Limit, Cancelled, Device, LaunchResources, NotReady, AddressFault, AlignmentFault, Trap, Assert,
            StackOverflow, Deadlock,
        ];
        BY_STATUS.get(status as usize).copied().unwrap_or(Other)
    }
}

/// A failure, with all that was logged on the way to it. It displays as a compiler would print that.
///
/// ```
/// use gpulink::{ErrorKind, Input, Options};
///
/// let ptx = ".version 8.0\n.target sm_80\n.address_size 64\n.entry k() { call missing; }";
/// let error = gpulink::link(&[Input::bytes("k.ptx", ptx)], "cpu", &Options::new()).unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::InvalidCode);
/// let first = &error.diagnostics()[0];
/// assert_eq!((first.file.as_deref(), first.line), (Some("k.ptx"), Some(4)));
/// assert!(error.to_string().starts_with("k.ptx:4:"));
/// ```
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    diagnostics: Vec<Diagnostic>,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: String) -> Self {
        let text = format!("error: {message}");
        let diagnostic = Diagnostic { severity: Severity::Error, file: None, line: None, column: None, message, text };
        Self { kind, diagnostics: vec![diagnostic] }
    }

    /// What kind of thing went wrong first.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The errors, warnings and notes, in order.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.diagnostics.is_empty() {
            return write!(formatter, "error: {:?}", self.kind);
        }
        let texts: Vec<String> = self.diagnostics.iter().map(Diagnostic::to_string).collect();
        formatter.write_str(&texts.join("\n"))
    }
}

impl std::error::Error for Error {}

pub(crate) struct Log(Owned<sys::Log>);

impl Log {
    pub fn new() -> Result<Self> {
        let api = sys::api()?;
        let mut log = Owned::empty(api.gpulink_log_free);
        // SAFETY: the call takes nothing. Null means that memory is short, and every function takes a null log.
        log.raw = unsafe { (api.gpulink_log_create)() };
        Ok(Self(log))
    }

    pub fn raw(&self) -> *mut sys::Log {
        self.0.raw
    }

    /// Empties the log into the outcome of a call.
    pub fn take(&mut self, status: sys::Status) -> Result<Vec<Diagnostic>> {
        let api = sys::loaded();
        let mut diagnostics = Vec::new();
        // SAFETY: a diagnostic and its strings last until the log is cleared.
        unsafe {
            while let Some(raw) = (api.gpulink_log_get)(self.raw(), diagnostics.len()).as_ref() {
                diagnostics.push(Diagnostic {
                    severity: [Severity::Note, Severity::Warning, Severity::Error][raw.severity.min(2) as usize],
                    file: (!raw.file.is_null()).then(|| sys::string(raw.file)),
                    line: (raw.line != 0).then_some(raw.line),
                    column: (raw.column != 0).then_some(raw.column),
                    message: sys::string(raw.message),
                    text: sys::string(raw.text),
                });
            }
            (api.gpulink_log_clear)(self.raw());
        }
        match status {
            sys::OK => Ok(diagnostics),
            _ => Err(Error { kind: ErrorKind::of(status), diagnostics }),
        }
    }
}

/// Makes one call with a log of its own, and returns its warnings and notes.
pub(crate) fn call(function: impl FnOnce(&sys::Api, *mut sys::Log) -> sys::Status) -> Result<Vec<Diagnostic>> {
    let mut log = Log::new()?;
    let status = function(sys::loaded(), log.raw());
    log.take(status)
}
