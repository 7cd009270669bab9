//! Starts a task's first process, measures it with all its descendants, and ends them all. The functions here block.

use super::Usage;
use super::family::{Process, family_of, own_peak_memory};
use crate::error::{Context, Result};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use std::collections::BTreeSet;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{io, thread};
use tokio_util::sync::CancellationToken;
use walkdir::WalkDir;

/// Samples are close together at first, so that a short program is seen at all.
const MIN_INTERVAL: Duration = Duration::from_millis(5);
const MAX_INTERVAL: Duration = Duration::from_millis(100);
/// A sample reads an entry for each process of the computer or file of the task, and the next waits this long for each.
/// The time that the sample took is no guide, because on a busy computer it is mostly spent waiting for a core.
const PAUSE_PER_ENTRY: Duration = Duration::from_micros(50);
/// With fewer samples or less time than this, a shell's brief pipelines would count as threads.
const MIN_THREAD_SAMPLES: u32 = 5;
const MIN_THREAD_SECONDS: f64 = 0.5;
const MAX_KILL_ROUNDS: usize = 500;

pub(super) struct Launch {
    pub(super) command: Command,
    /// The path of muster's wrapper, if the command starts it.
    pub(super) wrapper: Option<PathBuf>,
    /// The folders and files that count as the task's disk space.
    pub(super) counted_paths: Vec<PathBuf>,
    pub(super) time_limit: Option<f64>,
}

pub(super) enum Ending {
    /// The exit status, or 128 plus the number of the signal.
    Exited(i32),
    TimedOut,
    Interrupted,
}

#[derive(Default)]
pub(super) struct Measurements {
    pub(super) usage: Usage,
    /// The executables of the processes that were seen.
    pub(super) programs: BTreeSet<PathBuf>,
}

impl Measurements {
    /// Completes the figures with the wrapper's own, if it gave any. Those are exact, however short the program was.
    pub(super) fn complete(&mut self, measured: Option<muster_wrapper::usage::Usage>) {
        let usage = &mut self.usage;
        if let Some(measured) = measured {
            usage.setup_seconds = (usage.setup_seconds + usage.wall_seconds - measured.elapsed_seconds).max(0.0);
            usage.wall_seconds = measured.elapsed_seconds;
            usage.cpu_seconds = measured.cpu_seconds;
            usage.peak_memory = usage.peak_memory.max(measured.peak_memory);
        }
        let is_long_enough = usage.wall_seconds >= MIN_THREAD_SECONDS;
        usage.busy_threads =
            if is_long_enough { usage.busy_threads.max(usage.cpu_seconds / usage.wall_seconds) } else { 0.0 };
    }
}

/// How the first process ended. The figures include every descendant that was waited for.
struct Exit {
    status: ExitStatus,
    at: Instant,
    cpu_seconds: f64,
    /// The peak memory of the largest single process.
    peak_memory: u64,
}

pub(super) fn run(mut launch: Launch, stop: &CancellationToken) -> Result<(Ending, Measurements)> {
    let started = Instant::now();
    // In a group of its own, the task does not get the terminal's Ctrl-C and so cannot mistake it for its own failure.
    let child = launch.command.process_group(0).spawn();
    let child =
        child.context("cannot start the task; if programs may not run from the temporary folder, set TMPDIR")?;
    let root = Pid::from_child(&child);
    let (sender, exits) = mpsc::channel();
    thread::spawn(move || sender.send(wait(root)));

    let mut sampler = Sampler::new(&launch, root, started);
    let mut cut_short = None;
    let exit = loop {
        match exits.recv_timeout((started.elapsed() / 20).clamp(MIN_INTERVAL, MAX_INTERVAL)) {
            Ok(exit) => break exit?,
            Err(RecvTimeoutError::Disconnected) => crate::bail!(Internal, "the task's exit status was lost"),
            Err(RecvTimeoutError::Timeout) if cut_short.is_some() => continue,
            Err(RecvTimeoutError::Timeout) => sampler.sample(),
        }
        let is_late = sampler.has_program_started && launch.time_limit.is_some_and(|limit| sampler.seconds() > limit);
        if stop.is_cancelled() || is_late {
            cut_short = Some(if stop.is_cancelled() { Ending::Interrupted } else { Ending::TimedOut });
            end_family(root);
        }
    };
    // A program without a wrapper may have left processes behind.
    let _ = kill_process_group(root, Signal::KILL);
    let status = exit.status.code().or(exit.status.signal().map(|signal| 128 + signal)).unwrap_or_default();
    Ok((cut_short.unwrap_or(Ending::Exited(status)), sampler.finish(&exit)))
}

/// Ends the descendants first, because orphans would no longer be found once the first process is gone.
fn end_family(root: Pid) {
    for _ in 0..MAX_KILL_ROUNDS {
        let descendants = Vec::from_iter(family_of(root).0.into_iter().filter(|process| process.id != root));
        if descendants.is_empty() {
            break;
        }
        for process in descendants {
            let _ = kill_process(process.id, Signal::KILL);
        }
        thread::sleep(MIN_INTERVAL);
    }
    let _ = kill_process_group(root, Signal::KILL);
}

#[allow(unsafe_code)]
fn wait(process: Pid) -> io::Result<Exit> {
    let mut status = 0;
    // SAFETY: `rusage` holds only integers, for which zero is a valid value.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: both pointers are to local values of the right types, which outlive the call.
    while unsafe { libc::wait4(process.as_raw_pid(), &mut status, 0, &mut usage) } < 0 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    let memory_unit = if cfg!(target_os = "macos") { 1 } else { 1024 };
    Ok(Exit {
        status: ExitStatus::from_raw(status),
        at: Instant::now(),
        cpu_seconds: seconds(usage.ru_utime) + seconds(usage.ru_stime),
        peak_memory: usage.ru_maxrss as u64 * memory_unit,
    })
}

struct Sampler<'a> {
    launch: &'a Launch,
    root: Pid,
    started: Instant,
    measurements: Measurements,
    /// Until a process other than the wrapper is seen, all the time counts as setup.
    has_program_started: bool,
    thread_samples: u32,
    busy_threads: usize,
    next_family_sample: Instant,
    next_disk_sample: Instant,
}

impl<'a> Sampler<'a> {
    fn new(launch: &'a Launch, root: Pid, started: Instant) -> Sampler<'a> {
        Sampler {
            launch,
            root,
            started,
            measurements: Measurements::default(),
            has_program_started: launch.wrapper.is_none() || !cfg!(target_os = "linux"),
            thread_samples: 0,
            busy_threads: 0,
            next_family_sample: started,
            next_disk_sample: started,
        }
    }

    /// Returns how long the program has run.
    fn seconds(&self) -> f64 {
        self.started.elapsed().as_secs_f64() - self.measurements.usage.setup_seconds
    }

    fn sample(&mut self) {
        let now = Instant::now();
        if now >= self.next_family_sample {
            let (family, entries) = family_of(self.root);
            self.sample_family(&family, now);
            self.next_family_sample = now + PAUSE_PER_ENTRY * entries;
        }
        if now >= self.next_disk_sample {
            self.next_disk_sample = now + PAUSE_PER_ENTRY * self.sample_disk();
        }
    }

    fn sample_family(&mut self, family: &[Process], now: Instant) {
        let in_program =
            |process: &Process| process.executable().filter(|path| Some(path) != self.launch.wrapper.as_ref());
        let running = Vec::from_iter(family.iter().filter_map(|process| Some((process, in_program(process)?))));
        self.has_program_started |= !running.is_empty();
        let usage = &mut self.measurements.usage;
        if !self.has_program_started {
            usage.setup_seconds = (now - self.started).as_secs_f64();
            return;
        }
        // The client also adds up the processes' memory, though they may share some of it.
        let memory = Vec::from_iter(family.iter().map(Process::memory));
        let total = memory.iter().map(|&(present, _)| present).sum();
        usage.peak_memory = memory.iter().map(|&(_, peak)| peak).fold(usage.peak_memory.max(total), u64::max);
        self.thread_samples += 1;
        self.busy_threads += running.iter().map(|(process, _)| process.busy_threads()).sum::<usize>();
        self.measurements.programs.extend(running.into_iter().map(|(_, path)| path));
    }

    /// Returns the number of files and folders.
    fn sample_disk(&mut self) -> u32 {
        let mut entries = 0;
        let found = self.launch.counted_paths.iter().flat_map(WalkDir::new).flatten().inspect(|_| entries += 1);
        let files = found.filter(|entry| entry.file_type().is_file());
        let bytes = files.filter_map(|entry| entry.metadata().ok()).map(|metadata| metadata.len()).sum();
        let usage = &mut self.measurements.usage;
        usage.peak_disk = usage.peak_disk.max(bytes);
        entries
    }

    fn finish(mut self, exit: &Exit) -> Measurements {
        self.sample_disk();
        let usage = &mut self.measurements.usage;
        usage.wall_seconds = ((exit.at - self.started).as_secs_f64() - usage.setup_seconds).max(0.0);
        usage.cpu_seconds = exit.cpu_seconds;
        // Linux starts a new process's peak at that of its parent, so a lower figure says nothing about the task.
        if exit.peak_memory > own_peak_memory() {
            usage.peak_memory = usage.peak_memory.max(exit.peak_memory);
        }
        if self.thread_samples >= MIN_THREAD_SAMPLES {
            usage.busy_threads = self.busy_threads as f64 / f64::from(self.thread_samples);
        }
        self.measurements
    }
}
