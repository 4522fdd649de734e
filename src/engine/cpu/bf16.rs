//! Products with bf16 operands and f32 sums, on processors where those are the faster kind.

use super::{Element, Matrix, Start};

/// Proof that this processor has AVX-512 BF16, and multiplies faster with it than in f32.
#[derive(Clone, Copy)]
pub struct Bf16Products(());

impl Bf16Products {
    /// AMD's Zen 4 and later. Intel's have the instruction too, but run it slower than f32; SSE4a is AMD's alone.
    pub fn detect() -> Option<Self> {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("sse4a") {
            return Self::anywhere();
        }
        None
    }

    #[cfg(target_arch = "x86_64")]
    fn anywhere() -> Option<Self> {
        (is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512bf16")).then_some(Self(()))
    }

    /// `out = start + a · b`, on all threads.
    #[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
    pub fn multiply<T: Element>(self, a: Matrix, b: Matrix<T>, out: &mut [f32], start: Start) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: `self` exists only on a processor with the function's features.
        unsafe {
            super::avx512::multiply(a, b, out, start);
        }
    }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use half::bf16;
    use half::slice::HalfFloatSliceExt;
    use rand::rngs::ChaCha8Rng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn view<T>(values: &[T], rows: usize, cols: usize, flipped: bool) -> Matrix<'_, T> {
        if flipped { Matrix::new(values, cols, rows).transposed() } else { Matrix::new(values, rows, cols) }
    }

    #[test]
    fn products_match_f32_on_rounded_operands() {
        let Some(products) = Bf16Products::anywhere() else {
            return eprintln!("SKIPPED: this processor has no AVX-512 BF16");
        };
        let mut random = ChaCha8Rng::seed_from_u64(0);
        for case in 0..200 {
            let [m, mut k, n] =
                [(); 3].map(|()| if random.random_bool(0.2) { 1 } else { random.random_range(2..210) });
            // Some depths take several passes.
            k += if case % 7 == 0 { 4100 } else { 0 };
            let [a, b, before, addend] = [m * k, k * n, m * n, m * n].map(|count| {
                (0..count)
                    .map(|_| random.random_range(-1.0..1.0) / (k as f32).powf(0.25))
                    .collect::<Vec<f32>>()
            });
            let [a16, b16] =
                [&a, &b].map(|values| values.iter().copied().map(bf16::from_f32).collect::<Vec<_>>());
            let flip_a = case & 1 != 0;
            let flip_b = case & 2 != 0;
            let start =
                [Start::Zero, Start::Out, Start::Rows(&addend), Start::Rows(&addend[..n])][case / 4 % 4];
            let [mut expected, mut from_f32, mut from_bf16] = [(); 3].map(|()| before.clone());
            view(&a16.to_f32_vec(), m, k, flip_a).multiply_parallel(
                view(&b16, k, n, flip_b),
                &mut expected,
                start,
            );
            products.multiply(view(&a, m, k, flip_a), view(&b, k, n, flip_b), &mut from_f32, start);
            products.multiply(view(&a, m, k, flip_a), view(&b16, k, n, flip_b), &mut from_bf16, start);
            assert_eq!(from_f32, from_bf16);
            assert!(
                from_f32.iter().zip(&expected).all(|(actual, expected)| (actual - expected).abs() < 1e-5),
                "case {case}: {m} x {k} x {n}"
            );
        }
    }
}
