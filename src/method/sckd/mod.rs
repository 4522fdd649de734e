//! SCKD (Wang et al., 2023): serial contrastive knowledge distillation, as its released code has it.
//!
//! Each task gets a new classifier over all the relations seen, and three stages: a warm-up on the task, distillation
//! from the model before on the task, and the same on the memory.

mod config;
mod heads;
mod loss;

use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

pub use config::SckdConfig;
pub use heads::Heads;
pub use loss::{Distillation, Teacher};

use super::learner::count_examples;
use super::parts::bank::numbered_examples;
use super::parts::classifier::{require_finite, require_relations};
use super::parts::heads::uniform;
use super::parts::memory::{Memory, by_lesson};
use super::parts::training::{Optimizer, Stages};
use super::parts::vectors::{add, mean, scaled};
use super::{Learner, Lesson, Prediction, Queries, Random, Task, TrainingConfig};
use crate::Result;
use crate::encoder::{Encoder, Sequence};
use crate::engine::Tensor;
use heads::{in_f32, infer};
use loss::Stage;

struct Sckd {
    encoder: Encoder,
    config: SckdConfig,
    random: Random,
    /// `None` before the first task.
    heads: Option<Heads>,
    memory: Memory,
    /// For each relation, the standard deviation of each value of its examples' projections, when it was learned.
    deviations: Vec<Vec<f32>>,
}

impl Learner for Sckd {
    fn steps_for(&self, task: &Task) -> usize {
        let [warm_up, on_task, on_memory] = self.schedules();
        let examples = count_examples(&task.lessons);
        warm_up.steps_for(examples)
            + on_task.steps_for(examples)
            + on_memory.steps_for(self.memory.examples_after(task))
    }

    fn learn(&mut self, task: &Task, on_step: &mut dyn FnMut(usize)) -> Result<f32> {
        task.check()?;
        let old_relations = self.deviations.len();
        // The encoder is still the teacher's.
        let old_features = self.teacher_features(task)?;
        let heads = self.next_heads(old_relations + task.lessons.len())?;
        let mut optimizer =
            Optimizer::new(&self.encoder, &[&heads.parameters], Random::from_rng(&mut self.random))?;
        let [warm_up, on_task, on_memory] = self.schedules();
        let mut stages = Stages::new(on_step);

        let mut examples = numbered_examples(&task.lessons);
        examples.iter_mut().for_each(|(_, relation)| *relation += old_relations);
        let stage = self.stage(&heads, &examples, None);
        stages.run(|on_step| optimizer.train(&stage, examples.len(), &warm_up, on_step))?;

        let samples = self.draw_samples(task, &heads, &mut optimizer.random)?;
        let distillation =
            self.distillation(&heads, &old_features[old_relations..].concat(), &samples, examples.len())?;
        let stage = self.stage(&heads, &examples, Some(distillation));
        stages.run(|on_step| optimizer.train(&stage, examples.len(), &on_task, on_step))?;

        let mut remembered_features = old_features[..old_relations].concat();
        let projections = self.project(&heads, &task.lessons)?;
        for ((lesson, vectors), features) in
            task.lessons.iter().zip(projections).zip(&old_features[old_relations..])
        {
            let width = features.len() / lesson.examples.len();
            for place in self.memory.remember_by(lesson, &vectors) {
                remembered_features.extend(&features[place * width..][..width]);
            }
        }
        let examples = numbered_examples(&self.memory.lessons());
        let distillation = self.distillation(&heads, &remembered_features, &samples, examples.len())?;
        let stage = self.stage(&heads, &examples, Some(distillation));
        stages.run(|on_step| optimizer.train(&stage, examples.len(), &on_memory, on_step))?;

        self.heads = Some(heads);
        Ok(stages.mean_loss())
    }

    /// The highest logit.
    fn classify(&self, queries: &mut Queries) -> Result<Vec<Prediction>> {
        let heads = self.current_heads()?;
        let logits = infer(&self.encoder, &queries.sequences(), |tape, features| {
            heads.frozen_logits(tape, &heads.hidden(tape, features)?)
        })?;
        require_finite(&logits)?;
        Ok(scaled(&logits, heads.scale).chunks(heads.relations()).map(Prediction::best_of).collect())
    }

    fn prototypes(&self) -> Result<Vec<Vec<f32>>> {
        let projections = self.project(self.current_heads()?, &self.memory.lessons())?;
        Ok(projections.iter().map(|vectors| mean(vectors, self.encoder.width())).collect())
    }
}

impl Sckd {
    fn new(encoder: &Encoder, config: SckdConfig, random: Random) -> Result<Self> {
        let memory = Memory::new(encoder, &config.training)?;
        Ok(Self { encoder: encoder.clone(), config, random, heads: None, memory, deviations: Vec::new() })
    }

    fn current_heads(&self) -> Result<&Heads> {
        require_relations(usize::from(self.heads.is_some()))?;
        Ok(self.heads.as_ref().expect("a task has been learned"))
    }

    /// Those of the three stages.
    fn schedules(&self) -> [TrainingConfig; 3] {
        let SckdConfig { training, warm_up_epochs, memory_epochs, .. } = self.config;
        [warm_up_epochs, training.epochs, memory_epochs].map(|epochs| TrainingConfig { epochs, ..training })
    }

    /// The projection goes on from the one before, which stays as the teacher's. The classifier starts anew.
    fn next_heads(&mut self, relations: usize) -> Result<Heads> {
        let width = self.encoder.width();
        let random = &mut self.random;
        let projection = match &self.heads {
            Some(heads) => heads.projection.values()?,
            None => [
                uniform(2 * width * width, 2 * width, random),
                uniform(width, 2 * width, random),
                vec![1.0; width],
                vec![0.0; width],
            ],
        };
        let classifier = uniform(relations * width, width, random);
        Heads::new(self.encoder.device(), projection, &classifier, self.config.classifier_rate_factor as f32)
    }

    /// For each old relation and then each new one, its examples' features end to end. The first task has no teacher.
    fn teacher_features(&self, task: &Task) -> Result<Vec<Vec<f32>>> {
        let lessons = self.memory.with(task);
        if self.heads.is_none() {
            return Ok(vec![Vec::new(); lessons.len()]);
        }
        let features = infer(&self.encoder, &examples_of(&lessons), in_f32)?;
        Ok(by_lesson(&features, &lessons).into_iter().map(<[f32]>::to_vec).collect())
    }

    /// For each lesson, its examples' features through the projection's dense layer alone, end to end. The released
    /// code chooses the memory and draws its samples there.
    fn project(&self, heads: &Heads, lessons: &[&Lesson]) -> Result<Vec<Vec<f32>>> {
        let values = infer(&self.encoder, &examples_of(lessons), |tape, features| {
            in_f32(tape, &tape.linear(features, &heads.projection.weight, Some(&heads.projection.bias))?)
        })?;
        require_finite(&values)?;
        Ok(by_lesson(&values, lessons).into_iter().map(<[f32]>::to_vec).collect())
    }

    /// For each relation, pseudo samples along its deviations from its prototype. A new one also has its examples.
    fn draw_samples(&mut self, task: &Task, heads: &Heads, random: &mut Random) -> Result<Vec<Vec<f32>>> {
        let width = self.encoder.width();
        let old_relations = self.deviations.len();
        let projections = self.project(heads, &self.memory.with(task))?;
        self.deviations.extend(projections[old_relations..].iter().map(|vectors| deviations(vectors, width)));
        let mut all = Vec::new();
        for (relation, vectors) in projections.iter().enumerate() {
            let mut samples = Vec::new();
            for _ in 0..self.config.pseudo_samples {
                let mut sample = mean(vectors, width);
                add(&mut sample, &self.deviations[relation], random.sample(StandardNormal));
                samples.extend(sample);
            }
            if relation >= old_relations {
                samples.extend(vectors);
            }
            all.push(samples);
        }
        Ok(all)
    }

    fn distillation<'a>(
        &'a self,
        heads: &'a Heads,
        old_features: &[f32],
        samples: &[Vec<f32>],
        examples: usize,
    ) -> Result<Distillation<'a>> {
        let teacher = |heads| {
            let features =
                Tensor::from_f32(self.encoder.device(), examples, 2 * self.encoder.width(), old_features)?;
            Ok::<_, crate::Error>(Teacher { heads, features })
        };
        let teacher = self.heads.as_ref().map(teacher).transpose()?;
        Distillation::new(
            &self.config,
            heads,
            teacher,
            samples,
            examples.min(self.config.training.batch_size),
        )
    }

    fn stage<'a>(
        &'a self,
        heads: &'a Heads,
        examples: &'a [(&'a Sequence, usize)],
        distillation: Option<Distillation<'a>>,
    ) -> Stage<'a> {
        Stage { encoder: &self.encoder, config: &self.config, heads, examples, distillation }
    }
}

fn examples_of<'a>(lessons: &[&'a Lesson]) -> Vec<&'a Sequence> {
    lessons.iter().flat_map(|lesson| &lesson.examples).collect()
}

/// The sample standard deviation of each value of some vectors. That of one vector is 0.
fn deviations(vectors: &[f32], width: usize) -> Vec<f32> {
    let centre = mean(vectors, width);
    let freedom = (vectors.len() / width - 1).max(1) as f32;
    let squares = |col: usize| {
        vectors[col..].iter().step_by(width).map(|value| (value - centre[col]).powi(2)).sum::<f32>()
    };
    (0..width).map(|col| (squares(col) / freedom).sqrt()).collect()
}
