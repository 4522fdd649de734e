//! Claims that every checker is tuned on. Five examples show no near miss, such as a deputy or a plan, so these do.
//!
//! They are model-written, and their names are made up.

use crate::data::{Mention, fill_statement};
use crate::language::Claim;

/// Each lesson is one statement, about a text that states it and about one that nearly does.
pub fn lessons<'a>() -> impl Iterator<Item = [(Claim<'a>, bool); 2]> + Clone {
    include_str!("lessons.tsv").lines().skip(1).map(|line| {
        let cells: Vec<_> = line.split('\t').collect();
        let [head, tail, statement, stated, near_miss] = cells[..] else {
            unreachable!("a lesson has five cells")
        };
        let claim =
            |text| Claim { mention: Mention::new(fill_statement(text, head, tail), head, tail), statement };
        [(claim(stated), true), (claim(near_miss), false)]
    })
}
