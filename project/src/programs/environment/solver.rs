//! Chooses an environment's packages for a volunteer's computer, whatever this machine is like.

use super::exports;
use super::micromamba::{Micromamba, Record, Request, Solution};
use super::platform::{GLIBC, NEWER_GLIBC, Platform};
use super::recipe::Recipe;
use super::spec::Spec;
use crate::error::{Result, bail};

const DEFAULT_CUDA: u32 = 12;

pub(super) struct Solved {
    pub(super) records: Vec<Record>,
    /// What the solver was asked for in the end.
    pub(super) specs: Vec<Spec>,
    /// The C library that the hosts were taken to have.
    pub(super) glibc: &'static str,
    pub(super) warnings: Vec<String>,
}

pub(super) fn solve(micromamba: &Micromamba, recipe: &Recipe, platform: Platform) -> Result<Solved> {
    let specs = recipe.specs(platform);
    let is_export = exports::is_export(&specs);
    let cuda = if specs.iter().any(|spec| spec.mentions("cuda")) { cuda_version(&specs) } else { String::new() };
    let mut request = Request { platform, channels: &recipe.channels, specs, glibc: GLIBC, cuda };
    let mut solution = solve_for_any_host(micromamba, &mut request)?;
    let mut warnings = Vec::new();
    if solution.is_err()
        && is_export
        && let Some(specs) = exports::portable_specs(micromamba, &request)?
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
    Ok(Solved { records, specs: request.specs, glibc: request.glibc, warnings })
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

/// Returns the CUDA version that hosts are assumed to have: the major version that the file asks for, with a high minor
/// version.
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
