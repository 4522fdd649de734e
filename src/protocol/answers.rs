//! What a run answered for each held-out sentence.

use std::path::Path;

use serde::Serialize;

use super::Continual;
use crate::Result;
use crate::data::{Benchmark, Example, Place, write_atomically};

/// One held-out sentence, and the answer for it after the last task.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SentenceAnswer<'a> {
    /// Where it stands in its file.
    #[serde(flatten)]
    pub place: Place,
    /// The sentence.
    pub text: &'a str,
    /// Its head.
    pub head: &'a str,
    /// Its tail.
    pub tail: &'a str,
    /// The label that it has.
    pub relation: &'a str,
    /// The label that it got.
    pub answer: &'a str,
    /// The method's score of that. Higher is better, and scales differ between methods.
    pub score: f32,
}

impl Continual {
    /// The latest run's answers, in the order of the file. Relations that it did not learn are left out.
    pub fn answers<'a>(&self, benchmark: &'a Benchmark) -> Vec<SentenceAnswer<'a>> {
        let mut unread: Vec<_> = self.answers.iter().map(|answers| answers.iter()).collect();
        let answer = |Example { mention, relation, place }: &'a Example| {
            let answer = unread.get_mut(*relation)?.next()?;
            Some(SentenceAnswer {
                place: *place,
                text: mention.text(),
                head: mention.head(),
                tail: mention.tail(),
                relation: &benchmark.relations[*relation].id,
                answer: &benchmark.relations[answer.relation].id,
                score: answer.score,
            })
        };
        benchmark.held_out.items.iter().filter_map(answer).collect()
    }

    pub(super) fn write_answers(&self, benchmark: &Benchmark, path: &Path) -> Result<()> {
        let line = |answer| serde_json::to_string(&answer).expect("strings and numbers serialise") + "\n";
        write_atomically(path, self.answers(benchmark).into_iter().map(line).collect::<String>().as_bytes())
    }
}
