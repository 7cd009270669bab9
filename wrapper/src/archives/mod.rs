//! Unpacks a task's archives, and packs its outputs. The host's tasks share one copy of each archive of a version, and
//! each task has its own copy of an input folder.

mod bundle;
mod control;
pub(crate) mod disk;
mod manifest;
mod outputs;
mod shared;
mod store;
mod unpack;

pub(crate) use outputs::{find_output, note_given_files, pack_outputs, report_oversized_output};
pub(crate) use unpack::unpack;

use crate::files::{self, Proceed, remove};
use crate::requests::{Requests, Stop};
use crate::slot::WORKING_FOLDER;
use crate::system;
use bundle::BundleLayout;
use control::Control;
use muster_wrapper::WrapperConfig;
use shared::{Adapt, SharedCopy};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, io};
use store::Store;

/// Keeps the client's links to the version's archives for a resumed task, out of the program's sight.
const LINKS_FOLDER: &str = "boinc_wrapper/links";
/// Older clients fail a task whose wrapper is still running ten seconds after it has finished.
const MAX_LAST_SWEEP: Duration = Duration::from_secs(3);
const LIBRARY_PATH_VARIABLE: &str = "LD_LIBRARY_PATH";

/// The shared copies that a task uses. None of them is removed while this value lives.
#[derive(Default)]
pub(crate) struct Archives {
    bundle: Option<SharedCopy>,
    libraries: Option<SharedCopy>,
    environment: Option<SharedCopy>,
    _held_files: Vec<File>,
}

impl Archives {
    /// Completes the working folder, and meanwhile carries out the client's requests. Returns the reason instead if the
    /// task is stopped first.
    pub(crate) fn unpack(
        config: &WrapperConfig,
        is_resumed: bool,
        requests: &Requests,
    ) -> io::Result<Result<Archives, Stop>> {
        let config = config.clone();
        control::supervise(move |control| Archives::set_up(&config, is_resumed, control), requests)
    }

    fn set_up(config: &WrapperConfig, is_resumed: bool, control: &Control) -> io::Result<Archives> {
        let task = Path::new(WORKING_FOLDER);
        let proceed = &|| control.proceed();
        sweep(proceed);
        let obtain = |name: &Option<String>, adapt: Adapt| {
            let obtain = |name| obtain_shared(name, is_resumed, adapt, control).map_err(|error| failure(name, &error));
            name.as_deref().map(obtain).transpose()
        };
        let mut archives = Archives {
            bundle: obtain(&config.bundle, |_| Ok(()))?,
            libraries: obtain(&config.libraries, |_| Ok(()))?,
            environment: obtain(&config.environment, crate::conda::relocate)?,
            ..Archives::default()
        };
        for name in config.folders.iter().filter(|_| !is_resumed) {
            unpack_folder(&task.join(name), control).map_err(|error| failure(name, &error))?;
        }
        if let Some(copy) = &archives.bundle {
            let layout = BundleLayout::new(copy, config);
            archives._held_files = layout.hold_linked_files();
            if is_resumed {
                layout.relink(task, proceed).map_err(|error| failure("the bundle", &error))?;
            }
        }
        // A group takes these steps for each task.
        if !is_resumed && !config.is_group {
            archives.place_bundle(config, proceed)?;
            note_given_files(config, proceed)?;
        }
        Ok(archives)
    }

    /// Adds what the working folder lacks of the version's bundle.
    pub(crate) fn place_bundle(&self, config: &WrapperConfig, proceed: Proceed<'_>) -> io::Result<()> {
        let Some(copy) = &self.bundle else { return Ok(()) };
        let placed = BundleLayout::new(copy, config).place(Path::new(WORKING_FOLDER), proceed);
        placed.map_err(|error| failure("the bundle", &error))
    }

    /// Returns the folder of the version's conda environment.
    pub(crate) fn environment(&self) -> Option<&Path> {
        self.environment.as_ref().map(|copy| copy.root.as_path())
    }

    /// Has the program look for shared libraries first among those that came with it.
    pub(crate) fn add_libraries(&self, command: &mut Command) -> io::Result<()> {
        let Some(libraries) = &self.libraries else { return Ok(()) };
        let given = command.get_envs().find(|(name, _)| *name == LIBRARY_PATH_VARIABLE);
        let others = given.map_or_else(|| env::var_os(LIBRARY_PATH_VARIABLE), |(_, value)| value.map(Into::into));
        let others = others.iter().filter(|others| !others.is_empty()).flat_map(env::split_paths);
        let joined = env::join_paths([libraries.root.clone()].into_iter().chain(others));
        command.env(LIBRARY_PATH_VARIABLE, joined.map_err(io::Error::other)?);
        Ok(())
    }
}

/// Removes the shared copies that are no longer needed. The client keeps the wrapper in the project's folder, so this
/// works even for a version that has no archive.
fn sweep(proceed: Proceed<'_>) {
    if let Some(project) = env::current_exe().ok().as_deref().and_then(Path::parent) {
        Store::in_project(project).sweep(proceed);
    }
}

/// Sweeps for a short time, and leaves the rest to the next start.
pub(crate) fn sweep_before_exit() {
    let started = Instant::now();
    sweep(&|| if started.elapsed() < MAX_LAST_SWEEP { Ok(()) } else { Err(io::ErrorKind::TimedOut.into()) });
}

fn obtain_shared(name: &str, is_resumed: bool, adapt: Adapt, control: &Control) -> io::Result<SharedCopy> {
    let link = Path::new(LINKS_FOLDER).join(name);
    if !is_resumed {
        fs::create_dir_all(LINKS_FOLDER)?;
        files::rename(&Path::new(WORKING_FOLDER).join(name), &link)?;
    }
    shared::obtain(&follow_link(&link)?, adapt, control)
}

/// Replaces the client's link to an archive with the archive's content.
fn unpack_folder(path: &Path, control: &Control) -> io::Result<()> {
    let archive = follow_link(path)?;
    remove(path)?;
    unpack(&mut File::open(archive)?, path, &|| control.proceed())
}

/// Returns the file that one of the client's links names. A link is a small text file, whose path starts at the slot.
pub(crate) fn follow_link(link: &Path) -> io::Result<PathBuf> {
    let text = fs::read_to_string(link)?;
    let target = text.trim().strip_prefix("<soft_link>").and_then(|rest| rest.strip_suffix("</soft_link>"));
    let parts = target.map(Path::new).and_then(|target| target.parent().zip(target.file_name()));
    let (folder, name) = parts.ok_or_else(|| io::Error::other("the client gave no link to the archive"))?;
    Ok(system::full_path(folder)?.join(name))
}

pub(crate) fn failure(name: &str, error: &io::Error) -> io::Error {
    io::Error::other(format!("cannot unpack {name}: {error}"))
}
