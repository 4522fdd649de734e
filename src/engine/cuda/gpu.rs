//! One GPU, with relata's kernels loaded, and its memory.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ptr::null_mut;
use std::rc::Rc;

use cudarc::driver::sys::{self, CUresult};

use super::blas::Blas;
use super::driver::driver;
use super::graph::exclude_captures;
use super::launch::Function;
use super::streams::Streams;
use super::{Build, Driver, GpuInfo, Launch, check};
use crate::engine::{DType, Tensor};
use crate::{Error, Result};

#[repr(C, align(16))]
struct Aligned<T: ?Sized>(T);

/// The fatbin from build.rs or, without nvcc, an empty C string, which a real driver refuses.
static KERNELS: &Aligned<[u8]> = &Aligned(*include_bytes!(concat!(env!("OUT_DIR"), "/kernels.fatbin")));

/// Work runs in the order of the calls, unless it is put [aside](Streams::aside).
pub struct Gpu {
    pub info: GpuInfo,
    context: sys::CUcontext,
    streams: Option<Streams>,
    pub(super) module: sys::CUmodule,
    pub(super) functions: RefCell<HashMap<&'static str, Function>>,
    pub(super) blas: Option<Blas>,
}

impl Gpu {
    pub fn open(ordinal: usize) -> Result<Self> {
        let found =
            Driver::find()?.ok_or_else(|| Error::Gpu("no NVIDIA driver was found (libcuda.so.1)".into()))?;
        let info = found.usable(ordinal)?;
        let doing = "opening the GPU";
        let mut context = null_mut();
        // Never released, as in the CUDA runtime: cuBLASLt keeps its kernels in the context until the process ends.
        // SAFETY: the handle came from the driver, and the pointer is to a live local.
        check(unsafe { (driver().cuDevicePrimaryCtxRetain)(&mut context, info.handle) }, doing)?;
        let mut gpu = Self {
            info,
            context,
            streams: None,
            module: null_mut(),
            functions: RefCell::default(),
            blas: None,
        };
        // Declared after `gpu`, whose drop takes the same lock.
        let _alone = exclude_captures();
        gpu.select()?;
        // SAFETY: the context is current, and `KERNELS` is a whole fatbin or a terminated string.
        let loaded = unsafe { (driver().cuModuleLoadData)(&mut gpu.module, KERNELS.0.as_ptr().cast()) };
        if !matches!(loaded, CUresult::CUDA_SUCCESS | CUresult::CUDA_ERROR_OUT_OF_MEMORY) {
            return Err(gpu.info.unusable(&refusal(&found, &gpu.info, loaded)));
        }
        check(loaded, doing)?;
        gpu.streams = Some(Streams::new()?);
        gpu.blas = Some(Blas::new()?);
        Ok(gpu)
    }

    /// Makes this GPU the thread's current one: a thread may use several.
    fn select(&self) -> Result<()> {
        // SAFETY: the context is never released.
        check(unsafe { (driver().cuCtxSetCurrent)(self.context) }, "selecting the GPU")
    }

    /// The streams, with this GPU selected.
    pub fn streams(&self) -> Result<&Streams> {
        self.select()?;
        self.streams.as_ref().ok_or_else(|| Error::Gpu("the GPU did not open".into()))
    }

    /// The stream that work goes to, with this GPU selected.
    pub(super) fn stream(&self) -> Result<sys::CUstream> {
        self.streams().map(Streams::current)
    }

    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream lives as long as `self`.
        check(unsafe { (driver().cuStreamSynchronize)(self.stream()?) }, "running kernels")
    }

    pub fn free_memory(&self) -> Result<usize> {
        self.select().and_then(|()| memory_info()).map(|[free, _]| free)
    }

    pub fn upload(&self, to: &Tensor, bytes: &[u8]) -> Result<()> {
        assert_eq!(to.bytes(), bytes.len());
        // SAFETY: both sides have this length. The driver has read pageable memory, which `bytes` is,
        // by the time that the call returns.
        let status = unsafe {
            (driver().cuMemcpyHtoDAsync_v2)(to.address(), bytes.as_ptr().cast(), bytes.len(), self.stream()?)
        };
        check(status, "copying to the GPU")
    }

    pub fn download(&self, bytes: &mut [u8], from: &Tensor) -> Result<()> {
        assert_eq!(from.bytes(), bytes.len());
        // SAFETY: both sides have this length, and the copy is over before `bytes` is given back.
        let status = unsafe {
            (driver().cuMemcpyDtoHAsync_v2)(
                bytes.as_mut_ptr().cast(),
                from.address(),
                bytes.len(),
                self.stream()?,
            )
        };
        check(status, "copying from the GPU")?;
        self.synchronize()
    }

    pub fn copy(&self, to: &Tensor, from: &Tensor) -> Result<()> {
        assert_eq!(to.bytes(), from.bytes());
        // A kernel is faster than the driver's copy, which reaches only two thirds of an H200's bandwidth.
        if (to.address() | from.address() | to.bytes() as u64).is_multiple_of(16) {
            let pieces = to.bytes() / 16;
            return self
                .launch(Launch::thread_per_item("copy_pieces", pieces.div_ceil(2)), &[to, from, &pieces]);
        }
        // SAFETY: both tensors have this length.
        let status = unsafe {
            (driver().cuMemcpyDtoDAsync_v2)(to.address(), from.address(), to.bytes(), self.stream()?)
        };
        check(status, "copying on the GPU")
    }

    /// Sets every element to `bits`, or for bf16 to their upper half.
    pub fn fill(&self, tensor: &Tensor, bits: u32) -> Result<()> {
        if tensor.count() == 0 {
            return Ok(());
        }
        // SAFETY: the tensor has this many elements of the size that each call writes.
        let status = unsafe {
            match tensor.dtype() {
                DType::Bf16 => (driver().cuMemsetD16Async)(
                    tensor.address(),
                    (bits >> 16) as u16,
                    tensor.count(),
                    self.stream()?,
                ),
                _ => (driver().cuMemsetD32Async)(tensor.address(), bits, tensor.count(), self.stream()?),
            }
        };
        check(status, "filling memory")
    }
}

/// Why the driver would not load the kernels.
fn refusal(driver: &Driver, gpu: &GpuInfo, status: CUresult) -> String {
    let Some(Build { nvcc, targets }) = Build::current() else {
        return format!("relata was built without kernels: {}", Build::why_absent().unwrap_or_default());
    };
    let (major, minor) = driver.cuda;
    format!(
        "its driver (CUDA {major}.{minor}) refused kernels from nvcc {nvcc}, which were built for {targets} \
         ({status:?}); update the driver, rebuild with an nvcc no newer than the driver that knows sm_{}{}",
        gpu.capability.0, gpu.capability.1
    )
}

impl Drop for Gpu {
    fn drop(&mut self) {
        // A failure here has already been reported by the call that caused it.
        let _ = self.synchronize();
        let _alone = exclude_captures();
        self.blas = None;
        self.streams = None;
        if !self.module.is_null() {
            // SAFETY: it is unloaded once, after all work, and allocations and graphs keep `self` alive.
            unsafe { (driver().cuModuleUnload)(self.module) };
        }
    }
}

/// GPU memory, freed on drop.
pub struct Allocation {
    pub address: u64,
    gpu: Rc<Gpu>,
}

impl Allocation {
    pub fn new(gpu: &Rc<Gpu>, bytes: usize) -> Result<Self> {
        gpu.select()?;
        Ok(Self { address: allocate(bytes)?, gpu: gpu.clone() })
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let _ = self.gpu.synchronize();
        let _alone = exclude_captures();
        // SAFETY: the address is this allocation's own, and the work that used it is over.
        unsafe { (driver().cuMemFree_v2)(self.address) };
    }
}

/// Bytes free, and in all, on the current GPU.
fn memory_info() -> Result<[usize; 2]> {
    let mut free = 0;
    let mut total = 0;
    // SAFETY: both pointers are to live locals.
    check(unsafe { (driver().cuMemGetInfo_v2)(&mut free, &mut total) }, "measuring memory")
        .map(|()| [free, total])
}

/// Allocates in the current context.
pub(super) fn allocate(bytes: usize) -> Result<u64> {
    let mut address = 0;
    // SAFETY: the pointer is to a live local.
    let status = unsafe { (driver().cuMemAlloc_v2)(&mut address, bytes.max(1)) };
    if status == CUresult::CUDA_ERROR_OUT_OF_MEMORY {
        let [free, total] = memory_info()?;
        let [bytes, free, total] = [bytes, free, total].map(|bytes| bytes.div_ceil(1 << 20));
        return Err(Error::OutOfMemory(format!(
            ": {bytes} MiB more were needed, with {free} of {total} MiB free"
        )));
    }
    check(status, "allocating memory").map(|()| address)
}
