//! The `anyhip` command.

mod compile;
mod env;
mod info;
mod inspect;
mod libraries;
mod options;
mod run;
mod virtual_gpu;

use std::ffi::OsString;
use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use hip_api::TargetId;

use crate::options::Options;

/// Why the command stops, with the exit status that `env` and `timeout` use for the same cause.
struct Failure {
    message: String,
    status: u8,
}

impl<E: std::fmt::Display> From<E> for Failure {
    fn from(error: E) -> Self {
        Self { message: error.to_string(), status: 125 }
    }
}

fn command() -> Command {
    let program = Arg::new("program")
        .value_names(["PROGRAM", "ARGS"])
        .help("The program, and its arguments")
        .required(true)
        .num_args(1..)
        .trailing_var_arg(true)
        .value_parser(value_parser!(OsString));
    let json = flag("json", "Print JSON");
    let subcommand =
        |name, about| Command::new(name).about(about).args(Options::arguments(|_| true));
    Command::new("anyhip")
        .version(env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .arg_required_else_help(true)
        .subcommand(subcommand("run", "Run a HIP program on this runtime").arg(&program))
        .subcommand(subcommand("env", "Print the same set-up as shell exports"))
        .subcommand(subcommand("info", "List devices, and say what is absent and why").arg(&json))
        .subcommand(compile::command())
        .subcommand(inspect::command().arg(json))
        .subcommand(virtual_gpu::command().arg(program))
}

fn execute(name: &str, arguments: &ArgMatches) -> Result<(), Failure> {
    // These start no program, so no status has to be kept apart from a program's own.
    let plainly = |failure| Failure { status: 1, ..failure };
    let options = || Options::new(arguments, |_| true);
    let words = || {
        arguments.get_many::<OsString>("program").into_iter().flatten().cloned().collect::<Vec<_>>()
    };
    match name {
        "run" => match run::exec(&options()?, &words())? {},
        "virtual-gpu" => match virtual_gpu::exec(arguments, &words())? {},
        "env" => {
            let script = env::exports(&options()?)?;
            print(|out| out.write_all(&script))
        }
        "compile" => compile::execute(arguments).map_err(plainly),
        "inspect" => inspect::execute(arguments).map_err(plainly),
        _ => {
            let report = info::report(&options()?.settings, arguments.get_flag("json"));
            print(|out| out.write_all(report.as_bytes()))
        }
    }
}

/// Writes to standard output. A reader that has had enough is no failure.
fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Failure> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}

/// The `--arch` of the commands that take several targets.
fn targets_argument(help: &'static str) -> Arg {
    let arch = Arg::new("targets").long("arch").alias("offload-arch").value_name("TARGET");
    arch.action(ArgAction::Append).help(help)
}

fn targets(arguments: &ArgMatches) -> Result<Vec<TargetId>, Failure> {
    let lists = arguments.get_many::<String>("targets").into_iter().flatten();
    Ok(lists.map(|list| TargetId::parse_list(list)).collect::<Result<Vec<_>, _>>()?.concat())
}

fn flag(name: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).action(ArgAction::SetTrue).help(help)
}

fn main() -> ExitCode {
    let matches =
        command().get_matches_from(compile::separate_clang_options(std::env::args_os().collect()));
    let (name, arguments) =
        matches.subcommand().expect("with none, clap prints the help and exits");
    match execute(name, arguments) {
        Ok(()) => ExitCode::SUCCESS,
        Err(Failure { message, status }) => {
            hip_api::notify(message);
            ExitCode::from(status)
        }
    }
}
