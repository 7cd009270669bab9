//! The files of the file store. Small ones are read and written many at a time, since each waits for a bucket's
//! answer or a disk's sync.

use super::archive::{PIECE, Writer};
use super::{Contents, STORE, Watch};
use crate::files::FileStore;
use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use muster_db::Session;
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::path::Path;
use tar::EntryType;
use tokio::task::JoinSet;

const SMALL: u64 = 1 << 20;
const AT_ONCE: usize = 16;
const NEEDED: &str = "+";

/// The files that a snapshot names. They are kept on disk, so that the snapshot need not last while they are copied.
pub(super) struct List {
    lines: File,
    count: u64,
}

enum Fetched {
    Small(Vec<Bytes>),
    Large,
    Missing,
}

impl List {
    pub(super) async fn of(snapshot: &mut Session, scratch: &Path) -> Result<List> {
        let (mut lines, mut count) = (BufWriter::new(tempfile::tempfile_in(scratch)?), 0);
        let add = |path: &str, is_needed| {
            count += 1;
            anyhow::Ok(writeln!(lines, "{}{path}", if is_needed { NEEDED } else { "" })?)
        };
        snapshot.for_each_stored_file(add).await?;
        lines.rewind()?;
        Ok(List { lines: lines.into_inner()?, count })
    }

    pub(super) async fn write(
        self,
        files: &FileStore,
        archive: &mut Writer<'_>,
        contents: &mut Contents,
        watch: &Watch<'_>,
    ) -> Result<()> {
        let start = async |line: std::io::Result<String>| {
            let line = line?;
            let (path, files) = (line.trim_start_matches(NEEDED).to_owned(), files.clone());
            anyhow::Ok((path.clone(), line.starts_with(NEEDED), tokio::spawn(fetch(files, path)).await?))
        };
        let mut fetches = stream::iter(BufReader::new(self.lines).lines()).map(start).buffered(AT_ONCE);
        let (mut done, mut example) = (0, None);
        while let Some((path, is_needed, fetched)) = fetches.try_next().await? {
            let (name, reading) = (format!("{STORE}/{path}"), || format!("cannot read {}/{path}", files.place));
            let content = match fetched.with_context(reading)? {
                Fetched::Small(pieces) => {
                    let size = pieces.iter().map(|piece| piece.len() as u64).sum();
                    Some((size, stream::iter(pieces).map(Ok).boxed()))
                }
                Fetched::Large => files.find(&path).await.with_context(reading)?,
                Fetched::Missing => None,
            };
            if let Some((size, mut pieces)) = content {
                archive.begin(&name, archive.header(EntryType::Regular, size))?;
                let mut copied = 0;
                while let Some(piece) = pieces.try_next().await.with_context(reading)? {
                    copied += piece.len() as u64;
                    archive.write(&piece)?;
                    watch.go_on()?;
                }
                ensure!(copied == size, "{}/{path} changed while it was being read", files.place);
                contents.stored_files += 1;
            } else if is_needed {
                // In a store that is not mounted, every file would seem to be missing.
                files.owner().await?;
                contents.missing_files += 1;
                example.get_or_insert(path);
            }
            done += 1;
            watch.reach("files", done, self.count)?;
        }
        let lacks = muster_protocol::words::counted(contents.missing_files, "needed file");
        let warning =
            |path| format!("the file store lacks {lacks}, such as {path}, and so does the backup; see `muster audit`");
        contents.warnings.extend(example.map(warning));
        Ok(())
    }
}

async fn fetch(files: FileStore, path: String) -> Result<Fetched> {
    Ok(match files.find(&path).await? {
        Some((..=SMALL, pieces)) => Fetched::Small(pieces.try_collect().await?),
        Some(_) => Fetched::Large,
        None => Fetched::Missing,
    })
}

/// Writes to a new project's store.
pub(super) struct Filler {
    pub(super) files: FileStore,
    writes: JoinSet<Result<()>>,
}

impl Filler {
    pub(super) fn new(files: FileStore) -> Filler {
        Filler { files, writes: JoinSet::new() }
    }

    pub(super) async fn put(
        &mut self,
        path: String,
        size: u64,
        mut content: impl Read,
        watch: &Watch<'_>,
    ) -> Result<()> {
        let mut next = |most| {
            let mut piece = Vec::new();
            content.by_ref().take(most).read_to_end(&mut piece)?;
            watch.go_on().map(|()| Bytes::from(piece))
        };
        if size > SMALL {
            let pieces = (0..size).step_by(PIECE).map(|_| next(PIECE as u64));
            return self.files.put(&path, stream::iter(pieces)).await;
        }
        if self.writes.len() >= AT_ONCE {
            self.writes.join_next().await.transpose()?.transpose()?;
        }
        let (files, whole) = (self.files.clone(), next(size)?);
        self.writes.spawn(async move { files.put(&path, stream::once(std::future::ready(Ok(whole)))).await });
        Ok(())
    }

    /// Waits for every write, also after one has failed.
    pub(super) async fn settle(&mut self) -> Result<()> {
        std::mem::take(&mut self.writes).join_all().await.into_iter().collect()
    }
}
