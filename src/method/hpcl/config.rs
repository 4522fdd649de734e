//! HPCL's hyper-parameters.

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// What a class's prototype is made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Prototype {
    /// The global prototype, plus its attention over the episode's local ones: HPCL.
    Hybrid,
    /// The global one alone.
    Global,
    /// The local one alone, against which a query is its local feature.
    Local,
    /// Both side by side, as is a query.
    Concatenated,
    /// The mean of the support, with no relation text, Euclidean distance, and only the cross-entropy.
    ProtoBert,
}

/// The model and its loss.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HpclConfig {
    /// What a prototype is made of.
    pub prototype: Prototype,
    /// λ of the loss between relations and prototypes.
    pub rpcl_weight: f64,
    /// λ of the loss between queries and prototypes.
    pub qpcl_weight: f64,
    /// τ of both.
    pub temperature: f64,
    /// The probability of dropout, on BERT's states and attention.
    pub dropout: f64,
    /// The longest sequence; the model's own limit also applies.
    pub max_tokens: usize,
}

impl Default for HpclConfig {
    fn default() -> Self {
        Self {
            prototype: Prototype::Hybrid,
            rpcl_weight: 1.0,
            qpcl_weight: 1.0,
            temperature: 1.0,
            dropout: 0.1,
            max_tokens: 128,
        }
    }
}

impl HpclConfig {
    /// Names the first value that is out of range.
    pub fn validate(&self) -> Result<()> {
        Error::require(
            "at least 0",
            |x| x >= 0.0,
            &[("rpcl_weight", self.rpcl_weight), ("qpcl_weight", self.qpcl_weight)],
        )?;
        Error::require("above 0", |x| x > 0.0, &[("temperature", self.temperature)])?;
        Error::require("at least 8", |x| x >= 8.0, &[("max_tokens", self.max_tokens as f64)])?;
        Error::require_probability("dropout", self.dropout)
    }
}
