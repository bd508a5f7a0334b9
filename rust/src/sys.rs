//! The C API, as the headers in include/gpulink declare it, in a table that is filled when it is first needed.

use crate::{Error, ErrorKind, Result};
use std::ffi::{c_char, c_int, c_void, CStr, CString};
use std::os::unix::ffi::OsStringExt;
use std::sync::OnceLock;

macro_rules! opaque {
    ($($name:ident),*) => {$(
        #[repr(C)]
        pub struct $name([u8; 0]);
    )*};
}
opaque!(Log, Image, Linker, Contents, Device, Stream, Event, Module, Kernel);

pub type Status = c_int;
pub type Text = *const c_char;
pub type Words = *const Text;

pub const OK: Status = 0;
pub const NOT_READY: Status = 16;
pub const MEMORY_DEVICE: c_int = 0;
pub const LAUNCH_COOPERATIVE: u32 = 1;

#[repr(C)]
pub struct Diagnostic {
    pub severity: c_int,
    pub file: Text,
    pub line: u32,
    pub column: u32,
    pub message: Text,
    pub text: Text,
}

#[repr(C)]
pub struct Input {
    pub data: *const u8,
    pub size: usize,
    pub name: Text,
}

#[repr(C)]
pub struct KernelInfo {
    pub name: Text,
    pub parameters: *const crate::Parameter,
    pub parameter_count: u32,
    pub parameter_bytes: u32,
    pub shared_bytes: u32,
    pub local_bytes: u32,
    pub registers: u32,
    pub max_threads: u32,
    pub required_block: [u32; 3],
    pub required_cluster: [u32; 3],
}

#[repr(C)]
pub struct CompilerInfo {
    pub name: [c_char; 32],
    pub version: [c_char; 32],
    pub path: [c_char; 4096],
}

#[repr(C)]
pub struct Entry {
    pub source: Text,
    pub kind: Text,
    pub target: Text,
    pub triple: Text,
    pub runtime: Text,
    pub compression: Text,
    pub stored_size: u64,
}

#[repr(C)]
pub struct DeviceInfo {
    pub kind: Text,
    pub name: Text,
    pub target: Text,
    pub memory_bytes: u64,
    pub processors: u32,
    pub max_threads: u32,
    pub max_shared_bytes: u32,
    pub max_cluster_blocks: u32,
}

#[repr(C)]
pub struct Launch {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub cluster: [u32; 3],
    pub shared_bytes: u32,
    pub flags: u32,
    pub stream: *mut Stream,
    pub arguments: *const *const c_void,
    pub packed: *const c_void,
    pub packed_size: usize,
    pub reserved: [u64; 4],
}

/// Makes an image of a list of inputs, for some targets: `gpulink_link`, `gpulink_bundle` and `gpulink_wrap`.
pub type FromMany = unsafe extern "C" fn(*const Input, usize, Text, Words, *mut Log, *mut *mut Image) -> Status;

/// Makes an image of one input: `gpulink_map` and `gpulink_disassemble`.
pub type FromOne = unsafe extern "C" fn(*const Input, Words, *mut Log, *mut *mut Image) -> Status;

macro_rules! functions {
    ($($name:ident($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        pub struct Api {
            $(pub $name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
        }

        /// `library` must be libgpulink, from dlopen.
        unsafe fn bind(library: *mut c_void) -> Option<Api> {
            Some(Api {$(
                // SAFETY: the name ends with a NUL, and the function has this type. A null address becomes None.
                $name: unsafe {
                    let address = dlsym(library, concat!(stringify!($name), "\0").as_ptr().cast());
                    std::mem::transmute::<*mut c_void, Option<unsafe extern "C" fn($($parameter),*) $(-> $result)?>>(
                        address,
                    )?
                },
            )*})
        }
    };
}

functions! {
    gpulink_version() -> Text;

    gpulink_log_create() -> *mut Log;
    gpulink_log_free(*mut Log);
    gpulink_log_clear(*mut Log);
    gpulink_log_get(*mut Log, usize) -> *const Diagnostic;

    gpulink_image_open(*const u8, usize, *mut Log, *mut *mut Image) -> Status;
    gpulink_image_free(*mut Image);
    gpulink_image_data(*const Image) -> *const u8;
    gpulink_image_size(*const Image) -> usize;
    gpulink_image_kernel_count(*const Image) -> usize;
    gpulink_image_kernel(*const Image, usize) -> *const KernelInfo;

    gpulink_link(*const Input, usize, Text, Words, *mut Log, *mut *mut Image) -> Status;
    gpulink_linker_create(Text, Words, *mut Log, *mut *mut Linker) -> Status;
    gpulink_linker_free(*mut Linker);
    gpulink_linker_add(*mut Linker, *const Input) -> Status;
    gpulink_linker_check(*mut Linker) -> Status;
    gpulink_linker_link(*mut Linker, *mut *mut Image) -> Status;
    gpulink_linker_precompile(*mut Linker) -> Status;
    gpulink_linker_cancel(*mut Linker);
    gpulink_linker_progress(*const Linker, *mut usize, *mut usize);
    gpulink_compiler_open(Text, Words, *mut Log, *mut CompilerInfo) -> Status;

    gpulink_map(*const Input, Words, *mut Log, *mut *mut Image) -> Status;
    gpulink_bundle(*const Input, usize, Text, Words, *mut Log, *mut *mut Image) -> Status;
    gpulink_embed(*const Input, *const Input, Words, *mut Log, *mut *mut Image) -> Status;
    gpulink_wrap(*const Input, usize, Text, Words, *mut Log, *mut *mut Image) -> Status;
    gpulink_disassemble(*const Input, Words, *mut Log, *mut *mut Image) -> Status;
    gpulink_contents_open(*const Input, Words, *mut Log, *mut *mut Contents) -> Status;
    gpulink_contents_free(*mut Contents);
    gpulink_contents_count(*const Contents) -> usize;
    gpulink_contents_entry(*const Contents, usize) -> *const Entry;
    gpulink_contents_extract(*const Contents, usize, *mut Log, *mut *mut Image) -> Status;

    gpulink_device_open(Text, Words, *mut Log, *mut *mut Device) -> Status;
    gpulink_device_free(*mut Device);
    gpulink_device_describe(*const Device) -> *const DeviceInfo;
    gpulink_device_wait(*mut Device, *mut Log) -> Status;
    gpulink_stream_create(*mut Device, *mut Log, *mut *mut Stream) -> Status;
    gpulink_stream_free(*mut Stream);
    gpulink_stream_wait(*mut Device, *mut Stream, *mut Log) -> Status;
    gpulink_stream_query(*mut Device, *mut Stream, *mut Log) -> Status;
    gpulink_event_create(*mut Device, *mut Log, *mut *mut Event) -> Status;
    gpulink_event_free(*mut Event);
    gpulink_event_record(*mut Event, *mut Stream, *mut Log) -> Status;
    gpulink_event_wait(*mut Event, *mut Log) -> Status;
    gpulink_event_precede(*mut Event, *mut Stream, *mut Log) -> Status;
    gpulink_event_elapsed(*mut Event, *mut Event, *mut Log, *mut f64) -> Status;
    gpulink_memory_allocate(*mut Device, c_int, usize, *mut Log, *mut *mut c_void) -> Status;
    gpulink_memory_free(*mut Device, *mut c_void, *mut Log) -> Status;
    gpulink_memory_copy(*mut Device, *mut Stream, *mut c_void, *const c_void, usize, *mut Log) -> Status;
    gpulink_memory_fill(*mut Device, *mut Stream, *mut c_void, u32, usize, usize, *mut Log) -> Status;
    gpulink_module_load(*mut Device, *const Input, usize, Words, *mut Log, *mut *mut Module) -> Status;
    gpulink_module_free(*mut Module);
    gpulink_module_kernel_name(*const Module, usize) -> Text;
    gpulink_module_kernel(*mut Module, Text, *mut Log, *mut *mut Kernel) -> Status;
    gpulink_module_variable(*mut Module, Text, *mut Log, *mut *mut c_void, *mut usize) -> Status;
    gpulink_kernel_describe(*const Kernel) -> *const KernelInfo;
    gpulink_kernel_launch(*mut Kernel, *const Launch, *mut Log) -> Status;
}

#[link(name = "dl")]
extern "C" {
    fn dlopen(path: Text, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: Text) -> *mut c_void;
    fn dlerror() -> Text;
}

fn open() -> Result<Api> {
    const RTLD_NOW: c_int = 2;
    let paths = match std::env::var_os("GPULINK_LIBRARY") {
        Some(path) if !path.is_empty() => vec![path.into_vec()],
        _ => vec![env!("GPULINK_BUILT_WITH").into(), "libgpulink.so.0".into()],
    };
    let mut message = String::from("cannot open libgpulink; set GPULINK_LIBRARY to its path. Tried:");
    for path in paths {
        let path = c_string(path)?;
        // SAFETY: the path ends with a NUL, and names libgpulink, which then stays loaded.
        unsafe {
            let library = dlopen(path.as_ptr(), RTLD_NOW);
            if let Some(api) = if library.is_null() { None } else { bind(library) } {
                return Ok(api);
            }
            message += &format!("\n  {}", string(dlerror()));
        }
    }
    Err(Error::new(ErrorKind::MissingLibrary, message))
}

pub fn api() -> Result<&'static Api> {
    static API: OnceLock<Result<Api>> = OnceLock::new();
    API.get_or_init(open).as_ref().map_err(Error::clone)
}

/// The table, for code that holds a handle from it.
pub fn loaded() -> &'static Api {
    api().expect("a handle exists, so the library is open")
}

/// `text` must be null, which gives an empty string, or end with a NUL.
pub unsafe fn string(text: Text) -> String {
    if text.is_null() {
        return String::new();
    }
    // SAFETY: as the caller promises.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}

pub fn c_string(text: impl Into<Vec<u8>>) -> Result<CString> {
    CString::new(text).map_err(|error| {
        let text = error.into_vec();
        Error::new(ErrorKind::Usage, format!("{:?} holds a NUL", String::from_utf8_lossy(&text)))
    })
}

/// A string that C takes as NULL where it is absent.
pub struct OptionalText(Option<CString>);

impl OptionalText {
    pub fn new(text: Option<&str>) -> Result<Self> {
        Ok(Self(text.map(c_string).transpose()?))
    }

    pub fn as_ptr(&self) -> Text {
        self.0.as_ref().map_or(std::ptr::null(), |text| text.as_ptr())
    }
}

/// A handle of the library's, which is freed when this is dropped.
pub struct Owned<T> {
    pub raw: *mut T,
    free: unsafe extern "C" fn(*mut T),
}

impl<T> Owned<T> {
    /// A null handle for a call to fill in. Every function that frees takes null.
    pub fn empty(free: unsafe extern "C" fn(*mut T)) -> Self {
        Self { raw: std::ptr::null_mut(), free }
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: the handle is null, or came from the library and has no other owner.
        unsafe { (self.free)(self.raw) }
    }
}

// SAFETY: any thread may use and free any of the library's handles.
unsafe impl<T> Send for Owned<T> {}
// SAFETY: threads may share them too, except a linker, whose methods therefore take `&mut self`.
unsafe impl<T> Sync for Owned<T> {}
