//! What methods are built from.
#![allow(missing_docs)]

pub mod answer;
pub mod bank;
pub mod classifier;
pub mod discriminant;
pub mod groups;
pub mod heads;
pub mod labelled;
pub mod losses;
pub mod memory;
pub mod open_set;
pub mod queries;
pub mod reader;
pub mod scorer;
pub mod trainer;
pub mod training;
pub mod vectors;
