//! Capturing and launching CUDA graphs.

use std::ptr::null_mut;
use std::rc::Rc;
use std::sync::{Mutex, MutexGuard, PoisonError};

use cudarc::driver::sys::{self, CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL};

use super::driver::driver;
use super::{Gpu, check};
use crate::Result;

const KEEP_STREAM_PRIORITIES: u64 =
    sys::CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY.0 as u64;

/// Held during a capture, and during calls that may wait for the whole device, such as freeing memory. Such a
/// wait would spoil another thread's capture.
pub(super) fn exclude_captures() -> MutexGuard<'static, ()> {
    static LOCK: Mutex<()> = Mutex::new(());
    LOCK.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct Graph {
    executable: sys::CUgraphExec,
    gpu: Rc<Gpu>,
}

impl Graph {
    /// Records what `work` queues, without running it. The driver refuses any allocation or wait meanwhile.
    pub fn capture(gpu: &Rc<Gpu>, work: impl FnOnce() -> Result<()>) -> Result<Self> {
        let doing = "capturing a graph";
        let stream = gpu.stream()?;
        let _alone = exclude_captures();
        let mut graph = null_mut();
        let mut executable = null_mut();
        // SAFETY: the stream lives as long as `gpu`.
        let begun =
            unsafe { (driver().cuStreamBeginCapture_v2)(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL) };
        check(begun, doing)?;
        let queued = work();
        // SAFETY: the capture ends whether or not `work` failed. The graph is instantiated only if it
        // is whole, and the executable does not refer to it.
        unsafe {
            let ended = check((driver().cuStreamEndCapture)(stream, &mut graph), doing);
            let made = queued.and(ended).and_then(|()| {
                check(
                    (driver().cuGraphInstantiateWithFlags)(&mut executable, graph, KEEP_STREAM_PRIORITIES),
                    doing,
                )
            });
            if !graph.is_null() {
                (driver().cuGraphDestroy)(graph);
            }
            made.map(|()| Self { executable, gpu: gpu.clone() })
        }
    }

    pub fn launch(&self) -> Result<()> {
        // SAFETY: `Replay`, the only owner of graphs, keeps alive all the memory that they address.
        check(unsafe { (driver().cuGraphLaunch)(self.executable, self.gpu.stream()?) }, "launching a graph")
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        let _ = self.gpu.stream();
        // SAFETY: the handle is destroyed once; the driver lets launches in flight finish.
        unsafe { (driver().cuGraphExecDestroy)(self.executable) };
    }
}
