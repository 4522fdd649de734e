//! What this binary was built with, and what the machine offers.

use std::ffi::CStr;
use std::path::Path;

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};

use super::driver::{self, driver};
use super::{check, cublaslt};
use crate::{Error, Result};

/// The kernels inside this binary.
#[derive(Clone, Copy, Debug)]
pub struct Build {
    /// The release of nvcc that compiled them.
    pub nvcc: &'static str,
    /// The architectures that they were compiled for.
    pub targets: &'static str,
}

impl Build {
    /// `None` if the build has none.
    pub fn current() -> Option<Self> {
        Some(Self { nvcc: option_env!("RELATA_NVCC_RELEASE")?, targets: option_env!("RELATA_TARGETS")? })
    }

    /// Why the build has no kernels, and what to do about it. `None` if it has them.
    pub fn why_absent() -> Option<&'static str> {
        option_env!("RELATA_WHY_NO_KERNELS")
    }
}

/// The NVIDIA driver and the GPUs that it shows.
#[derive(Clone, Debug)]
pub struct Driver {
    /// The newest CUDA release that it supports, as major and minor.
    pub cuda: (i32, i32),
    /// The visible GPUs.
    pub gpus: Vec<GpuInfo>,
}

/// One GPU.
#[derive(Clone, Debug)]
pub struct GpuInfo {
    /// The N of `cuda:N`.
    pub ordinal: usize,
    /// The product name.
    pub name: String,
    /// The compute capability, as major and minor.
    pub capability: (i32, i32),
    /// Its memory in bytes.
    pub memory: usize,
    pub(super) handle: sys::CUdevice,
}

impl Driver {
    /// `None` if no driver is installed; an error if one is, and does not work.
    pub fn find() -> Result<Option<Self>> {
        match &*driver::LOADED {
            Ok(Some(_)) => {}
            Ok(None) => return Ok(None),
            Err(missing) => {
                return Err(Error::Gpu(format!(
                    "the NVIDIA driver is older than CUDA 12 ({missing}); update it, or use --device cpu"
                )));
            }
        }
        // SAFETY: every pointer is to a live local.
        unsafe {
            let mut version = 0;
            let mut count = 0;
            match (driver().cuInit)(0) {
                CUresult::CUDA_ERROR_NO_DEVICE => {}
                status => {
                    check(status, "starting; see that nvidia-smi works, or use --device cpu")?;
                    check((driver().cuDeviceGetCount)(&mut count), "counting GPUs")?;
                }
            }
            check((driver().cuDriverGetVersion)(&mut version), "giving its version")?;
            let gpus = (0..count).map(GpuInfo::query).collect::<Result<_>>()?;
            Ok(Some(Self { cuda: (version / 1000, version % 1000 / 10), gpus }))
        }
    }

    /// The version of the cuBLASLt that suits the driver, as major and minor.
    pub fn cublaslt() -> Option<(usize, usize)> {
        let get_version = cublaslt::FOUND.as_ref()?.functions.cublasLtGetVersion;
        // SAFETY: the function takes no arguments, and needs no GPU.
        let version = unsafe { get_version() };
        Some((version / 10_000, version % 10_000 / 100))
    }

    /// The file that it was loaded from.
    pub fn cublaslt_file() -> Option<&'static Path> {
        Some(&cublaslt::FOUND.as_ref()?.file)
    }

    /// The GPU with this number, if nothing that can be seen beforehand rules it out.
    pub(super) fn usable(&self, ordinal: usize) -> Result<GpuInfo> {
        let Some(gpu) = self.gpus.get(ordinal) else {
            return Err(Error::Gpu(format!(
                "there is no cuda:{ordinal}: the driver shows {} GPUs",
                self.gpus.len()
            )));
        };
        let (major, minor) = gpu.capability;
        if major < 8 {
            Err(gpu.unusable(&format!("it is sm_{major}{minor}, and bf16 tensor cores need sm_80 or newer")))
        } else if self.cuda.0 < 12 {
            Err(gpu.unusable("its driver is older than CUDA 12; update the driver"))
        } else if cublaslt::FOUND.is_none() {
            Err(gpu.unusable(&format!(
                "{} was not found; activate an environment that has PyTorch for CUDA {}, or name a CUDA toolkit \
                 of that release in CUDA_HOME",
                cublaslt::suitable_files(self).join(" or "),
                self.cuda.0
            )))
        } else {
            Ok(gpu.clone())
        }
    }
}

impl GpuInfo {
    fn query(ordinal: i32) -> Result<Self> {
        let doing = "describing a GPU";
        let mut handle = 0;
        let mut major = 0;
        let mut minor = 0;
        let mut memory = 0;
        let mut name = [0u8; 256];
        // SAFETY: the driver has started, every pointer is to a live local, and `name` is as long as stated.
        unsafe {
            check((driver().cuDeviceGet)(&mut handle, ordinal), doing)?;
            check((driver().cuDeviceGetName)(name.as_mut_ptr().cast(), name.len() as i32, handle), doing)?;
            check((driver().cuDeviceTotalMem_v2)(&mut memory, handle), doing)?;
            for (value, attribute) in [
                (&mut major, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
                (&mut minor, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
            ] {
                check((driver().cuDeviceGetAttribute)(value, attribute, handle), doing)?;
            }
        }
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self { ordinal: ordinal as usize, name, capability: (major, minor), memory, handle })
    }

    /// Data-centre cards multiply bf16 over ten times as fast as f32. On the others it is two to four times.
    pub(in crate::engine) fn has_fast_tensor_cores(&self) -> bool {
        matches!(self.capability, (8, 0) | (9 | 10, _))
    }

    pub(super) fn unusable(&self, reason: &str) -> Error {
        Error::Gpu(format!(
            "cuda:{} ({}) cannot be used: {reason}, or use --device cpu",
            self.ordinal, self.name
        ))
    }
}
