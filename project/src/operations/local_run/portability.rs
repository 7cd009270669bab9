//! Finds what worked on this computer and would fail on a volunteer's.

use super::{LocalTask, Run};
use muster_protocol::files::Layout;
use muster_protocol::text::counted;
use muster_protocol::units::size_text;
use muster_wrapper::output_names::OutputNames;
use std::path::{Component, Path};

/// Paths in these folders mean the same on every Unix host.
const SYSTEM_FOLDERS: [&str; 3] = ["/dev", "/proc", "/sys"];
/// The programs that any Linux host is taken to have.
const COMMON_PROGRAMS: &str = "[ awk base64 basename bash busybox cat chmod cksum cmp comm coreutils cp cut dash date dd \
    df diff dirname du echo env expand expr false find fold gawk getconf grep gzip head hostname id install join kill ln \
    ls mawk md5sum mkdir mkfifo mktemp mv nice nl nohup nproc od paste printf pwd readlink realpath rm rmdir sed seq \
    setsid sh sha1sum sha256sum shuf sleep sort split stat sync tac tail tar tee test timeout touch tr true truncate \
    uname uniq wc xargs yes";
/// A task may keep this many threads busy beyond its cores, as a helper thread or a pipe does.
const SPARE_THREADS: f64 = 0.6;

pub(super) fn check(
    task: &LocalTask<'_>,
    layout: &Layout,
    run: &Run,
    failures: &mut Vec<String>,
    warnings: &mut Vec<String>,
) {
    for path in crate::distinct(task.payload.arguments.iter().flat_map(|argument| paths_in(argument))) {
        if is_host_path(Path::new(path)) {
            let problem = format!("the argument {path} is a path on this computer, which other hosts may not have");
            let message = format!("{problem}; {}", path_advice(path));
            // A lab's own machines may well share a file system.
            if task.project.config().is_public() { failures.push(message) } else { warnings.push(message) }
        } else if run.failure.is_some() && is_left_behind(task, layout, Path::new(path)) {
            warnings.push(format!("{path} is in your folder but not in the task's; {}", path_advice(path)));
        }
    }

    let is_unusual = |program: &&std::path::PathBuf| {
        let name = program.file_name().unwrap_or_default().to_string_lossy();
        !COMMON_PROGRAMS.split_whitespace().any(|common| common == name) && !name.starts_with("ld-")
    };
    let unusual = Vec::from_iter(run.host_programs.iter().filter(is_unusual).map(|program| program.to_string_lossy()));
    if !unusual.is_empty() {
        warnings.push(format!(
            "the task ran {} from this computer, which volunteers may not have; give the version its own copy, with \
             --env or --bundle",
            unusual.join(" and ")
        ));
    }

    let usage = &run.report.usage;
    let cores = task.offer.version.threads;
    if usage.busy_threads > f64::from(cores) + SPARE_THREADS {
        warnings.push(format!(
            "the program kept {:.1} threads busy, but the task has {}, so it would slow a volunteer's other work; have \
             the program use $MUSTER_CORES threads, or raise `cores_per_task`",
            usage.busy_threads,
            counted(cores.into(), "core")
        ));
    }
    if usage.peak_memory > task.offer.memory {
        warnings.push(format!(
            "the program used {} of memory, but the task asks for {}, so it could be sent to hosts that lack it; raise \
             `memory`",
            size_text(usage.peak_memory),
            size_text(task.offer.memory)
        ));
    }
}

/// Returns the argument, and the value in one such as `--config=PATH`.
fn paths_in(argument: &str) -> impl Iterator<Item = &str> {
    [argument].into_iter().chain(argument.split_once('=').map(|(_, value)| value))
}

/// This is asked after the run, so it also finds an output that was written outside the task's folder.
fn is_host_path(path: &Path) -> bool {
    let has_name = path.components().any(|part| matches!(part, Component::Normal(_)));
    path.is_absolute() && has_name && !SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder)) && path.exists()
}

/// Whether a relative path leads to a file from the user's folder, but not from the task's.
fn is_left_behind(task: &LocalTask<'_>, layout: &Layout, path: &Path) -> bool {
    let plain = path.strip_prefix(".").unwrap_or(path);
    let inputs = task.inputs().map(|input| input.name.as_str());
    let of_version = task.package.files().map(|signed| signed.file.name.as_str());
    let mut names = inputs.chain(of_version).chain(layout.outputs.iter().map(|output| output.name.as_str()));
    let is_given = names.any(|name| plain.starts_with(name) || Path::new(name).starts_with(plain));
    let outputs = OutputNames::parse(layout.outputs.iter().map(|output| output.name.as_str()));
    let is_output = |position| outputs.as_ref().is_ok_and(|names| names.owns(position, &plain.to_string_lossy(), true));
    let is_named = is_given || (0..layout.outputs.len()).any(is_output);
    path.is_relative() && path.file_name().is_some() && !is_named && path.exists()
}

fn path_advice(path: &str) -> String {
    let name = Path::new(path).file_name().unwrap_or_default().to_string_lossy();
    format!("write just {name} in `arguments`, and name it with `inputs` or `outputs`")
}
