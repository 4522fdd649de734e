//! The CUDA device: the driver API and cuBLASLt, both loaded at run time.

mod blas;
mod cublaslt;
mod discovery;
mod driver;
mod gpu;
mod graph;
mod launch;
mod library;
mod streams;

use cudarc::driver::sys::CUresult;

pub use blas::Product;
pub use discovery::{Build, Driver, GpuInfo};
pub use gpu::{Allocation, Gpu};
pub use graph::Graph;
pub use launch::{Argument, Arguments, Launch};
pub use streams::{Lane, Timestamp};

use crate::{Error, Result};

/// Turns a driver status into an error that says what was being done.
fn check(status: CUresult, doing: &str) -> Result<()> {
    match status {
        CUresult::CUDA_SUCCESS => Ok(()),
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => Err(Error::OutOfMemory(format!(" while {doing}"))),
        _ => Err(Error::Gpu(format!("the CUDA driver reported {status:?} while {doing}"))),
    }
}
