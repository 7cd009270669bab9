//! Adapts the output of `conda env export`, which lists every package of one platform, for other platforms.

use super::micromamba::{Micromamba, Record, Request};
use super::platform::{NEWER_GLIBC, PLATFORMS, Platform};
use super::spec::Spec;
use crate::error::Result;

/// The packages that mark a file as exported. Every environment has one of them, but people never list them by hand.
const EXPORT_MARKS: [&str; 4] = ["ca-certificates", "libzlib", "_libgcc_mutex", "vc"];
const INTERPRETERS: [&str; 4] = ["python", "r-base", "perl", "julia"];
/// The beginnings of the names of one platform's or Anaconda's own run-time packages, which no program asks for.
#[rustfmt::skip]
const RUNTIME_PACKAGES: [&str; 17] = [
    "_", "ld_impl_", "libgcc", "libgomp", "libstdcxx", "libgfortran", "libcxx", "libnsl", "libuuid", "libxcrypt", "vs20",
    "vc14", "intel-openmp", "mkl-service", "mkl_", "numpy-base", "icc_rt",
];
/// Packages that come with Python in some channels, whether or not the program uses them.
const INCIDENTAL_PACKAGES: [&str; 7] = ["expat", "pip", "setuptools", "sqlite", "wheel", "xz", "zlib"];

pub(super) fn is_export(specs: &[Spec]) -> bool {
    specs.iter().all(|spec| spec.exported_version().is_some())
        && specs.iter().any(|spec| EXPORT_MARKS.contains(&spec.name.as_str()))
}

/// Returns the packages that no other one brought in, and the versions of the interpreters and their modules. Returns
/// `None` if the file cannot be solved even for its own platform.
pub(super) fn portable_specs(micromamba: &Micromamba, request: &Request) -> Result<Option<Vec<Spec>>> {
    let is_listed = |spec: &&Spec| {
        !RUNTIME_PACKAGES.iter().any(|start| spec.name.starts_with(start)) && !["blas", "mkl"].contains(&&*spec.name)
    };
    let listed: Vec<_> = request.specs.iter().filter(is_listed).map(loosen).collect();
    let Some(original) = solve_at_origin(micromamba, request, &listed)? else { return Ok(None) };
    let is_root = |spec: &&Spec| is_interpreter(&spec.name) || !original.iter().any(|it| it.depends_on(&spec.name));
    let roots = Request { specs: listed.iter().filter(is_root).cloned().collect(), ..request.clone() };
    // A module that another one brought in may be for one system only, as appnope and pywin32 are.
    let Ok(chosen) = micromamba.solve(&roots)? else { return Ok(Some(roots.specs)) };
    let is_module = |record: &&Record| record.dependencies().any(|dependency| is_interpreter(&dependency.name));
    let is_kept = |spec: &&Spec| is_root(spec) || chosen.iter().filter(is_module).any(|it| it.name == spec.name);
    Ok(Some(listed.iter().filter(is_kept).cloned().collect()))
}

/// Returns the packages on the platform that the file was exported from, which show what depends on what.
fn solve_at_origin(micromamba: &Micromamba, request: &Request, listed: &[Spec]) -> Result<Option<Vec<Record>>> {
    let has = |name: &str| request.specs.iter().any(|spec| spec.name == name);
    let is_origin = |platform: &Platform| match platform.subdir {
        "win-64" => has("vc"),
        // A Mac's file does not show its processor.
        "osx-arm64" => true,
        subdir => has(&format!("ld_impl_{subdir}")),
    };
    let platform = PLATFORMS.into_iter().find(is_origin).unwrap_or(request.platform);
    let exact = Request { platform, glibc: NEWER_GLIBC, ..request.clone() };
    if let Ok(records) = micromamba.solve(&exact)? {
        return Ok(Some(records));
    }
    // The builds are another channel's, so only their names are of use.
    let by_name = |spec: &Spec| if is_interpreter(&spec.name) { spec.clone() } else { spec.with_version(None) };
    Ok(micromamba.solve(&Request { specs: listed.iter().map(by_name).collect(), ..exact })?.ok())
}

/// Drops the build, an interpreter's patch release, and an incidental package's version.
fn loosen(spec: &Spec) -> Spec {
    let version = spec.exported_version().filter(|_| !INCIDENTAL_PACKAGES.contains(&spec.name.as_str()));
    let patch = version.and_then(|version| version.match_indices('.').nth(1)).filter(|_| is_interpreter(&spec.name));
    spec.with_version(version.map(|version| &version[..patch.map_or(version.len(), |(start, _)| start)]))
}

fn is_interpreter(name: &str) -> bool {
    INTERPRETERS.contains(&name)
}
