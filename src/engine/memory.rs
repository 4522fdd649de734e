//! Raw memory on either device, and the pool that lets a step run without allocating.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::path::Path;
use std::rc::Rc;

use memmap2::{Mmap, MmapMut};

use super::Device;
use super::cuda::Allocation;
use crate::error::InFile;
use crate::{Error, Result};

pub(super) enum Memory {
    /// Mapped, so that it starts on a cache line and can lie in huge pages.
    Host(RefCell<MmapMut>),
    Gpu(Allocation),
}

impl Memory {
    fn new(device: &Device, bytes: usize) -> Result<Self> {
        if let Some(gpu) = device.gpu() {
            return Allocation::new(gpu, bytes).map(Self::Gpu);
        }
        let map = MmapMut::map_anon(bytes).map_err(|error| {
            Error::Model(format!("{} MiB more memory could not be had: {error}", bytes >> 20))
        })?;
        // Only advice: a kernel without huge pages refuses it.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        Ok(Self::Host(RefCell::new(map)))
    }
}

/// Idle memory by size. Repeating a sequence of requests never allocates the second time.
#[derive(Default)]
pub(super) struct Pool(RefCell<HashMap<usize, Vec<Rc<Memory>>>>);

impl Pool {
    pub fn clear(&self) {
        self.0.take();
    }
}

/// Memory that goes back to its pool, if it has one, when the last tensor on it is dropped.
pub(super) struct Buffer {
    pub memory: Rc<Memory>,
    pub device: Device,
    loan: Option<(Rc<Pool>, usize)>,
}

impl Buffer {
    pub fn owned(device: &Device, bytes: usize) -> Result<Self> {
        Ok(Self { memory: Rc::new(Memory::new(device, bytes)?), device: device.clone(), loan: None })
    }

    pub fn borrowed(device: &Device, pool: &Rc<Pool>, bytes: usize) -> Result<Self> {
        // Powers of two let nearby shapes share memory. Small GPU buffers stay exact, so that a
        // memory checker sees an overrun in a test.
        let exact = device.is_gpu() && bytes <= 128 << 10;
        let size = if exact { bytes } else { bytes.next_power_of_two() };
        let idle = pool.0.borrow_mut().get_mut(&size).and_then(Vec::pop);
        let memory = idle.map_or_else(|| Memory::new(device, size).map(Rc::new), Ok)?;
        Ok(Self { memory, device: device.clone(), loan: Some((pool.clone(), size)) })
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some((pool, size)) = &self.loan {
            pool.0.borrow_mut().entry(*size).or_default().push(self.memory.clone());
        }
    }
}

/// Maps a file of weights read-only.
pub(crate) fn map_file(path: &Path) -> Result<Mmap> {
    let file = File::open(path).in_file(path)?;
    // SAFETY: the file must not change while it is mapped. Checkpoints are replaced by renaming, not
    // rewritten in place, and the map lives only while a model loads.
    unsafe { Mmap::map(&file) }.in_file(path)
}
