//! Installs an environment's pip section from wheels. It uses uv, since pip cannot resolve for another platform.

use super::layout::{Content, Entry, Layout};
use super::platform::MACOS;
use super::python::Python;
use super::recipe::Recipe;
use crate::error::{Context, Result, bail};
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use walkdir::WalkDir;

/// A file in each stand-in, which is a `.dist-info` folder that tells uv that a conda package is installed. If the file
/// is gone afterwards, uv has replaced the package.
const STAND_IN_MARKER: &str = "CONDA";

/// uv, and the folder into which it installs.
pub(super) struct Installer<'a> {
    /// The folder of uv and of this machine's Python.
    pub(super) programs: PathBuf,
    pub(super) cache: PathBuf,
    pub(super) scratch: &'a Path,
    pub(super) glibc: &'a str,
}

impl Installer<'_> {
    /// Adds the wheels to the layout, and returns the oldest C library that all of them run with.
    pub(super) fn install(
        &self,
        recipe: &Recipe,
        layout: &mut Layout,
        python: &mut Python,
    ) -> Result<Option<(u32, u32)>> {
        let prefix = self.scratch.join("wheels");
        let site_packages = prefix.join(self.own_site_packages()?);
        let stand_ins = write_stand_ins(layout, python, &site_packages)?;
        self.run_uv(recipe, layout, python, &prefix)?;
        for (marker, package) in stand_ins {
            if marker.exists() {
                fs::remove_dir_all(marker.parent().unwrap_or(&marker))?;
            } else {
                // The pip section needs another version of this package, which replaces it as it would with pip.
                layout
                    .entries
                    .retain(|path, entry| entry.package != package || !path.starts_with(&python.site_packages));
            }
        }
        let mut min_glibc = None;
        let mut entry_points = Vec::new();
        for file in WalkDir::new(&prefix).sort_by_file_name() {
            let file = file.map_err(std::io::Error::from)?;
            let below = |folder: &Path| file.path().strip_prefix(folder).ok().map(|rest| rest.display().to_string());
            if !file.file_type().is_file() || file.file_name() == ".lock" {
                continue;
            }
            let path = if let Some(module) = below(&site_packages) {
                if module.ends_with(".dist-info/WHEEL") {
                    min_glibc = min_glibc.max(wheel_glibc(&fs::read_to_string(file.path())?));
                } else if module.ends_with(".dist-info/entry_points.txt") && module.matches('/').count() == 1 {
                    entry_points.extend(console_scripts(&fs::read_to_string(file.path())?));
                }
                format!("{}/{module}", python.site_packages)
            } else if let Some(name) = below(&prefix.join("bin")) {
                if python.add_script(&name, file.path())? {
                    continue;
                }
                format!("{}/{name}", layout.platform.scripts_folder())
            } else {
                below(&prefix).unwrap_or_default()
            };
            let content = Content::File(file.into_path());
            layout.add(&path, Entry { content, placeholder: None, package: String::new() })?;
        }
        entry_points.iter().for_each(|definition| python.add_entry_point(definition));
        Ok(min_glibc)
    }

    /// Returns where uv puts modules, which follows this machine's Python.
    fn own_site_packages(&self) -> Result<String> {
        let script = "import os, sys, sysconfig; print(os.path.relpath(sysconfig.get_path('purelib'), sys.prefix))";
        let output = Command::new(self.programs.join("python")).args(["-I", "-c", script]).output();
        Ok(String::from_utf8_lossy(&output.context("uv's Python cannot be started")?.stdout).trim().into())
    }

    fn run_uv(&self, recipe: &Recipe, layout: &Layout, python: &Python, prefix: &Path) -> Result<()> {
        fs::write(self.scratch.join("requirements.txt"), recipe.pip.text())?;
        fs::write(self.scratch.join("constraints.txt"), recipe.pip.constraints_text())?;
        let mut uv = Command::new(self.programs.join("uv"));
        uv.args(["pip", "install", "--quiet", "--no-config", "--color=never", "--only-binary=:all:"]);
        uv.args(["--requirements=requirements.txt", "--constraints=constraints.txt"]);
        // Like pip, uv then takes the best version from any of the file's indexes.
        uv.arg("--index-strategy=unsafe-best-match");
        uv.arg("--python").arg(self.programs.join("python")).arg("--cache-dir").arg(&self.cache);
        uv.arg("--prefix").arg(prefix).args(["--python-version", &python.version]);
        uv.args(["--python-platform", &layout.platform.wheel_platform(self.glibc)]);
        uv.env("MACOSX_DEPLOYMENT_TARGET", MACOS).current_dir(self.scratch).stdin(Stdio::null());
        let output = uv.output().context("uv cannot be started")?;
        if !output.status.success() {
            bail!(
                Invalid,
                "the pip section of {} cannot be installed for {} and Python {}:\n{}\nonly wheels can be used, since \
                 volunteers' computers cannot build source code; if a package has none, list its conda package instead, \
                 ask for a Python that it has a wheel for, or make one with `pip wheel --no-deps` and list the .whl file",
                recipe.file.display(),
                layout.platform.name,
                python.version,
                String::from_utf8_lossy(&output.stderr).trim_end()
            );
        }
        Ok(())
    }
}

/// Describes conda's Python packages to uv. Returns each stand-in's marker, with the name of its conda package.
fn write_stand_ins(layout: &Layout, python: &Python, site_packages: &Path) -> Result<BTreeSet<(PathBuf, String)>> {
    let mut stand_ins = BTreeSet::new();
    for (path, entry) in &layout.entries {
        let Some(module) = path.strip_prefix(&format!("{}/", python.site_packages)) else { continue };
        let endings = [".dist-info/METADATA", ".egg-info/PKG-INFO", ".egg-info"];
        let name = endings.iter().find_map(|ending| module.strip_suffix(ending)).filter(|name| !name.contains('/'));
        let (Some(name), Content::File(metadata)) = (name, &entry.content) else { continue };
        let name = format!("{}.dist-info", name.split('-').take(2).collect::<Vec<_>>().join("-"));
        let folder = site_packages.join(&name);
        fs::create_dir_all(&folder)?;
        // conda has already met the package's own requirements, perhaps under other names. Only its extras are left.
        let text = String::from_utf8_lossy(&fs::read(metadata)?).into_owned();
        let lines = text.lines().filter(|line| !line.starts_with("Requires-Dist:") || line.contains("extra =="));
        fs::write(folder.join("METADATA"), lines.map(|line| format!("{line}\n")).collect::<String>())?;
        fs::write(
            folder.join("RECORD"),
            ["METADATA", "RECORD", STAND_IN_MARKER].map(|file| format!("{name}/{file},,\n")).concat(),
        )?;
        fs::write(folder.join(STAND_IN_MARKER), "")?;
        stand_ins.insert((folder.join(STAND_IN_MARKER), entry.package.clone()));
    }
    Ok(stand_ins)
}

fn console_scripts(entry_points: &str) -> Vec<String> {
    let lines = entry_points.lines().map(str::trim).skip_while(|line| *line != "[console_scripts]").skip(1);
    lines.take_while(|line| !line.starts_with('[')).map(String::from).collect()
}

/// Returns the oldest C library among the tags of a `WHEEL` file, such as `Tag: cp313-cp313-manylinux_2_28_x86_64`.
fn wheel_glibc(wheel: &str) -> Option<(u32, u32)> {
    let version = |rest: &str| {
        let mut numbers = rest.strip_prefix('_')?.split('_').map(|number| number.parse().ok());
        Some((numbers.next()??, numbers.next()??))
    };
    wheel.split("manylinux").skip(1).filter_map(version).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wheel_needs_the_oldest_c_library_that_it_is_tagged_for() {
        let tags = "Tag: cp313-cp313-manylinux_2_28_x86_64\nTag: cp313-cp313-manylinux_2_27_x86_64\n";
        assert_eq!(wheel_glibc(tags), Some((2, 27)));
        assert_eq!(wheel_glibc("Tag: py3-none-any\n"), None);
    }
}
