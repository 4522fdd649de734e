//! Training steps as CUDA graphs.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use super::cuda::Graph;
use super::feed::Layout;
use super::{DType, Device, Feed, Tape, Tensor};
use crate::Result;

/// Runs one training step over and over, on different feeds.
///
/// On a GPU, the first feed of a shape runs op by op, which fills the memory pool and plans the
/// products. The second is captured, and from then on a step is one copy and one graph launch. So the
/// step must depend on nothing that changes but its feed and the contents of tensors, and must not
/// create, upload or download tensors.
pub struct Replay<F> {
    // Declared first, so that graphs go before the tensors that `step` keeps alive for them.
    shapes: HashMap<Layout, Shape>,
    step: F,
    device: Device,
}

struct Shape {
    graph: Option<Graph>,
    inputs: Tensor,
}

impl<F: Fn(&Tape) -> Result<()>> Replay<F> {
    /// Wraps a step.
    pub fn new(device: &Device, step: F) -> Self {
        Self { shapes: HashMap::new(), step, device: device.clone() }
    }

    /// Queues one step. On a GPU it returns without waiting for it.
    pub fn run(&mut self, feed: &Feed) -> Result<()> {
        let Some(gpu) = self.device.gpu() else {
            return (self.step)(&Tape::training(&self.device, feed)?);
        };
        let step = |inputs: &Tensor| {
            (self.step)(&Tape::new(&self.device.graph_pool, &feed.layout, inputs.clone(), true))
        };
        match self.shapes.entry(feed.layout.clone()) {
            Entry::Vacant(unseen) => {
                let inputs = Tensor::zeros(&self.device, DType::I32, feed.words.len(), 1)?;
                inputs.upload(&feed.words)?;
                step(&inputs)?;
                unseen.insert(Shape { graph: None, inputs });
                Ok(())
            }
            Entry::Occupied(seen) => {
                let Shape { graph, inputs } = seen.into_mut();
                inputs.upload(&feed.words)?;
                match graph {
                    Some(graph) => graph.launch(),
                    None => graph.insert(Graph::capture(gpu, || step(inputs))?).launch(),
                }
            }
        }
    }
}
