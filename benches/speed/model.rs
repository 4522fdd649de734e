//! The whole model: a training step, encoding, and on a GPU a whole seed.

use std::borrow::Borrow;
use std::iter::repeat_with;
use std::time::Instant;

use rand::SeedableRng;
use rand::seq::index;
use relata::Result;
use relata::data::{Benchmark, Split};
use relata::encoder::Encoder;
use relata::engine::{Adam, DType, Device, Tensor};
use relata::method::parts::bank::Bank;
use relata::method::{MethodConfig, Objective, Random, SirusLoss, Trainer};
use relata::protocol::{Continual, ContinualConfig, Overrides};
use relata::report::profile_table;

use crate::table::{Table, Work, median_seconds};
use crate::workload::Workload;

pub const ROWS: [&str; 4] = ["encode", "encode one", "step", "seed"];

pub fn run(device: &Device, workload: &Workload, profile: bool, table: &mut Table) -> Result<()> {
    let benchmark = Benchmark::read(&workload.data, Split::Test)?;
    // The peers run SIRUS.
    let mut overrides = Overrides::default();
    overrides.set("method", "sirus");
    let config = ContinualConfig::resolve(&benchmark, &workload.checkpoint, &overrides)?;
    let free = device.memory()?;
    let is_decoder = workload.checkpoint.is_decoder();
    let mut encoder = Encoder::load_as(&workload.checkpoint, &config.encoder, device)?;
    encoder.initialize(&mut Random::seed_from_u64(0))?;
    let MethodConfig::Sirus(sirus) = &config.method else { unreachable!("that method was asked for") };
    let template = sirus.template(&encoder)?;
    let sentences: Vec<_> = benchmark
        .held_out
        .items
        .iter()
        .map(|example| template.mention(&example.mention))
        .collect::<Result<_>>()?;
    let descriptions: Vec<_> = benchmark
        .relations
        .iter()
        .map(|relation| template.description(&relation.description))
        .collect::<Result<_>>()?;
    let sentences: Vec<_> = sentences.iter().collect();
    let descriptions: Vec<_> = descriptions.iter().collect();

    let bulk = sentences.len().min(if device.is_gpu() { 4096 } else { 256 } / if is_decoder { 8 } else { 1 });
    for (name, count) in [("encode", bulk), ("encode one", 1)] {
        if table.wants("model", name) {
            let seconds = median_seconds(device, || encoder.encode(&sentences[..count])?.to_f32().map(drop))?;
            table.add(name, &format!("{count} sentences"), seconds, Work::Sentences(count))?;
        }
    }
    for seen in [10, 80].map(|seen| descriptions.len().min(seen)) {
        if table.wants("model", "step") {
            let bank = &Bank {
                encoder: &encoder,
                descriptions: descriptions[..seen].to_vec(),
                examples: sentences.iter().copied().zip((0..seen).cycle()).collect(),
                vectors: Tensor::zeros(device, DType::F32, sentences.len(), encoder.width())?,
                sample: sirus.bank_sample,
            };
            let adam = Adam::new(&[encoder.parameters()])?;
            let loss = SirusLoss { config: sirus, bank, cmi_matrix: None };
            let mut random = Random::seed_from_u64(0);
            let batch_size = sirus.training.batch_size.min(sentences.len());
            let draw = || index::sample(&mut random, sentences.len(), batch_size).into_vec();
            table.add(
                "step",
                &format!("{seen} relations seen"),
                step_seconds(device, &adam, &loss, profile, 10, draw)?,
                Work::Latency,
            )?;
        }
    }
    if device.is_gpu() && table.wants("model", "seed") {
        let mut experiment = Continual::new(&benchmark, &config, encoder)?;
        time_seeds(&mut experiment, ["first", "later"], is_decoder, table)?;
        // Steps never give memory back, so what is held now is nearly the peak; Adam's state has been freed.
        let held = free.saturating_sub(device.memory()?)
            + 12 * experiment
                .encoder()
                .parameters()
                .iter()
                .map(|weight| weight.var.value.count())
                .sum::<usize>();
        eprintln!(
            "\nA seed took {:.2} GiB of GPU memory, besides the context.",
            held as f64 / f64::from(1 << 30)
        );
        drop(experiment);
        let config = ContinualConfig::resolve(&benchmark, &workload.checkpoint, &Overrides::default())?;
        let encoder = Encoder::load_as(&workload.checkpoint, &config.encoder, device)?;
        let sizes = ["first, method relata", "later, method relata"];
        time_seeds(&mut Continual::new(&benchmark, &config, encoder)?, sizes, is_decoder, table)?;
    }
    Ok(())
}

/// The first seed also plans the products. A decoder runs only that one.
fn time_seeds(
    experiment: &mut Continual,
    sizes: [&str; 2],
    is_decoder: bool,
    table: &mut Table,
) -> Result<()> {
    for (seed, size) in [100, 200].into_iter().zip(sizes).take(if is_decoder { 1 } else { 2 }) {
        let started = Instant::now();
        experiment.run(seed, |_| {})?;
        table.add("seed", size, started.elapsed().as_secs_f64(), Work::Latency)?;
    }
    Ok(())
}

/// The mean time of a step on batches from `draw`, all the host's work included. A CPU takes `cpu_steps`.
pub fn step_seconds<O: Objective, B: Borrow<O::Batch> + Clone>(
    device: &Device,
    adam: &Adam,
    objective: &O,
    profile: bool,
    cpu_steps: usize,
    draw: impl FnMut() -> B,
) -> Result<f64> {
    // A GPU must see each shape twice before it replays it. The trainer waits for it after step 64 and after the last.
    let (different, steps, warm) =
        if device.is_gpu() { (32, 192, 64) } else { (cpu_steps, cpu_steps, cpu_steps.div_ceil(5)) };
    let batches: Vec<_> = repeat_with(draw).take(different).collect();
    let mut started = Instant::now();
    let batches = (0..steps).map(|step| batches[step % different].clone());
    let trainer = Trainer { device, adam, learning_rate: &|_| 1e-5, steps_taken: 0 };
    trainer.train(objective, batches, &mut Random::seed_from_u64(0), |step| {
        if step == warm {
            started = Instant::now();
            profile.then(|| device.start_profile());
        }
        Ok(())
    })?;
    let seconds = started.elapsed().as_secs_f64() / (steps - warm) as f64;
    device.take_profile().iter().for_each(|profile| eprintln!("\n{}", profile_table(profile)));
    Ok(seconds)
}
