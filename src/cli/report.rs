//! `relata report`

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use relata::report::Comparison;

#[derive(Args)]
pub struct Arguments {
    /// Folders that `continual` has written, for one config or for a sweep; or results files of other methods
    #[arg(required = true, value_name = "RUN_DIR")]
    folders: Vec<PathBuf>,
    /// The page to write
    #[arg(long, value_name = "FILE.html")]
    out: PathBuf,
}

pub fn run(Arguments { folders, out }: &Arguments) -> Result<()> {
    // A slip of the hand must not put the page in the place of someone's results.
    let is_page = out
        .extension()
        .is_some_and(|ending| ending.eq_ignore_ascii_case("html") || ending.eq_ignore_ascii_case("htm"));
    ensure!(is_page, "{}: --out must name a file that ends in .html", out.display());
    let comparison = Comparison::read(folders)?;
    comparison.write(out)?;
    Ok(io::stdout().write_all(comparison.tables().as_bytes())?)
}
