//! Compiles for several targets at once.
//!
//! comgr does one thing at a time in a process, so each target gets a forked copy of this one. That also
//! turns a crash of the compiler into an error. Forking is only sound where there is a single thread, as
//! in a command or a build script; elsewhere the targets take turns.

use std::io::{self, PipeReader, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitStatus;
use std::{env, fs, thread};

use amd_common::isa::Feature;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{
    Pid, Signal, WaitOptions, kill_process, set_parent_process_death_signal, waitpid,
};

use crate::compile::{Job, Scratch};
use crate::error::Result;
use crate::{Build, CompileError, Compiled, NullBackend, Source, TargetId};

const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };

/// How far [`NullBackend::compile_all`] has come.
#[derive(Clone, Copy, Debug)]
pub struct Progress<'a> {
    /// How many targets are done.
    pub finished: usize,
    /// How many there are.
    pub total: usize,
    /// The targets that are being compiled for.
    pub running: &'a [TargetId],
}

impl NullBackend {
    /// Compiles for each of `targets`, and stops at the first failure. They are done in parallel if the
    /// process has only one thread. `report` is called whenever there is news, and then also ten times a second.
    pub fn compile_all(
        &self,
        source: &Source,
        targets: &[TargetId],
        mut report: impl FnMut(Progress),
    ) -> Result<Build> {
        let jobs = distinct(targets)?.into_iter().map(|target| Job::new(self, source, target));
        let jobs = jobs.collect::<Result<Vec<_>>>()?;
        let mut results: Vec<_> = jobs.iter().map(Job::cached).collect();
        let mut waiting: Vec<_> =
            (0..jobs.len()).rev().filter(|&index| results[index].is_none()).collect();
        for &index in waiting.iter().rev() {
            self.comgr_for(jobs[index].target)?;
        }

        let mut report = |results: &[Option<Compiled>], running: &[TargetId]| {
            report(Progress {
                finished: results.iter().flatten().count(),
                total: jobs.len(),
                running,
            });
        };
        let may_fork = fs::read_dir("/proc/self/task").is_ok_and(|threads| threads.count() == 1);
        let most = match self.config().jobs {
            0 => thread::available_parallelism().map_or(1, usize::from),
            jobs => jobs,
        };
        let mut workers: Vec<(usize, Worker)> = Vec::new();
        while !(waiting.is_empty() && workers.is_empty()) {
            match waiting.pop_if(|_| workers.len() < most) {
                Some(index) if may_fork => workers.push((index, Worker::start(&jobs[index])?)),
                Some(index) => {
                    report(&results, &[jobs[index].target]);
                    results[index] = Some(jobs[index].compile()?);
                }
                None => {
                    report(
                        &results,
                        &workers.iter().map(|(_, worker)| worker.target).collect::<Vec<_>>(),
                    );
                    if let Some(ready) = first_ready(workers.iter().map(|(_, worker)| worker)) {
                        let (index, worker) = workers.remove(ready);
                        results[index] = Some(worker.finish()?);
                    }
                }
            }
        }
        report(&results, &[]);
        Ok(Build {
            targets: jobs.iter().map(|job| job.target).zip(results.into_iter().flatten()).collect(),
        })
    }
}

/// Drops repeats, and refuses what clang would not put in one bundle.
fn distinct(targets: &[TargetId]) -> Result<Vec<TargetId>> {
    let stated =
        |target: &TargetId| [target.sramecc, target.xnack].map(|mode| mode != Feature::Any);
    let mut kept: Vec<TargetId> = Vec::new();
    for target in targets {
        if let Some(other) = kept
            .iter()
            .find(|other| other.processor == target.processor && stated(other) != stated(target))
        {
            return Err(CompileError::Invalid(format!(
                "{other} and {target} cannot be bundled together: state a mode for all of a processor's targets, or for none"
            )));
        }
        if !kept.contains(target) {
            kept.push(*target);
        }
    }
    if kept.is_empty() {
        Err(CompileError::Invalid("there is no target to compile for".into()))
    } else {
        Ok(kept)
    }
}

/// A forked process that compiles one job, and writes the result to a pipe.
struct Worker {
    target: TargetId,
    /// `None` once it has been waited for.
    pid: Option<Pid>,
    answer: PipeReader,
    /// Holds all its temporary files, which it cannot remove if it is killed.
    _scratch: Scratch,
}

impl Worker {
    /// The caller has seen that the process has only this thread.
    fn start(job: &Job) -> Result<Self> {
        let failed =
            |error| CompileError::System(format!("the compiler cannot be started: {error}"));
        let (scratch, (answer, mut pipe)) = (Scratch::new()?, io::pipe().map_err(failed)?);
        // SAFETY: with one thread, no lock is held and nobody reads the environment. The child never returns.
        match unsafe { libc::fork() } {
            -1 => Err(failed(io::Error::last_os_error())),
            0 => {
                let answered = catch_unwind(AssertUnwindSafe(|| {
                    let _ = set_parent_process_death_signal(Some(Signal::KILL));
                    // SAFETY: as above.
                    unsafe { env::set_var("TMPDIR", scratch.path()) };
                    rmp_serde::to_vec(&job.compile())
                        .is_ok_and(|bytes| pipe.write_all(&bytes).is_ok())
                }));
                // SAFETY: it ends the child without running the parent's destructors.
                unsafe { libc::_exit(if matches!(answered, Ok(true)) { 0 } else { 1 }) }
            }
            pid => {
                Ok(Self { target: job.target, pid: Pid::from_raw(pid), answer, _scratch: scratch })
            }
        }
    }

    fn finish(mut self) -> Result<Compiled> {
        let mut bytes = Vec::new();
        let _ = self.answer.read_to_end(&mut bytes);
        let status = self.wait().map_or("no status".into(), |status| status.to_string());
        rmp_serde::from_slice(&bytes).unwrap_or_else(|_| {
            Err(CompileError::Crashed { target: self.target.to_string(), status })
        })
    }

    fn wait(&mut self) -> Option<ExitStatus> {
        let pid = self.pid.take()?;
        let (_, status) =
            rustix::io::retry_on_intr(|| waitpid(Some(pid), WaitOptions::empty())).ok()??;
        Some(ExitStatus::from_raw(status.as_raw()))
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if let Some(pid) = self.pid {
            let _ = kill_process(pid, Signal::KILL);
            self.wait();
        }
    }
}

/// Waits a moment for a worker to begin its answer, or to die.
fn first_ready<'a>(workers: impl Iterator<Item = &'a Worker>) -> Option<usize> {
    let mut pipes: Vec<_> =
        workers.map(|worker| PollFd::new(&worker.answer, PollFlags::IN)).collect();
    poll(&mut pipes, Some(&TICK)).ok()?;
    pipes.iter().position(|pipe| !pipe.revents().is_empty())
}
