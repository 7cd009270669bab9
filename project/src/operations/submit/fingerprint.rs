//! Computes the digest that distinguishes a repeated request from a different one with the same idempotency key.

use super::{Submission, SubmitRequest};
use crate::error::Result;
use crate::files::source::{FileSource, NamedFile};
use crate::files::{Hasher, hash_file};
use std::collections::hash_map::{Entry, HashMap};
use std::path::{Component, Path, PathBuf};

/// The prefix of every digest, except those that a project of format 1 (an earlier muster) stored.
const DIGEST_PREFIX: &str = "content:";
/// Bounds how many spellings of a request's paths are tried against a digest of format 1.
const MAX_FOLDERS_DROPPED: usize = 16;

pub(super) struct SubmitFingerprint {
    /// The request's submissions, with each input given by its SHA-256.
    submissions: Vec<Submission>,
    /// Whether the inputs were files of this machine, and not uploads.
    is_local: bool,
    /// The digest covers the inputs' names and contents, but not their paths.
    pub(super) digest: String,
}

impl SubmitFingerprint {
    pub(super) async fn of(request: &SubmitRequest) -> Result<SubmitFingerprint> {
        let mut submissions = request.submissions.clone();
        let mut is_local = false;
        submissions.iter().try_for_each(Submission::check_inputs)?;
        let mut digests = HashMap::new();
        for file in files_of(&mut submissions) {
            if let FileSource::Path(_) | FileSource::Archive(_) = file.source {
                let sha256 = match digests.entry(file.source.key()) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(entry) => entry.insert(hash_file(&file.name, &file.source).await?.sha256),
                };
                file.source = file.source.stored_as(sha256.clone());
                is_local = true;
            }
        }
        let mut without_origins = submissions.clone();
        for file in files_of(&mut without_origins) {
            if let FileSource::Stored { origin, .. } = &mut file.source {
                *origin = None;
            }
        }
        let mut hasher = Hasher::default();
        serde_json::to_writer(&mut hasher, &without_origins)?;
        let digest = format!("{DIGEST_PREFIX}{}", hasher.into_sha256());
        Ok(SubmitFingerprint { submissions, is_local, digest })
    }

    pub(super) fn matches(&self, stored: &str) -> Result<bool> {
        if stored.starts_with(DIGEST_PREFIX) {
            return Ok(stored == self.digest);
        }
        // Format 1 covered the paths as they were typed, and numbered the files of `--each` in the order of their
        // bytes.
        let mut in_byte_order = self.submissions.clone();
        for submission in &mut in_byte_order {
            submission.each.sort_by_cached_key(|file| file.source.origin().map(PathBuf::from));
        }
        let has_files = files_of(&mut in_byte_order).next().is_some();
        let shortenings = (0..=MAX_FOLDERS_DROPPED).flat_map(|folders| [Some((folders, "")), Some((folders, "."))]);
        for shortening in [None].into_iter().chain(shortenings.filter(|_| has_files)) {
            for submissions in [&self.submissions, &in_byte_order] {
                if self.format_1_digest(submissions.clone(), shortening)? == stored {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// `shortening` is a number of folders to drop from the start of each path, and what to put in their place.
    fn format_1_digest(&self, mut submissions: Vec<Submission>, shortening: Option<(usize, &str)>) -> Result<String> {
        let mut contents = String::new();
        for file in files_of(&mut submissions) {
            let FileSource::Stored { sha256, origin, executable, .. } = &mut file.source else { continue };
            *executable = false;
            if self.is_local {
                contents.push_str(&std::mem::take(sha256));
            }
            if let (Some(path), Some((folders, start))) = (origin, shortening) {
                let names = Path::new(path).components().filter(|part| matches!(part, Component::Normal(_)));
                *path = Path::new(start).join(PathBuf::from_iter(names.skip(folders))).display().to_string();
            }
        }
        for submission in &mut submissions {
            submission.max_output = Some(submission.max_output());
            submission.fpops = Some(submission.fpops());
            submission.deadline_seconds = Some(submission.deadline_seconds());
            submission.bandwidth = submission.bandwidth.or(Some(0));
            submission.allow_empty_cells = false;
        }
        let mut hasher = Hasher::default();
        serde_json::to_writer(&mut hasher, &submissions)?;
        hasher.update(contents.as_bytes());
        Ok(hasher.into_sha256())
    }
}

fn files_of(submissions: &mut [Submission]) -> impl Iterator<Item = &mut NamedFile> {
    submissions.iter_mut().flat_map(Submission::files_mut)
}
