//! The `relata` command.
// These macros panic on a stream that is closed or full.
#![deny(clippy::print_stderr, clippy::print_stdout)]

mod cli;

use std::io;
use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    match cli::Command::parse().run() {
        Ok(()) => ExitCode::SUCCESS,
        // The reader, such as `head`, has all that it wants.
        Err(error)
            if error
                .downcast_ref()
                .is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            cli::say(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}
