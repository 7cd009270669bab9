//! Chooses the platforms for a program, and refuses those that cannot run it.

use super::Wrapper;
use super::formats::{Binary, Format};
use super::target::{Machine, System, Target};
use crate::error::ProjectError::Invalid;
use crate::error::{Result, bail, ensure};
use muster_protocol::platforms::{STANDARD, native};

const LINUX: &str = "x86_64-pc-linux-gnu";
const LINUX_ARM64: &str = "aarch64-unknown-linux-gnu";
const WINDOWS: &str = "windows_x86_64";
const MACOS: &str = "x86_64-apple-darwin";
const MACOS_ARM64: &str = "arm64-apple-darwin";

/// The short names of whole systems, and the platforms that each gives to a script. A compiled program gets those of
/// the system's platforms that it is built for.
const SYSTEM_NAMES: [(&[&str], System, &[&str]); 3] = [
    (&["windows", "win"], System::Windows, &[WINDOWS]),
    (&["linux"], System::Linux, &[LINUX]),
    (&["macos", "mac", "osx"], System::MacOs, &[MACOS_ARM64, MACOS]),
];

/// The short names of single platforms, including conda's.
const PLATFORM_NAMES: [(&[&str], &str); 5] = [
    (&["windows-x86_64", "win-64"], WINDOWS),
    (&["linux-x86_64", "linux-64"], LINUX),
    (&["linux-arm64", "linux-aarch64"], LINUX_ARM64),
    (&["macos-x86_64", "osx-64"], MACOS),
    (&["macos-arm64", "osx-arm64"], MACOS_ARM64),
];

fn named_system(name: &str) -> Option<(System, &'static [&'static str])> {
    let found = SYSTEM_NAMES.iter().find(|(names, ..)| names.iter().any(|known| known.eq_ignore_ascii_case(name)));
    found.map(|&(_, system, platforms)| (system, platforms))
}

fn named_platform(name: &str) -> &str {
    let found = PLATFORM_NAMES.iter().find(|(names, _)| names.iter().any(|known| known.eq_ignore_ascii_case(name)));
    found.map_or(name, |(_, platform)| platform)
}

/// Whether `platform` is one that the full or short `name` can stand for.
pub fn is_meant_by(platform: &str, name: &str) -> bool {
    platform == named_platform(name)
        || named_system(name).is_some_and(|(system, _)| System::of(platform) == Some(system))
}

/// Fails unless `name` is a short name or one of the `known` platforms.
pub(crate) fn check_known(name: &str, known: &[String]) -> Result<()> {
    ensure!(
        known.iter().any(|platform| is_meant_by(platform, name)),
        NotFound,
        "there is no platform {name:?}; choose from windows, linux, linux-arm64, macos, {}",
        known.join(", ")
    );
    Ok(())
}

/// Returns the platforms that the `requested` names stand for, or else those that the program `name` is built for.
pub(super) fn choose(name: &str, format: &Format, requested: &[String], wrapper: &Wrapper) -> Result<Vec<String>> {
    let built_for = built_for(format, wrapper);
    let mut platforms = Vec::new();
    for given in requested {
        match named_system(given) {
            Some((system, usual)) => {
                let fitting: Vec<_> = built_for.iter().copied().filter(|it| System::of(it) == Some(system)).collect();
                platforms.extend(if fitting.is_empty() { usual } else { fitting.as_slice() });
            }
            None => platforms.push(named_platform(given)),
        }
    }
    if requested.is_empty() {
        platforms = match format {
            Format::Compiled(binaries) if built_for.is_empty() => bail!(
                Invalid,
                "{name} is built for {}, for which BOINC has no standard platform; build it for another",
                targets_text(binaries)
            ),
            Format::Compiled(_) => built_for,
            Format::Batch => vec![WINDOWS],
            _ => {
                let unnamed = "clients have no name for this machine's platform; give one with --platform";
                vec![native().ok_or_else(|| Invalid(unnamed.into()))?]
            }
        };
    }
    let is_first = |(index, platform): &(usize, &&str)| !platforms[..*index].contains(platform);
    Ok(platforms.iter().enumerate().filter(is_first).map(|(_, &platform)| platform.into()).collect())
}

/// Returns the platforms of a compiled program. If it needs muster's wrapper and none of them has one, the result is
/// another platform that has the wrapper and can run the program, if there is one.
fn built_for(format: &Format, wrapper: &Wrapper) -> Vec<&'static str> {
    let own = format.binaries().iter().filter_map(|binary| binary.target.platform());
    let Wrapper::Muster(wrapper_for) = wrapper else { return own.collect() };
    let is_wrapped = |platform: &&str| wrapper_for(platform).is_some();
    let mut wrapped: Vec<_> = own.clone().filter(is_wrapped).collect();
    if wrapped.is_empty() {
        let runs_program = |platform: &&str| part_for(format.binaries(), platform).is_some();
        wrapped.extend(STANDARD.iter().map(|(platform, _)| *platform).filter(is_wrapped).find(runs_program));
    }
    if wrapped.is_empty() { own.collect() } else { wrapped }
}

/// Returns the part of a file that the platform's hosts would run.
pub(super) fn part_for<'a>(parts: &'a [Binary], platform: &str) -> Option<&'a Binary> {
    let exact = parts.iter().find(|part| Some(part.target) == Target::of(platform));
    exact.or_else(|| parts.iter().find(|part| runs_on(part, platform)))
}

pub(super) fn runs_on(binary: &Binary, platform: &str) -> bool {
    let built = binary.target;
    let Some(host) = Target::of(platform) else {
        // Only the system can be read from the name of a project's own platform.
        let is_compatible =
            |system| system == built.system || (system, built.system) == (System::Android, System::Linux);
        return System::of(platform).is_none_or(is_compatible);
    };
    let is_static = binary.loader.is_none() && binary.needs.is_empty();
    let is_narrower = (built.machine, host.machine) == (Machine::X86, Machine::X86_64);
    match (built.system, host.system) {
        (System::Windows, System::Windows) => built == host || is_narrower,
        // Android runs Linux programs, and 64-bit x86 hosts run 32-bit ones, but only static ones: those hosts usually
        // lack the shared libraries.
        (System::Linux, System::Linux | System::Android) if is_static => built.machine == host.machine || is_narrower,
        _ => built == host,
    }
}

pub(super) fn targets_text(parts: &[Binary]) -> String {
    Vec::from_iter(parts.iter().map(|part| part.target.to_string())).join(" and ")
}
