//! Values that take part in differentiation.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::{DType, Tensor};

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
    pub rows: usize,
    /// The recorded ops that use the value and have yet to run backward.
    pub readers: Cell<usize>,
    /// An optimiser's memory for it. Without one, it goes in scratch.
    pub home: RefCell<Option<Tensor>>,
    /// What has been written so far.
    pub sum: RefCell<Option<Tensor>>,
}

/// Where the gradient of a value goes. An op that needs no more of an input keeps this, and not its memory.
#[derive(Clone)]
pub(super) struct Sink {
    pub slot: Option<Rc<Slot>>,
    pub dtype: DType,
    pub rows: usize,
    pub cols: usize,
}

impl Sink {
    /// `None` for a constant.
    pub fn wanted(self) -> Option<Self> {
        self.slot.is_some().then_some(self)
    }
}

impl From<&Var> for Sink {
    fn from(var: &Var) -> Self {
        var.sink()
    }
}

impl From<&Sink> for Sink {
    fn from(sink: &Sink) -> Self {
        sink.clone()
    }
}

impl Var {
    pub(super) fn sink(&self) -> Sink {
        Sink {
            slot: self.slot.clone(),
            dtype: self.value.dtype(),
            rows: self.gradient_rows(),
            cols: self.value.cols(),
        }
    }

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
