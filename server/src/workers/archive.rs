//! Writes the archive files of one purge. After each addition the files are well-formed and synced to disk.

use super::archive_records::ArchiveRecords;
use flate2::write::GzEncoder;
use muster_project::error::{Context, Result};
use muster_protocol::Time;
use muster_protocol::names::instance_name;
use muster_protocol::xml::RecordWriter;
use muster_validator::Job;
use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

const FOLDER: &str = "archives";
/// Each file's name, and its first and last line.
const FILES: [(&str, &str, &str); 4] = [
    ("wu_archive", "<archive>\n", "</archive>\n"),
    ("result_archive", "<archive>\n", "</archive>\n"),
    ("wu_index", "", ""),
    ("result_index", "", ""),
];

#[derive(Clone, Copy, Default)]
pub struct ArchiveOptions {
    pub gzip: bool,
    /// Whether to use a separate folder for each day.
    pub daily: bool,
    pub jobs_per_file: Option<u64>,
}

pub(super) struct Archive {
    folder: PathBuf,
    options: ArchiveOptions,
    volume: Option<Volume>,
}

/// One set of the four archive files. Their names contain the time at which the set was opened.
struct Volume {
    opened_at: i64,
    jobs: u64,
    files: Vec<ArchiveFile>,
}

/// One archive file. It is open only during a write, because one addition may fill hundreds of files.
struct ArchiveFile {
    path: PathBuf,
    /// The file's length without the closing tag, which each addition overwrites.
    length: u64,
    tail: Vec<u8>,
}

impl Archive {
    pub(super) fn new(project: &Path, options: ArchiveOptions) -> Archive {
        Archive { folder: project.join(FOLDER), options, volume: None }
    }

    /// Adds all the jobs or none.
    pub(super) fn add(&mut self, jobs: &[Job], records: &ArchiveRecords<'_>, now: Time) -> Result<()> {
        let lengths: Vec<_> = self.volume.iter().flat_map(|volume| &volume.files).map(|part| part.length).collect();
        let mut volumes = Vec::from_iter(self.volume.take());
        let added = self.add_to(&mut volumes, jobs, records, now);
        if added.is_ok() {
            self.volume = volumes.pop();
        } else {
            for (index, part) in volumes.iter_mut().flat_map(|volume| &mut volume.files).enumerate() {
                // A cleanup error is ignored, so that the original error is reported.
                let _ = match lengths.get(index) {
                    Some(&length) => part.truncate(length),
                    None => fs::remove_file(&part.path),
                };
            }
        }
        added.with_context(|| {
            format!("cannot write the archive in {}, so those tasks were not purged", self.folder.display())
        })
    }

    fn add_to(
        &self,
        volumes: &mut Vec<Volume>,
        mut jobs: &[Job],
        records: &ArchiveRecords<'_>,
        now: Time,
    ) -> io::Result<()> {
        let max_jobs = self.options.jobs_per_file.unwrap_or(u64::MAX);
        while !jobs.is_empty() {
            let Some(volume) = volumes.last_mut().filter(|volume| volume.jobs < max_jobs && !volume.files.is_empty())
            else {
                self.open(volumes, now)?;
                continue;
            };
            let (chunk, rest) = jobs.split_at((max_jobs - volume.jobs).min(jobs.len() as u64) as usize);
            for (part, text) in volume.files.iter_mut().zip(render(chunk, records, volume.opened_at)) {
                part.append(&self.encode(&text)?)?;
            }
            volume.jobs += chunk.len() as u64;
            jobs = rest;
        }
        Ok(())
    }

    /// Starts a new set of files, named for the current second. If another purge has taken that name, an empty set is
    /// pushed, so that the next call tries the following second.
    fn open(&self, volumes: &mut Vec<Volume>, now: Time) -> io::Result<()> {
        let folder = if self.options.daily {
            self.folder.join(muster_project::utc(now, "%Y_%m_%d"))
        } else {
            self.folder.clone()
        };
        fs::create_dir_all(&folder)?;
        let opened = volumes.last().map_or(0, |last| last.opened_at + 1).max(now.unix_seconds());
        let mut volume = Volume { opened_at: opened, jobs: 0, files: Vec::new() };
        let outcome = FILES.into_iter().try_for_each(|(name, head, tail)| {
            let path = folder.join(format!("{name}_{opened}.xml{}", if self.options.gzip { ".gz" } else { "" }));
            let head = self.encode(head)?;
            let tail = self.encode(tail)?;
            File::create_new(&path)?;
            let mut part = ArchiveFile { path, length: 0, tail };
            let begun = part.append(&head);
            volume.files.push(part);
            begun
        });
        let is_taken = volume.files.is_empty()
            && outcome.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::AlreadyExists);
        volumes.push(volume);
        if is_taken { Ok(()) } else { outcome.and_then(|()| File::open(&folder)?.sync_all()) }
    }

    /// Compresses the text if gzip is on. Each piece is its own gzip member, since members can be concatenated.
    fn encode(&self, text: &str) -> io::Result<Vec<u8>> {
        if !self.options.gzip || text.is_empty() {
            return Ok(text.into());
        }
        let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(text.as_bytes())?;
        encoder.finish()
    }
}

impl ArchiveFile {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let file = File::options().write(true).open(&self.path)?;
        file.write_all_at(bytes, self.length)?;
        self.length += bytes.len() as u64;
        file.write_all_at(&self.tail, self.length)?;
        file.sync_data()
    }

    fn truncate(&mut self, length: u64) -> io::Result<()> {
        File::options().write(true).open(&self.path)?.set_len(length)?;
        self.length = length;
        self.append(&[])
    }
}

/// The text for each of [`FILES`].
fn render(jobs: &[Job], records: &ArchiveRecords<'_>, opened: i64) -> [String; 4] {
    let mut job_xml = RecordWriter::default();
    let mut instance_xml = RecordWriter::default();
    let mut job_index = String::new();
    let mut instance_index = String::new();
    for job in jobs {
        records.write_job(&mut job_xml, job);
        let _ = writeln!(job_index, "{}     {opened}    {}", job.id, job.name);
        for instance in &job.instances {
            records.write_instance(&mut instance_xml, job, instance);
            let id = records.instance_id(job, instance.number);
            let name = instance_name(&job.name, instance.number);
            let _ = writeln!(instance_index, "{id}     {opened}    {name}");
        }
    }
    [job_xml.take(), instance_xml.take(), job_index, instance_index]
}
