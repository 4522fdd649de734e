//! Answering episodes from features that are computed once.

use super::{Hpcl, Texts};
use crate::Result;
use crate::data::Episodes;
use crate::engine::{DType, Feed, Tape, Tensor, Var};
use crate::method::parts::classifier::{best, require_finite};

/// Classes whose prototypes are computed at a time.
const CLASSES: usize = 2048;

impl Hpcl {
    /// For each set of episodes, the class of each query. Every sentence that they use is encoded once;
    /// `progress` is told how many texts are done, and how many there are.
    pub fn classify(
        &self,
        texts: &Texts,
        sets: &[Episodes],
        mut progress: impl FnMut(usize, usize),
    ) -> Result<Vec<Vec<usize>>> {
        let device = self.encoder.device();
        let mut rows = vec![None; texts.sentences.len()];
        let mut used = Vec::new();
        for &sentence in sets.iter().flat_map(|set| set.support.iter().chain(&set.queries)) {
            rows[sentence].get_or_insert_with(|| {
                used.push(&texts.sentences[sentence]);
                used.len() as i32 - 1
            });
        }
        let first_relation = used.len();
        used.extend(&texts.relations);

        let mut features = Vec::new();
        for batch in self.encoder.batches(&used.iter().map(|text| &text.sequence).collect::<Vec<_>>()) {
            let mut feed = Feed::new();
            self.feed(&mut feed, &used[batch.clone()], false)?;
            for (index, part) in self.features(&Tape::inference(device, &feed)?, 0.0)?.iter().enumerate() {
                if index == features.len() {
                    features.push(Var::constant(Tensor::zeros(
                        device,
                        DType::F32,
                        used.len(),
                        part.value.cols(),
                    )?));
                }
                features[index].value.slice(batch.clone()).copy_from(&part.value)?;
            }
            progress(batch.end, used.len());
        }

        let answer = |Episodes { way, shot, relations, support, queries }| {
            let mut feed = Feed::new();
            let row = |&sentence: &usize| rows[sentence].expect("it was encoded");
            let classes = support.chunks(shot).zip(relations).flat_map(|(support, relation)| {
                support
                    .iter()
                    .map(row)
                    .chain([relation.map_or(-1, |relation| (first_relation + relation) as i32)])
            });
            feed.array("classes", classes);
            feed.array("queries", queries.iter().map(row));
            let tape = Tape::inference(device, &feed)?;
            let prototypes = self.prototypes(&tape, &features, &tape.input("classes"), way, shot)?;
            let scores =
                self.scores(&tape, &features, &tape.input("queries"), &prototypes, way)?.value.to_f32()?;
            require_finite(&scores).map(|()| scores.chunks(way).map(best).collect::<Vec<_>>())
        };
        let answer_all = |set: &Episodes| {
            Ok(set.chunks(CLASSES.div_ceil(set.way)).map(answer).collect::<Result<Vec<_>>>()?.concat())
        };
        sets.iter().map(answer_all).collect()
    }
}
