//! Runs micromamba, which chooses and downloads packages.
//!
//! It installs none for a volunteer's platform, because it would lay them out for this machine's, and run their scripts.

use super::platform::{MACOS, Platform};
use super::spec::{CONDA_FORGE, Spec};
use crate::error::ProjectError::Invalid;
use crate::error::{Context, Result, bail};
use serde::Deserialize;
use std::collections::HashMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use walkdir::WalkDir;

const MISSING: &str = "building a conda environment needs micromamba, which is not in PATH; it is a single file, which \
    `\"${SHELL}\" <(curl -L micro.mamba.pm/install.sh)`, `brew install micromamba` or `conda install -c conda-forge \
    micromamba` installs";

pub(super) struct Micromamba {
    /// The folder of its downloads, which is apart from the user's own environments.
    pub(super) root: PathBuf,
}

/// What to solve, and for what kind of host.
#[derive(Clone)]
pub(super) struct Request<'a> {
    pub(super) platform: Platform,
    pub(super) channels: &'a [String],
    pub(super) specs: Vec<Spec>,
    pub(super) glibc: &'static str,
    /// The version of the NVIDIA driver's CUDA, or an empty text for a host without one.
    pub(super) cuda: String,
}

/// A package that the solver chose.
#[derive(Clone, Debug, Deserialize)]
pub(super) struct Record {
    pub(super) name: String,
    pub(super) version: String,
    pub(super) build: String,
    #[serde(default)]
    pub(super) depends: Vec<String>,
    #[serde(default)]
    pub(super) size: u64,
    url: String,
    #[serde(default)]
    md5: Option<String>,
}

/// The packages in the order of installation, or the solver's reason why there are none.
pub(super) type Solution = std::result::Result<Vec<Record>, String>;

impl Record {
    pub(super) fn dependencies(&self) -> impl Iterator<Item = Spec> {
        self.depends.iter().map(|dependency| Spec::parse(dependency))
    }

    pub(super) fn depends_on(&self, name: &str) -> bool {
        self.dependencies().any(|dependency| dependency.name == name)
    }
}

impl Micromamba {
    pub(super) fn solve(&self, request: &Request) -> Result<Solution> {
        let mut command = self.create(&self.root.join("unused"));
        command.args(["--dry-run", "--json", "--platform", request.platform.subdir]);
        command.args(request.channels.iter().map(|channel| format!("--channel={channel}")));
        command.args(request.specs.iter().map(Spec::to_string)).envs([
            ("CONDA_OVERRIDE_GLIBC", request.glibc),
            ("CONDA_OVERRIDE_LINUX", "4.18"),
            ("CONDA_OVERRIDE_OSX", MACOS),
            ("CONDA_OVERRIDE_WIN", "10"),
            ("CONDA_OVERRIDE_ARCHSPEC", request.platform.processor),
            ("CONDA_OVERRIDE_CUDA", &request.cuda),
        ]);
        let output = run(&mut command)?;
        if output.status.success() {
            let mut report: serde_json::Value =
                serde_json::from_slice(&output.stdout).context("micromamba's report cannot be read")?;
            return Ok(Ok(serde_json::from_value(report["actions"]["LINK"].take())?));
        }
        let message = failure(&output);
        // This line comes before the reason, and again after it.
        match message.split("Could not solve for environment specs").nth(1) {
            Some(reason) => Ok(Err(reason.trim_end_matches("critical libmamba ").trim_matches('\n').into())),
            None => {
                bail!(Invalid, "micromamba cannot read the channels; check their names and the network:\n{message}")
            }
        }
    }

    /// Downloads the packages, and returns the folder in which each is unpacked.
    pub(super) fn download(&self, platform: Platform, records: &[Record], scratch: &Path) -> Result<Vec<PathBuf>> {
        let line = |record: &Record| match record.md5.as_ref().filter(|md5| !md5.is_empty()) {
            Some(md5) => format!("{}#{md5}\n", record.url),
            None => format!("{}\n", record.url),
        };
        let list = scratch.join("packages.txt");
        fs::write(&list, format!("@EXPLICIT\n{}", records.iter().map(line).collect::<String>()))?;
        let mut command = self.create(&scratch.join("unused"));
        command.args(["--download-only", "--platform", platform.subdir, "--file"]).arg(list);
        let output = run(&mut command)?;
        if !output.status.success() {
            bail!(Invalid, "micromamba cannot download the packages; check the network:\n{}", failure(&output));
        }
        let folders = self.unpacked_packages();
        let folder = |record: &Record| {
            let by_digest = record.md5.as_ref().and_then(|md5| folders.get(md5));
            by_digest
                .or(folders.get(&record.url))
                .cloned()
                .with_context(|| format!("micromamba has not unpacked {}", record.url))
        };
        records.iter().map(folder).collect()
    }

    /// Installs uv and a Python for this machine, unless that is done, and returns the folder of their programs.
    pub(super) fn install_uv(&self) -> Result<PathBuf> {
        let prefix = self.root.join("uv");
        let marker = prefix.join("complete");
        if !marker.exists() {
            let _ = fs::remove_dir_all(&prefix);
            let output = run(self.create(&prefix).args(["--no-pyc", "--channel", CONDA_FORGE, "uv", "python"]))?;
            if !output.status.success() {
                bail!(Invalid, "micromamba cannot install uv, which the pip section needs:\n{}", failure(&output));
            }
            fs::write(marker, "")?;
        }
        Ok(prefix.join("bin"))
    }

    /// Returns a `micromamba create` command. The user's configuration still gives proxies, mirrors and passwords, but
    /// does not affect the choice of packages.
    fn create(&self, prefix: &Path) -> Command {
        let mut command = Command::new("micromamba");
        command.args(["create", "--yes", "--override-channels", "--no-pin", "--channel-priority", "flexible"]);
        command.arg("--root-prefix").arg(&self.root).arg("--prefix").arg(prefix);
        command.env("CONDA_PKGS_DIRS", self.root.join("pkgs")).env_remove("CONDA_SUBDIR").stdin(Stdio::null());
        command
    }

    /// Returns the folders of the unpacked packages by their URLs, and by their MD5 digests, because a channel's password
    /// or mirror may change a URL. The folders' depth differs between micromamba's releases.
    fn unpacked_packages(&self) -> HashMap<String, PathBuf> {
        let mut folders = HashMap::new();
        let mut walk = WalkDir::new(self.root.join("pkgs")).into_iter();
        while let Some(entry) = walk.next() {
            let Ok(entry) = entry else { continue };
            let Ok(record) = fs::read(entry.path().join("info/repodata_record.json")) else { continue };
            let record: serde_json::Value = serde_json::from_slice(&record).unwrap_or_default();
            let keys =
                ["url", "md5"].into_iter().filter_map(|field| record[field].as_str()).filter(|key| !key.is_empty());
            folders.extend(keys.map(|key| (key.to_owned(), entry.path().to_owned())));
            walk.skip_current_dir();
        }
        folders
    }
}

fn run(command: &mut Command) -> Result<Output> {
    match command.output() {
        Err(error) if error.kind() == ErrorKind::NotFound => Err(Invalid(MISSING.into())),
        outcome => outcome.context("micromamba cannot be started"),
    }
}

/// Returns micromamba's errors. Its newer releases put them in the JSON report, and not in stderr.
fn failure(output: &Output) -> String {
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    let stderr = String::from_utf8_lossy(&output.stderr);
    let logged = report["log_history"].as_array().into_iter().flatten();
    let errors = logged.filter(|entry| entry["level"] == "error" || entry["level"] == "critical");
    let messages = errors.filter_map(|entry| entry["message"].as_str()).flat_map(str::lines);
    let is_chatter =
        |line: &&str| ["info ", "debug ", "trace ", "warning "].iter().any(|level| line.starts_with(level));
    messages.chain(stderr.lines().filter(|line| !is_chatter(line))).collect::<Vec<_>>().join("\n")
}
