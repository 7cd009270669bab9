//! A file that is to be published, and where it comes from.

use super::archive::{PackedArchive, Tree};
use crate::error::ProjectError::Invalid;
use crate::error::{ProjectError, Result, bail, ensure};
use bytes::Bytes;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use muster_protocol::files::{ArchiveRole, is_sha256};
use muster_protocol::names::check_input_name;
use serde::{Deserialize, Serialize};
use std::collections::HashSet;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tokio_util::io::ReaderStream;
use utoipa::ToSchema;

#[derive(Clone, Debug)]
pub enum FileSource {
    Path(PathBuf),
    Embedded(Bytes),
    /// A packed folder, in a temporary file that lasts as long as any clone of this value.
    Archive(Arc<PackedArchive>),
    /// A file that is already in the project's store. `origin` is where its submitter had it.
    Stored {
        sha256: String,
        origin: Option<String>,
        executable: bool,
        /// The submitter says that the file is a packed folder.
        folder: bool,
    },
}

/// Tells sources apart without reading them. Sources with equal keys have the same content.
#[derive(PartialEq, Eq, Hash)]
pub enum SourceKey {
    Path(PathBuf),
    Embedded(Bytes),
    Stored { sha256: String, folder: bool },
}

/// A file and the name that the program opens it by. JSON can describe only a stored file, so no request can name a
/// path on the server.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "StoredFile", into = "StoredFile")]
pub struct NamedFile {
    pub name: String,
    pub source: FileSource,
}

/// An input that has been uploaded.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct StoredFile {
    /// The name that the program opens the file by. It may include a folder, as in `data/in.txt`.
    name: String,
    sha256: String,
    /// Any text that identifies the file to the submitter. It is returned as a task's `input`.
    origin: Option<String>,
    /// Whether the program may execute the file.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    executable: bool,
    /// Whether the file is a gzipped tar file of a folder's content, which each task gets as the folder `name`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    folder: bool,
}

impl TryFrom<StoredFile> for NamedFile {
    type Error = String;

    fn try_from(StoredFile { name, sha256, origin, executable, folder }: StoredFile) -> Result<NamedFile, String> {
        match is_sha256(&sha256) {
            true => Ok(NamedFile { name, source: FileSource::Stored { sha256, origin, executable, folder } }),
            false => Err(format!("{sha256:?} is not a SHA-256; write 64 hexadecimal digits in lower case")),
        }
    }
}

impl From<NamedFile> for StoredFile {
    fn from(NamedFile { name, source }: NamedFile) -> StoredFile {
        let origin = source.origin();
        StoredFile {
            name,
            origin,
            executable: source.is_executable(),
            folder: source.is_folder(),
            sha256: if let FileSource::Stored { sha256, .. } = source { sha256 } else { String::new() },
        }
    }
}

impl FileSource {
    /// Returns where the submitter had the file: its path, or the text that came with its upload.
    pub fn origin(&self) -> Option<String> {
        match self {
            FileSource::Path(path) => Some(path.display().to_string()),
            FileSource::Embedded(_) => None,
            FileSource::Archive(packed) => packed.origin.clone(),
            FileSource::Stored { origin, .. } => origin.clone(),
        }
    }

    pub fn key(&self) -> SourceKey {
        match self {
            FileSource::Path(path) => SourceKey::Path(path.clone()),
            FileSource::Embedded(bytes) => SourceKey::Embedded(bytes.clone()),
            FileSource::Archive(packed) => SourceKey::Path(packed.path.to_path_buf()),
            FileSource::Stored { sha256, folder, .. } => SourceKey::Stored { sha256: sha256.clone(), folder: *folder },
        }
    }

    pub(crate) fn is_executable(&self) -> bool {
        match self {
            FileSource::Path(path) => path.metadata().is_ok_and(|metadata| metadata.permissions().mode() & 0o100 != 0),
            FileSource::Embedded(_) | FileSource::Archive(_) => false,
            FileSource::Stored { executable, folder, .. } => *executable && !*folder,
        }
    }

    /// Whether the file is an input folder in packed form.
    pub fn is_folder(&self) -> bool {
        match self {
            FileSource::Path(_) | FileSource::Embedded(_) => false,
            FileSource::Archive(packed) => packed.archive.role == ArchiveRole::Folder,
            FileSource::Stored { folder, .. } => *folder,
        }
    }

    /// The same file, named by the SHA-256 of its content.
    pub fn stored_as(&self, sha256: String) -> FileSource {
        FileSource::Stored { sha256, origin: self.origin(), executable: self.is_executable(), folder: self.is_folder() }
    }

    pub async fn open_stream(&self) -> Result<BoxStream<'static, Result<Bytes>>> {
        match self {
            FileSource::Embedded(bytes) => Ok(stream::iter([Ok(bytes.clone())]).boxed()),
            FileSource::Stored { sha256, .. } => {
                bail!(NotFound, "the project has no file with the SHA-256 {sha256}; upload it, then submit again")
            }
            FileSource::Path(path) => open_file(path).await,
            FileSource::Archive(packed) => open_file(&packed.path).await,
        }
    }
}

async fn open_file(path: &Path) -> Result<BoxStream<'static, Result<Bytes>>> {
    // An unreadable source is no outage, because the project's other files are not affected.
    let message = format!("cannot read {}", path.display());
    let unreadable = move |error: std::io::Error| ProjectError::Internal(error.into()).context(&message);
    let file = tokio::fs::File::open(path).await.map_err(unreadable.clone())?;
    Ok(ReaderStream::with_capacity(file, 256 << 10).map(move |chunk| chunk.map_err(&unreadable)).boxed())
}

impl NamedFile {
    /// If `name` is `None`, the file name of `path` is used.
    pub fn from_path(name: Option<&str>, path: &Path) -> NamedFile {
        let file_name = || path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        NamedFile { name: name.map_or_else(file_name, String::from), source: FileSource::Path(path.into()) }
    }

    /// If the source is a folder of this computer, replaces it with the archive of an input folder. It blocks.
    pub fn pack_if_folder(&mut self) -> Result<()> {
        if let FileSource::Path(path) = &self.source
            && path.is_dir()
        {
            self.name.truncate(self.name.trim_end_matches('/').len());
            ensure!(
                !self.name.is_empty(),
                Invalid,
                "the folder {0} needs a name in the task's folder; give it one with NAME={0}",
                path.display()
            );
            let tree = Tree::read_given(path)?;
            tree.check_names_in(&self.name, None)?;
            self.source = tree.pack(ArchiveRole::Folder, None)?;
        }
        Ok(())
    }

    /// Checks the name, and that a local file exists. `role` is what messages call the file.
    pub fn check(&self, role: &str) -> Result<()> {
        if let FileSource::Path(path) = &self.source {
            match path.metadata() {
                Ok(metadata) if metadata.is_file() => {}
                Ok(_) => bail!(Invalid, "the {role} {} is not a plain file; name the files one by one", path.display()),
                Err(error) => bail!(Invalid, "the {role} {} cannot be read: {error}; check the path", path.display()),
            }
        }
        check_input_name(&self.name).map_err(|error| Invalid(format!("{error}; give it another name with NAME=PATH")))
    }
}

/// Fails if two names would collide in a job's folder. Case is ignored, as it is on many volunteers' disks.
pub(crate) fn check_distinct_file_names<'a>(names: impl IntoIterator<Item = &'a str>) -> Result<()> {
    let mut seen = HashSet::new();
    for name in names {
        ensure!(
            seen.insert(name.to_lowercase()),
            Invalid,
            "two files in a task's folder would be called {name:?}; rename one"
        );
    }
    let mut folders = seen.iter().flat_map(|name| name.match_indices('/').map(|(end, _)| &name[..end]));
    if let Some(name) = folders.find(|folder| seen.contains(*folder)) {
        bail!(Invalid, "a file and a folder in a task's folder would both be called {name:?}; rename one");
    }
    Ok(())
}

/// Returns a sort key that splits each path component into runs of digits and of other characters. Digit runs compare
/// by length first, which puts them in numeric order. A run's key is (is text, number of digits, bytes).
pub fn natural_key(path: &Path) -> Vec<Vec<(bool, usize, Vec<u8>)>> {
    let run_key = |run: &[u8]| match run[0].is_ascii_digit() {
        true => {
            let digits = &run[run.iter().take_while(|&&digit| digit == b'0').count()..];
            (false, digits.len(), digits.to_vec())
        }
        false => (true, 0, run.to_vec()),
    };
    let part_key = |part: &std::ffi::OsStr| {
        let runs = part.as_encoded_bytes().chunk_by(|one, next| one.is_ascii_digit() == next.is_ascii_digit());
        runs.map(run_key).collect()
    };
    path.iter().map(part_key).collect()
}
