//! A GPU's streams: the main one, and one for each kind of work that may overlap it.

use std::cell::Cell;
use std::ptr::null_mut;
use std::rc::Rc;

use cudarc::driver::sys::{self, CUevent_flags, CUevent_record_flags, CUstream_flags};

use super::driver::driver;
use super::{Gpu, check};
use crate::Result;

/// What a stream carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lane {
    /// All that the next op needs.
    Main,
    /// An adapter's narrow product, beside its layer's own.
    Adapter,
    /// The gradients of weights, which only the optimiser needs.
    Gradients,
    /// The optimiser.
    Update,
}

impl Lane {
    /// A lower number goes first, so each lane gets what those before it leave idle.
    fn priority(self) -> i32 {
        self as i32 - Self::Update as i32
    }
}

/// A CUDA event, made and destroyed while its GPU is current.
struct Event(sys::CUevent);

impl Event {
    fn new(flags: CUevent_flags) -> Result<Self> {
        let mut event = null_mut();
        // SAFETY: the pointer is to a live local.
        check(unsafe { (driver().cuEventCreate)(&mut event, flags as u32) }, "creating an event")?;
        Ok(Self(event))
    }

    fn record(&self, stream: sys::CUstream, flags: CUevent_record_flags) -> Result<()> {
        // SAFETY: the event and the stream are alive.
        check(
            unsafe { (driver().cuEventRecordWithFlags)(self.0, stream, flags as u32) },
            "recording an event",
        )
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the handle is destroyed once; the driver keeps what pending work still needs.
        unsafe { (driver().cuEventDestroy_v2)(self.0) };
    }
}

struct Stream {
    handle: sys::CUstream,
    reached: Event,
    /// Whether it has work that the main stream does not wait for.
    forked: Cell<bool>,
}

impl Stream {
    fn new(lane: Lane) -> Result<Self> {
        let reached = Event::new(CUevent_flags::CU_EVENT_DISABLE_TIMING)?;
        let flags = CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        let mut handle = null_mut();
        // SAFETY: the pointer is to a live local.
        let status = unsafe { (driver().cuStreamCreateWithPriority)(&mut handle, flags, lane.priority()) };
        check(status, "creating a stream")?;
        Ok(Self { handle, reached, forked: Cell::new(false) })
    }

    /// Later work here waits for all that `other` has been given so far.
    fn wait_for(&self, other: &Self) -> Result<()> {
        other.reached.record(other.handle, CUevent_record_flags::CU_EVENT_RECORD_DEFAULT)?;
        // SAFETY: the stream and the event are alive.
        check(unsafe { (driver().cuStreamWaitEvent)(self.handle, other.reached.0, 0) }, "ordering streams")
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: the handle is destroyed once; the driver lets its work finish.
        unsafe { (driver().cuStreamDestroy_v2)(self.handle) };
    }
}

pub struct Streams {
    by_lane: [Stream; 4],
    lane: Cell<Lane>,
}

impl Streams {
    pub(super) fn new() -> Result<Self> {
        let [main, adapter, gradients, update] =
            [Lane::Main, Lane::Adapter, Lane::Gradients, Lane::Update].map(Stream::new);
        Ok(Self { by_lane: [main?, adapter?, gradients?, update?], lane: Cell::new(Lane::Main) })
    }

    pub(super) fn lane(&self) -> Lane {
        self.lane.get()
    }

    pub(super) fn current(&self) -> sys::CUstream {
        self.by_lane[self.lane() as usize].handle
    }

    /// Queues `work` on `lane`, after everything so far on the lanes before it, and beside what comes next. The
    /// memory that it uses must not be given back, nor its inputs overwritten, before the lane is joined.
    pub fn aside(&self, lane: Lane, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let stream = &self.by_lane[lane as usize];
        stream.wait_for(&self.by_lane[Lane::Main as usize])?;
        for earlier in self.by_lane[..lane as usize].iter().filter(|earlier| earlier.forked.get()) {
            stream.wait_for(earlier)?;
        }
        stream.forked.set(true);
        let before = self.lane.replace(lane);
        let outcome = work();
        self.lane.set(before);
        outcome
    }

    /// Makes what comes next on the main stream wait for `lane`.
    pub fn join(&self, lane: Lane) -> Result<()> {
        let stream = &self.by_lane[lane as usize];
        if stream.forked.replace(false) {
            self.by_lane[Lane::Main as usize].wait_for(stream)?;
        }
        Ok(())
    }
}

/// The time at which the GPU passes a point of the graph that is being captured.
pub struct Timestamp {
    event: Event,
    gpu: Rc<Gpu>,
}

impl Timestamp {
    pub fn record(gpu: &Rc<Gpu>) -> Result<Self> {
        let stream = gpu.stream()?;
        let event = Event::new(CUevent_flags::CU_EVENT_DEFAULT)?;
        event.record(stream, CUevent_record_flags::CU_EVENT_RECORD_EXTERNAL)?;
        Ok(Self { event, gpu: gpu.clone() })
    }

    /// Valid once the graph has run.
    pub fn seconds_since(&self, earlier: &Self) -> Result<f64> {
        self.gpu.streams()?;
        let mut milliseconds = 0.0;
        // SAFETY: both events are alive, and the pointer is to a live local.
        let status =
            unsafe { (driver().cuEventElapsedTime)(&mut milliseconds, earlier.event.0, self.event.0) };
        check(status, "reading a timer")?;
        Ok(f64::from(milliseconds) / 1e3)
    }
}
