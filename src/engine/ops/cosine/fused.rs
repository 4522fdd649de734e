//! Cosines of small matrices on a GPU, in one launch each way.

use super::Side;
use crate::Result;
use crate::engine::Tensor;
use crate::engine::cuda::{Argument, Arguments, Gpu, Launch};

/// `kRows` and `kChunk` in the kernel.
const ROWS_A_BLOCK: usize = 4;
const CHUNK: usize = 512;

pub fn forward(gpu: &Gpu, y: &Tensor, a: &Side, b: &Side) -> Result<()> {
    let (n, m) = y.shape();
    let width = a.vectors.cols();
    let tiles = n.div_ceil(4) * m.div_ceil(4);
    gpu.launch(
        Launch { threads: 64, ..Launch::blocks("cosine_forward", (tiles.div_ceil(2), 1)) },
        &[y, &a.inverse_lengths, &b.inverse_lengths, &a.vectors, &b.vectors, &n, &m, &width],
    )
}

pub fn backward(
    gpu: &Gpu,
    gradients: [Option<Tensor>; 2],
    dy: &Tensor,
    y: &Tensor,
    a: &Side,
    b: &Side,
) -> Result<()> {
    let (n, m) = y.shape();
    let [da, db] = gradients;
    let of_a = Share { gradient: da, side: a, stride: m, others: m };
    let of_b = Share { gradient: db, side: b, stride: 1, others: n };
    let words = Launch::REDUCER_WORDS + ROWS_A_BLOCK * (CHUNK + 4 * Launch::BLOCK);
    let launch = Launch::blocks("cosine_backward", (of_a.blocks() + of_b.blocks(), 1)).shared_words(words);
    gpu.launch(launch, &[&of_a, &of_b, dy, y, &a.vectors.cols()])
}

/// One operand's share of the backward launch: `cosine::Side` in the kernel.
struct Share<'a> {
    gradient: Option<Tensor>,
    side: &'a Side,
    stride: usize,
    /// The rows of the other operand.
    others: usize,
}

impl Share<'_> {
    /// The more rows there are to sum, the more groups share them, so that a thread has about 16.
    fn lanes(&self) -> usize {
        let groups = self.others.div_ceil(16).next_power_of_two().min(32);
        Launch::BLOCK / groups
    }

    fn blocks(&self) -> usize {
        let (rows, width) = self.gradient.as_ref().map_or((0, 0), Tensor::shape);
        rows.div_ceil(ROWS_A_BLOCK) * width.div_ceil(4 * self.lanes())
    }
}

impl Argument for Share<'_> {
    fn push(&self, arguments: &mut Arguments) {
        self.gradient.push(arguments);
        self.side.vectors.push(arguments);
        self.side.inverse_lengths.push(arguments);
        let sizes = [self.side.vectors.rows(), self.stride, self.lanes(), self.blocks()];
        sizes.iter().for_each(|size| size.push(arguments));
    }
}
