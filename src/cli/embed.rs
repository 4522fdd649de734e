//! `relata embed`

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use rayon::prelude::*;
use relata::encoder::{Encoder, EncoderConfig, Tokenizer};
use serde::Serialize;

use super::model::{ModelArguments, find_checkpoint};
use super::stderr::{Progress, Unit, say};
use super::{DeviceArgument, open_input};

#[derive(Args)]
pub struct Arguments {
    /// A file with one text a line, or - for standard input; blank lines are skipped
    #[arg(default_value = "-")]
    input: PathBuf,
    /// Which states make the vector: all of them, the first or the last [default: mean, or a preset's own]
    #[arg(long, value_parser = ["mean", "cls", "last"])]
    pooling: Option<String>,
    #[command(flatten)]
    model: ModelArguments,
    #[command(flatten)]
    device: DeviceArgument,
}

#[derive(Serialize)]
struct Output<'a> {
    text: &'a str,
    truncated: bool,
    embedding: &'a [f32],
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let mut lines = open_input(&arguments.input)?.lines();
    let name = &lines.path().to_owned();
    let mut overrides = arguments.model.overrides()?;
    overrides.set_some("pooling", arguments.pooling.as_deref());
    overrides.apply(EncoderConfig::default())?;
    let device = arguments.device.open()?;
    let checkpoint = find_checkpoint(&overrides)?;
    let encoder = Encoder::load_as(&checkpoint, &overrides.apply(checkpoint.config())?, &device)?;
    // Several batches' worth at a time, however long the input.
    let chunk_lines = encoder.batch_tokens() / 4;
    let progress = Progress::new("encoding", Unit::Named("lines"));
    let mut done = 0;
    let mut has_warned = false;
    loop {
        let mut chunk = Vec::new();
        let read = lines.by_ref().take(chunk_lines).try_for_each(|line| line.map(|line| chunk.push(line)));
        let tokenizer = encoder.tokenizer();
        if let Some((number, _)) =
            chunk.par_iter().find_first(|(_, text)| !has_warned && tokenizer.is_unreadable(text))
        {
            say(format_args!("note: {}:{number}: {}", name.display(), Tokenizer::UNREADABLE));
            has_warned = true;
        }
        // The lines before a bad one are still answered.
        write_vectors(&encoder, &chunk, name)?;
        read?;
        if chunk.len() < chunk_lines {
            return Ok(());
        }
        done += chunk.len();
        progress.count_printed(done);
    }
}

fn write_vectors(encoder: &Encoder, lines: &[(usize, String)], name: &Path) -> Result<()> {
    let tokenizer = encoder.tokenizer();
    let pooling = encoder.config().pooling;
    let max_tokens = encoder.max_tokens();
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
        say(format_args!("{}:{number}: only the first {max_tokens} tokens fit the model", name.display()));
    }
    let mut out = BufWriter::with_capacity(1 << 20, io::stdout().lock());
    outputs.iter().try_for_each(|output| writeln!(out, "{output}"))?;
    Ok(out.flush()?)
}
