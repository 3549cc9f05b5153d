//! The `anyhip` command.

mod env;
mod info;
mod libraries;
mod options;
mod run;

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};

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
    let json = Arg::new("json").long("json").action(ArgAction::SetTrue).help("Print JSON");
    let subcommand = |name, about| Command::new(name).about(about).args(Options::arguments());
    Command::new("anyhip")
        .version(env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .arg_required_else_help(true)
        .subcommand(subcommand("run", "Run a HIP program on this runtime").arg(program))
        .subcommand(subcommand("env", "Print the same set-up as shell exports"))
        .subcommand(subcommand("info", "List devices, and say what is absent and why").arg(json))
}

fn execute(name: &str, arguments: &ArgMatches) -> Result<(), Failure> {
    let options = Options::new(arguments)?;
    let output = match name {
        "run" => {
            let words = arguments.get_many::<OsString>("program").into_iter().flatten();
            match run::exec(&options, &words.cloned().collect::<Vec<_>>())? {}
        }
        "env" => env::exports(&options)?,
        _ => info::report(&options.settings, arguments.get_flag("json")).into_bytes(),
    };
    match io::stdout().write_all(&output) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}

fn main() -> ExitCode {
    let matches = command().get_matches();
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
