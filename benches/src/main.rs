//! `anyhip-bench`: times the kernel set on anyhip and its peers.

use std::fs;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhip_benches::contender::{CONTENDERS, NVIDIA_CONTENDERS, Venue};
use anyhip_benches::kernels::{KERNELS, Kernel, Scale};
use anyhip_benches::race::{Entrant, race};
use anyhip_benches::report::{Column, Outcome, Report, Row};
use anyhip_benches::runtime::hip::Hip;
use anyhip_benches::runtime::opencl::OpenCl;
use anyhip_benches::worker::serve;
use anyhow::{Context, Result, ensure};
use clap::{Parser, Subcommand};

/// Times ordinary GPU kernels on anyhip and on OpenCL CPU runtimes, and checks their results.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true, disable_help_subcommand = true)]
struct Options {
    /// Run only the kernels whose names contain one of these
    kernels: Vec<String>,
    /// Run only the contenders whose names contain one of these: anyhip-gfx90a, anyhip-gfx1030, pocl, intel
    #[arg(short, long, value_name = "NAMES", value_delimiter = ',')]
    contenders: Vec<String>,
    /// Run on the NVIDIA GPU, where the peer is cuda: the same source under nvcc
    #[arg(long)]
    nvidia: bool,
    /// Turns that each contender gets on each kernel
    #[arg(short, long, default_value = "7")]
    rounds: NonZeroUsize,
    /// Threads for each contender [default: one for each CPU]
    #[arg(long, value_name = "N", env = "ANYHIP_THREADS")]
    threads: Option<NonZeroUsize>,
    /// Seed of the random inputs
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Also write the results here, with every launch's time
    #[arg(long, value_name = "FILE", conflicts_with = "verify")]
    json: Option<PathBuf>,
    /// Time nothing: launch each kernel once at a small size and check its results
    #[arg(long)]
    verify: bool,
    /// The directory that scripts/peers filled [default: ~/.cache/anyhip-dev/peers]
    #[arg(long, value_name = "DIR", env = "ANYHIP_PEERS")]
    peers: Option<PathBuf>,
    #[command(subcommand)]
    role: Option<Role>,
}

#[derive(Subcommand)]
enum Role {
    /// Serve one runtime to the process that started this one
    #[command(hide = true)]
    Worker {
        /// The library of HIP kernels; without it, OpenCL is served
        #[arg(long)]
        hip: Option<PathBuf>,
    },
}

fn main() -> ExitCode {
    let options = Options::parse();
    let result = match &options.role {
        Some(Role::Worker { hip: Some(library) }) => {
            // SAFETY: the driver passes the library that it built from the kernel set.
            unsafe { Hip::open(library) }.and_then(|hip| serve(&hip))
        }
        Some(Role::Worker { hip: None }) => OpenCl::open().and_then(|opencl| serve(&opencl)),
        None => drive(&options),
    };
    result
        .inspect_err(|error| eprintln!("anyhip-bench: {error:#}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn drive(options: &Options) -> Result<()> {
    let kernels = select(KERNELS, |kernel| kernel.name, &options.kernels)?;
    let threads = options.threads.map_or_else(std::thread::available_parallelism, Ok)?.get();
    let venue = Venue::new(options.peers.clone().map_or_else(default_peers, Ok)?, threads)?;
    let (mut entrants, mut absent) = (Vec::new(), Vec::new());
    let contenders = if options.nvidia { NVIDIA_CONTENDERS } else { CONTENDERS };
    for contender in select(contenders, |contender| contender.name, &options.contenders)? {
        match Entrant::enter(contender, &venue)? {
            Some(entrant) => entrants.push(entrant),
            None => absent.push(contender.name),
        }
    }
    ensure!(
        !entrants.is_empty(),
        "absent: {}; scripts/peers installs the peers",
        absent.join(", ")
    );

    let failures = if options.verify {
        absent.iter().for_each(|name| println!("{name}: absent"));
        verify(&mut entrants, &kernels, options.seed)
    } else {
        let (rounds, seed) = (options.rounds.get(), options.seed);
        // A GPU is done with these kernels so soon that a wait for each would hide their differences.
        let depth = if options.nvidia { 100 } else { 1 };
        let contenders = entrants.iter().map(column).collect();
        let kernels = kernels
            .iter()
            .map(|kernel| measure(&mut entrants, kernel, rounds, depth, seed))
            .collect();
        let report = Report { threads, rounds, seed, contenders, absent, kernels };
        print!("{report}");
        if let Some(path) = &options.json {
            let json = serde_json::to_string_pretty(&report)?;
            fs::write(path, json + "\n")
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        report.failures().count()
    };
    ensure!(failures == 0, "{failures} failed");
    Ok(())
}

/// The items whose names contain one of `patterns`, or all if there is no pattern.
fn select<T>(
    items: &'static [T],
    name: fn(&T) -> &'static str,
    patterns: &[String],
) -> Result<Vec<&'static T>> {
    let names: Vec<&str> = items.iter().map(name).collect();
    for pattern in patterns {
        ensure!(
            names.iter().any(|name| name.contains(pattern)),
            "{pattern:?} matches none of {}",
            names.join(", ")
        );
    }
    let chosen = |item: &&T| {
        patterns.is_empty() || patterns.iter().any(|pattern| name(item).contains(pattern))
    };
    Ok(items.iter().filter(chosen).collect())
}

fn default_peers() -> Result<PathBuf> {
    let cache = match std::env::var_os("XDG_CACHE_HOME").filter(|dir| !dir.is_empty()) {
        Some(dir) => dir.into(),
        None => {
            std::env::home_dir().context("there is no home directory; pass --peers")?.join(".cache")
        }
    };
    Ok(cache.join("anyhip-dev/peers"))
}

fn column(entrant: &Entrant) -> Column {
    Column {
        name: entrant.contender.name,
        description: entrant.description.clone(),
        peer: entrant.contender.is_peer(),
    }
}

fn measure(entrants: &mut [Entrant], kernel: &Kernel, rounds: usize, depth: u32, seed: u64) -> Row {
    eprint!("{:<16}", kernel.name);
    let results = race(entrants, kernel, &kernel.case(Scale::Full, seed), rounds, depth);
    let outcomes: Vec<Outcome> = results.into_iter().map(Outcome::new).collect();
    for outcome in &outcomes {
        eprint!(
            "{:>12}",
            outcome.median_ms().map_or("failed".into(), |median| format!("{median:.4} ms"))
        );
    }
    eprintln!();
    Row { kernel: kernel.name, outcomes }
}

/// Prints a line for each kernel and entrant, and counts the failures.
fn verify(entrants: &mut [Entrant], kernels: &[&Kernel], seed: u64) -> usize {
    let mut failures = 0;
    for kernel in kernels {
        let case = kernel.case(Scale::Small, seed);
        for entrant in &mut *entrants {
            let result = entrant.verify(kernel, &case);
            failures += usize::from(result.is_err());
            let verdict =
                result.map_or_else(|error| format!("FAILED: {error:#}"), |()| "ok".into());
            println!("{} on {}: {verdict}", kernel.name, entrant.contender.name);
        }
    }
    failures
}
