//! `muster stage-file` and `muster dir-hier-path`, the equivalents of BOINC's `stage_file` and `dir_hier_path`.

use crate::context::Context;
use anyhow::{Context as _, Result, ensure};
use muster_project::operations::{self, NamedFile};
use serde::Serialize;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

/// Move inputs into the project, for create-work to find by name
#[derive(clap::Args)]
#[command(
    args_override_self = true,
    after_help = "Examples:
  muster stage-file --copy protein.pdb
  muster stage-file inputs/
  muster stage-file --release protein.pdb"
)]
pub(crate) struct StageFile {
    /// Copy the files instead of moving them
    #[arg(long)]
    copy: bool,
    /// Has no effect: an input is compressed when a template with <gzip/> first uses it
    #[arg(long)]
    gzip: bool,
    /// Release these names; each file is deleted once no task needs it
    #[arg(long, conflicts_with_all = ["copy", "gzip"])]
    release: bool,
    /// Print what is done with each file
    #[arg(long)]
    verbose: bool,
    /// A file, or a folder of files. A file that is already staged is not moved
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

/// What was done with one file. A file that was released has no size or digest.
#[derive(Serialize)]
struct StagingReport<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    md5: Option<&'a str>,
    action: &'static str,
}

impl StagingReport<'_> {
    fn print(&self, context: &Context) -> Result<()> {
        context.output.result(self, format_args!("{}: {}", self.name, self.action.replace('_', " ")))
    }
}

impl StageFile {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let project = context.project().await?;
        let is_verbose = self.verbose || context.output.json;
        if self.release {
            let names = Vec::from_iter(self.paths.iter().map(|path| NamedFile::from_path(None, path).name));
            operations::unstage(project, &Vec::from_iter(names.iter().map(String::as_str))).await?;
            if is_verbose {
                for name in &names {
                    StagingReport { name, size: None, md5: None, action: "released" }.print(context)?;
                }
            }
            return Ok(());
        }
        let mut paths = BTreeSet::new();
        for path in &self.paths {
            paths.extend(files_at(path).with_context(|| format!("cannot stage {}", path.display()))?);
        }
        let files = Vec::from_iter(paths.iter().map(|path| NamedFile::from_path(None, path)));
        let names = Vec::from_iter(files.iter().map(|file| file.name.as_str()));
        let known = project.database.read().await?.named_downloads(&names).await?;
        let staged = operations::stage(project, &files, None).await.context("nothing was staged")?;
        for (path, file) in paths.iter().zip(staged) {
            let action = match (known.contains_key(&file.name), self.copy) {
                (true, _) => "already_staged",
                (false, true) => "copied",
                (false, false) => {
                    let cannot_remove =
                        || format!("the files are staged, but {} cannot be removed; use --copy", path.display());
                    fs::remove_file(path).with_context(cannot_remove).map(|()| "moved")?
                }
            };
            if is_verbose {
                StagingReport { name: &file.name, size: Some(file.size), md5: Some(&file.md5), action }
                    .print(context)?;
            }
        }
        Ok(())
    }
}

fn files_at(path: &Path) -> Result<Vec<PathBuf>> {
    let metadata = path.metadata()?;
    ensure!(metadata.is_file() || metadata.is_dir(), "it is neither a plain file nor a folder");
    if metadata.is_file() {
        return Ok(vec![path.into()]);
    }
    let paths = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    Ok(paths.into_iter().filter(|path| path.is_file()).collect())
}

/// Print the path at which to write an input for create-work
#[derive(clap::Args)]
#[command(after_help = "Example:\n  make-input > \"$(muster dir-hier-path run_1.in)\"")]
pub(crate) struct DirHierPath {
    /// The name that you will give to create-work
    name: String,
}

#[derive(Serialize)]
struct InputPath<'a> {
    path: &'a str,
}

impl DirHierPath {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let path = operations::hierarchy_path(context.project().await?, &self.name)?;
        let folder = path.parent().unwrap_or(&path);
        let created = fs::create_dir_all(folder).and_then(|()| folder.canonicalize());
        let path = created.with_context(|| format!("cannot make the folder {}", folder.display()))?.join(&self.name);
        context.output.result(InputPath { path: &path.to_string_lossy() }, path.display())
    }
}
