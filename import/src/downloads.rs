//! Stores the download tree, each file under the name that it had.

use super::ImportProgress;
use crate::importer::Importer;
use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use muster_project::files::hash_file;
use muster_project::files::source::FileSource;
use muster_protocol::files::Download;
use muster_protocol::names::{check_physical_name, hierarchy_folder};
use std::path::{Path, PathBuf};

const FILES_PER_PAGE: usize = 500;
pub(super) const MAX_CONCURRENT_FILES: usize = 8;

impl Importer<'_> {
    pub(super) async fn import_downloads(&mut self) -> Result<()> {
        let tree = &self.source.downloads;
        let mut page = Vec::new();
        let last_imported = PathBuf::from(&self.journal.last_download);
        for entry in walkdir::WalkDir::new(tree).follow_links(true).sort_by_file_name() {
            // A dangling link can be skipped. Skipping any other error would lose files.
            let is_dangling = |path: &Path| path.is_symlink() && path.try_exists().is_ok_and(|exists| !exists);
            let entry = match entry {
                Err(error) if error.path().is_some_and(is_dangling) => continue,
                entry => entry.context("cannot read the download folder")?,
            };
            let path = entry.path().strip_prefix(tree)?;
            if entry.file_type().is_file() && path > last_imported && !is_digest_cache(entry.path()) {
                page.push(path.to_owned());
            }
            if page.len() == FILES_PER_PAGE {
                self.store_downloads(std::mem::take(&mut page)).await?;
            }
        }
        self.store_downloads(page).await
    }

    async fn store_downloads(&mut self, paths: Vec<PathBuf>) -> Result<()> {
        let mut named = Vec::new();
        let unusable = "downloads whose name is unusable or belongs to another file";
        for path in &paths {
            match self.download_name(path) {
                Some(name) => named.push((name, FileSource::Path(self.source.downloads.join(path)))),
                None => self.journal.skip_reasons.add(unusable, path.display()),
            }
            self.journal.last_download = path.to_string_lossy().into();
        }
        let project = self.project;
        let is_dry_run = self.is_dry_run;
        let store = async |(name, source): &(&str, FileSource)| match is_dry_run {
            true => hash_file(name, source).await,
            false => project.files.publish(name, source).await,
        };
        let files: Vec<Download> = stream::iter(&named).map(store).buffered(MAX_CONCURRENT_FILES).try_collect().await?;

        let mut session = project.database.write().await?;
        let mut known = session.named_downloads(&Vec::from_iter(named.iter().map(|&(name, _)| name))).await?;
        let mut new = Vec::new();
        let clashing = "downloads with the same name as another but different content";
        for file in &files {
            match known.insert(file.name.clone(), file.clone()) {
                None => new.push(file),
                Some(existing) if existing == *file => {}
                Some(_) => self.journal.skip_reasons.add(clashing, &file.name),
            }
        }
        session.name_downloads(&new, None).await?;
        self.journal.downloads += new.len() as u64;
        (self.progress)(ImportProgress { stage: "download", done: self.journal.downloads, total: None });
        self.commit(session).await
    }

    /// Returns the name to store a file under, or `None` if it has no usable name. Versions' files lie at the top of
    /// the tree, and inputs in the folder that their name hashes to. A file that lies elsewhere keeps its name too,
    /// unless a file in one of those places has it.
    fn download_name<'p>(&self, path: &'p Path) -> Option<&'p str> {
        let folder = path.parent()?.to_str()?;
        let name = path.file_name()?.to_str()?;
        let in_place = |name| folder == hierarchy_folder(name, self.source.config.fanout);
        let is_placed = folder.is_empty() || in_place(name) || name.strip_suffix(".gz").is_some_and(in_place);
        let standard_folders = [PathBuf::new(), hierarchy_folder(name, self.source.config.fanout).into()];
        let is_taken = || standard_folders.iter().any(|folder| self.source.downloads.join(folder).join(name).exists());
        (check_physical_name(name).is_ok() && (is_placed || !is_taken())).then_some(name)
    }
}

fn is_digest_cache(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "md5") && path.with_extension("").is_file()
}
