//! A process that holds one runtime, and the messages that drive it.
//!
//! Separate processes keep the runtimes' copies of LLVM apart, let each anyhip have its own target,
//! and can be stopped: a worker gets no CPU time between its turns, however its threads wait.

use std::io::{self, BufReader, BufWriter, ErrorKind, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use rmp_serde::decode;
use rustix::process::{Pid, Signal, kill_process, set_parent_process_death_signal};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::case::{Case, Launch};
use crate::kernels::Kernel;
use crate::runtime::{Loaded, Runtime};

/// How long a worker may take over one request.
const PATIENCE: Duration = Duration::from_secs(120);

/// Launches to make in a row: at least this many, for at least this long.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Burst {
    /// The least number.
    pub launches: usize,
    /// The least time.
    pub time: Duration,
    /// How many are queued before each wait.
    pub depth: u32,
}

#[derive(Serialize, Deserialize)]
enum Request {
    Describe,
    Load { name: String, opencl: String, launch: Launch },
    Compute,
    Time(Burst),
}

struct Channel(BufReader<UnixStream>);

impl Channel {
    fn send(&mut self, message: &impl Serialize) -> Result<()> {
        let mut writer = BufWriter::new(self.0.get_ref());
        rmp_serde::encode::write(&mut writer, message)?;
        Ok(writer.flush()?)
    }

    fn reply(&mut self, result: Result<impl Serialize>) -> Result<()> {
        self.send(&result.map_err(|error| format!("{error:#}")))
    }

    fn receive<T: DeserializeOwned>(&mut self) -> Result<T, decode::Error> {
        decode::from_read(&mut self.0)
    }
}

/// The driver's end of a worker. Dropping it ends the process.
pub struct Worker {
    process: Child,
    channel: Channel,
}

impl Worker {
    /// Runs `command`, which must call [`serve`].
    pub fn start(mut command: Command) -> Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(PATIENCE))?;
        command.stdin(OwnedFd::from(theirs)).stdout(Stdio::from(io::stderr()));
        let process = command
            .spawn()
            .with_context(|| format!("cannot start {}", command.get_program().display()))?;
        Ok(Self { process, channel: Channel(BufReader::new(ours)) })
    }

    /// See [`Runtime::describe`].
    pub fn describe(&mut self) -> Result<String> {
        self.ask(&Request::Describe)
    }

    /// Uploads a case in place of the last one.
    pub fn load(&mut self, kernel: &Kernel, case: &Case) -> Result<()> {
        self.ask(&Request::Load {
            name: kernel.name.into(),
            opencl: kernel.opencl.into(),
            launch: case.launch.clone(),
        })
    }

    /// Runs the loaded `case` once from its initial state, and checks its results.
    pub fn verify(&mut self, case: &Case) -> Result<()> {
        case.check(&self.ask::<Vec<ByteBuf>>(&Request::Compute)?)
    }

    /// Times each launch of a burst, with its wait.
    pub fn time(&mut self, burst: Burst) -> Result<Vec<Duration>> {
        self.ask(&Request::Time(burst))
    }

    fn ask<T: DeserializeOwned>(&mut self, request: &Request) -> Result<T> {
        let pid = Pid::from_child(&self.process);
        kill_process(pid, Signal::CONT)?;
        // A send fails only if the worker is gone, which `receive` then finds too.
        let _ = self.channel.send(request);
        match self.channel.receive::<Result<T, String>>() {
            Ok(reply) => {
                kill_process(pid, Signal::STOP)?;
                reply.map_err(|message| anyhow!(message))
            }
            Err(decode::Error::InvalidMarkerRead(error))
                if error.kind() == ErrorKind::WouldBlock =>
            {
                bail!("no answer in {PATIENCE:?}")
            }
            Err(decode::Error::InvalidMarkerRead(_)) => {
                bail!("its process ended ({})", self.process.wait()?)
            }
            Err(error) => Err(error.into()),
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        // These fail only if the process has been waited for already.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// The worker's end: answers requests on standard input, which is a socket, until it is killed.
pub fn serve<R: Runtime>(runtime: &R) -> Result<()> {
    // A stopped worker cannot notice that the driver is gone.
    set_parent_process_death_signal(Some(Signal::KILL))?;
    let mut channel = Channel(BufReader::new(io::stdin().as_fd().try_clone_to_owned()?.into()));
    let mut loaded: Option<Loaded<R>> = None;
    loop {
        let current = loaded.as_mut().context("no case is loaded");
        match channel.receive()? {
            Request::Describe => channel.reply(runtime.describe()),
            Request::Load { name, opencl, launch } => {
                loaded = None;
                // SAFETY: requests come from the kernel set, whose descriptions match its kernels.
                let result = unsafe { Loaded::new(runtime, &name, &opencl, launch) };
                channel.reply(result.map(|case| loaded = Some(case)))
            }
            Request::Compute => channel.reply(current.and_then(Loaded::compute)),
            Request::Time(burst) => channel.reply(current.and_then(|case| time(case, burst))),
        }?;
    }
}

fn time<R: Runtime>(case: &mut Loaded<R>, burst: Burst) -> Result<Vec<Duration>> {
    let mut times = Vec::new();
    let first = Instant::now();
    while times.len() < burst.launches || first.elapsed() < burst.time {
        let start = Instant::now();
        case.run(burst.depth)?;
        times.push(start.elapsed() / burst.depth);
    }
    Ok(times)
}
