//! `anyhip inspect`.

mod report;
mod text;

use std::path::PathBuf;

use clap::{Arg, ArgMatches, Command, value_parser};
use hip_api::inspect::{Binary, Target};
use hip_api::offline::NullBackend;
use hip_api::{CodeError, Error};

use self::report::{Report, Request};
use crate::options::Options;
use crate::{Failure, flag};

/// With more device code than this, kernels are only listed on request.
const MAX_BYTES_UNASKED: u64 = 32 << 20;

fn is_relevant(option: &str) -> bool {
    option == "comgr"
}

pub fn command() -> Command {
    let file =
        Arg::new("file").value_name("FILE").required(true).value_parser(value_parser!(PathBuf));
    let kernel = Arg::new("kernel").long("kernel").value_name("NAME");
    Command::new("inspect")
        .about("List the targets and kernels of a HIP binary")
        .arg(file.help("An executable, shared library, offload bundle or code object"))
        .arg(crate::targets_argument(
            "Only the code that runs on this target; repeat it, or give a list",
        ))
        .arg(kernel.help("Only the kernels with this name, or else with this in their name"))
        .arg(flag("disassemble", "Print each kernel's machine code"))
        .arg(flag("ir", "Print each kernel's wave IR"))
        .arg(flag("all", "List the kernels however large the file is"))
        .arg(flag("summary", "List only the targets").conflicts_with_all([
            "kernel",
            "disassemble",
            "ir",
            "all",
        ]))
        .args(Options::arguments(is_relevant))
}

pub fn execute(arguments: &ArgMatches) -> Result<(), Failure> {
    let path = arguments.get_one::<PathBuf>("file").expect("clap requires it");
    let binary = Binary::open(path).map_err(|error| match error {
        Error::File { .. } => error.to_string(),
        _ => format!("{}: {error}", path.display()),
    })?;
    let (mut targets, wanted) = (binary.targets(), crate::targets(arguments)?);
    if !wanted.is_empty() {
        let found = targets.iter().map(|target| target.label.into()).collect();
        targets.retain(|target| {
            target.id.is_some_and(|id| wanted.iter().any(|device| id.runs_on(device)))
        });
        if targets.is_empty() {
            let accepted = wanted.iter().map(ToString::to_string).collect();
            return Err(CodeError::NoUsableTarget { found, accepted }.into());
        }
    }

    let request = Request {
        kernel: arguments.get_one::<String>("kernel").map(String::as_str),
        disassembly: arguments.get_flag("disassemble"),
        ir: arguments.get_flag("ir"),
        compiler: NullBackend::new(Options::new(arguments, is_relevant)?.settings.offline_config()),
    };
    let is_asked = !wanted.is_empty()
        || request.kernel.is_some()
        || request.disassembly
        || request.ir
        || arguments.get_flag("all");
    let is_too_large = !is_asked
        && targets.iter().map(Target::bytes).fold(0, u64::saturating_add) > MAX_BYTES_UNASKED;
    let is_summary = arguments.get_flag("summary");
    let report =
        Report::new(path, &binary, &targets, (!is_summary && !is_too_large).then_some(&request));

    if let Some(name) = request.kernel.filter(|_| report.kernels().next().is_none()) {
        return Err(format!("no kernel of {} has `{name}` in its name", path.display()).into());
    }
    crate::print(|out| match arguments.get_flag("json") {
        true => serde_json::to_writer_pretty(&mut *out, &report)
            .map_err(Into::into)
            .and_then(|()| writeln!(out)),
        false => text::write(out, &report),
    })?;
    if is_too_large && !is_summary {
        hip_api::notify(
            "the file is large, so its kernels are listed only with --arch, --kernel or --all",
        );
    }
    report
        .targets
        .iter()
        .flat_map(|target| &target.errors)
        .next()
        .map_or(Ok(()), |error| Err(error.into()))
}
