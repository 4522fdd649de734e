//! `relata embed`

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use rayon::prelude::*;
use relata::data::Lines;
use relata::encoder::{DEFAULT_MODEL, Encoder, Pooling};
use relata::engine::{Device, DeviceChoice};
use serde::Serialize;

use super::{describe, find_checkpoint};

#[derive(Args)]
pub struct Arguments {
    /// A file with one text a line, or - for standard input; blank lines are skipped
    #[arg(default_value = "-")]
    input: PathBuf,
    /// Which states make the vector
    #[arg(long, value_enum, default_value = "mean")]
    pooling: PoolingName,
    /// A BERT checkpoint
    #[arg(long, value_name = "HUB_ID|DIR", default_value = DEFAULT_MODEL)]
    model: String,
    /// Where to compute: auto, cpu, cpu:f32, cuda or cuda:N
    #[arg(long, default_value = "auto")]
    device: DeviceChoice,
}

#[derive(Clone, Copy, ValueEnum)]
enum PoolingName {
    /// The mean over all tokens, special ones included
    Mean,
    /// The first token
    Cls,
    /// The last token
    Last,
}

#[derive(Serialize)]
struct Output<'a> {
    text: &'a str,
    truncated: bool,
    embedding: &'a [f32],
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let from_stdin = arguments.input == Path::new("-");
    let name = if from_stdin { Path::new("standard input") } else { &arguments.input };
    let mut lines = if from_stdin { Lines::new(io::stdin(), name) } else { Lines::open(name)? };
    let device = Device::open(arguments.device)?;
    eprintln!("{}", describe(arguments.device, &device));
    let encoder = Encoder::load(&find_checkpoint(&arguments.model)?, &device)?;
    let pooling = match arguments.pooling {
        PoolingName::Mean => Pooling::Mean,
        PoolingName::Cls => Pooling::Cls,
        PoolingName::Last => Pooling::Last,
    };
    // Several batches' worth at a time, however long the input.
    let chunk_lines = encoder.device().inference_rows() / 4;
    loop {
        let mut chunk = Vec::new();
        let read = lines.by_ref().take(chunk_lines).try_for_each(|line| line.map(|line| chunk.push(line)));
        // The lines before a bad one are still answered.
        write_vectors(&encoder, pooling, &chunk, name)?;
        read?;
        if chunk.len() < chunk_lines {
            return Ok(());
        }
    }
}

fn write_vectors(encoder: &Encoder, pooling: Pooling, lines: &[(usize, String)], name: &Path) -> Result<()> {
    let (tokenizer, max_tokens) = (encoder.tokenizer(), encoder.max_tokens());
    let sequences: Vec<_> = lines
        .par_iter()
        .map(|(_, text)| tokenizer.text(text, pooling, max_tokens))
        .collect::<Result<_, _>>()?;
    let vectors = encoder.encode(&sequences.iter().collect::<Vec<_>>())?.to_f32()?;
    ensure!(
        vectors.iter().all(|value| value.is_finite()),
        "the model's vectors are not finite numbers; its weights may be damaged"
    );
    let outputs: Vec<_> = (lines, &sequences, vectors.par_chunks(encoder.width()))
        .into_par_iter()
        .map(|((_, text), sequence, embedding)| {
            serde_json::to_string(&Output { text, truncated: sequence.was_cut(), embedding })
        })
        .collect::<Result<_, _>>()?;
    for ((number, _), _) in lines.iter().zip(&sequences).filter(|(_, sequence)| sequence.was_cut()) {
        eprintln!("{}:{number}: only the first {max_tokens} tokens fit the model", name.display());
    }
    let mut out = BufWriter::with_capacity(1 << 20, io::stdout().lock());
    outputs.iter().try_for_each(|output| writeln!(out, "{output}"))?;
    Ok(out.flush()?)
}
