//! Where the time of a training step goes, by op.

use std::collections::BTreeMap;
use std::time::Instant;

use super::Device;
use super::cuda::Timestamp;
use crate::Result;

/// The time that ops took over some training steps.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    /// The steps measured.
    pub steps: usize,
    /// By op, the seconds spent in all in the forward and in the backward pass.
    pub seconds: BTreeMap<&'static str, [f64; 2]>,
}

#[derive(Clone, Copy)]
pub(super) enum Pass {
    Forward,
    Backward,
}

enum Moment {
    Host(Instant),
    Gpu(Timestamp),
}

#[derive(Default)]
pub(super) struct Profiler {
    /// `Some` while profiling is on.
    profile: Option<Profile>,
    /// `Some` during a measured step. An op lasts until the next mark.
    marks: Option<Vec<(&'static str, Pass, Moment)>>,
}

impl Device {
    /// Starts measuring training steps. They get slower: each is waited for, and Adam overlaps nothing.
    pub fn start_profile(&self) {
        self.profiler.borrow_mut().profile = Some(Profile::default());
    }

    /// Stops measuring, and returns what was measured since [`start_profile`](Self::start_profile).
    pub fn take_profile(&self) -> Option<Profile> {
        self.profiler.take().profile
    }

    pub(super) fn is_profiling(&self) -> bool {
        self.profiler.borrow().profile.is_some()
    }

    /// Notes that an op begins, if a step is being measured.
    pub(super) fn mark(&self, op: &'static str, pass: Pass) -> Result<()> {
        if let Some(marks) = &mut self.profiler.borrow_mut().marks {
            let moment = self
                .gpu()
                .map_or(Ok(Moment::Host(Instant::now())), |gpu| Timestamp::record(gpu).map(Moment::Gpu));
            marks.push((op, pass, moment?));
        }
        Ok(())
    }

    /// Adds a step to the profile. The step must end with a mark, and be over when `step` returns.
    pub(super) fn measure(&self, step: impl FnOnce() -> Result<()>) -> Result<()> {
        self.profiler.borrow_mut().marks = Some(Vec::new());
        let outcome = step();
        let Profiler { profile, marks } = &mut *self.profiler.borrow_mut();
        let marks = marks.take().unwrap_or_default();
        let profile = profile.get_or_insert_default();
        outcome?;
        for [(op, pass, start), (.., end)] in marks.array_windows() {
            profile.seconds.entry(op).or_default()[*pass as usize] += match (start, end) {
                (Moment::Host(start), Moment::Host(end)) => (*end - *start).as_secs_f64(),
                (Moment::Gpu(start), Moment::Gpu(end)) => end.seconds_since(start)?,
                _ => unreachable!("a step runs on one device"),
            };
        }
        profile.steps += 1;
        Ok(())
    }
}
