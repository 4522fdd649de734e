//! The few examples that a method keeps of each relation.

use super::classifier::{self, Prediction};
use super::queries::Queries;
use super::training::{Stages, TrainingConfig};
use super::vectors::mean;
use crate::Result;
use crate::encoder::Encoder;
use crate::engine::Tensor;
use crate::method::learner::count_examples;
use crate::method::{Lesson, Task};

/// Each relation learned, with only the examples that are remembered.
pub struct Memory {
    encoder: Encoder,
    size: usize,
    lessons: Vec<Lesson>,
}

impl Memory {
    pub fn new(encoder: &Encoder, config: &TrainingConfig) -> Result<Self> {
        config.require_memory()?;
        Ok(Self { encoder: encoder.clone(), size: config.memory_size, lessons: Vec::new() })
    }

    pub fn lessons(&self) -> Vec<&Lesson> {
        self.lessons.iter().collect()
    }

    /// The memory, and then these.
    pub fn with<'a>(&'a self, task: &Task<'a>) -> Vec<&'a Lesson> {
        [self.lessons(), task.lessons.clone()].concat()
    }

    /// How many examples it will have once it has taken in this task.
    pub fn examples_after(&self, task: &Task) -> usize {
        let new = task.lessons.iter().map(|lesson| lesson.examples.len().min(self.size));
        count_examples(&self.lessons()) + new.sum::<usize>()
    }

    /// Keeps the most typical examples of each of a task's relations.
    pub fn remember(&mut self, task: &Task) -> Result<()> {
        for (lesson, vectors) in task.lessons.iter().zip(example_vectors(&self.encoder, &task.lessons)?) {
            self.remember_by(lesson, &vectors);
        }
        Ok(())
    }

    /// The same for one relation, given its examples' vectors end to end. Returns the places of those that are kept.
    pub fn remember_by(&mut self, lesson: &Lesson, vectors: &[f32]) -> Vec<usize> {
        let places = most_typical(vectors, vectors.len() / lesson.examples.len(), self.size);
        let examples = places.iter().map(|&place| lesson.examples[place].clone()).collect();
        self.lessons.push(Lesson { description: lesson.description.clone(), examples });
        places
    }

    /// CPL's two stages: `train` on the task, and then, after every task but the first, on the memory alone.
    pub fn learn_then_rehearse(
        &mut self,
        task: &Task,
        on_step: &mut dyn FnMut(usize),
        mut train: impl FnMut(&[&Lesson], &mut dyn FnMut(usize)) -> Result<f32>,
    ) -> Result<f32> {
        task.check()?;
        let is_first = self.lessons.is_empty();
        let mut stages = Stages::new(on_step);
        stages.run(|on_step| train(&task.lessons, on_step))?;
        self.remember(task)?;
        if !is_first {
            stages.run(|on_step| train(&self.lessons(), on_step))?;
        }
        Ok(stages.mean_loss())
    }

    /// The steps of [`learn_then_rehearse`](Self::learn_then_rehearse).
    pub fn steps_with_rehearsal(&self, task: &Task, config: &TrainingConfig) -> usize {
        let rehearsed = if self.lessons.is_empty() { 0 } else { self.examples_after(task) };
        config.steps_for(count_examples(&task.lessons)) + config.steps_for(rehearsed)
    }

    /// For each relation, the vectors of its examples under the encoder as it is now, end to end.
    pub fn vectors(&self) -> Result<Vec<Vec<f32>>> {
        example_vectors(&self.encoder, &self.lessons())
    }

    /// The mean of each relation's examples.
    pub fn prototypes(&self) -> Result<Vec<Vec<f32>>> {
        Ok(self.vectors()?.iter().map(|vectors| mean(vectors, self.encoder.width())).collect())
    }

    /// The same, one row a relation. It is an error if there is none.
    pub fn prototype_rows(&self) -> Result<Tensor> {
        classifier::require_relations(self.lessons.len())?;
        let prototypes = self.prototypes()?.concat();
        Tensor::from_f32(self.encoder.device(), self.lessons.len(), self.encoder.width(), &prototypes)
    }

    /// The vector of each relation's description.
    pub fn descriptions(&self) -> Result<Tensor> {
        self.encoder.encode(&self.lessons.iter().map(|lesson| &lesson.description).collect::<Vec<_>>())
    }

    /// For each query, the relation whose prototype is at the least Euclidean distance.
    pub fn closest(&self, queries: &mut Queries) -> Result<Vec<Prediction>> {
        classifier::closest(&queries.vectors(&self.encoder)?, &self.prototype_rows()?)
    }
}

fn example_vectors(encoder: &Encoder, lessons: &[&Lesson]) -> Result<Vec<Vec<f32>>> {
    let examples: Vec<_> = lessons.iter().flat_map(|lesson| &lesson.examples).collect();
    Ok(by_lesson(&encoder.encode(&examples)?.to_f32()?, lessons).into_iter().map(<[f32]>::to_vec).collect())
}

/// Divides the rows of all the lessons' examples among the lessons.
pub fn by_lesson<'a>(mut rows: &'a [f32], lessons: &[&Lesson]) -> Vec<&'a [f32]> {
    let width = rows.len() / count_examples(lessons).max(1);
    let take =
        |lesson: &&Lesson| rows.split_off(..lesson.examples.len() * width).expect("a row for each example");
    lessons.iter().map(take).collect()
}

/// The indices of the `count` vectors nearest to the mean of all, nearest first.
pub fn most_typical(vectors: &[f32], width: usize, count: usize) -> Vec<usize> {
    let mean = mean(vectors, width);
    let distance = |vector: &[f32]| vector.iter().zip(&mean).map(|(a, b)| (a - b).powi(2)).sum::<f32>();
    let mut ranked: Vec<_> = vectors.chunks(width).map(distance).enumerate().collect();
    ranked.sort_by(|a, b| a.1.total_cmp(&b.1));
    ranked.into_iter().take(count).map(|(index, _)| index).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_examples_nearest_the_mean_are_kept() {
        let vectors = [0.0, 0.0, 9.0, 9.0, 4.0, 3.0, 3.0, 0.0];
        assert_eq!(super::mean(&vectors, 2), [4.0, 3.0]);
        assert_eq!(super::most_typical(&vectors, 2, 2), [2, 3]);
        assert_eq!(super::most_typical(&vectors, 2, 9), [2, 3, 0, 1]);
    }
}
