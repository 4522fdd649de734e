//! The official score of SemEval-2010 Task 8: macro F1 over its nine relations, where the direction must be right.

use crate::data::Relation;

const RELATIONS: [&str; 9] = [
    "cause-effect",
    "component-whole",
    "content-container",
    "entity-destination",
    "entity-origin",
    "instrument-agency",
    "member-collection",
    "message-topic",
    "product-producer",
];

#[derive(Default)]
pub struct SemEval {
    /// For each relation, in either direction.
    labels: [usize; 9],
    answers: [usize; 9],
    /// Those in the right direction.
    right: [usize; 9],
    has_other_labels: bool,
}

impl SemEval {
    pub fn add(&mut self, label: &str, answer: Option<&str>) {
        let expected = directed(label);
        let answered = answer.and_then(directed);
        self.has_other_labels |= expected.is_none() && !Relation::is_none(label);
        if let Some((relation, _)) = expected {
            self.labels[relation] += 1;
            self.right[relation] += usize::from(expected == answered);
        }
        if let Some((relation, _)) = answered {
            self.answers[relation] += 1;
        }
    }

    /// In percent, over the relations that were labels. `None` unless every label was the task's.
    pub fn f1(&self) -> Option<f64> {
        let f1 = |relation: usize| {
            200.0 * self.right[relation] as f64 / (self.labels[relation] + self.answers[relation]) as f64
        };
        let scores: Vec<_> =
            (0..RELATIONS.len()).filter(|&relation| self.labels[relation] > 0).map(f1).collect();
        (!self.has_other_labels && !scores.is_empty())
            .then(|| scores.iter().sum::<f64>() / scores.len() as f64)
    }
}

/// The relation, and whether it runs from the second entity to the first.
fn directed(label: &str) -> Option<(usize, bool)> {
    let key = Relation::key(label);
    let (name, arguments) = key.split_once('(')?;
    let direction = ["e1,e2)", "e2,e1)"].iter().position(|known| *known == arguments)?;
    Some((RELATIONS.iter().position(|known| *known == name)?, direction == 1))
}

#[cfg(test)]
mod tests {
    use super::SemEval;

    #[test]
    fn a_wrong_direction_is_wrong_and_other_is_no_class() {
        let mut score = SemEval::default();
        for (label, answer) in [
            ("Cause-Effect(e1,e2)", Some("Cause-Effect(e1,e2)")),
            ("Cause-Effect(e2,e1)", Some("Cause-Effect(e1,e2)")),
            ("Other", Some("Cause-Effect(e2,e1)")),
            ("Other", None),
            ("Message-Topic(e1,e2)", Some("Message-Topic(e1,e2)")),
        ] {
            score.add(label, answer);
        }
        // Cause-Effect has a precision of 1/3 and a recall of 1/2, so an F1 of 40.
        assert_eq!(score.f1(), Some(70.0));
        score.add("born in", None);
        assert_eq!(score.f1(), None);
    }
}
