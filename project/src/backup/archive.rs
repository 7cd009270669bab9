//! Writes and verifies a backup's tar file, which ends with a digest.

use super::{BackupMonitor, LAYOUT_VERSION, MANIFEST_ENTRY, Manifest};
use anyhow::{Context, Result, bail, ensure};
use muster_db::{Error, RestoreTransaction};
use sha2::{Digest, Sha256};
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use tar::{Builder, EntryType, Header};

pub(crate) const DIGEST_ENTRY: &str = "sha256";
pub(crate) const CHUNK_BYTES: usize = 256 << 10;
const TAR_BLOCK_BYTES: u64 = 512;
/// The length of the digest's block plus the two empty blocks that end a tar file.
const TRAILER_BYTES: u64 = 3 * TAR_BLOCK_BYTES;

pub(crate) struct BackupWriter<'a> {
    tar: Builder<HashingWriter<BufWriter<&'a File>>>,
    taken_at: u64,
}

struct HashingWriter<W> {
    inner: W,
    digest: Sha256,
    length: u64,
}

impl<W: Write> Write for HashingWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.inner.write(bytes)?;
        self.digest.update(&bytes[..written]);
        self.length += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

impl<'a> BackupWriter<'a> {
    pub(crate) fn new(file: &'a File, manifest: &Manifest) -> Result<BackupWriter<'a>> {
        let out =
            HashingWriter { inner: BufWriter::with_capacity(CHUNK_BYTES, file), digest: Sha256::new(), length: 0 };
        let mut writer = BackupWriter { tar: Builder::new(out), taken_at: manifest.taken_at.try_into()? };
        writer.add(MANIFEST_ENTRY, &serde_json::to_vec_pretty(manifest)?)?;
        Ok(writer)
    }

    pub(crate) fn header(&self, kind: EntryType, size: u64) -> Header {
        let mut header = Header::new_gnu();
        header.set_entry_type(kind);
        header.set_size(size);
        header.set_mode(0o600);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(self.taken_at);
        header
    }

    pub(crate) fn add(&mut self, name: &str, content: &[u8]) -> Result<()> {
        self.begin_entry(name, self.header(EntryType::Regular, content.len() as u64))?;
        self.write(content)
    }

    pub(crate) fn link(&mut self, name: &Path, mut header: Header, target: &Path) -> Result<()> {
        self.pad()?;
        self.tar.append_link(&mut header, name, target).context("cannot write the backup file")
    }

    /// Starts an entry. The caller must then write exactly as many bytes as the header states.
    pub(crate) fn begin_entry(&mut self, name: impl AsRef<Path>, mut header: Header) -> Result<()> {
        self.pad()?;
        self.tar.append_data(&mut header, name, io::empty()).context("cannot write the backup file")
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.tar.get_mut().write_all(bytes).context("cannot write the backup file")
    }

    fn pad(&mut self) -> Result<()> {
        let length = self.tar.get_ref().length;
        self.write(&[0; TAR_BLOCK_BYTES as usize][..(length.next_multiple_of(TAR_BLOCK_BYTES) - length) as usize])
    }

    /// Appends the digest and finishes the archive. Returns the file's size.
    pub(crate) fn finish(mut self) -> Result<u64> {
        self.begin_entry(DIGEST_ENTRY, self.header(EntryType::Regular, digest_line(Sha256::new()).len() as u64))?;
        self.write(digest_line(self.tar.get_ref().digest.clone()).as_bytes())?;
        self.pad()?;
        let written = self.tar.into_inner().and_then(|mut out| out.flush().map(|()| out.length));
        written.context("cannot write the backup file")
    }
}

fn digest_line(digest: Sha256) -> String {
    hex::encode(digest.finalize()) + "\n"
}

pub(crate) fn is_backup(file: &File) -> bool {
    let mut name = [0; MANIFEST_ENTRY.len() + 1];
    file.read_exact_at(&mut name, 0).is_ok() && name.strip_suffix(&[0]) == Some(MANIFEST_ENTRY.as_bytes())
}

/// Checks the digest of the whole file, so that nothing is restored from a damaged backup. Returns the manifest, and
/// leaves the file rewound.
pub(crate) fn verify(mut file: &File, monitor: &BackupMonitor<'_>) -> Result<Manifest> {
    ensure!(
        is_backup(file),
        "the file is not a backup; give a file that `muster backup` wrote, and decompress it first if it is compressed"
    );
    let length = file.metadata()?.len();
    let mut digest = Sha256::new();
    let mut chunk = vec![0; CHUNK_BYTES];
    let hashed_length = length.saturating_sub(TRAILER_BYTES);
    for start in (0..hashed_length).step_by(CHUNK_BYTES) {
        let chunk = &mut chunk[..(hashed_length - start).min(CHUNK_BYTES as u64) as usize];
        file.read_exact(chunk)?;
        digest.update(chunk);
        monitor.report_progress("bytes checked", start, hashed_length)?;
    }
    let mut expected = digest_line(digest).into_bytes();
    let mut tail = Vec::new();
    expected.resize(TRAILER_BYTES as usize, 0);
    file.read_to_end(&mut tail)?;
    ensure!(tail == expected, "the file is cut short or damaged; copy it again, or use another backup");

    file.rewind()?;
    let manifest: serde_json::Value =
        serde_json::from_reader(tar::Archive::new(file).entries()?.next().context("the backup has no manifest")??)?;
    file.rewind()?;
    let newer_error = format!(
        "the backup was made by a newer muster ({}); use that release",
        manifest["muster"].as_str().unwrap_or("?")
    );
    ensure!(manifest["layout"] == LAYOUT_VERSION, newer_error);
    let manifest: Manifest = serde_json::from_value(manifest).context("the backup's manifest cannot be read")?;
    match RestoreTransaction::check_format(&manifest.migrations) {
        Ok(()) => Ok(manifest),
        Err(Error::Newer { .. }) => bail!(newer_error),
        Err(_) => bail!("the backup was made by a build of muster whose format was never released; use that build"),
    }
}
