//! The driver's library, and the functions of it that relata calls.

use std::ffi::{c_char, c_int, c_uint, c_ulonglong, c_ushort, c_void};
use std::path::PathBuf;
use std::sync::LazyLock;

use cudarc::driver::sys::{
    CUcontext, CUdevice, CUdevice_attribute, CUdeviceptr, CUevent, CUfunction, CUfunction_attribute, CUgraph,
    CUgraphExec, CUmodule, CUresult, CUstream, CUstreamCaptureMode,
};

use super::library::{folders_in, functions};

/// The toolkit's stub for linking is `libcuda.so`. Only the driver installs this name.
const FILE: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };

/// Where Linux distributions, WSL and NVIDIA's containers keep it.
const FOLDERS: [&str; 6] = [
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib/aarch64-linux-gnu",
    "/usr/lib64",
    "/usr/lib",
    "/usr/lib/wsl/lib",
    "/usr/local/nvidia/lib64",
];

functions!(Functions {
    fn cuCtxSetCurrent(CUcontext) -> CUresult;
    fn cuDeviceGet(*mut CUdevice, c_int) -> CUresult;
    fn cuDeviceGetAttribute(*mut c_int, CUdevice_attribute, CUdevice) -> CUresult;
    fn cuDeviceGetCount(*mut c_int) -> CUresult;
    fn cuDeviceGetName(*mut c_char, c_int, CUdevice) -> CUresult;
    fn cuDevicePrimaryCtxRetain(*mut CUcontext, CUdevice) -> CUresult;
    fn cuDeviceTotalMem_v2(*mut usize, CUdevice) -> CUresult;
    fn cuDriverGetVersion(*mut c_int) -> CUresult;
    fn cuEventCreate(*mut CUevent, c_uint) -> CUresult;
    fn cuEventDestroy_v2(CUevent) -> CUresult;
    fn cuEventElapsedTime(*mut f32, CUevent, CUevent) -> CUresult;
    fn cuEventRecordWithFlags(CUevent, CUstream, c_uint) -> CUresult;
    fn cuFuncSetAttribute(CUfunction, CUfunction_attribute, c_int) -> CUresult;
    fn cuGraphDestroy(CUgraph) -> CUresult;
    fn cuGraphExecDestroy(CUgraphExec) -> CUresult;
    fn cuGraphInstantiateWithFlags(*mut CUgraphExec, CUgraph, c_ulonglong) -> CUresult;
    fn cuGraphLaunch(CUgraphExec, CUstream) -> CUresult;
    fn cuInit(c_uint) -> CUresult;
    fn cuLaunchKernel(CUfunction, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, CUstream, *mut *mut c_void, *mut *mut c_void) -> CUresult;
    fn cuMemAlloc_v2(*mut CUdeviceptr, usize) -> CUresult;
    fn cuMemFree_v2(CUdeviceptr) -> CUresult;
    fn cuMemGetInfo_v2(*mut usize, *mut usize) -> CUresult;
    fn cuMemcpyDtoDAsync_v2(CUdeviceptr, CUdeviceptr, usize, CUstream) -> CUresult;
    fn cuMemcpyDtoHAsync_v2(*mut c_void, CUdeviceptr, usize, CUstream) -> CUresult;
    fn cuMemcpyHtoDAsync_v2(CUdeviceptr, *const c_void, usize, CUstream) -> CUresult;
    fn cuMemsetD16Async(CUdeviceptr, c_ushort, usize, CUstream) -> CUresult;
    fn cuMemsetD32Async(CUdeviceptr, c_uint, usize, CUstream) -> CUresult;
    fn cuModuleGetFunction(*mut CUfunction, CUmodule, *const c_char) -> CUresult;
    fn cuModuleLoadData(*mut CUmodule, *const c_void) -> CUresult;
    fn cuModuleUnload(CUmodule) -> CUresult;
    fn cuStreamBeginCapture_v2(CUstream, CUstreamCaptureMode) -> CUresult;
    fn cuStreamCreateWithPriority(*mut CUstream, c_uint, c_int) -> CUresult;
    fn cuStreamDestroy_v2(CUstream) -> CUresult;
    fn cuStreamEndCapture(CUstream, *mut CUgraph) -> CUresult;
    fn cuStreamSynchronize(CUstream) -> CUresult;
    fn cuStreamWaitEvent(CUstream, CUevent, c_uint) -> CUresult;
});

/// `None` if no driver is installed, and an error for a driver that lacks a function.
pub static LOADED: LazyLock<Result<Option<Functions>, String>> = LazyLock::new(|| {
    // Some containers give the stub the driver's name too, so the search goes on past it.
    let folders = folders_in("LD_LIBRARY_PATH").into_iter().chain(FOLDERS.map(PathBuf::from));
    let mut outcome = Ok(None);
    for file in [PathBuf::from(FILE)].into_iter().chain(folders.map(|folder| folder.join(FILE))) {
        // SAFETY: a file of this name is the driver or its stub.
        match unsafe { Functions::load(&file) } {
            Ok(functions) if functions.is_stub() => {}
            Ok(functions) => return Ok(Some(functions)),
            Err(libloading::Error::DlSym { source }) => outcome = Err(source.to_string()),
            Err(_) => {}
        }
    }
    outcome
});

impl Functions {
    fn is_stub(&self) -> bool {
        // SAFETY: the function may be called at any time, and any number of times.
        unsafe { (self.cuInit)(0) == CUresult::CUDA_ERROR_STUB_LIBRARY }
    }
}

/// The functions, for callers that have [found](super::Driver::find) a driver.
pub fn driver() -> &'static Functions {
    LOADED.as_ref().ok().and_then(Option::as_ref).expect("a driver was found")
}
