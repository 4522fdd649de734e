//! A GPU's two streams: the main one, and a side one for work that may overlap it.

use std::cell::Cell;
use std::ptr::null_mut;
use std::rc::Rc;

use cudarc::driver::sys::{self, CUevent_flags, CUevent_record_flags, CUstream_flags};

use super::{Gpu, check};
use crate::Result;

/// A CUDA event, made and destroyed while its GPU is current.
struct Event(sys::CUevent);

impl Event {
    fn new(flags: CUevent_flags) -> Result<Self> {
        let mut event = null_mut();
        // SAFETY: the pointer is to a live local.
        check(unsafe { sys::cuEventCreate(&mut event, flags as u32) }, "creating an event")
            .map(|()| Self(event))
    }

    fn record(&self, stream: sys::CUstream, flags: CUevent_record_flags) -> Result<()> {
        // SAFETY: the event and the stream are alive.
        check(unsafe { sys::cuEventRecordWithFlags(self.0, stream, flags as u32) }, "recording an event")
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the handle is destroyed once; the driver keeps what pending work still needs.
        unsafe { sys::cuEventDestroy_v2(self.0) };
    }
}

struct Stream {
    handle: sys::CUstream,
    reached: Event,
}

impl Stream {
    fn new(priority: i32) -> Result<Self> {
        let (reached, mut handle) = (Event::new(CUevent_flags::CU_EVENT_DISABLE_TIMING)?, null_mut());
        // SAFETY: the pointer is to a live local.
        let status = unsafe {
            sys::cuStreamCreateWithPriority(
                &mut handle,
                CUstream_flags::CU_STREAM_NON_BLOCKING as u32,
                priority,
            )
        };
        check(status, "creating a stream").map(|()| Self { handle, reached })
    }

    /// Later work here waits for all that `other` has been given so far.
    fn wait_for(&self, other: &Self) -> Result<()> {
        other.reached.record(other.handle, CUevent_record_flags::CU_EVENT_RECORD_DEFAULT)?;
        // SAFETY: the stream and the event are alive.
        check(unsafe { sys::cuStreamWaitEvent(self.handle, other.reached.0, 0) }, "ordering streams")
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: the handle is destroyed once; the driver lets its work finish.
        unsafe { sys::cuStreamDestroy_v2(self.handle) };
    }
}

pub struct Streams {
    main: Stream,
    side: Stream,
    on_side: Cell<bool>,
    /// Whether the side stream has work that the main one does not wait for.
    forked: Cell<bool>,
}

impl Streams {
    /// The main stream has the higher priority, so the side one gets only what it leaves idle.
    pub(super) fn new() -> Result<Self> {
        Ok(Self {
            main: Stream::new(-1)?,
            side: Stream::new(0)?,
            on_side: Cell::new(false),
            forked: Cell::new(false),
        })
    }

    pub(super) fn current(&self) -> sys::CUstream {
        if self.on_side.get() { self.side.handle } else { self.main.handle }
    }

    /// Queues `work` after everything so far, but beside what comes next. It must use no product, and no
    /// scratch memory that is given back before the next `rejoin`.
    pub fn aside(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        self.side.wait_for(&self.main)?;
        self.forked.set(true);
        self.on_side.set(true);
        let outcome = work();
        self.on_side.set(false);
        outcome
    }

    /// Makes what comes next wait for the work that was put aside.
    pub fn rejoin(&self) -> Result<()> {
        if self.forked.replace(false) { self.main.wait_for(&self.side) } else { Ok(()) }
    }
}

/// The time at which the GPU passes a point of the graph that is being captured.
pub struct Timestamp {
    event: Event,
    gpu: Rc<Gpu>,
}

impl Timestamp {
    pub fn record(gpu: &Rc<Gpu>) -> Result<Self> {
        let (stream, event) = (gpu.stream()?, Event::new(CUevent_flags::CU_EVENT_DEFAULT)?);
        event.record(stream, CUevent_record_flags::CU_EVENT_RECORD_EXTERNAL)?;
        Ok(Self { event, gpu: gpu.clone() })
    }

    /// Valid once the graph has run.
    pub fn seconds_since(&self, earlier: &Self) -> Result<f64> {
        self.gpu.streams()?;
        let mut milliseconds = 0.0;
        type ElapsedTime = unsafe extern "C" fn(*mut f32, sys::CUevent, sys::CUevent) -> sys::CUresult;
        // SAFETY: that is the function's signature, both events are alive, and the pointer is to a live local.
        let status = unsafe {
            // cudarc binds only the `_v2` form, which drivers before CUDA 12.8 lack.
            let elapsed = sys::culib().get::<ElapsedTime>("cuEventElapsedTime");
            elapsed.map_or(sys::CUresult::CUDA_ERROR_NOT_FOUND, |elapsed| {
                elapsed(&mut milliseconds, earlier.event.0, self.event.0)
            })
        };
        check(status, "reading a timer")?;
        Ok(f64::from(milliseconds) / 1e3)
    }
}
