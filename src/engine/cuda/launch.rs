//! Launching a kernel by name.

use std::collections::hash_map::Entry;
use std::ffi::{CString, c_void};
use std::ptr::{null_mut, without_provenance_mut};

use bytemuck::Pod;
use cudarc::driver::sys::{self, CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES};

use super::driver::driver;
use super::{Gpu, check};
use crate::Result;
use crate::engine::Tensor;

/// A kernel and the shape of one launch of it.
pub struct Launch {
    pub kernel: &'static str,
    pub blocks: (usize, usize),
    pub threads: usize,
    pub shared_bytes: usize,
}

impl Launch {
    /// Threads a block, unless the kernel says otherwise: `kBlock` in `kernels/common.cuh`.
    pub const BLOCK: usize = 256;

    /// The shared memory of a `BlockReducer`.
    pub const REDUCER_WORDS: usize = 128;
    /// The most shared memory that every card gives a block: an RTX 3090's 99 KiB.
    pub const MOST_SHARED_WORDS: usize = 99 * 256;

    /// `blocks` blocks of the usual size.
    pub fn blocks(kernel: &'static str, blocks: (usize, usize)) -> Self {
        Self { kernel, blocks, threads: Self::BLOCK, shared_bytes: 0 }
    }

    pub fn thread_per_item(kernel: &'static str, items: usize) -> Self {
        Self::blocks(kernel, (items.div_ceil(Self::BLOCK), 1))
    }

    pub fn warp_per_item(kernel: &'static str, items: usize) -> Self {
        Self::thread_per_item(kernel, items * 32)
    }

    /// A block a row, for `for_each_column<N>` with N = `per_thread`, with shared memory for a `BlockReducer`.
    pub fn along_rows(kernel: &'static str, (rows, cols): (usize, usize), per_thread: usize) -> Self {
        let threads = cols.div_ceil(per_thread).next_multiple_of(32).clamp(32, Self::BLOCK);
        Self { threads, ..Self::blocks(kernel, (rows, 1)).shared_words(Self::REDUCER_WORDS) }
    }

    /// With shared memory for this many 4-byte words.
    pub fn shared_words(self, words: usize) -> Self {
        Self { shared_bytes: 4 * words, ..self }
    }
}

/// A kernel's parameters, laid out as a C struct of them would be.
#[repr(C, align(16))]
pub struct Arguments {
    bytes: [u8; 512],
    len: usize,
}

impl Arguments {
    pub fn value<T: Pod>(&mut self, value: T) {
        let start = self.len.next_multiple_of(align_of::<T>());
        self.len = start + size_of::<T>();
        self.bytes[start..self.len].copy_from_slice(bytemuck::bytes_of(&value));
    }
}

/// A tensor is passed as a pointer, `None` as a null one, and `usize` and `bool` as `int`.
pub trait Argument {
    fn push(&self, arguments: &mut Arguments);
}

impl Argument for Tensor {
    fn push(&self, arguments: &mut Arguments) {
        arguments.value(self.address());
    }
}

impl Argument for Option<Tensor> {
    fn push(&self, arguments: &mut Arguments) {
        arguments.value(self.as_ref().map_or(0, Tensor::address));
    }
}

impl Argument for usize {
    fn push(&self, arguments: &mut Arguments) {
        arguments.value(i32::try_from(*self).expect("sizes passed to kernels fit an int"));
    }
}

impl Argument for bool {
    fn push(&self, arguments: &mut Arguments) {
        arguments.value(i32::from(*self));
    }
}

impl Argument for f32 {
    fn push(&self, arguments: &mut Arguments) {
        arguments.value(*self);
    }
}

pub(super) struct Function {
    handle: sys::CUfunction,
    shared_limit: usize,
}

impl Gpu {
    /// Queues a kernel. An empty grid does nothing.
    pub fn launch(&self, launch: Launch, arguments: &[&dyn Argument]) -> Result<()> {
        let Launch { kernel, blocks: (x, y), threads, shared_bytes } = launch;
        if x * y == 0 {
            return Ok(());
        }
        let stream = self.stream()?;
        let function = self.function(kernel, shared_bytes)?;
        let mut packed = Arguments { bytes: [0; 512], len: 0 };
        arguments.iter().for_each(|argument| argument.push(&mut packed));
        // CU_LAUNCH_PARAM_BUFFER_POINTER, CU_LAUNCH_PARAM_BUFFER_SIZE and CU_LAUNCH_PARAM_END.
        let mut extra: [*mut c_void; 5] = [
            without_provenance_mut(1),
            packed.bytes.as_mut_ptr().cast(),
            without_provenance_mut(2),
            (&raw mut packed.len).cast(),
            null_mut(),
        ];
        let [x, y, threads, shared] = [x, y, threads, shared_bytes].map(|size| size as u32);
        // SAFETY: the driver copies the parameters before it returns. That they suit the kernel is each
        // op's duty: it asserts its shapes, and the emulator's tests check sizes and bounds.
        let status = unsafe {
            (driver().cuLaunchKernel)(
                function,
                x,
                y,
                1,
                threads,
                1,
                1,
                shared,
                stream,
                null_mut(),
                extra.as_mut_ptr(),
            )
        };
        check(status, "launching a kernel").map_err(|error| crate::Error::Gpu(format!("{error} ({kernel})")))
    }

    fn function(&self, kernel: &'static str, shared_bytes: usize) -> Result<sys::CUfunction> {
        let mut functions = self.functions.borrow_mut();
        let function = match functions.entry(kernel) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => {
                let name = CString::new(kernel).expect("kernel names hold no NUL");
                let mut handle = null_mut();
                // SAFETY: the module is loaded, and the name is terminated.
                let status =
                    unsafe { (driver().cuModuleGetFunction)(&mut handle, self.module, name.as_ptr()) };
                check(status, &format!("looking up {kernel}"))?;
                // More than 48 KiB must be asked for.
                unknown.insert(Function { handle, shared_limit: 48 << 10 })
            }
        };
        if shared_bytes > function.shared_limit {
            // SAFETY: the handle came from the loaded module.
            let status = unsafe {
                (driver().cuFuncSetAttribute)(
                    function.handle,
                    CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                    shared_bytes as i32,
                )
            };
            check(status, &format!("giving {kernel} {shared_bytes} bytes of shared memory"))?;
            function.shared_limit = shared_bytes;
        }
        Ok(function.handle)
    }
}
