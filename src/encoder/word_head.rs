//! The head with which an encoder predicts masked words.

use super::Checkpoint;
use crate::Result;

#[derive(Debug)]
pub struct WordHeadNames {
    pub dense: &'static str,
    pub norm: &'static str,
    pub words: &'static str,
    pub word_bias: &'static str,
}

pub struct WordHeadWeights {
    /// A dense layer's weight and bias, and a norm's scale and shift.
    pub projection: [Vec<f32>; 4],
    pub epsilon: f32,
    /// A row for each word.
    pub words: Vec<f32>,
    pub word_bias: Vec<f32>,
}

impl Checkpoint {
    /// `None` if the checkpoint has no such head.
    pub(crate) fn word_head(&self) -> Result<Option<WordHeadWeights>> {
        let weights = self.open()?;
        let Some(names) = self.family.word_head.as_ref().filter(|names| weights.has(names.word_bias)) else {
            return Ok(None);
        };
        let outline = self.outline();
        let width = outline.width;
        let read = |name: &str, shape: &[usize]| weights.values(name, shape).map(Vec::from);
        let bias = |module: &str| {
            let name = format!("{module}.bias");
            if weights.has(&name) { read(&name, &[width]) } else { Ok(vec![0.0; width]) }
        };
        let projection = [
            read(&format!("{}.weight", names.dense), &[width, width])?,
            bias(names.dense)?,
            read(&format!("{}.weight", names.norm), &[width])?,
            bias(names.norm)?,
        ];
        Ok(Some(WordHeadWeights {
            projection,
            epsilon: outline.norm_epsilon,
            words: read(names.words, &[outline.vocabulary, width])?,
            word_bias: read(names.word_bias, &[outline.vocabulary])?,
        }))
    }
}
