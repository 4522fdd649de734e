//! Loading one of NVIDIA's libraries from a file of our choosing.
//!
//! cudarc supplies the types. Its own loader takes the first `libcuda.so` or `libcublasLt.so` that it meets,
//! which may be a stub or belong to another CUDA release.

use std::env;
use std::ffi::c_void;
use std::path::PathBuf;

/// Declares a struct of a library's functions. Loading it finds them all, so no later call can miss one.
macro_rules! functions {
    ($name:ident { $(fn $function:ident($($argument:ty),*) -> $output:ty;)* }) => {
        #[allow(non_snake_case)]
        pub struct $name {
            $(pub $function: unsafe extern "C" fn($($argument),*) -> $output,)*
            _library: libloading::Library,
        }

        impl $name {
            /// The file must be this library of NVIDIA's, or lack its functions.
            unsafe fn load(file: &std::path::Path) -> Result<Self, libloading::Error> {
                // SAFETY: the signatures are those of NVIDIA's headers, and the library lives as long as they do.
                unsafe {
                    let library = libloading::Library::new(file)?;
                    Ok(Self { $($function: *library.get(stringify!($function))?,)* _library: library })
                }
            }
        }
    };
}
pub(super) use functions;

/// The folders that a variable such as `PATH` lists. Relative ones are left out, so that no code is loaded
/// from whichever folder a command happens to run in.
pub fn folders_in(variable: &str) -> Vec<PathBuf> {
    let list = env::var_os(variable).unwrap_or_default();
    env::split_paths(&list).filter(|folder| folder.is_absolute()).collect()
}

/// The file that a loaded function came from.
#[cfg(unix)]
pub fn file_of(function: *const c_void) -> Option<PathBuf> {
    use std::ffi::{CStr, OsStr};
    use std::os::unix::ffi::OsStrExt;

    // SAFETY: the struct is pointers, which may be null. On success its name is a terminated string.
    let name = unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(function, &mut found) == 0 {
            return None;
        }
        CStr::from_ptr(found.dli_fname)
    };
    Some(OsStr::from_bytes(name.to_bytes()).into())
}

#[cfg(not(unix))]
pub fn file_of(_function: *const c_void) -> Option<PathBuf> {
    None
}
