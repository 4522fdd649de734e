//! Low-rank adapters (Hu et al., 2021) on a dense layer. Their two passes are part of [`Tape::dense`].

use rayon::prelude::*;

use crate::Result;
use crate::engine::cpu::{Matrix, Start, add_scaled, vectorized};
use crate::engine::cuda::{Argument, Arguments, Lane, Launch};
use crate::engine::dropout::Dropout;
use crate::engine::{DType, Parameter, Tape, Tensor, Var};

/// `y += scale · dropout(x) · Aᵀ · B` for each part of a layer, such as its queries, keys and values.
#[derive(Clone)]
pub struct Lora {
    /// `rank` rows for each part, as long as the input.
    pub a: Parameter,
    /// `rank` rows as long as the output, whose columns the parts divide.
    pub b: Parameter,
    /// The columns at which the second part starts, and the third, if there are that many.
    pub splits: Vec<usize>,
    /// α over the rank.
    pub scale: f32,
    /// The probability of dropout. Each part has a mask of its own.
    pub dropout: f32,
}

impl Lora {
    /// The rank must be a multiple of this. Rows of zeros make it up, and stay zero in training.
    pub const RANK_UNIT: usize = 8;
    /// The highest rank.
    pub const MAX_RANK: usize = 64;
}

/// A or B, with the dropout on the wide matrix that it meets: `lora::Side` and `Dropout` in the kernels.
struct Side {
    values: Tensor,
    rank: usize,
    splits: Vec<usize>,
    /// Whether each part has all the columns, as in A.
    shared: bool,
    dropout: Dropout,
}

/// The product of a wide matrix with a side, and the memory for computing it.
pub(super) struct Narrow {
    values: Tensor,
    partials: Tensor,
}

/// One use of an adapter. Each pass has a half that can run beside the layer's own product, and a half that
/// adds to that product.
pub(super) struct Adapter {
    a: Side,
    b: Side,
    weights: [Var; 2],
    scale: f32,
    /// `scale · dropout(x) · Aᵀ`
    h: Narrow,
}

impl Adapter {
    pub fn new(tape: &Tape, lora: &Lora, x: &Tensor, y: &Tensor) -> Result<Self> {
        let dtype = x.dtype();
        let rank = lora.b.var.value.rows();
        let parts = lora.splits.len() + 1;
        assert!(rank.is_multiple_of(Lora::RANK_UNIT) && rank <= Lora::MAX_RANK && parts <= 3);
        assert!(!tape.device().is_gpu() || lora.splits.iter().all(|split| split.is_multiple_of(8)));
        let side = |weight: &Parameter, shared, dropout| Side {
            values: weight.operand(dtype),
            rank,
            splits: lora.splits.clone(),
            shared,
            dropout: tape.dropout(dropout),
        };
        let a = side(&lora.a, true, lora.dropout);
        let b = side(&lora.b, false, 0.0);
        [x, y].into_iter().for_each(super::expect_activations);
        super::expect(&a.values, dtype, (parts * rank, x.cols()));
        super::expect(&b.values, dtype, (rank, y.cols()));
        let scale = lora.scale * a.dropout.pair_scale();
        let h = a.room(tape, x)?;
        Ok(Self { a, b, weights: [lora.a.var.clone(), lora.b.var.clone()], scale, h })
    }

    pub fn begin_forward(&self, x: &Tensor) -> Result<()> {
        x.device().aside(Lane::Adapter, || self.a.shrink(&self.h, x, self.scale))
    }

    pub fn end_forward(&mut self, y: &Tensor) -> Result<()> {
        y.device().join(Lane::Adapter)?;
        // The backward pass needs only the sum.
        self.h.partials = self.h.values.clone();
        self.b.expand(y, &self.h.values)
    }

    /// Returns `scale · dy · Bᵀ`, and the weights' gradients are under way.
    pub fn begin_backward(&self, tape: &Tape, dy: &Tensor, x: &Tensor) -> Result<Narrow> {
        let [da, db] = self.weights.each_ref().map(|weight| tape.gradient_for(weight));
        let da = da?;
        let db = db?;
        let dh = self.b.room(tape, dy)?;
        let h = self.h.values.top(dy.rows());
        let [a, b] = self.weights.each_ref().map(Var::sink);
        tape.beside(&[b], &[&db, &h, dy], || self.b.outer(&db, &h, dy))?;
        tape.device().aside(Lane::Adapter, || self.b.shrink(&dh, dy, self.scale))?;
        tape.beside(&[a], &[&da, &dh.values, x], || self.a.outer(&da, &dh.values, x))?;
        Ok(dh)
    }

    pub fn end_backward(&self, dx: &Tensor, dh: &Narrow) -> Result<()> {
        dx.device().join(Lane::Adapter)?;
        self.a.expand(dx, &dh.values)
    }
}

impl Side {
    /// Columns a block of `lora_shrink`.
    const SLICE: usize = 1024;

    fn parts(&self) -> usize {
        self.splits.len() + 1
    }

    fn room(&self, tape: &Tape, wide: &Tensor) -> Result<Narrow> {
        let rows = wide.rows();
        let cols = self.parts() * self.rank;
        let slices = if tape.device().is_gpu() { wide.cols().div_ceil(Self::SLICE) } else { 0 };
        Ok(Narrow {
            values: tape.scratch(wide.dtype(), rows, cols)?,
            partials: tape.scratch(DType::F32, slices, rows * cols)?,
        })
    }

    /// `h = scale · dropout(wide) · sideᵀ`
    fn shrink(&self, Narrow { values: h, partials }: &Narrow, wide: &Tensor, scale: f32) -> Result<()> {
        if let Some(gpu) = h.device().gpu() {
            let rows = h.rows();
            let slices = partials.rows();
            let quads = h.count() / 4;
            let launch =
                Launch::blocks("lora_shrink", (rows.div_ceil(16), slices)).shared_words(128 * self.rank);
            gpu.launch(launch, &[partials, wide, self, &rows])?;
            return gpu.launch(
                Launch::thread_per_item("lora_finish", quads),
                &[h, partials, &scale, &quads, &slices],
            );
        }
        let parts = self.on_cpu();
        let values = &*self.values.read();
        let wide = &*wide.read();
        let narrow = h.cols();
        h.write().par_chunks_mut(BAND * narrow).enumerate().for_each_init(Vec::new, |kept, (band, h)| {
            for part in &parts {
                let wide = part.kept(wide, BAND * band, h.len() / narrow, kept);
                wide.multiply(part.of(values).transposed(), &mut h[part.index * part.rank..], narrow);
            }
            h.iter_mut().for_each(|h| *h *= scale);
        });
        Ok(())
    }

    /// `wide += dropout(h · side)`
    fn expand(&self, wide: &Tensor, h: &Tensor) -> Result<()> {
        let (rows, cols) = wide.shape();
        if let Some(gpu) = h.device().gpu() {
            let launch = Launch::blocks("lora_expand", (rows.div_ceil(16), cols.div_ceil(Launch::BLOCK)));
            return gpu.launch(launch, &[wide, h, self, &rows]);
        }
        let parts = self.on_cpu();
        let values = &*self.values.read();
        let narrow = h.cols();
        let h = &*h.read();
        wide.write().par_chunks_mut(BAND * cols).enumerate().for_each_init(
            Vec::new,
            |product, (band, wide)| {
                for part in &parts {
                    let rows = wide.len() / cols;
                    let h = &h[BAND * band * narrow + part.index * part.rank..];
                    product.resize(rows * part.width, 0.0);
                    Matrix::strided(h, rows, part.rank, narrow).multiply(
                        part.of(values),
                        product,
                        part.width,
                    );
                    for ((wide, product), row) in
                        wide.chunks_mut(cols).zip(product.chunks_mut(part.width)).zip(BAND * band..)
                    {
                        vectorized!({
                            part.drop(row, product);
                            add_scaled(&mut wide[part.left..], 1.0, product);
                        });
                    }
                }
            },
        );
        Ok(())
    }

    /// `dside = hᵀ · dropout(wide)`
    fn outer(&self, dside: &Tensor, h: &Tensor, wide: &Tensor) -> Result<()> {
        let (rows, cols) = wide.shape();
        if let Some(gpu) = h.device().gpu() {
            let blocks = (self.parts() * self.rank.div_ceil(16), cols.div_ceil(64));
            let launch = Launch::blocks("lora_outer", blocks).shared_words(8 * 16 * 64);
            return gpu.launch(launch, &[dside, h, wide, self, &rows]);
        }
        let parts = self.on_cpu();
        let narrow = h.cols();
        let h = &*h.read();
        let wide = &*wide.read();
        let count = dside.count();
        // A fixed number of shares, so that the order of the sum does not depend on the threads.
        let share = rows.div_ceil(4);
        let sums: Vec<_> = (0..rows.div_ceil(share))
            .into_par_iter()
            .map(|index| {
                let mut sum = vec![0.0; count];
                let mut kept = Vec::new();
                let end = rows.min((index + 1) * share);
                for (top, part) in (index * share..end)
                    .step_by(BAND)
                    .flat_map(|top| parts.iter().map(move |part| (top, part)))
                {
                    let rows = BAND.min(end - top);
                    let h =
                        Matrix::strided(&h[top * narrow + part.index * part.rank..], rows, part.rank, narrow);
                    h.transposed().multiply_onto(
                        part.kept(wide, top, rows, &mut kept),
                        &mut sum[part.start..],
                        cols,
                        Start::Out,
                    );
                }
                sum
            })
            .collect();
        dside.fill(0.0)?;
        sums.iter().for_each(|sum| add_scaled(&mut dside.write(), 1.0, sum));
        Ok(())
    }

    fn on_cpu(&self) -> Vec<Part> {
        let Self { rank, shared, .. } = self;
        let cols = self.values.cols();
        let bounds = [&[0], &self.splits[..], &[cols]].concat();
        let part = |index: usize| {
            let (left, width) =
                if *shared { (0, cols) } else { (bounds[index], bounds[index + 1] - bounds[index]) };
            let start = if *shared { index * rank * cols } else { left };
            Part {
                index,
                parts: self.parts(),
                rank: *rank,
                left,
                width,
                cols,
                start,
                mask: self.dropout.mask(),
            }
        };
        (0..self.parts()).map(part).collect()
    }
}

impl Argument for Side {
    fn push(&self, arguments: &mut Arguments) {
        let split = |index| self.splits.get(index).copied().unwrap_or(0);
        self.values.push(arguments);
        [self.values.cols(), self.rank, self.parts(), split(0), split(1)]
            .iter()
            .for_each(|size| size.push(arguments));
        self.shared.push(arguments);
        self.dropout.push(arguments);
    }
}

/// Rows that the CPU takes at a time, few enough to stay in its cache.
const BAND: usize = 32;

/// One part of a side: `width` of the `cols` columns from `left`, and its own values from `start`.
struct Part {
    index: usize,
    parts: usize,
    rank: usize,
    left: usize,
    width: usize,
    cols: usize,
    start: usize,
    mask: crate::engine::dropout::Mask,
}

impl Part {
    fn of<'a>(&self, side: &'a [f32]) -> Matrix<'a> {
        Matrix::strided(&side[self.start..], self.rank, self.width, self.cols)
    }

    #[inline(always)]
    fn drop(&self, row: usize, values: &mut [f32]) {
        self.mask.zero_by_pairs(row * self.parts + self.index, values);
    }

    /// This part's columns of some rows of `wide`, after dropout.
    fn kept<'a>(&self, wide: &'a [f32], top: usize, rows: usize, buffer: &'a mut Vec<f32>) -> Matrix<'a> {
        let wide = &wide[top * self.cols..][..rows * self.cols];
        if self.mask.keeps_all() {
            return Matrix::strided(&wide[self.left..], rows, self.width, self.cols);
        }
        wide.clone_into(buffer);
        vectorized!({
            buffer.chunks_mut(self.cols).zip(top..).for_each(|(values, row)| self.drop(row, values))
        });
        Matrix::new(buffer, rows, self.cols)
    }
}
