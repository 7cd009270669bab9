//! A file that clients download, and where they find it.

use crate::boinc_properties::PhysicalFile;
use crate::is_default;
use serde::{Deserialize, Serialize};

/// A file that clients download, stored once under its SHA-256.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Download {
    /// The name by which the program opens the file.
    pub name: String,
    pub size: u64,
    pub md5: String,
    /// Empty for a file that only another server holds.
    pub sha256: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub physical: Option<Box<PhysicalFile>>,
    /// Set for a packed folder, which muster's wrapper unpacks.
    #[serde(default, skip_serializing_if = "is_default")]
    pub archive: Option<Box<Archive>>,
}

/// What is known about a download that is a gzipped tar file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Archive {
    pub role: ArchiveRole,
    pub unpacked_size: u64,
    /// For an environment, a digest of all that it was built from. A later version with the same recipe reuses it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub recipe: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ArchiveRole {
    /// A version's own tree of files.
    Bundle,
    /// The shared libraries that a Linux program needs.
    Libraries,
    /// A conda environment.
    Environment,
    /// An input that is a folder.
    Folder,
}

impl Download {
    pub fn archive_role(&self) -> Option<ArchiveRole> {
        self.archive.as_ref().map(|archive| archive.role)
    }

    /// Returns the size of an archive's content, or else the file's own size.
    pub fn unpacked_size(&self) -> u64 {
        self.archive.as_ref().map_or(self.size, |archive| archive.unpacked_size)
    }

    /// Whether the client puts a link to the file in the slot, instead of a copy.
    pub fn is_linked(&self) -> bool {
        self.archive.is_some() || self.physical.as_ref().is_some_and(|physical| physical.linked)
    }

    /// Returns the file's path, which is the same in the file store and below the master URL.
    pub fn route(&self) -> String {
        download_route(&self.sha256)
    }

    /// Returns the file's name on clients. They assume that a name always means the same content, so a file without a
    /// physical name is named after its hash, with a `role` such as `input` as the prefix.
    pub fn client_name(&self, role: &str) -> String {
        match &self.physical {
            Some(physical) => physical.name.clone(),
            None => format!("{role}_{}", self.sha256.get(..32).unwrap_or(&self.sha256)),
        }
    }

    pub fn is_stored(&self) -> bool {
        !self.sha256.is_empty()
    }

    /// Returns the SHA-256 of each stored copy of the file, plain and gzipped.
    pub fn stored_hashes(&self) -> impl Iterator<Item = &String> {
        let gzipped = self.physical.iter().flat_map(|physical| &physical.gzipped).map(|copy| &copy.sha256);
        [&self.sha256].into_iter().chain(gzipped).filter(|sha256| !sha256.is_empty())
    }

    /// Returns the URLs from which clients fetch the file. `downloads` is the URL of the store's `download` folder.
    pub fn urls(&self, downloads: &str) -> Vec<String> {
        match self.physical.as_ref().filter(|physical| !physical.urls.is_empty()) {
            Some(physical) => physical.urls.clone(),
            None => vec![download_url(downloads, &self.sha256)],
        }
    }
}

pub fn is_sha256(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub(crate) fn download_url(downloads: &str, sha256: &str) -> String {
    download_route(sha256).replacen("download", downloads, 1)
}

pub fn download_route(sha256: &str) -> String {
    format!("download/{}/{sha256}", sha256.get(..2).unwrap_or_default())
}
