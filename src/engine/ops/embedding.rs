//! Embeddings: each token is the sum of two rows of one table, such as its word's and its position's.

use rayon::prelude::*;

use super::row_within;
use crate::Result;
use crate::engine::cpu::add_scaled;
use crate::engine::cuda::Launch;
use crate::engine::parameter::Table;
use crate::engine::{DType, Feed, Parameter, Tape, Tensor, Var};

/// `kChunk` in the kernels.
const CHUNK: usize = 32;
/// With no more uses than this, few rows fill a chunk, and summing chunks is not worth its launch.
const FEW_USES: usize = 4096;

/// The rows that [`Tape::embed`] reads, and the order in which its backward pass visits them, by their names in a feed.
#[derive(Clone, Copy)]
pub struct Lookup {
    /// Two rows a token; a negative one reads as zero.
    rows: &'static str,
    /// (row, token) for the tokens that get a gradient, sorted, so that each row has one writer.
    uses: &'static str,
}

impl Lookup {
    /// For words and their positions.
    pub const WORDS: Self = Self { rows: "embedding rows", uses: "embedding uses" };
    /// For token types, in the same step.
    pub const TYPES: Self = Self { rows: "type rows", uses: "type uses" };

    /// Feeds the table rows of each token. The first `gradient_tokens` tokens get a gradient.
    pub fn feed(self, feed: &mut Feed, rows: &[[i32; 2]], gradient_tokens: usize) {
        let tokens = rows[..gradient_tokens].iter().zip(0..);
        let mut uses: Vec<_> = tokens.flat_map(|(rows, token)| rows.map(|row| [row, token])).collect();
        uses.sort_unstable();
        feed.array(self.rows, rows.iter().flatten().copied());
        feed.array(self.uses, uses.into_iter().flatten());
    }
}

impl Tape {
    /// `y[token] = table[first row] + table[second row]`, as activations.
    pub fn embed(&self, table: &Parameter, lookup: Lookup) -> Result<Var> {
        let rows = self.input(lookup.rows);
        let uses = self.input(lookup.uses);
        let op = self.begin("embedding", [&table.var])?;
        let weights = table.var.clone();
        let Table { whole, first_trained, touched } =
            table.table.clone().expect("embeddings come from a table");
        let y = self.scratch(self.device().activation_type(), rows.count() / 2, whole.cols())?;
        super::expect_activations(&y);
        forward(&y, &whole, &rows)?;
        Ok(self.record(op, y, uses.count() / 4, move |tape, dy| {
            backward(tape, &tape.zeroed_accumulator(&weights)?, &touched, &dy, &uses, first_trained)
        }))
    }
}

fn forward(y: &Tensor, table: &Tensor, rows: &Tensor) -> Result<()> {
    let (table_rows, cols) = table.shape();
    if let Some(gpu) = y.device().gpu() {
        let launch = Launch::thread_per_item("embedding_forward", y.count() / 8);
        return gpu.launch(launch, &[y, table, rows, &y.rows(), &cols, &table_rows]);
    }
    let table = &*table.read();
    y.write().par_chunks_mut(cols).zip(rows.read_as::<i32>().par_chunks(2)).for_each(|(y, rows)| {
        y.fill(0.0);
        for row in rows.iter().filter_map(|&row| row_within(row, table_rows)) {
            add_scaled(y, 1.0, &table[row * cols..]);
        }
    });
    Ok(())
}

fn backward(
    tape: &Tape,
    dtable: &Tensor,
    touched: &Tensor,
    dy: &Tensor,
    uses: &Tensor,
    first_row: usize,
) -> Result<()> {
    let (table_rows, cols) = dtable.shape();
    super::expect(touched, DType::I32, (table_rows, 1));
    if let Some(gpu) = dy.device().gpu() {
        let count = uses.count() / 2;
        let chunks = count / CHUNK;
        let chunk_sums = (count > FEW_USES).then(|| tape.scratch(DType::F32, chunks, cols)).transpose()?;
        if let Some(sums) = &chunk_sums {
            let launch = Launch::thread_per_item("embedding_sum_chunks", sums.count() / 8);
            gpu.launch(launch, &[sums, dy, uses, &chunks, &cols])?;
        }
        let launch = Launch::thread_per_item("embedding_backward", count * cols / 8);
        return gpu.launch(
            launch,
            &[dtable, touched, dy, &chunk_sums, uses, &count, &cols, &first_row, &table_rows],
        );
    }
    let mut dtable = dtable.write();
    let mut touched = touched.write_as::<i32>();
    let dy = dy.read();
    for &[row, token] in uses.read_as::<i32>().as_chunks().0 {
        if let Some(row) = row_within(row - first_row as i32, table_rows) {
            touched[row] = 1;
            add_scaled(&mut dtable[row * cols..][..cols], 1.0, &dy[token as usize * cols..]);
        }
    }
    Ok(())
}
