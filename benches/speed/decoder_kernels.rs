//! The ops of a decoder and of its adapters, at Mistral-7B's widths.

use relata::Result;
use relata::engine::{Activation, DType, Dense, HeadNorm, Heads, Lora, Parameter, Rotary};

use crate::bench::Bench;
use crate::table::Work::{Bytes, Flops};

const WIDTH: usize = 4096;
const KEYS: usize = 1024;
const INNER: usize = 14_336;

impl Bench<'_> {
    pub fn decoder(&mut self, tokens: usize) -> Result<()> {
        if !["rms_norm", "swiglu", "geglu", "activation", "head_norm", "rope", "attention, causal"]
            .iter()
            .any(|name| self.table.wants("kernel", name))
        {
            return Ok(());
        }
        let element = self.device.activation_type().size();
        let size = |cols| format!("{tokens} x {cols}");
        let crossings =
            |cols: usize, passes: [usize; 2]| passes.map(|passes| Bytes(passes * tokens * cols * element));

        let x = self.activations(tokens, WIDTH)?;
        let gamma = self.leaf(DType::F32, 1, WIDTH)?.value;
        self.op("rms_norm", &size(WIDTH), crossings(WIDTH, [2, 5]), &[&x], |tape| {
            tape.rms_norm(&x, &gamma, 1e-5)
        })?;
        let x = self.activations(tokens, 2 * INNER)?;
        self.op("swiglu", &size(INNER), crossings(INNER, [3, 8]), &[&x], |tape| tape.swiglu(&x))?;
        self.op("geglu", &size(INNER), crossings(INNER, [3, 8]), &[&x], |tape| tape.geglu(&x))?;
        let x = self.activations(tokens, WIDTH)?;
        self.op("activation", &size(WIDTH), crossings(WIDTH, [2, 5]), &[&x], |tape| {
            tape.activate(&x, Activation::Tanh)
        })?;

        let cols = WIDTH + 2 * KEYS;
        let spans = self.spans(tokens, 64)?;
        let rotary = Rotary::new(self.device, &[0.1; 64], 64, 40)?;
        let x = self.activations(tokens, cols)?;
        self.op("rope", &size(cols), crossings(cols, [2, 4]), &[&x], |tape| tape.rope(&x, &spans, &rotary))?;
        let gamma = self.leaf(DType::F32, 1, WIDTH + KEYS)?.value;
        let norm = HeadNorm { gamma, head_size: 128, unpadded_size: 128, epsilon: 1e-6 };
        self.op("head_norm", &size(cols), crossings(cols, [2, 5]), &[&x], |tape| tape.head_norm(&x, &norm))?;
        let heads = Heads { count: 32, kv_count: 8, reach: [Heads::UNLIMITED, 0], scale: 0.09 };
        self.op("attention, causal", &size(cols), crossings(cols + WIDTH, [1, 3]), &[&x], |tape| {
            tape.attention(&x, &spans, heads, 0.0)
        })
    }

    /// Each group of projections frozen, and then with an adapter. Only the frozen product's operations count.
    pub fn adapters(&mut self, tokens: usize) -> Result<()> {
        let groups: [(_, _, &[usize]); 4] = [
            ("qkv", WIDTH, &[WIDTH, KEYS, KEYS]),
            ("o", WIDTH, &[WIDTH]),
            ("gate, up", WIDTH, &[INNER; 2]),
            ("down", INNER, &[WIDTH]),
        ];
        for (group, inputs, parts) in groups {
            let name = format!("lora {group}");
            let outputs = parts.iter().sum();
            if !self.table.wants("kernel", &name) {
                continue;
            }
            let weight = Parameter::frozen(self.leaf(self.device.frozen_type(), outputs, inputs)?.value)?;
            let x = self.activations(tokens, inputs)?;
            let flops = 2 * tokens * inputs * outputs;
            for rank in [0, 8, 64] {
                let a = self.weight(parts.len() * rank.max(8), inputs)?;
                let b = self.weight(rank.max(8), outputs)?;
                let splits = (1..parts.len()).map(|part| parts[..part].iter().sum()).collect();
                let lora = (rank > 0).then(|| Lora {
                    a: a.clone(),
                    b: b.clone(),
                    splits,
                    scale: 2.0,
                    dropout: 0.05,
                });
                let layer = Dense { weight: weight.clone(), bias: None, lora };
                let size = format!("{tokens} tokens, rank {rank}");
                self.op(&name, &size, [Flops(flops), Flops(2 * flops)], &[&x, &a.var, &b.var], |tape| {
                    tape.dense(&x, &layer, None)
                })?;
            }
        }
        Ok(())
    }
}
