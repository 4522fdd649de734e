//! Everything that changes from one step to the next, sent to the device in one copy.

use std::ops::Range;

pub(super) const NESTED: &str = "nested feed";

/// Named integer arrays, and named sizes, for one run of a [`Tape`](super::Tape).
///
/// Two feeds with the same names, lengths and sizes can replay the same CUDA graph.
#[derive(Clone, Debug, Default)]
pub struct Feed {
    pub(super) words: Vec<i32>,
    pub(super) layout: Layout,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Layout {
    pub arrays: Vec<(&'static str, Range<usize>)>,
    pub sizes: Vec<(&'static str, usize)>,
    pub nested: Option<Box<Layout>>,
}

impl Feed {
    /// An empty feed.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an array, which the tape returns from [`input`](super::Tape::input).
    pub fn array(&mut self, name: &'static str, values: impl IntoIterator<Item = i32>) {
        assert!(self.layout.arrays.iter().all(|(known, _)| *known != name), "{name} is fed twice");
        let start = self.words.len();
        self.words.extend(values);
        self.layout.arrays.push((name, start..self.words.len()));
        // Each array starts on 16 bytes, for vector loads.
        self.words.resize(self.words.len().next_multiple_of(4), 0);
    }

    /// Adds a whole feed, for a part of the step that needs no gradient: see [`nested`](super::Tape::nested).
    pub fn nest(&mut self, feed: Self) {
        self.array(NESTED, feed.words);
        self.layout.nested = Some(Box::new(feed.layout));
    }

    /// Adds a number that shapes depend on, which the tape returns from [`size`](super::Tape::size).
    pub fn size(&mut self, name: &'static str, value: usize) {
        self.layout.sizes.push((name, value));
    }
}
