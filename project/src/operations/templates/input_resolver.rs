//! Resolves jobs' inputs: finds staged files, stages files that a work generator wrote to the download folder, and
//! compresses files if a template asks for that.

use crate::Project;
use crate::error::ProjectError::{Invalid, NotFound};
use crate::error::{Context, ProjectError, Result};
use crate::files::FileStore;
use crate::operations::staging::{compress, gzipped_name};
use crate::operations::{FileSource, NamedFile, stage};
use crate::transactions::JOBS_PER_COMMIT;
use muster_db::Session;
use muster_protocol::boinc_properties::GzippedCopy;
use muster_protocol::client_paths::check_new_physical_name;
use muster_protocol::files::Download;
use muster_protocol::names::hierarchy_folder;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::Duration;

/// How long a newly staged file is kept if the jobs that need it are never created.
const STAGED_FILE_LIFETIME: Duration = Duration::from_secs(3600);

/// A staged file larger than this at the top of the download folder is read again only if its size has changed.
const MAX_COMPARED_BYTES: u64 = 16 << 20;

/// An input that must be staged, which means stored under its physical name.
pub(in crate::operations) struct RequiredInput<'a> {
    pub(super) name: &'a str,
    pub(super) gzip: bool,
    /// Whether the file is kept after its jobs are done.
    pub(super) permanent: bool,
}

/// Resolves the physical names of jobs' inputs to stored files.
#[derive(Default)]
pub(in crate::operations) struct InputResolver {
    known: HashMap<String, Download>,
    /// Maps each name that cannot be used to the reason.
    refused: HashMap<String, ProjectError>,
    /// The original paths of the files that were staged from the download hierarchy.
    originals: HashMap<String, PathBuf>,
}

/// Returns the path where BOINC keeps an input of this name, which is where a work generator may write it.
pub fn hierarchy_path(project: &Project, name: &str) -> Result<PathBuf> {
    check_new_physical_name(&project.config().master_url, name).map_err(Invalid)?;
    Ok(download_folder(project).join(hierarchy_folder(name, project.config().fanout)).join(name))
}

fn download_folder(project: &Project) -> PathBuf {
    project.folder.join(&project.config().download_folder)
}

impl InputResolver {
    pub(in crate::operations) async fn resolve(
        project: &Project,
        wanted: &[RequiredInput<'_>],
    ) -> Result<InputResolver> {
        let mut resolver = InputResolver::default();
        let mut gzip_by_name = BTreeMap::<_, bool>::new();
        for input in wanted {
            *gzip_by_name.entry(input.name).or_default() |= input.gzip;
        }
        for names in Vec::from_iter(gzip_by_name.keys().copied()).chunks(JOBS_PER_COMMIT) {
            resolver.look_up(project, names).await?;
            resolver.stage_generated_files(project, names).await?;
        }
        for (name, _) in gzip_by_name.into_iter().filter(|&(_, gzip)| gzip) {
            if let Ok(file) = resolver.file(name).cloned() {
                resolver.compress(project, &file).await.with_context(|| format!("cannot compress {name}"))?;
            }
        }
        Ok(resolver)
    }

    /// Like `resolve`, but stages nothing. A file that is only in the download folder is stored in `files`.
    pub(in crate::operations) async fn preview(
        project: &Project,
        wanted: &[RequiredInput<'_>],
        files: &FileStore,
    ) -> Result<InputResolver> {
        let mut resolver = InputResolver::default();
        resolver.look_up(project, &Vec::from_iter(wanted.iter().map(|input| input.name))).await?;
        for &RequiredInput { name, .. } in wanted {
            let paths = [hierarchy_path(project, name)?, download_folder(project).join(name)];
            if let Some(path) = paths.into_iter().find(|path| path.is_file() && !resolver.known.contains_key(name)) {
                resolver.known.insert(name.into(), files.publish(name, &FileSource::Path(path)).await?);
            }
        }
        Ok(resolver)
    }

    async fn look_up(&mut self, project: &Project, names: &[&str]) -> Result<()> {
        self.known.extend(project.database.read().await?.named_downloads(names).await?);
        Ok(())
    }

    async fn stage_generated_files(&mut self, project: &Project, names: &[&str]) -> Result<()> {
        let mut files = Vec::new();
        for &name in names {
            let path = hierarchy_path(project, name)?;
            let at_top = download_folder(project).join(name);
            if path.is_file() {
                files.push(NamedFile::from_path(Some(name), &path));
                self.originals.insert(name.into(), path);
            } else if let Ok(found) = at_top.metadata()
                && found.is_file()
                && self.known.get(name).is_none_or(|file| file.size != found.len() || file.size <= MAX_COMPARED_BYTES)
            {
                // BOINC copies such a file whenever it needs it, so generators expect the original to stay.
                files.push(NamedFile::from_path(Some(name), &at_top));
            }
        }
        let until = Some(crate::now() + STAGED_FILE_LIFETIME);
        if !files.is_empty() && stage(project, &files, until).await.is_err() {
            // Stage the files one by one, to find out which of them failed.
            for file in files {
                let outcome = match stage(project, std::slice::from_ref(&file), until).await {
                    Err(error @ ProjectError::Unavailable(..)) => return Err(error),
                    outcome => outcome,
                };
                // Another run may have staged and removed the file meanwhile.
                let is_gone = self.originals.get(&file.name).is_some_and(|path| !path.exists());
                if !is_gone && let Err(error) = outcome {
                    self.refused.insert(file.name, error);
                }
            }
        }
        let unknown = names.iter().copied().filter(|name| !self.known.contains_key(*name));
        self.look_up(project, &Vec::from_iter(unknown)).await
    }

    async fn compress(&mut self, project: &Project, file: &Download) -> Result<()> {
        let name = gzipped_name(file);
        self.look_up(project, &[&name]).await?;
        if self.known.contains_key(&name) {
            return Ok(());
        }
        let compressed = compress(project, project.files.read(&file.route(), None).await?).await?;
        let until = Some(crate::now() + STAGED_FILE_LIFETIME);
        let staged = stage(project, &[NamedFile::from_path(Some(&name), compressed.path())], until).await;
        self.look_up(project, &[&name]).await?;
        // Another run may have staged a compressed copy with different bytes, which is just as good.
        if self.known.contains_key(&name) { Ok(()) } else { staged.map(drop) }
    }

    pub(super) fn file(&self, name: &str) -> Result<&Download> {
        match self.refused.get(name) {
            Some(error) => Err(error
                .refusal()
                .map_or_else(|| ProjectError::internal(format!("{error:#}")), |reason| Invalid(reason.into()))),
            None => self.known.get(name).ok_or_else(|| not_staged_error(name)),
        }
    }

    pub(super) fn gzipped(&self, file: &Download) -> Option<GzippedCopy> {
        self.known.get(&gzipped_name(file)).map(|copy| GzippedCopy { size: copy.size, sha256: copy.sha256.clone() })
    }

    /// Call this in the session that has just created jobs with these files. From then on a file is kept only while
    /// jobs use it, unless it is `permanent`. Fails if one of the files has already been deleted.
    pub(in crate::operations) async fn attach_to_jobs(
        &self,
        session: &mut Session,
        used: &[RequiredInput<'_>],
    ) -> Result<()> {
        let mut needed = BTreeMap::new();
        let mut permanent = BTreeMap::new();
        let mut temporary = BTreeSet::new();
        for (required, file) in used.iter().filter_map(|input| self.known.get(input.name).map(|file| (input, file))) {
            let copy = self.known.get(&gzipped_name(file)).filter(|_| required.gzip);
            for file in [file].into_iter().chain(copy) {
                needed.insert(file.name.as_str(), (file, required.name));
                if required.permanent {
                    permanent.insert(&file.name, file);
                } else {
                    temporary.insert(file.name.as_str());
                }
            }
        }
        if needed.is_empty() {
            return Ok(());
        }
        let present = session.named_downloads(&Vec::from_iter(needed.keys().copied())).await?;
        if let Some((_, name)) = needed.values().find(|(file, _)| present.get(&file.name) != Some(file)) {
            return Err(not_staged_error(name));
        }
        session.release_names(&Vec::from_iter(temporary)).await?;
        let taken = session.name_downloads(&Vec::from_iter(permanent.into_values()), None).await?;
        taken.map_or(Ok(()), |name| Err(not_staged_error(&name)))
    }

    /// Removes the files that generators wrote, now that the file store has them. Returns warnings.
    pub(in crate::operations) fn remove_originals<'a>(
        mut self,
        used: impl Iterator<Item = RequiredInput<'a>>,
    ) -> Vec<String> {
        let mut paths = Vec::new();
        for (required, path) in used.filter_map(|input| self.originals.remove(input.name).map(|path| (input, path))) {
            paths.extend(required.gzip.then(|| path.with_added_extension("gz")));
            paths.extend([path.with_added_extension("md5"), path]);
        }
        let failure = |path: &PathBuf| {
            let is_absent =
                |error: &std::io::Error| [ErrorKind::NotFound, ErrorKind::InvalidFilename].contains(&error.kind());
            let error = std::fs::remove_file(path).err().filter(|error| !is_absent(error))?;
            Some(format!("cannot remove {}, which the project has already stored: {error}", path.display()))
        };
        paths.iter().filter_map(failure).collect()
    }
}

pub(in crate::operations) fn not_staged_error(name: &str) -> ProjectError {
    NotFound(format!(
        "the input {name} is not staged; stage it with `muster stage-file`. An input without <no_delete/> is deleted when its tasks are done"
    ))
}
