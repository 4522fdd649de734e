//! How much each piece of evidence counts towards the log odds of a fact.
//!
//! These began as a logistic regression on training data; `docs/methods.md` says which.

/// A checker is trusted in full if, before tuning, it gave a store's examples these log odds on average.
const FULL_UNDERSTANDING: f32 = 4.0;
/// However poorly a statement is worded, a checker still sees a negation.
const LEAST_TRUST: f32 = 0.25;

#[derive(Clone, Copy)]
pub struct Weights {
    pub bias: f32,
    /// On the checker's log odds.
    pub entailment: f32,
    /// On how much likelier the checker finds the reverse.
    pub reversal: f32,
    /// On how far the score is above the threshold.
    pub surplus: f32,
    /// On how far it is below.
    pub shortfall: f32,
    /// On how far it is behind the nearest relation's.
    pub lag: f32,
    /// On how far reversed pairs and examples of no relation raise the threshold.
    pub objection: f32,
    pub type_fit: f32,
    /// On the logarithm of one more than the words between the entities.
    pub distance: f32,
}

impl Weights {
    pub const WITHOUT_EXAMPLES: Self = Self {
        bias: 0.5,
        entailment: 0.5,
        reversal: -0.5,
        surplus: 2.0,
        shortfall: -2.0,
        lag: 0.0,
        objection: 0.0,
        type_fit: 0.8,
        distance: -0.3,
    };

    /// The better the checker understands a store's statements, the more it decides and the less nearness does.
    pub fn with_examples(understanding: f32) -> Self {
        let trust = (understanding / FULL_UNDERSTANDING).clamp(LEAST_TRUST, 1.0);
        Self {
            bias: 1.45 - 0.85 * trust,
            entailment: 0.9 * trust,
            reversal: -1.1 * trust,
            surplus: 7.0 - 4.0 * trust,
            shortfall: -16.0 + 10.0 * trust,
            lag: -16.0,
            objection: -12.0 + 6.0 * trust,
            type_fit: 0.8,
            distance: -0.75 * trust,
        }
    }
}
