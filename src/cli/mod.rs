//! The command line: each command parses its arguments, calls the library and prints.

mod archive;
mod cache;
mod cards;
mod chosen;
mod compare;
mod devices;
mod differences;
mod export;
mod files;
mod gc;
mod graph;
mod history;
mod init;
mod kinds;
mod logs;
mod needs;
mod outcomes;
mod past;
mod placement;
mod plan;
mod recording;
mod run;
mod schema;
mod signals;
mod slurm;
mod table;
mod target;
mod view;
mod worker;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::engine::say;
use crate::source::Invalid;
use crate::stage::{Interrupted, Registry};

const FAILED: u8 = 1;
const INVALID: u8 = 2;
const INTERRUPTED: u8 = 130;

const STOPPED: &str = "interrupted; finished jobs and checkpoints are kept, so run again to go on";

const EXAMPLES: &str = "Examples:
  xyexp init study && cd study              start a project with the bundled experiments
  xyexp run quick.yaml                      a short version of the interpolation study
  xyexp plan limited.yaml --set size=16     see what would run, and why
  xyexp run limited.yaml --sweep gamma=0,1  replace an axis
  xyexp export quick.yaml data --to data    copy a stage's files out of the cache

Exit status: 0 done, 1 a job failed, 2 the file or the command line is wrong, 130 interrupted.";

/// Runs declarative, cached experiments on generative models of 2D spin systems.
#[derive(Parser)]
#[command(name = "xyexp", version, after_help = EXAMPLES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Run),
    Plan(plan::Plan),
    Compare(compare::Compare),
    Export(export::Export),
    Table(table::Table),
    Files(files::Files),
    Logs(logs::Logs),
    History(history::History),
    Archive(archive::Archive),
    Graph(graph::Graph),
    Cancel(slurm::Cancel),
    Cache(cache::Cache),
    Init(init::Init),
    Kinds(kinds::Kinds),
    /// List the usable hardware, and what is missing for the rest
    Devices,
    /// Print the JSON Schema of experiment files, for editors
    Schema,
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  xyexp completions bash > ~/.local/share/bash-completion/completions/xyexp")]
    Completions {
        shell: clap_complete::Shell,
    },
    #[command(name = crate::engine::worker::COMMAND, hide = true)]
    Worker,
    #[command(name = crate::engine::slurm::TASK_COMMAND, hide = true)]
    SlurmTask(slurm::Task),
}

/// Runs the command line with these kinds. Workers start the same program, so they have them too.
pub fn main(kinds: Registry) -> ExitCode {
    let Err(error) = dispatch(Arguments::parse().command, kinds) else { return ExitCode::SUCCESS };
    if error.is::<Interrupted>() {
        // What was interrupted may have said how things stand, in place of the usual words.
        say(if error.chain().count() > 1 { format!("interrupted; {error}") } else { STOPPED.to_owned() });
        return ExitCode::from(INTERRUPTED);
    }
    say(format_args!("error: {error:#}"));
    ExitCode::from(if error.is::<Invalid>() { INVALID } else { FAILED })
}

fn dispatch(command: Command, kinds: Registry) -> Result<()> {
    crate::simd::chosen().map_err(|cause| Invalid::new(cause, "unset it to use the best path"))?;
    match command {
        Command::Run(command) => command.run(kinds),
        Command::Plan(command) => command.run(kinds),
        Command::Compare(command) => command.run(kinds),
        Command::Export(command) => command.run(kinds),
        Command::Table(command) => command.run(kinds),
        Command::Files(command) => command.run(kinds),
        Command::Archive(command) => command.run(kinds),
        Command::Logs(command) => command.run(kinds),
        Command::History(command) => command.run(),
        Command::Graph(command) => command.run(kinds),
        Command::Cache(command) => command.run(kinds),
        Command::Init(command) => command.run(&kinds),
        Command::Kinds(command) => command.run(kinds),
        Command::Worker => worker::run(kinds),
        Command::SlurmTask(command) => command.run(kinds),
        Command::Cancel(command) => command.run(),
        Command::Devices => devices::list(),
        Command::Schema => print(schema::json(&target::with_local_plugins(kinds))),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "xyexp", &mut script);
            print(String::from_utf8(script)?)
        }
    }
}

/// Writes a result to standard output. A reader that has left, such as `head`, is no error.
fn print(text: impl AsRef<[u8]>) -> Result<()> {
    match std::io::stdout().write_all(text.as_ref()) {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}
