//! Texts in, vectors out: checkpoints, tokenizers, templates and BERT.
//!
//! ```
//! use relata::encoder::{Checkpoint, Encoder, Pooling};
//! use relata::engine::Device;
//!
//! # let model = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/tiny-bert");
//! let encoder = Encoder::load(&Checkpoint::find(model, |_, _| {})?, &Device::cpu())?;
//! let sequence = encoder.tokenizer().text("ada was born in lima .", Pooling::Mean, encoder.max_tokens())?;
//! let vectors = encoder.encode(&[&sequence])?;
//! assert_eq!(vectors.to_f32()?.len(), encoder.width());
//! # Ok::<(), relata::Error>(())
//! ```

mod batch;
mod bert;
mod bert_config;
mod checkpoint;
mod hub;
mod template;
mod tokenizer;
mod weights;

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

pub use checkpoint::Checkpoint;
pub use template::Template;
pub use tokenizer::{Pooling, Tokenizer};

use crate::engine::{DType, Device, Feed, Parameters, Replay, Tape, Tensor, Var};
use crate::{Error, Result};
use batch::Batch;
use bert::Bert;

/// The model that commands use unless told otherwise.
pub const DEFAULT_MODEL: &str = "google-bert/bert-base-uncased";

/// How many learned embeddings, beyond its vocabulary, an encoder has for templates to use.
pub const SOFT_PROMPTS: usize = 64;

/// Tokens ready for an [`Encoder`], and which of their states make the vector.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sequence {
    ids: Vec<u32>,
    pooled: Range<usize>,
    cut: bool,
}

impl Sequence {
    /// The token ids. Those from the vocabulary's size upward are soft prompts.
    pub fn ids(&self) -> &[u32] {
        &self.ids
    }

    /// The positions whose states are averaged.
    pub fn pooled(&self) -> Range<usize> {
        self.pooled.clone()
    }

    /// Whether the text lost its end in order to fit.
    pub fn was_cut(&self) -> bool {
        self.cut
    }
}

/// Up to this many tokens, launching kernels takes a GPU longer than running them.
const FEW_TOKENS: usize = 128;

type Step = Box<dyn Fn(&Tape) -> Result<()>>;

/// A language model on a device, with its tokenizer.
pub struct Encoder {
    /// Encodes [`FEW_TOKENS`] as a graph, into the first rows of `few_vectors`.
    few: RefCell<Replay<Step>>,
    few_vectors: Tensor,
    bert: Rc<Bert>,
    tokenizer: Tokenizer,
    device: Device,
}

impl Encoder {
    /// Loads a checkpoint onto a device.
    pub fn load(checkpoint: &Checkpoint, device: &Device) -> Result<Self> {
        let tokenizer = Tokenizer::load(checkpoint)?;
        let bert = Rc::new(Bert::load(checkpoint, device)?);
        let few_vectors = Tensor::zeros(device, DType::F32, FEW_TOKENS, bert.config.hidden_size)?;
        let (model, output) = (bert.clone(), few_vectors.clone());
        let step: Step = Box::new(move |tape| {
            let vectors = model.forward(tape, Batch::fed(tape), 0.0)?.value;
            output.slice(0..vectors.rows()).copy_from(&vectors)
        });
        Ok(Self {
            few: RefCell::new(Replay::inference(device, step)),
            few_vectors,
            bert,
            tokenizer,
            device: device.clone(),
        })
    }

    /// The model's own tokenizer.
    pub fn tokenizer(&self) -> &Tokenizer {
        &self.tokenizer
    }

    /// Where the weights are.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// All the weights.
    pub fn parameters(&self) -> &Parameters {
        &self.bert.parameters
    }

    /// The length of a vector.
    pub fn width(&self) -> usize {
        self.bert.config.hidden_size
    }

    /// The longest sequence that the model takes.
    pub fn max_tokens(&self) -> usize {
        self.bert.config.max_position_embeddings
    }

    /// Overwrites the first soft prompts with `values`, a whole number of vectors.
    pub fn set_soft_prompts(&mut self, values: &[f32]) -> Result<()> {
        self.bert.soft_prompts().slice(0..values.len() / self.width()).set_f32(values)
    }

    /// One f32 row a sequence, in order, without dropout or gradient.
    pub fn encode(&self, sequences: &[&Sequence]) -> Result<Tensor> {
        let vectors = Tensor::scratch(&self.device, DType::F32, sequences.len(), self.width())?;
        let mut done = 0;
        while done < sequences.len() {
            let mut tokens = 0;
            let fitting = sequences[done..].iter().take_while(|sequence| {
                tokens += sequence.ids.len();
                tokens <= self.device.inference_rows()
            });
            let rows = done..done + fitting.count().max(1);
            done = rows.end;
            vectors.slice(rows.clone()).copy_from(&self.encode_batch(&sequences[rows])?)?;
        }
        Ok(vectors)
    }

    fn encode_batch(&self, sequences: &[&Sequence]) -> Result<Tensor> {
        let mut feed = Feed::new();
        self.feed(&mut feed, sequences, 0)?;
        if sequences.iter().map(|sequence| sequence.ids.len()).sum::<usize>() > FEW_TOKENS {
            return Ok(self.forward(&Tape::inference(&self.device, &feed)?, 0.0)?.value);
        }
        self.few.borrow_mut().run(&feed)?;
        Ok(self.few_vectors.slice(0..sequences.len()))
    }

    /// Packs sequences into a feed for [`forward`](Self::forward). Only the first `learning` get a gradient.
    pub fn feed(&self, feed: &mut Feed, sequences: &[&Sequence], learning: usize) -> Result<()> {
        let first_position = self.bert.first_position();
        let fits = |Sequence { ids, .. }: &Sequence| {
            ids.len() <= self.max_tokens() && ids.iter().all(|&id| (id as usize) < first_position)
        };
        if !sequences.iter().copied().all(fits) {
            return Err(Error::Input(
                "a sequence is too long for this model, or was made for another one".into(),
            ));
        }
        Batch::feed(feed, &self.device, sequences, learning, first_position);
        Ok(())
    }

    /// The vectors of the sequences that were fed to the tape, one f32 row each.
    pub fn forward(&self, tape: &Tape, dropout: f32) -> Result<Var> {
        self.bert.forward(tape, Batch::fed(tape), dropout)
    }
}
