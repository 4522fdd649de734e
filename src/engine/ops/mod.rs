//! The ops. Each module holds one op's place on the tape, its launches and its CPU reference; its
//! kernels are in the `kernels/*.cu` of the same name.

mod activation;
mod attention;
mod cluster;
mod column_sum;
mod cosine;
mod cross_attention;
mod divergence;
mod dropout;
mod elementwise;
mod embedding;
mod episode;
mod gated;
mod gelu;
mod hard_triplet;
mod head_norm;
mod info_nce;
mod linear;
mod local_pool;
mod lora;
mod margin;
mod norm;
mod own_share;
mod pool;
mod rms_norm;
mod rope;
mod rows;
mod triplet;

pub use activation::Activation;
pub(super) use attention::GPU_HEAD_SIZES;
pub use attention::Heads;
pub(super) use column_sum::ColumnSum;
pub(super) use elementwise::{add_into, add_mean, round_into};
pub use embedding::Lookup;
pub use episode::Likeness;
pub use head_norm::HeadNorm;
pub use info_nce::Contrast;
pub use linear::Dense;
pub use lora::Lora;
pub use norm::Norm;
pub use rope::Rotary;

use super::{DType, Tensor};

/// Asserts what a kernel takes on trust.
#[track_caller]
fn expect(tensor: &Tensor, dtype: DType, shape: (usize, usize)) {
    assert_eq!((tensor.dtype(), tensor.shape()), (dtype, shape));
}

/// Asserts the type, and that on a GPU each row is a whole number of 16-byte pieces.
#[track_caller]
fn expect_vector_rows(tensor: &Tensor, dtype: DType) {
    assert_eq!(tensor.dtype(), dtype);
    assert!(!tensor.device().is_gpu() || (tensor.cols() * dtype.size()).is_multiple_of(16));
}

#[track_caller]
fn expect_activations(tensor: &Tensor) {
    expect_vector_rows(tensor, tensor.device().activation_type());
}

/// An index as a row of a matrix, unless it is a filler's.
fn row_within(index: i32, rows: usize) -> Option<usize> {
    usize::try_from(index).ok().filter(|&row| row < rows)
}
