//! Dense products through cuBLASLt, planned once a shape.
//!
//! cuBLASLt is column-major. A row-major matrix is its own transpose there, so `C = A · B` is asked
//! for as `Cᵀ = Bᵀ · Aᵀ`: the operands swap places and nothing moves.

use std::cell::RefCell;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::c_void;
use std::ptr::null_mut;

use cudarc::cublaslt::sys::{
    self, cublasLtMatmulDescAttributes_t as Attribute, cublasLtMatmulPreferenceAttributes_t as Preference,
    cublasStatus_t as Status,
};

use super::cublaslt::cublaslt;
use super::driver::driver;
use super::gpu::allocate;
use super::{Gpu, Lane};
use crate::engine::{DType, Tensor};
use crate::{Error, Result};

/// What NVIDIA recommends for Hopper; older cards use less of it.
const WORKSPACE_BYTES: usize = 32 << 20;

/// `out = op(a) · op(b) + bias + onto`, where `onto` may be the very reference `out`. Each flag says whether op
/// transposes.
pub struct Product<'a> {
    pub out: &'a Tensor,
    pub a: (&'a Tensor, bool),
    pub b: (&'a Tensor, bool),
    pub bias: Option<&'a Tensor>,
    pub onto: Option<&'a Tensor>,
}

#[derive(PartialEq, Eq, Hash)]
struct Key {
    /// Shape and type of cuBLASLt's first operand, its second, and the result.
    matrices: [((usize, usize), DType); 3],
    transposed: [bool; 2],
    bias: bool,
    alignment: u32,
}

/// Owns a cuBLASLt object.
struct Owned<T>(*mut T, unsafe extern "C" fn(*mut T) -> Status);

impl<T> Owned<T> {
    fn new(
        create: impl FnOnce(&mut *mut T) -> Status,
        destroy: unsafe extern "C" fn(*mut T) -> Status,
    ) -> Result<Self> {
        let mut object = null_mut();
        check(create(&mut object))?;
        Ok(Self(object, destroy))
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: each object is paired with its own destructor, and destroyed only here.
        unsafe { (self.1)(self.0) };
    }
}

struct Plan {
    operation: Owned<sys::cublasLtMatmulDescOpaque_t>,
    layouts: [Owned<sys::cublasLtMatrixLayoutOpaque_t>; 3],
    algorithm: sys::cublasLtMatmulAlgo_t,
}

pub(super) struct Blas {
    plans: RefCell<HashMap<Key, Plan>>,
    handle: Owned<sys::cublasLtContext>,
    /// Products that may run at once need one each: the main lane's, and the gradients'.
    workspaces: u64,
}

fn check(status: Status) -> Result<()> {
    match status {
        Status::CUBLAS_STATUS_SUCCESS => Ok(()),
        Status::CUBLAS_STATUS_ALLOC_FAILED => Err(Error::OutOfMemory(" in cuBLASLt".into())),
        _ => Err(Error::Gpu(format!("cuBLASLt reported {status:?}"))),
    }
}

impl Gpu {
    pub fn multiply(&self, product: &Product) -> Result<()> {
        let blas = self.blas.as_ref().expect("an open GPU has cuBLASLt");
        let streams = self.streams()?;
        blas.multiply(product, streams.lane(), streams.current().cast())
    }
}

impl Blas {
    pub fn new() -> Result<Self> {
        // SAFETY: the pointer is to a live local.
        let handle =
            Owned::new(|new| unsafe { (cublaslt().cublasLtCreate)(new) }, cublaslt().cublasLtDestroy)?;
        Ok(Self { plans: RefCell::default(), handle, workspaces: allocate(2 * WORKSPACE_BYTES)? })
    }

    fn workspace(&self, lane: Lane) -> u64 {
        match lane {
            Lane::Main => self.workspaces,
            Lane::Gradients => self.workspaces + WORKSPACE_BYTES as u64,
            Lane::Adapter | Lane::Update => unreachable!("these lanes run no products"),
        }
    }

    fn multiply(&self, product: &Product, lane: Lane, stream: sys::cudaStream_t) -> Result<()> {
        let &Product { out, a: (a, a_transposed), b: (b, b_transposed), bias, onto } = product;
        let addresses = [b, a, onto.unwrap_or(out), out].map(Tensor::address);
        let key = Key {
            matrices: [b, a, out].map(|matrix| (matrix.shape(), matrix.dtype())),
            transposed: [b_transposed, a_transposed],
            bias: bias.is_some(),
            alignment: 1 << addresses.iter().fold(256, |bits, address| bits | address).trailing_zeros(),
        };
        let mut plans = self.plans.borrow_mut();
        let plan = match plans.entry(key) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => {
                let plan = self.plan(unknown.key(), bias)?;
                unknown.insert(plan)
            }
        };
        if let Some(bias) = bias {
            set(&plan.operation, Attribute::CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias.address())?;
        }
        let alpha = 1f32;
        let beta = f32::from(u8::from(onto.is_some()));
        let [first, second, addend, result] = addresses.map(|address| address as *mut c_void);
        let [first_layout, second_layout, result_layout] = plan.layouts.each_ref().map(|layout| layout.0);
        // SAFETY: the plan was made for these tensors' shapes, types and alignment. The workspace has
        // the size stated, and only this stream uses it.
        check(unsafe {
            (cublaslt().cublasLtMatmul)(
                self.handle.0,
                plan.operation.0,
                (&raw const alpha).cast(),
                first,
                first_layout,
                second,
                second_layout,
                (&raw const beta).cast(),
                addend,
                result_layout,
                result,
                result_layout,
                &plan.algorithm,
                self.workspace(lane) as *mut c_void,
                WORKSPACE_BYTES,
                stream,
            )
        })
    }

    fn plan(&self, key: &Key, bias: Option<&Tensor>) -> Result<Plan> {
        let library = cublaslt();
        let arithmetic = sys::cublasComputeType_t::CUBLAS_COMPUTE_32F;
        let operation = Owned::new(
            // SAFETY: the pointer is to a live local.
            |new| unsafe { (library.cublasLtMatmulDescCreate)(new, arithmetic, data_type(DType::F32)) },
            library.cublasLtMatmulDescDestroy,
        )?;
        // CUBLAS_OP_N is 0 and CUBLAS_OP_T is 1.
        set(&operation, Attribute::CUBLASLT_MATMUL_DESC_TRANSA, i32::from(key.transposed[0]))?;
        set(&operation, Attribute::CUBLASLT_MATMUL_DESC_TRANSB, i32::from(key.transposed[1]))?;
        if let Some(bias) = bias {
            set(
                &operation,
                Attribute::CUBLASLT_MATMUL_DESC_EPILOGUE,
                sys::cublasLtEpilogue_t::CUBLASLT_EPILOGUE_BIAS,
            )?;
            set(&operation, Attribute::CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias.address())?;
        }
        let [first, second, result] = key.matrices.map(|((rows, cols), dtype)| {
            let create = library.cublasLtMatrixLayoutCreate;
            Owned::new(
                // SAFETY: the pointer is to a live local.
                |new| unsafe { create(new, data_type(dtype), cols as u64, rows as u64, cols as i64) },
                library.cublasLtMatrixLayoutDestroy,
            )
        });
        let layouts = [first?, second?, result?];

        let preference = Owned::new(
            // SAFETY: the pointer is to a live local.
            |new| unsafe { (library.cublasLtMatmulPreferenceCreate)(new) },
            library.cublasLtMatmulPreferenceDestroy,
        )?;
        prefer(&preference, Preference::CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, WORKSPACE_BYTES as u64)?;
        // Split sums are then kept in f32 and added in a fixed order.
        let reduction = sys::cublasLtReductionScheme_t::CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
        prefer(&preference, Preference::CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, reduction)?;
        for operand in [
            Preference::CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES,
            Preference::CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
            Preference::CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
            Preference::CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES,
        ] {
            prefer(&preference, operand, key.alignment)?;
        }
        let [first, second, result] = layouts.each_ref().map(|layout| layout.0);
        // SAFETY: the result is plain numbers, and its status is valid as zero.
        let mut best: sys::cublasLtMatmulHeuristicResult_t = unsafe { std::mem::zeroed() };
        let mut count = 0;
        // SAFETY: every handle is alive, and there is room for the one result that is asked for.
        check(unsafe {
            (library.cublasLtMatmulAlgoGetHeuristic)(
                self.handle.0,
                operation.0,
                first,
                second,
                result,
                result,
                preference.0,
                1,
                &mut best,
                &mut count,
            )
        })?;
        check(if count == 0 { Status::CUBLAS_STATUS_NOT_SUPPORTED } else { best.state })?;
        Ok(Plan { operation, layouts, algorithm: best.algo })
    }
}

impl Drop for Blas {
    fn drop(&mut self) {
        // SAFETY: the workspaces are this object's own, and `Gpu` waits for its stream before dropping it.
        unsafe { (driver().cuMemFree_v2)(self.workspaces) };
    }
}

fn data_type(dtype: DType) -> sys::cudaDataType {
    match dtype {
        DType::F32 => sys::cudaDataType::CUDA_R_32F,
        DType::Bf16 => sys::cudaDataType::CUDA_R_16BF,
        DType::I32 => unreachable!("integers are never multiplied"),
    }
}

fn set<T>(operation: &Owned<sys::cublasLtMatmulDescOpaque_t>, attribute: Attribute, value: T) -> Result<()> {
    // SAFETY: the descriptor is alive, and cuBLASLt checks the size against the attribute's.
    check(unsafe {
        (cublaslt().cublasLtMatmulDescSetAttribute)(
            operation.0,
            attribute,
            (&raw const value).cast(),
            size_of::<T>(),
        )
    })
}

fn prefer<T>(
    preference: &Owned<sys::cublasLtMatmulPreferenceOpaque_t>,
    attribute: Preference,
    value: T,
) -> Result<()> {
    // SAFETY: as in `set`.
    check(unsafe {
        (cublaslt().cublasLtMatmulPreferenceSetAttribute)(
            preference.0,
            attribute,
            (&raw const value).cast(),
            size_of::<T>(),
        )
    })
}
