//! What this binary was built with, and what the machine offers.

use std::ffi::CStr;

use cudarc::cublaslt;
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};

use super::check;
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
    /// `None` if the build found no nvcc.
    pub fn current() -> Option<Self> {
        Some(Self { nvcc: option_env!("RELATA_NVCC_RELEASE")?, targets: option_env!("RELATA_TARGETS")? })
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
        // SAFETY: loading NVIDIA's library runs only its initialisers. No other call is made unless it
        // loads, and every pointer passed is to a live local.
        unsafe {
            if !sys::is_culib_present() {
                return Ok(None);
            }
            let (mut version, mut count) = (0, 0);
            match sys::cuInit(0) {
                // The toolkit's stand-in for linking, on a machine with no driver.
                CUresult::CUDA_ERROR_STUB_LIBRARY => return Ok(None),
                CUresult::CUDA_ERROR_NO_DEVICE => {}
                status => {
                    check(status, "starting; see that nvidia-smi works, or use --device cpu")?;
                    check(sys::cuDeviceGetCount(&mut count), "counting GPUs")?;
                }
            }
            check(sys::cuDriverGetVersion(&mut version), "giving its version")?;
            let gpus = (0..count).map(GpuInfo::query).collect::<Result<_>>()?;
            Ok(Some(Self { cuda: (version / 1000, version % 1000 / 10), gpus }))
        }
    }

    /// The version of the cuBLASLt on the library path, as major and minor.
    pub fn cublaslt() -> Option<(usize, usize)> {
        // SAFETY: the function takes no arguments, and is called only if its library loads.
        let version =
            unsafe { cublaslt::sys::is_culib_present().then(|| cublaslt::sys::cublasLtGetVersion()) }?;
        Some((version / 10_000, version % 10_000 / 100))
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
        } else {
            let found = match Self::cublaslt() {
                Some((major, _)) if (12..=self.cuda.0 as usize).contains(&major) => return Ok(gpu.clone()),
                Some((major, _)) => format!("the first cuBLASLt on the library path is for CUDA {major}"),
                None => "cuBLASLt was not found".into(),
            };
            Err(gpu.unusable(&format!(
                "{found}; put the folder of libcublasLt.so.{} first in LD_LIBRARY_PATH",
                self.cuda.0
            )))
        }
    }
}

impl GpuInfo {
    fn query(ordinal: i32) -> Result<Self> {
        let doing = "describing a GPU";
        let (mut handle, mut major, mut minor, mut memory, mut name) = (0, 0, 0, 0, [0u8; 256]);
        // SAFETY: the driver has started, every pointer is to a live local, and `name` is as long as stated.
        unsafe {
            check(sys::cuDeviceGet(&mut handle, ordinal), doing)?;
            check(sys::cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32, handle), doing)?;
            check(sys::cuDeviceTotalMem_v2(&mut memory, handle), doing)?;
            for (value, attribute) in [
                (&mut major, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
                (&mut minor, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
            ] {
                check(sys::cuDeviceGetAttribute(value, attribute, handle), doing)?;
            }
        }
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self { ordinal: ordinal as usize, name, capability: (major, minor), memory, handle })
    }

    pub(super) fn unusable(&self, reason: &str) -> Error {
        Error::Gpu(format!(
            "cuda:{} ({}) cannot be used: {reason}, or use --device cpu",
            self.ordinal, self.name
        ))
    }
}
