//! Writes and verifies a backup's tar file, which ends with a digest.

use super::{LAYOUT, MANIFEST, Manifest, Watch};
use anyhow::{Context, Result, bail, ensure};
use muster_db::{Error, Restoring};
use sha2::{Digest, Sha256};
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use tar::{Builder, EntryType, Header};

pub(crate) const SEAL: &str = "sha256";
pub(crate) const PIECE: usize = 256 << 10;
const BLOCK: u64 = 512;
/// The length of the digest's block plus the two empty blocks that end a tar file.
const TAIL: u64 = 3 * BLOCK;

pub(crate) struct Writer<'a> {
    tar: Builder<Digesting<BufWriter<&'a File>>>,
    taken_at: u64,
}

struct Digesting<W> {
    inner: W,
    digest: Sha256,
    length: u64,
}

impl<W: Write> Write for Digesting<W> {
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

impl<'a> Writer<'a> {
    pub(crate) fn new(file: &'a File, manifest: &Manifest) -> Result<Writer<'a>> {
        let out = Digesting { inner: BufWriter::with_capacity(PIECE, file), digest: Sha256::new(), length: 0 };
        let mut writer = Writer { tar: Builder::new(out), taken_at: manifest.taken_at.try_into()? };
        writer.add(MANIFEST, &serde_json::to_vec_pretty(manifest)?)?;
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
        self.begin(name, self.header(EntryType::Regular, content.len() as u64))?;
        self.write(content)
    }

    pub(crate) fn link(&mut self, name: &Path, mut header: Header, target: &Path) -> Result<()> {
        self.pad()?;
        self.tar.append_link(&mut header, name, target).context("cannot write the backup file")
    }

    /// Starts an entry. The caller must then write exactly as many bytes as the header states.
    pub(crate) fn begin(&mut self, name: impl AsRef<Path>, mut header: Header) -> Result<()> {
        self.pad()?;
        self.tar.append_data(&mut header, name, io::empty()).context("cannot write the backup file")
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.tar.get_mut().write_all(bytes).context("cannot write the backup file")
    }

    fn pad(&mut self) -> Result<()> {
        let length = self.tar.get_ref().length;
        self.write(&[0; BLOCK as usize][..(length.next_multiple_of(BLOCK) - length) as usize])
    }

    /// Appends the digest and finishes the archive. Returns the file's size.
    pub(crate) fn seal(mut self) -> Result<u64> {
        self.begin(SEAL, self.header(EntryType::Regular, seal_of(Sha256::new()).len() as u64))?;
        self.write(seal_of(self.tar.get_ref().digest.clone()).as_bytes())?;
        self.pad()?;
        let written = self.tar.into_inner().and_then(|mut out| out.flush().map(|()| out.length));
        written.context("cannot write the backup file")
    }
}

fn seal_of(digest: Sha256) -> String {
    hex::encode(digest.finalize()) + "\n"
}

pub(crate) fn is_backup(file: &File) -> bool {
    let mut name = [0; MANIFEST.len() + 1];
    file.read_exact_at(&mut name, 0).is_ok() && name.strip_suffix(&[0]) == Some(MANIFEST.as_bytes())
}

/// Checks the digest of the whole file, so that nothing is restored from a damaged backup. Returns the manifest, and
/// leaves the file rewound.
pub(crate) fn verify(mut file: &File, monitor: &Watch<'_>) -> Result<Manifest> {
    ensure!(
        is_backup(file),
        "the file is not a backup; give a file that `muster backup` wrote, and decompress it first if it is compressed"
    );
    let length = file.metadata()?.len();
    let mut digest = Sha256::new();
    let mut chunk = vec![0; PIECE];
    let hashed_length = length.saturating_sub(TAIL);
    for start in (0..hashed_length).step_by(PIECE) {
        let chunk = &mut chunk[..(hashed_length - start).min(PIECE as u64) as usize];
        file.read_exact(chunk)?;
        digest.update(chunk);
        monitor.reach("bytes checked", start, hashed_length)?;
    }
    let mut expected = seal_of(digest).into_bytes();
    let mut tail = Vec::new();
    expected.resize(TAIL as usize, 0);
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
    ensure!(manifest["layout"] == LAYOUT, newer_error);
    let manifest: Manifest = serde_json::from_value(manifest).context("the backup's manifest cannot be read")?;
    match Restoring::check_format(&manifest.migrations) {
        Ok(()) => Ok(manifest),
        Err(Error::Newer { .. }) => bail!(newer_error),
        Err(_) => bail!("the backup was made by a build of muster whose format was never released; use that build"),
    }
}
