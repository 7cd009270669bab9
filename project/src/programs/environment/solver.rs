//! Chooses an environment's packages for a volunteer's computer, whatever this machine is like.

use super::micromamba::{Micromamba, Record, Request, Solution};
use super::platform::{GLIBC, NEWER_GLIBC, PLATFORMS, Platform};
use super::recipe::Recipe;
use super::spec::Spec;
use crate::error::{Result, bail};

const DEFAULT_CUDA: u32 = 12;
/// An exported file lists one of these, since every environment has one, while people never write them.
const EXPORT_MARKS: [&str; 4] = ["ca-certificates", "libzlib", "_libgcc_mutex", "vc"];
/// The beginnings of the names of one platform's own run-time packages, which no program asks for.
const RUNTIME_PACKAGES: [&str; 12] = [
    "_",
    "ld_impl_",
    "libgcc",
    "libgomp",
    "libstdcxx",
    "libgfortran",
    "libcxx",
    "libnsl",
    "libuuid",
    "libxcrypt",
    "vs20",
    "vc14",
];

pub(super) struct Solved {
    pub(super) records: Vec<Record>,
    /// The C library that the hosts were taken to have.
    pub(super) glibc: &'static str,
    pub(super) warnings: Vec<String>,
}

pub(super) fn solve(micromamba: &Micromamba, recipe: &Recipe, platform: Platform) -> Result<Solved> {
    let specs = recipe.specs(platform);
    let is_export = is_export(&specs);
    let cuda = if specs.iter().any(|spec| spec.mentions("cuda")) { cuda_version(&specs) } else { String::new() };
    let mut request = Request { platform, channels: &recipe.channels, specs, glibc: GLIBC, cuda };
    let mut solution = solve_for_any_host(micromamba, &mut request)?;
    let mut warnings = Vec::new();
    if solution.is_err()
        && is_export
        && let Some(specs) = portable_specs(micromamba, &request)?
    {
        let names: Vec<_> = specs.iter().map(Spec::to_string).collect();
        warnings.push(format!(
            "{} lists exact packages that {} does not have, so its environment was built from {}",
            recipe.file.display(),
            platform.name,
            names.join(", ")
        ));
        request.specs = specs;
        solution = solve_for_any_host(micromamba, &mut request)?;
    }
    let mut records = match solution {
        Ok(records) => records,
        Err(reason) => {
            let advice = match is_export {
                true => "list only the packages that the program uses, as `conda env export --from-history` does",
                false => "correct or loosen those lines, or leave this platform out",
            };
            let file = recipe.file.display();
            bail!(Invalid, "{file} cannot be solved for {} ({}):\n{reason}\n{advice}", platform.name, platform.subdir)
        }
    };
    let has = |name: &str| records.iter().any(|record| record.name == name);
    // pip has the launcher of Python's commands.
    if platform.is_windows() && has("python") && !has("pip") {
        request.specs.push(Spec::parse("pip"));
        records = micromamba.solve(&request)?.unwrap_or(records);
    }
    if has_needless_mkl(&request.specs, &records) {
        request.specs.push(Spec::parse("libblas=*=*openblas"));
        records = micromamba.solve(&request)?.unwrap_or(records);
    }
    Ok(Solved { records, glibc: request.glibc, warnings })
}

/// Solves for a modest host, and assumes a GPU or a newer C library only if the packages cannot do without.
fn solve_for_any_host(micromamba: &Micromamba, request: &mut Request) -> Result<Solution> {
    loop {
        match micromamba.solve(request)? {
            Err(reason) if reason.contains("__glibc") && request.glibc == GLIBC => request.glibc = NEWER_GLIBC,
            Err(reason) if reason.contains("__cuda") && request.cuda.is_empty() => {
                request.cuda = cuda_version(&request.specs);
            }
            solution => return Ok(solution),
        }
    }
}

/// Returns the last release of the major version of CUDA that the file asks for.
fn cuda_version(specs: &[Spec]) -> String {
    let named = specs.iter().filter(|spec| ["cuda-version", "cudatoolkit", "cuda-toolkit"].contains(&&*spec.name));
    format!("{}.9", named.filter_map(Spec::major_version).max().unwrap_or(DEFAULT_CUDA))
}

/// Whether MKL, which is several times as large as the rest of numpy, came only as Windows' default BLAS.
fn has_needless_mkl(specs: &[Spec], records: &[Record]) -> bool {
    let is_blas = |record: &Record| record.name.contains("blas") || record.name.contains("lapack");
    let users: Vec<_> = records.iter().filter(|record| record.depends_on("mkl")).collect();
    !specs.iter().any(|spec| spec.mentions("mkl")) && !users.is_empty() && users.into_iter().all(is_blas)
}

fn is_export(specs: &[Spec]) -> bool {
    specs.iter().all(|spec| spec.exported_version().is_some())
        && specs.iter().any(|spec| EXPORT_MARKS.contains(&&*spec.name))
}

/// Reduces an exported file, which lists every package of one platform, to what other platforms need too: the
/// packages that no other one brought in, and the versions of the interpreters and their modules.
fn portable_specs(micromamba: &Micromamba, request: &Request) -> Result<Option<Vec<Spec>>> {
    let has = |name: &str| request.specs.iter().any(|spec| spec.name == name);
    let origin = PLATFORMS.into_iter().find(|platform| match platform.subdir {
        "win-64" => has("vc"),
        "osx-arm64" => true,
        subdir => has(&format!("ld_impl_{subdir}")),
    });
    let is_interpreter = |name: &str| ["python", "r-base", "perl", "julia"].contains(&name);
    let exact = Request { platform: origin.unwrap_or(request.platform), glibc: NEWER_GLIBC, ..request.clone() };
    let listed = request.specs.iter().filter(|spec| !RUNTIME_PACKAGES.iter().any(|start| spec.name.starts_with(start)));
    let records = match micromamba.solve(&exact)? {
        Ok(records) => records,
        // The builds are another channel's, but packages of the same names show what depends on what.
        Err(_) => {
            let loosen =
                |spec: &Spec| if is_interpreter(&spec.name) { spec.without_build() } else { spec.without_version() };
            let Ok(records) = micromamba.solve(&Request { specs: listed.clone().map(loosen).collect(), ..exact })?
            else {
                return Ok(None);
            };
            records
        }
    };
    let is_needed = |spec: &&Spec| {
        let is_module = |record: &Record| record.dependencies().any(|dependency| is_interpreter(&dependency.name));
        let is_package = |record: &&Record| record.name == spec.name;
        is_interpreter(&spec.name)
            || !records.iter().any(|record| record.depends_on(&spec.name))
            || records.iter().find(is_package).is_some_and(is_module)
    };
    let mut specs: Vec<_> = listed.filter(is_needed).map(Spec::without_build).collect();
    // A module that another one brought in may be for one system only, as appnope and pywin32 are.
    let is_root =
        |spec: &Spec| is_interpreter(&spec.name) || !records.iter().any(|record| record.depends_on(&spec.name));
    let roots = Request { specs: specs.iter().filter(|spec| is_root(spec)).cloned().collect(), ..request.clone() };
    match micromamba.solve(&roots)? {
        Ok(chosen) => specs.retain(|spec| chosen.iter().any(|record| record.name == spec.name)),
        Err(_) => specs = roots.specs,
    }
    Ok(Some(specs))
}
