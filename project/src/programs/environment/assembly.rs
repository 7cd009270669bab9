//! Builds a new archive of a conda environment: solves its recipe, downloads the packages, lays them out and packs
//! them.

use super::contents::Contents;
use super::layout::{Content, Layout};
use super::micromamba::{Micromamba, Record};
use super::platform::{Platform, System};
use super::python::Python;
use super::recipe::Recipe;
use super::reuse::Cache;
use super::wheels::Installer;
use super::{BuildContext, BuiltEnvironment, packages, solver};
use crate::error::{Context, Result};
use crate::files::archive::Tree;
use muster_protocol::files::ArchiveRole;
use muster_protocol::units::size_text;
use muster_wrapper::conda_manifest::CondaManifest;
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

/// conda-forge's oldest C library, which is assumed for packages that name none.
const DEFAULT_MIN_GLIBC: (u32, u32) = (2, 17);
/// Windows allows 259 characters in a path, and the environment's folder on a host takes about 80 of them.
const MAX_WINDOWS_PATH_BYTES: usize = 180;
const MAX_NAMED_PACKAGES: usize = 10;

pub(super) fn assemble(
    recipe: &Recipe,
    platform: Platform,
    cache: &Cache,
    context: &BuildContext,
) -> Result<BuiltEnvironment> {
    // The folder has a fixed name, so that an interrupted build leaves nothing behind for long.
    let _ = fs::remove_dir_all(cache.folder.join("build"));
    let scratch = tempfile::Builder::new().prefix("build").rand_bytes(0).tempdir_in(&cache.folder)?;
    let scratch = scratch.path();
    let micromamba = Micromamba { root: cache.folder.clone() };

    context.report(&format!("Solving {} for {}.", recipe.file.display(), platform.name));
    let solved = solver::solve(&micromamba, recipe, platform)?;
    let records = &solved.records;
    let size = size_text(records.iter().map(|record| record.size).sum());
    let is_named =
        |record: &&Record| record.name == "python" || solved.specs.iter().any(|spec| spec.name == record.name);
    let named = records.iter().filter(is_named).take(MAX_NAMED_PACKAGES);
    let named: Vec<_> = named.map(|record| format!("{} {}", record.name, record.version)).collect();
    context.report(&format!("Fetching {} packages ({size}), with {}.", records.len(), named.join(", ")));
    let folders = micromamba.download(platform, records, scratch)?;

    let mut layout = Layout::new(platform);
    // On Windows the first spelling of a folder is kept, and Python's own is Lib.
    let mut packages: Vec<_> = records.iter().zip(&folders).collect();
    packages.sort_by_key(|(record, _)| record.name != "python");
    let found = packages.first().filter(|(record, _)| record.name == "python");
    let mut python =
        found.map(|(record, folder)| Python::new(record, &packages::read_info(folder, "index.json"), platform));
    for (record, folder) in packages {
        packages::add(&mut layout, record, folder, &mut python)?;
    }
    let mut min_glibc = records.iter().filter_map(required_glibc).max();
    if let Some(python) = &mut python {
        if !recipe.pip.is_empty() {
            context.report("Fetching the wheels of the pip section.");
            let programs = micromamba.install_uv()?;
            let installer = Installer { programs, cache: cache.folder.join("wheels"), scratch, glibc: solved.glibc };
            min_glibc = min_glibc.max(installer.install(recipe, &mut layout, python)?);
        }
        python.write_commands(&mut layout)?;
    }

    remove_shared_font_cache(&mut layout)?;
    let mut warnings = solved.warnings;
    warnings.extend(remove_long_paths(&mut layout));
    let contents = Contents {
        packages: records.iter().map(|record| format!("{} {} {}", record.name, record.version, record.build)).collect(),
        min_glibc: min_glibc.max(Some(DEFAULT_MIN_GLIBC)).filter(|_| platform.system == System::Linux),
        warnings,
        ..Contents::of(&layout)
    };
    context.report(&format!("Packing {} files.", layout.entries.len()));
    let folder = scratch.join("environment");
    layout.write(&folder)?;
    let manifest = CondaManifest {
        relocations: layout.relocations(),
        variables: variables(&folder, recipe)?,
        link_scripts: link_scripts(&layout, records),
    };
    fs::create_dir_all(folder.join(".muster"))?;
    fs::write(folder.join(CondaManifest::FILE), manifest.to_text())?;
    fs::write(folder.join(Contents::FILE), serde_json::to_vec_pretty(&contents)?)?;
    let tree = Tree::read(&folder)?;
    tree.check_names(Some(platform.name))?;
    Ok(BuiltEnvironment { source: tree.pack(ArchiveRole::Environment, Some(recipe.digest(platform.name)))?, contents })
}

/// Reads a dependency such as `__glibc >=2.17,<3.0.a0`.
fn required_glibc(record: &Record) -> Option<(u32, u32)> {
    let bound = record.depends.iter().find_map(|dependency| dependency.strip_prefix("__glibc >="))?;
    let mut numbers = bound.split(['.', ',', ' ']).map(|number| number.parse().ok());
    Some((numbers.next()??, numbers.next()??))
}

/// Leaves fontconfig only its cache in the task's home. Otherwise every plot would write into the host's shared copy of
/// the environment, and the next task would unpack it again.
fn remove_shared_font_cache(layout: &mut Layout) -> Result<()> {
    for (_, entry) in layout.entries.iter_mut().filter(|(path, _)| path.ends_with("etc/fonts/fonts.conf")) {
        if let (Content::File(file), Some((placeholder, _))) = (&entry.content, &entry.placeholder) {
            let settings = fs::read_to_string(file)?;
            let kept =
                settings.split_inclusive('\n').filter(|line| !line.contains(&format!("<cachedir>{placeholder}")));
            entry.content = Content::Generated(kept.collect::<String>().into());
        }
    }
    Ok(())
}

/// Leaves out the files that Windows could not open. Returns a warning if a program might miss one.
fn remove_long_paths(layout: &mut Layout) -> Option<String> {
    if !layout.platform.is_windows() {
        return None;
    }
    let removed = layout.entries.extract_if(.., |path, _| path.len() > MAX_WINDOWS_PATH_BYTES).map(|(path, _)| path);
    let matters =
        |path: &String| !path.ends_with(".pyc") && !path.starts_with("licenses/") && !path.contains("include/");
    let missed: Vec<_> = removed.filter(matters).collect();
    Some(format!(
        "the environment for Windows lacks the files whose paths are too long to open there: {} and {} more",
        missed.first()?,
        missed.len() - 1
    ))
}

/// Returns the variables that the packages set, and then those of the recipe.
fn variables(environment: &Path, recipe: &Recipe) -> Result<Vec<(String, String)>> {
    let listed = fs::read_dir(environment.join("etc/conda/env_vars.d")).into_iter().flatten().flatten();
    let mut variables = BTreeMap::new();
    for file in crate::distinct(listed.map(|entry| entry.path())) {
        let set: BTreeMap<String, String> =
            serde_json::from_slice(&fs::read(&file)?).with_context(|| format!("cannot read {}", file.display()))?;
        variables.extend(set);
    }
    Ok(variables.into_iter().chain(recipe.variables.clone()).collect())
}

fn link_scripts(layout: &Layout, records: &[Record]) -> Vec<String> {
    let folder = layout.platform.scripts_folder();
    let extension = if layout.platform.is_windows() { "bat" } else { "sh" };
    let scripts = records.iter().map(|record| format!("{folder}/.{}-post-link.{extension}", record.name));
    scripts.filter(|path| layout.entries.contains_key(path)).collect()
}
