//! Reverse-mode differentiation: each op leaves a closure, and the closures run backwards.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::feed::Layout;
use super::memory::Pool;
use super::ops::{add_into, add_mean};
use super::{DType, Device, Feed, Tensor};
use crate::Result;

/// A tensor that may receive a gradient.
///
/// The gradient may cover only the leading rows. Sequences that need none ride at the end of a packed
/// batch, share its forward pass, and cost nothing in the backward one.
#[derive(Clone)]
pub struct Var {
    /// The value.
    pub value: Tensor,
    pub(super) slot: Option<Rc<Slot>>,
}

/// Where a gradient collects.
#[derive(Default)]
pub(super) struct Slot {
    rows: usize,
    /// An optimiser's memory for it. Without one, it goes in scratch.
    pub home: RefCell<Option<Tensor>>,
    /// What has been written so far.
    pub sum: RefCell<Option<Tensor>>,
}

impl Var {
    /// A value that gets no gradient.
    pub fn constant(value: Tensor) -> Self {
        Self { value, slot: None }
    }

    /// A value whose gradient is wanted.
    pub fn leaf(value: Tensor) -> Self {
        let rows = value.rows();
        Self::leaf_with_rows(value, rows)
    }

    /// A value whose first `rows` rows get a gradient.
    pub fn leaf_with_rows(value: Tensor, rows: usize) -> Self {
        assert!(rows <= value.rows());
        Self { value, slot: Some(Rc::new(Slot { rows, ..Slot::default() })) }
    }

    /// The same value, cut off from the gradient.
    pub fn detach(&self) -> Self {
        Self::constant(self.value.clone())
    }

    /// A leaf's gradient, after a backward pass that reached it.
    pub fn gradient(&self) -> Option<Tensor> {
        self.slot.as_ref()?.sum.borrow().clone()
    }

    /// Takes a leaf's gradient away, so that the next backward pass does not add to it.
    pub fn take_gradient(&self) -> Option<Tensor> {
        self.slot.as_ref()?.sum.take()
    }

    /// How many leading rows a backward pass covers.
    pub fn gradient_rows(&self) -> usize {
        self.slot.as_ref().map_or(self.value.rows(), |slot| slot.rows)
    }
}

type Backward = Box<dyn FnOnce(&Tape, Tensor) -> Result<()>>;

/// Runs ops on a device and, in training, remembers how to differentiate them.
pub struct Tape {
    device: Device,
    pool: Rc<Pool>,
    training: bool,
    layout: Layout,
    inputs: Tensor,
    sites: Cell<u32>,
    steps: RefCell<Vec<(Rc<Slot>, Backward)>>,
    /// Second contributions to a gradient, as (sum, addend), added once their op has written them.
    addends: RefCell<Vec<(Tensor, Tensor)>>,
}

impl Tape {
    /// A tape that records nothing and applies no dropout.
    pub fn inference(device: &Device, feed: &Feed) -> Result<Self> {
        Self::eager(device, feed, false)
    }

    /// A tape that records. [`Replay`](super::Replay) is the fast way to run many.
    pub fn training(device: &Device, feed: &Feed) -> Result<Self> {
        Self::eager(device, feed, true)
    }

    fn eager(device: &Device, feed: &Feed, training: bool) -> Result<Self> {
        let inputs = Tensor::pooled(device, &device.eager_pool, DType::I32, feed.words.len(), 1)?;
        inputs.upload(&feed.words)?;
        Ok(Self::new(&device.eager_pool, &feed.layout, inputs, training))
    }

    pub(super) fn new(pool: &Rc<Pool>, layout: &Layout, inputs: Tensor, training: bool) -> Self {
        Self {
            device: inputs.device().clone(),
            pool: pool.clone(),
            training,
            layout: layout.clone(),
            inputs,
            sites: Cell::new(0),
            steps: RefCell::default(),
            addends: RefCell::default(),
        }
    }

    /// The device that ops run on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The fed array with this name, as a column.
    pub fn input(&self, name: &str) -> Tensor {
        self.optional_input(name).unwrap_or_else(|| panic!("no array {name:?} was fed"))
    }

    /// The fed size with this name.
    pub fn size(&self, name: &str) -> usize {
        let found = self.layout.sizes.iter().find(|(known, _)| *known == name);
        found.unwrap_or_else(|| panic!("no size {name:?} was fed")).1
    }

    /// Back-propagates `gradient`, the gradient of an op's `output`, to the leaves.
    pub fn backward(&self, output: &Var, gradient: &Tensor) -> Result<()> {
        let slot = output.slot.as_ref().expect("the output of an op on a training tape");
        assert_eq!(
            (gradient.shape(), gradient.dtype()),
            ((slot.rows, output.value.cols()), output.value.dtype())
        );
        slot.sum.replace(Some(gradient.clone()));
        self.unwind()
    }

    /// Back-propagates the loss `Σ weight · mean(rows)` over `terms`, and adds its value to `total`.
    pub fn backward_means(&self, terms: &[(f32, Var)], total: &Tensor) -> Result<()> {
        for (weight, rows) in terms {
            add_mean(total, &rows.value, *weight)?;
            self.gradient_for(rows)?.fill(weight / rows.value.count() as f32)?;
        }
        self.unwind()
    }

    /// Forgets the ops so far, and frees what they kept for a backward pass.
    pub fn clear(&self) {
        self.steps.take();
    }

    fn unwind(&self) -> Result<()> {
        self.settle()?;
        for (slot, backward) in self.steps.take().into_iter().rev() {
            if let Some(gradient) = slot.sum.take() {
                backward(self, gradient)?;
                self.settle()?;
            }
        }
        Ok(())
    }

    fn settle(&self) -> Result<()> {
        self.addends.take().iter().try_for_each(|(sum, addend)| add_into(sum, addend))
    }

    pub(super) fn optional_input(&self, name: &str) -> Option<Tensor> {
        let (_, range) = self.layout.arrays.iter().find(|(known, _)| *known == name)?;
        Some(self.inputs.slice(range.clone()))
    }

    pub(super) fn is_training(&self) -> bool {
        self.training
    }

    pub(super) fn next_site(&self) -> u32 {
        self.sites.replace(self.sites.get() + 1)
    }

    /// Memory with arbitrary contents, which the op must overwrite.
    pub(super) fn scratch(&self, dtype: DType, rows: usize, cols: usize) -> Result<Tensor> {
        Tensor::pooled(&self.device, &self.pool, dtype, rows, cols)
    }

    pub(super) fn scratch_like(&self, tensor: &Tensor) -> Result<Tensor> {
        self.scratch(tensor.dtype(), tensor.rows(), tensor.cols())
    }

    /// Makes `value` an op's output. `backward` gets the gradient of its first `gradient_rows` rows.
    pub(super) fn record(
        &self,
        value: Tensor,
        gradient_rows: usize,
        backward: impl FnOnce(&Tape, Tensor) -> Result<()> + 'static,
    ) -> Var {
        if !self.training || gradient_rows == 0 {
            return Var::constant(value);
        }
        let slot = Rc::new(Slot { rows: gradient_rows, ..Slot::default() });
        self.steps.borrow_mut().push((slot.clone(), Box::new(backward)));
        Var { value, slot: Some(slot) }
    }

    /// The gradient of `var` so far, and whether it holds anything: for ops that can add in place.
    pub(super) fn accumulator(&self, var: &Var) -> Result<(Tensor, bool)> {
        if let Some(sum) = var.gradient() {
            return Ok((sum, true));
        }
        let fresh = match var.slot.as_ref().and_then(|slot| slot.home.borrow().clone()) {
            Some(home) => home,
            None => self.scratch(var.value.dtype(), var.gradient_rows(), var.value.cols())?,
        };
        if let Some(slot) = &var.slot {
            slot.sum.replace(Some(fresh.clone()));
        }
        Ok((fresh, false))
    }

    /// The gradient of `var` so far, zero at first: for ops that add to some of its rows.
    pub(super) fn zeroed_accumulator(&self, var: &Var) -> Result<Tensor> {
        let (sum, written) = self.accumulator(var)?;
        if !written {
            sum.fill(0.0)?;
        }
        Ok(sum)
    }

    /// Memory for an op to overwrite with its contribution to the gradient of `var`.
    pub(super) fn gradient_for(&self, var: &Var) -> Result<Tensor> {
        let (sum, written) = self.accumulator(var)?;
        if !written {
            return Ok(sum);
        }
        let addend = self.scratch_like(&sum)?;
        self.addends.borrow_mut().push((sum, addend.clone()));
        Ok(addend)
    }
}
