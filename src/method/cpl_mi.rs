//! CPL_MI (Tran et al., 2024): CPL, and a loss that keeps a sentence's vector informative about the words that BERT's
//! own head would put at `[MASK]`. It follows the released code, without the sentences that ChatGPT writes there.

use serde::{Deserialize, Serialize};

use super::parts::bank::{Bank, Described};
use super::parts::heads::{WordHead, uniform};
use super::parts::losses::margin_contrast;
use super::parts::memory::Memory;
use super::parts::training::Optimizer;
use super::{
    CplConfig, Learner, Method, Objective, Prediction, Queries, Random, Reader, Setting, Task, TrainingConfig,
};
use crate::encoder::Encoder;
use crate::engine::{Feed, Initial, Likeness, Parameter, Parameters, Tape, Tensor, Var};
use crate::{Error, Result};

/// The least that the critic's score counts as.
const LEAST_SCORE: f32 = 1e-9;

/// CPL_MI's settings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CplMiConfig {
    /// Those that it shares with CPL.
    #[serde(flatten)]
    pub cpl: CplConfig,
    /// λ of the mutual information loss.
    pub mi_weight: f64,
}

impl Method for CplMiConfig {
    fn defaults(setting: &Setting) -> Self {
        Self { cpl: CplConfig { mcl_weight: 0.8, ..CplConfig::defaults(setting) }, mi_weight: 1.0 }
    }

    fn training(&self) -> &TrainingConfig {
        &self.cpl.training
    }

    fn validate(&self) -> Result<()> {
        self.cpl.validate()?;
        Error::require_not_negative(&[("mi_weight", self.mi_weight)])
    }

    fn reader(&self, encoder: &Encoder) -> Result<Reader> {
        self.cpl.reader(encoder)
    }

    fn learner(&self, encoder: &Encoder, mut random: Random) -> Result<Box<dyn Learner>> {
        self.validate()?;
        let information =
            MutualInformation::new(encoder, |count, inputs| uniform(count, inputs, &mut random))?;
        Ok(Box::new(CplMi {
            encoder: encoder.clone(),
            config: self.clone(),
            optimizer: Optimizer::new(encoder, &[&information.parameters], random)?,
            memory: Memory::new(encoder, self.training())?,
            information,
        }))
    }
}

struct CplMi {
    encoder: Encoder,
    config: CplMiConfig,
    information: MutualInformation,
    optimizer: Optimizer,
    memory: Memory,
}

impl Learner for CplMi {
    fn steps_for(&self, task: &Task) -> usize {
        self.memory.steps_with_rehearsal(task, self.config.training())
    }

    fn learn(&mut self, task: &Task, on_step: &mut dyn FnMut(usize)) -> Result<f32> {
        let Self { encoder, config, information, optimizer, memory } = self;
        memory.learn_then_rehearse(task, on_step, |lessons, on_step| {
            let bank = &Bank::fill(encoder, lessons, config.cpl.bank_sample)?;
            optimizer.train(
                &Loss { config, bank, information },
                bank.examples.len(),
                config.training(),
                on_step,
            )
        })
    }

    fn classify(&self, queries: &mut Queries) -> Result<Vec<Prediction>> {
        self.memory.closest(queries)
    }

    fn prototypes(&self) -> Result<Vec<Vec<f32>>> {
        self.memory.prototypes()
    }
}

/// BERT's head for masked words, and the critic: a dense layer from the words' logits back to a vector.
pub struct MutualInformation {
    /// The weights of both.
    pub parameters: Parameters,
    head: WordHead,
    critic: Parameter,
    critic_bias: Parameter,
}

impl MutualInformation {
    /// `draw(count, inputs)` gives the critic's first weights, and then its bias.
    pub fn new(encoder: &Encoder, mut draw: impl FnMut(usize, usize) -> Vec<f32>) -> Result<Self> {
        let mut parameters = Parameters::new(encoder.device());
        let head = WordHead::load(encoder, &mut parameters)?;
        let weight =
            Initial { cols: head.width(), values: draw(encoder.width() * head.width(), head.width()) };
        let bias = Initial { cols: encoder.width(), values: draw(encoder.width(), head.width()) };
        let [critic, critic_bias] = parameters.add([weight, bias])?;
        Ok(Self { parameters, head, critic, critic_bias })
    }

    /// Eq. 10 of `docs/methods.md`. `states` are those at `[MASK]`, which pooled by `offsets` give `sentences`.
    pub fn loss(
        &self,
        tape: &Tape,
        states: &Var,
        offsets: &Tensor,
        sentences: &Var,
        labels: &Tensor,
    ) -> Result<Var> {
        let logits = self.head.logits(tape, states)?;
        let guesses = tape.pool(&tape.linear(&logits, &self.critic, Some(&self.critic_bias))?, offsets)?;
        let scores = tape.episode_scores(&guesses, sentences, labels.rows(), Likeness::Dot)?;
        tape.own_share(&scores, labels, LEAST_SCORE)
    }
}

struct Loss<'a> {
    config: &'a CplMiConfig,
    bank: &'a Bank<'a>,
    information: &'a MutualInformation,
}

impl Objective for Loss<'_> {
    type Batch = [usize];

    fn feed(&self, feed: &mut Feed, batch: &[usize], random: &mut Random) -> Result<()> {
        self.bank.feed(feed, batch, Described::None, random).map(drop)
    }

    fn terms(&self, tape: &Tape) -> Result<Vec<(f32, Var)>> {
        let CplMiConfig { cpl, mi_weight } = self.config;
        let (states, offsets) = self.bank.encoder.states(tape, cpl.training.dropout as f32)?;
        let sentences = tape.pool(&states, &offsets)?;
        let cosines = self.bank.compare(tape, &sentences)?;
        let contrast = margin_contrast(tape, &cosines, cpl.mcl_margin, cpl.wsc_temperature)?;
        let information =
            self.information.loss(tape, &states, &offsets, &sentences, &tape.input("labels"))?;
        Ok(vec![(cpl.mcl_weight as f32, contrast), (*mi_weight as f32, information)])
    }
}
