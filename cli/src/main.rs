//! The `tenport` command. Each subcommand has a file.

mod convert;
mod diff;
mod diff_checkpoints;
mod gguf;
mod inspect;
mod shards;
mod slabs;
mod source;
mod statistics;
mod system;
mod table;
mod text;

use clap::Parser;
use std::process::ExitCode;
use text::{printable, printable_lines};

/// As clap's, for bad arguments. Status 1 is left for a subcommand's own verdict.
const FAILED: u8 = 2;

/// Works on checkpoints, ttnn's .tensorbin files and dumps of ops.
#[derive(Parser)]
#[command(name = "tenport", version)]
enum Command {
    Inspect(inspect::Arguments),
    Convert(convert::Arguments),
    Diff(diff::Arguments),
}

fn main() -> ExitCode {
    system::end_quietly_at_a_closed_pipe();
    let outcome = match Command::try_parse() {
        Ok(Command::Inspect(arguments)) => inspect::run(&arguments),
        Ok(Command::Convert(arguments)) => convert::run(&arguments),
        Ok(Command::Diff(arguments)) => diff::run(&arguments),
        Err(help) if !help.use_stderr() => help.exit(),
        // It quotes arguments, which a shell may have made of files' names.
        Err(misuse) => {
            eprint!("{}", printable_lines(&misuse.to_string()));
            return FAILED.into();
        }
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("tenport: {}", printable(&format!("{error:#}")));
        FAILED.into()
    })
}
