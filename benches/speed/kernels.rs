//! Each op alone, at the papers' size and at a large one: forward, then forward and backward.

use relata::Result;
use relata::engine::{
    Adam, Contrast, DType, Device, Feed, Heads, Initial, Lookup, Norm, Parameters, Tape, Tensor, Var,
};

use crate::bench::{Bench, noise};
use crate::table::Work::{Bytes, F32Flops, Flops, Latency};
use crate::table::{Ceilings, Table};

const WIDTH: usize = 768;
const INNER: usize = 3072;

pub fn run(device: &Device, table: &mut Table) -> Result<()> {
    let mut bench = Bench { device, table, feed: Feed::new() };
    bench.feed.dropout_seed(1);
    bench.feed.adam_step(1, 1e-5);
    // The CPU's large sizes only have to outgrow its caches.
    let (tokens, rows) = if device.is_gpu() { (32_768, 4096) } else { (4096, 1024) };
    bench.ceilings(2 * rows)?;
    for tokens in [1024, tokens] {
        bench.layers(tokens)?;
        bench.lookups(tokens)?;
        [16, 50, 128, 512].into_iter().try_for_each(|length| bench.attention(tokens / length, length))?;
    }
    for tokens in if device.is_gpu() { &[640, 8192][..] } else { &[640] } {
        bench.decoder(*tokens)?;
        bench.adapters(*tokens)?;
    }
    [4, rows / 4].into_iter().try_for_each(|episodes| bench.episodes(episodes))?;
    bench.losses(16, 500, 80)?;
    bench.losses(rows, rows, rows)?;
    bench.baselines(160, 80)?;
    bench.baselines(rows, rows)?;
    [80, 1024].into_iter().try_for_each(|relations| bench.clustering(relations))?;
    bench.adam()
}

impl Bench<'_> {
    fn ceilings(&mut self, side: usize) -> Result<()> {
        let from = self.leaf(DType::F32, 16 * side, 1024)?.value;
        let to = self.leaf(DType::F32, 16 * side, 1024)?.value;
        let bytes = 8 * from.count();
        let copying = self.time(|_| to.copy_from(&from))?;
        self.table.add("ceiling: copy", &format!("{} MiB", from.count() >> 18), copying, Bytes(bytes))?;

        let flop = self.product_ceiling("ceiling: product", self.device.activation_type(), side)?;
        // The CPU's default device may round a dense layer's operands.
        let f32_flop =
            match self.device.is_gpu() {
                true => self.product_ceiling("ceiling: f32 product", DType::F32, side / 2)?,
                false => Bench { device: &Device::cpu(), table: self.table, feed: Feed::new() }
                    .product_ceiling("ceiling: f32 product", DType::F32, side)?,
            };

        let mut launch = 0.0;
        if self.device.is_gpu() {
            launch = self.time(|_| to.slice(0..1).copy_from(&from.slice(0..1)))?;
            self.table.add("ceiling: launch", "one block, in a graph", launch, Latency)?;
        }
        self.table.ceilings = Some(Ceilings { byte: copying / bytes as f64, flop, f32_flop, launch });
        Ok(())
    }

    /// The seconds an operation takes in one large product.
    fn product_ceiling(&mut self, name: &str, dtype: DType, side: usize) -> Result<f64> {
        let x = self.leaf(dtype, side, side)?;
        let weight = self.weight(side, side)?;
        let flops = 2 * side.pow(3);
        let seconds = self.time(|tape| tape.linear(&x, &weight, None).map(drop))?;
        self.table.add(name, &format!("{side} x {side} x {side}"), seconds, Flops(flops))?;
        Ok(seconds / flops as f64)
    }

    fn layers(&mut self, tokens: usize) -> Result<()> {
        let element = self.device.activation_type().size();
        let x = self.activations(tokens, WIDTH)?;
        let skip = self.activations(tokens, WIDTH)?;
        let wide = self.activations(tokens, INNER)?;
        for outputs in [WIDTH, INNER] {
            let weight = self.weight(outputs, WIDTH)?;
            let bias = self.weight(1, outputs)?;
            let flops = 2 * tokens * WIDTH * outputs;
            let size = format!("{tokens} x {WIDTH} x {outputs}");
            self.op(
                "linear",
                &size,
                [Flops(flops), Flops(3 * flops)],
                &[&x, &weight.var, &bias.var],
                |tape| tape.linear(&x, &weight, Some(&bias)),
            )?;
        }
        let bias = self.weight(1, INNER)?;
        let bytes = tokens * INNER * element;
        self.op(
            "gelu",
            &format!("{tokens} x {INNER}"),
            [Bytes(2 * bytes), Bytes(5 * bytes)],
            &[&wide, &bias.var],
            |tape| tape.bias_gelu(&wide, &bias),
        )?;

        let norm = Norm {
            bias: self.weight(1, WIDTH)?,
            gamma: self.weight(1, WIDTH)?,
            beta: self.weight(1, WIDTH)?,
            epsilon: 1e-12,
        };
        let leaves = [&x, &skip, &norm.bias.var, &norm.gamma.var, &norm.beta.var];
        let bytes = tokens * WIDTH * element;
        self.op(
            "norm",
            &format!("{tokens} x {WIDTH}"),
            [Bytes(4 * bytes), Bytes(8 * bytes)],
            &leaves,
            |tape| tape.norm(&x, Some(&skip), &norm, [0.1, 0.0]),
        )
    }

    fn lookups(&mut self, tokens: usize) -> Result<()> {
        let (x, size) = (self.activations(tokens, WIDTH)?, format!("{tokens} x {WIDTH}"));
        let bytes = tokens * WIDTH * x.value.dtype().size();
        let reversed = self.integers((0..tokens).rev())?;
        let offsets = self.integers((0..=tokens).step_by(16))?;
        self.op("gather", &size, [Bytes(2 * bytes), Bytes(4 * bytes)], &[&x], |tape| {
            tape.gather(&x, &reversed, tokens)
        })?;
        self.op("pool", &size, [Bytes(bytes), Bytes(2 * bytes)], &[&x], |tape| tape.pool(&x, &offsets))?;

        // An optimiser gives the table its lasting gradient, as in training.
        let mut parameters = Parameters::new(self.device);
        let table =
            parameters.add_table(&Initial { cols: WIDTH, values: noise(30_050 * WIDTH) }, 0..30_050)?;
        let _adam = Adam::new(&[&parameters])?;
        let plain = self.feed.clone();
        let rows: Vec<_> =
            (0..tokens as i32).map(|token| [token * 7919 % 30_000, 30_000 + token % 50]).collect();
        Lookup::WORDS.feed(&mut self.feed, &rows, tokens);
        let row_bytes = 4 * tokens * WIDTH;
        let work = [Bytes(bytes + row_bytes), Bytes(2 * bytes + 3 * row_bytes)];
        self.op("embedding", &size, work, &[], |tape| tape.embed(&table, Lookup::WORDS))?;
        self.feed = plain;
        Ok(())
    }

    fn attention(&mut self, sequences: usize, length: usize) -> Result<()> {
        let tokens = sequences * length;
        let qkv = self.activations(tokens, 3 * WIDTH)?;
        let spans = self.spans(tokens, length)?;
        // On a GPU, short sequences are bound by memory and not by the tensor cores.
        let bytes = tokens * WIDTH * 2;
        let flops = 4 * tokens * length * WIDTH;
        let work = if self.device.is_gpu() && length <= 128 {
            [Bytes(4 * bytes), Bytes(12 * bytes)]
        } else if self.device.is_gpu() {
            [Flops(flops), Flops(3 * flops)]
        } else {
            [F32Flops(flops), F32Flops(3 * flops)]
        };
        self.op("attention", &format!("{sequences} x {length} tokens"), work, &[&qkv], |tape| {
            tape.attention(&qkv, &spans, Heads::full(12, 0.125), 0.1)
        })
    }

    fn losses(&mut self, rows: usize, bank: usize, classes: usize) -> Result<()> {
        let a = self.leaf(DType::F32, rows, WIDTH)?;
        let b = self.leaf(DType::F32, bank, WIDTH)?;
        let flops = 2 * rows * bank * WIDTH;
        self.op(
            "cosine",
            &format!("{rows} x {bank} x {WIDTH}"),
            [F32Flops(flops), F32Flops(3 * flops)],
            &[&a, &b],
            |tape| tape.cosine(&a, &b),
        )?;

        let scores = self.leaf(DType::F32, rows, bank)?;
        let labels = self.integers((0..rows).map(|row| row % 80))?;
        let bytes = 4 * rows * bank;
        let contrast = Contrast {
            row_labels: labels.clone(),
            column_labels: self.integers((0..bank).map(|column| column % 80))?,
            column_counts: None,
            class_weights: Some(Tensor::from_f32(self.device, 80, 80, &[1.25; 6400])?),
            temperature: 0.1,
        };
        self.op(
            "info_nce",
            &format!("{rows} x {bank}"),
            [Bytes(bytes), Bytes(3 * bytes)],
            &[&scores],
            |tape| tape.info_nce(&scores, contrast.clone()),
        )?;

        self.op(
            "margin",
            &format!("{rows} x {bank}"),
            [Bytes(2 * bytes), Bytes(3 * bytes)],
            &[&scores],
            |tape| tape.margin(&scores, &contrast.row_labels, &contrast.column_labels, 0.3),
        )?;

        let near = self.leaf(DType::F32, rows, classes)?;
        let far = self.leaf(DType::F32, rows, classes)?;
        let clusters = self.integers((0..classes).map(|class| class / 2))?;
        let bytes = 4 * rows * classes;
        self.op(
            "triplet",
            &format!("{rows} x {classes}"),
            [Bytes(bytes), Bytes(3 * bytes)],
            &[&near, &far],
            |tape| tape.triplet_margin(&near, &far, &labels, &clusters, [1.0; 2]),
        )
    }

    /// Relations in pairs, so that half of them merge.
    fn clustering(&mut self, relations: usize) -> Result<()> {
        if !self.table.wants("kernel", "cluster") {
            return Ok(());
        }
        let pairs = Tensor::from_f32(self.device, relations, WIDTH, &noise(relations / 2 * WIDTH).repeat(2))?;
        let cosines = Tape::inference(self.device, &self.feed)?
            .cosine(&Var::constant(pairs.clone()), &Var::constant(pairs.clone()))?
            .value;
        let seconds = self.time(|tape| {
            let clusters = tape.cluster(&cosines, 0.1)?;
            tape.cluster_means(&pairs, &clusters)
                .and(tape.cluster_weights(&cosines, &clusters, 0.25))
                .map(drop)
        })?;
        self.table.add("cluster, means and weights", &format!("{relations} relations"), seconds, Latency)
    }

    /// No backward pass has run, so each step also zeroes the gradient: 32 bytes a weight, and 2 for a bf16 copy.
    fn adam(&mut self) -> Result<()> {
        for millions in [7, 85].into_iter().filter(|_| self.table.wants("kernel", "adam")).collect::<Vec<_>>()
        {
            let mut parameters = Parameters::new(self.device);
            let count = millions * 1_000_000;
            parameters.add([Initial { cols: 1000, values: noise(count) }])?;
            let adam = Adam::new(&[&parameters])?;
            let seconds = self.time(|tape| adam.step(tape))?;
            self.table.add(
                "adam",
                &format!("{millions} million weights"),
                seconds,
                Bytes(count * if self.device.is_gpu() { 34 } else { 32 }),
            )?;
        }
        Ok(())
    }
}
