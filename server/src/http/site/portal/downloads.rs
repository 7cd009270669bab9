//! Sends one output, or a zip of a batch that is laid out as `muster batch fetch` lays out its folder.

use super::own_batch;
use super::task::own_task;
use crate::http::attachment::attachment;
use crate::http::site::request::WebRequest;
use crate::http::site::response::{PageError, PageResponse, PageResult};
use crate::http::zip::{ZipDownload, scratch_file, stream_zip};
use muster_db::{Batch, Submitter};
use muster_project::Project;
use muster_project::error::{Outage, Result};
use muster_project::files::archive::read_output_files;
use muster_project::index::{IndexRow, IndexTable};
use muster_project::operations::{self, FetchedOutput, FetchedTask, PageExtras};
use muster_protocol::BatchId;
use muster_wrapper::listing::{Entry, join};
use muster_wrapper::output_names::archive_root;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::sync::Arc;
use tokio::runtime::Handle;

const TASKS_MARKED_AT_ONCE: usize = 10_000;

pub(crate) async fn output(web: WebRequest) -> PageResult {
    let (_, task) = own_task(&web).await?;
    let instance = web.query.parsed("instance");
    let is_wanted = |output: &&FetchedOutput| output.name == web.query.untrimmed("name") && output.instance == instance;
    let output = task.outputs.iter().chain(&task.differing_outputs).find(is_wanted).ok_or(PageError::NotFound)?;
    let stored = output.stored.as_ref().filter(|_| !output.deleted).ok_or(PageError::NotFound)?;
    let name = match output.packed {
        true => format!("{}.tar.gz", output.name.replace(['/', '*', '?'], "_").trim_matches(['_', '.'])),
        false => output.name.clone(),
    };
    Ok(PageResponse::Other(attachment(&name, Some(stored.size()), web.project().read_output(stored))))
}

pub(crate) async fn zip(web: WebRequest) -> PageResult {
    let batch = own_batch(&web).await?;
    let id = batch.id;
    let submitter = web.submitter()?.clone();
    let packer = BatchPacker::new(web.project().clone())?;
    let project = web.project().clone();
    let mark = move |tasks| mark_fetched(&project, &submitter, &batch, tasks);
    let chunks = stream_zip(web.project(), move |zip| packer.pack(zip, id), mark)?;
    Ok(PageResponse::Other(attachment(&format!("batch_{id}.zip"), None, chunks)))
}

/// Packs a batch on the zip's thread. All that grows with the batch is kept in files.
struct BatchPacker {
    project: Arc<Project>,
    index: BufWriter<File>,
    json_index: BufWriter<File>,
    /// A line for each output that is left out, with the reason.
    omissions: BufWriter<File>,
    /// A line with the number of each validated task whose outputs are all in the zip.
    complete_tasks: BufWriter<File>,
}

impl BatchPacker {
    fn new(project: Arc<Project>) -> Result<BatchPacker> {
        let open = || scratch_file(&project).map(BufWriter::new);
        Ok(BatchPacker { index: open()?, json_index: open()?, omissions: open()?, complete_tasks: open()?, project })
    }

    /// Returns the list of complete tasks.
    fn pack(mut self, zip: &mut ZipDownload, batch: BatchId) -> Result<File> {
        let project = self.project.clone();
        let read_page =
            |from| Handle::current().block_on(operations::fetch_page(&project, batch, from, PageExtras::default()));
        let mut page = read_page(0)?;
        let table = IndexTable::new(&page.columns);
        self.index.write_all(table.header_line().as_bytes())?;
        while let Some(last) = page.tasks.last().map(|last| last.task) {
            for task in &page.tasks {
                let mut row = IndexRow::from(task);
                if !self.add_task(zip, task)? {
                    row.state = "not fetched".into();
                } else if task.state == "validated" {
                    writeln!(self.complete_tasks, "{}", task.task)?;
                }
                self.index.write_all(table.line(&row).as_bytes())?;
                writeln!(self.json_index, "{}", serde_json::to_string(&row)?)?;
            }
            page = read_page(last + 1)?;
        }
        for (name, list) in
            [("index.csv", self.index), ("index.jsonl", self.json_index), ("not-fetched.txt", self.omissions)]
        {
            let file = rewound(list)?;
            if let size @ 1.. = file.metadata()?.len() {
                zip.add(name, size, file)?;
            }
        }
        rewound(self.complete_tasks)
    }

    /// Returns whether all of the task's validated outputs were added.
    fn add_task(&mut self, zip: &mut ZipDownload, task: &FetchedTask) -> Result<bool> {
        let mut is_complete = true;
        for output in &task.outputs {
            is_complete &= self.add_output(zip, &task.task.to_string(), output)?;
        }
        for output in &task.differing_outputs {
            self.add_output(zip, &format!("differing/{}/{}", task.task, output.instance.unwrap_or_default()), output)?;
        }
        if let Some(failure) = &task.failure {
            zip.add(&format!("failures/{}.txt", task.task), failure.len() as u64, failure.as_bytes())?;
        }
        Ok(is_complete)
    }

    /// Returns false if the output is left out. It is checked first, because what is sent cannot be taken back.
    fn add_output(&mut self, zip: &mut ZipDownload, folder: &str, output: &FetchedOutput) -> Result<bool> {
        let path = format!("{folder}/{}", output.name);
        let Some(stored) = output.stored.as_ref().filter(|_| !output.deleted) else {
            writeln!(self.omissions, "{path}: the project has deleted it")?;
            return Ok(false);
        };
        match Handle::current().block_on(self.project.files.check_content(stored)) {
            Ok(()) => {}
            Err(error) if error.outage() == Some(Outage::Store) => return Err(error),
            Err(error) => {
                tracing::warn!(error = %format_args!("{error:#}"), "an output is left out of a zip");
                writeln!(self.omissions, "{path}: the project's copy is missing or damaged; tell the project's admin")?;
                return Ok(false);
            }
        }
        let content = self.project.files.blocking_reader(stored);
        match output.packed {
            true => add_unpacked(zip, &join(folder, archive_root(&output.name)), content)?,
            false => zip.add(&path, stored.size(), content)?,
        }
        Ok(true)
    }
}

/// Adds the files and the empty folders of an archive, whose size was checked when it was returned.
fn add_unpacked(zip: &mut ZipDownload, root: &str, archive: impl Read) -> Result<()> {
    let root = root.trim_end_matches('/');
    let listing =
        read_output_files(archive, u64::MAX, |name, size, content| Ok(zip.add(&join(root, name), size, content)?))?;
    let is_empty_folder =
        |&(name, entry): &(&str, &Entry)| *entry == Entry::Folder && listing.children(name).next().is_none();
    let empty = listing.iter().filter(is_empty_folder).map(|(name, _)| join(root, name));
    for folder in empty.chain(listing.is_empty().then(|| root.into())) {
        zip.add(&format!("{folder}/"), 0, io::empty())?;
    }
    Ok(())
}

fn rewound(writer: BufWriter<File>) -> Result<File> {
    let mut file = writer.into_inner().map_err(|error| error.into_error())?;
    file.rewind()?;
    Ok(file)
}

fn mark_fetched(project: &Project, submitter: &Submitter, batch: &Batch, tasks: File) -> Result<()> {
    let mut tasks = BufReader::new(tasks).lines().map_while(|line| line.ok()?.parse().ok()).peekable();
    while tasks.peek().is_some() {
        let some = Vec::from_iter(tasks.by_ref().take(TASKS_MARKED_AT_ONCE));
        let deletes = false;
        Handle::current().block_on(operations::mark_fetched(project, submitter, batch, &some, deletes))?;
    }
    Ok(())
}
