//! One step of HPCL: a few episodes, and the three losses.

use super::{Hpcl, Prototype, Texts};
use crate::Result;
use crate::data::Episodes;
use crate::engine::{Contrast, Feed, Tape, Var};
use crate::method::{Objective, Random};

/// HPCL's objective. An episode's queries go class by class, as many for each.
pub struct HpclLoss<'a> {
    /// The model that learns.
    pub model: &'a Hpcl,
    /// What the episodes' numbers refer to.
    pub texts: &'a Texts,
}

impl Objective for HpclLoss<'_> {
    type Batch = Episodes;

    fn feed(&self, feed: &mut Feed, episodes: &Episodes, _: &mut Random) -> Result<()> {
        let Episodes { way, shot, relations, support, queries } = episodes;
        let sentences = support.iter().chain(queries).map(|&sentence| &self.texts.sentences[sentence]);
        let described = relations.iter().filter_map(|&relation| self.texts.relations.get(relation?));
        let texts: Vec<_> = sentences.chain(described).collect();
        self.model.feed(feed, &texts, true)?;

        // Proto-BERT's relations are past the last row, and so count for nothing.
        let classes = relations.len();
        let first_relation = support.len() + queries.len();
        let rows =
            (0..classes).flat_map(|class| (class * shot..(class + 1) * shot).chain([first_relation + class]));
        for (name, values) in [
            ("class rows", rows.collect::<Vec<_>>()),
            ("query rows", (support.len()..first_relation).collect()),
            ("relation rows", (first_relation..first_relation + classes).collect()),
            ("query labels", (0..queries.len()).map(|query| query * classes / queries.len() % way).collect()),
            ("relation labels", (0..classes).map(|class| class % way).collect()),
        ] {
            feed.array(name, values.into_iter().map(|value| value as i32));
        }
        feed.size("way", *way);
        feed.size("shot", *shot);
        Ok(())
    }

    fn terms(&self, tape: &Tape) -> Result<Vec<(f32, Var)>> {
        let model = self.model;
        let config = &self.model.config;
        let way = tape.size("way");
        let features = model.features(tape, config.dropout as f32)?;
        let prototypes =
            model.prototypes(tape, &features, &tape.input("class rows"), way, tape.size("shot"))?;
        let scores = model.scores(tape, &features, &tape.input("query rows"), &prototypes, way)?;
        let contrast = |scores: &Var, labels, temperature: f64| {
            let row_labels = tape.input(labels);
            let column_labels = tape.input("relation labels").slice(0..way);
            tape.info_nce(
                scores,
                Contrast {
                    row_labels,
                    column_labels,
                    column_counts: None,
                    class_weights: None,
                    temperature: temperature as f32,
                },
            )
        };

        // Eq. 13.
        let mut terms = vec![(1.0, contrast(&scores, "query labels", 1.0)?)];
        if config.prototype != Prototype::ProtoBert {
            // Eq. 11 and 12.
            let relations = model.prototypes(tape, &features, &tape.input("relation rows"), way, 0)?;
            let from_relations = model.compare(tape, &relations, &prototypes, way)?;
            terms.push((
                config.rpcl_weight as f32,
                contrast(&from_relations, "relation labels", config.temperature)?,
            ));
            terms.push((config.qpcl_weight as f32, contrast(&scores, "query labels", config.temperature)?));
        }
        Ok(terms)
    }
}
