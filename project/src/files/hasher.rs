//! The digests by which files are named and checked.

use super::source::FileSource;
use crate::error::Result;
use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use md5::Md5;
use muster_protocol::files::Download;
use sha2::{Digest, Sha256};

/// Computes the size, MD5 and SHA-256 of a file that is read in pieces.
#[derive(Clone, Default)]
pub struct Hasher {
    size: u64,
    md5: Md5,
    sha256: Sha256,
}

impl Hasher {
    pub fn update(&mut self, bytes: &[u8]) {
        self.size += bytes.len() as u64;
        self.md5.update(bytes);
        self.sha256.update(bytes);
    }

    pub fn into_sha256(self) -> String {
        hex::encode(self.sha256.finalize())
    }

    pub fn into_download(self, name: &str) -> Download {
        let md5 = hex::encode(self.md5.finalize());
        let sha256 = hex::encode(self.sha256.finalize());
        Download { name: name.into(), size: self.size, md5, sha256, ..Download::default() }
    }

    pub async fn of(pieces: impl Stream<Item = Result<Bytes>>) -> Result<Hasher> {
        let add = async |mut hasher: Hasher, piece: Bytes| {
            hasher.update(&piece);
            Ok(hasher)
        };
        pieces.try_fold(Hasher::default(), add).await
    }
}

pub fn sha256_hex(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// Reads the whole file to compute its size and digests.
pub async fn hash_file(name: &str, source: &FileSource) -> Result<Download> {
    let mut download = Hasher::of(source.open_stream().await?).await?.into_download(name);
    if let FileSource::Archive(packed) = source {
        download.archive = Some(packed.archive.clone().into());
    }
    Ok(download)
}

impl std::io::Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
