//! What the CPU implementations of the ops share.

#[cfg(target_arch = "x86_64")]
mod avx512;
mod bf16;
mod math;
mod matrix;

pub use bf16::Bf16Products;
pub use math::{add_scaled, dot, exp, normal_cdf_and_density, softmax, softmax_backward, sum};
pub use matrix::{Element, Matrix, Start};

/// Compiles a block once for each SIMD level and runs the best that the processor has.
macro_rules! vectorized {
    ($body:block) => {
        pulp::Arch::new().dispatch(
            #[inline(always)]
            || $body,
        )
    };
}
pub(super) use vectorized;
