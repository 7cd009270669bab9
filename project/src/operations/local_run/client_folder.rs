//! Lays out a client's folder for a task: the project's folder with the downloads, and a slot for each run.

use super::LocalTask;
use super::gpus::device_numbers;
use super::process::Launch;
use super::scratch::make_parent;
use crate::error::{Context, Result};
use futures::TryStreamExt;
use muster_protocol::command_line;
use muster_protocol::files::{Download, Layout, OutputSpec, WrapperKind};
use muster_protocol::xml::XmlWriter;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use tokio::io::AsyncWriteExt;

const PROJECT_FOLDER: &str = "projects/try";
const STDERR_FILE: &str = "stderr.txt";
const FINISH_FILE: &str = "boinc_finish_called";
/// The search path of a client that runs as a system service.
const SEARCH_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// The client reports only the end of stderr.
const REPORTED_STDERR_BYTES: u64 = 63 << 10;
/// From this version of BOINC's API on, the client does not name a task's devices on its command line.
const API_WITHOUT_DEVICE_ARGUMENTS: [u32; 2] = [7, 5];

pub(super) struct ClientFolder {
    path: PathBuf,
    /// The file that the client starts.
    main_program: PathBuf,
}

pub(super) struct Slot {
    pub(super) path: PathBuf,
    number: u32,
    client: PathBuf,
    main_program: PathBuf,
}

/// A file as the client gets it.
struct ClientFile<'a> {
    file: &'a Download,
    /// The file's name in the project's folder.
    name: String,
    executable: bool,
    /// The file's name in the slot, or `None` if it stays out of the slot.
    open_name: Option<PathBuf>,
}

fn client_files<'a>(task: &'a LocalTask<'_>) -> Vec<ClientFile<'a>> {
    let of_version = task.package.files().enumerate().map(|(index, signed)| ClientFile {
        file: &signed.file,
        name: signed.file.client_name(if signed.executable { "program" } else { "data" }),
        executable: signed.executable,
        open_name: (index > 0 || signed.file.physical.is_some()).then(|| signed.file.name.clone().into()),
    });
    let inputs = task.inputs().map(|file| ClientFile {
        file,
        name: file.client_name("input"),
        executable: file.physical.as_ref().is_some_and(|physical| physical.executable),
        open_name: Some(task.name_in_slot(&file.name)),
    });
    of_version.chain(inputs).collect()
}

impl ClientFolder {
    /// Every file is a copy, so that neither the wrapper nor the program can change what the project has stored.
    pub(super) async fn create(task: &LocalTask<'_>) -> Result<ClientFolder> {
        let path = task.scratch.path.join("client");
        let project_folder = path.join(PROJECT_FOLDER);
        let files = client_files(task);
        for file in &files {
            let copy = project_folder.join(&file.name);
            download(task, file, &copy)
                .await
                .with_context(|| format!("cannot copy {} to {}", file.file.name, copy.display()))?;
        }
        Ok(ClientFolder { main_program: project_folder.join(&files[0].name), path })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) async fn new_slot(&self, task: &LocalTask<'_>, layout: &Layout, number: u32) -> Result<Slot> {
        let path = self.path.join(format!("slots/{number}"));
        let slot = Slot { path, number, client: self.path.clone(), main_program: self.main_program.clone() };
        fs::create_dir_all(&slot.path)?;
        fs::create_dir_all(slot.home())?;
        for ClientFile { file, name, open_name, .. } in client_files(task) {
            let Some(open_name) = open_name else { continue };
            let path = slot.path.join(open_name);
            make_parent(&path)?;
            if file.is_linked() {
                write_link(&path, &name)?;
            } else {
                let copied = tokio::fs::copy(self.path.join(PROJECT_FOLDER).join(name), &path).await;
                copied.with_context(|| format!("cannot write {}", path.display()))?;
            }
        }
        for (position, output) in layout.outputs.iter().enumerate().filter(|(_, output)| output.linked) {
            let path = slot.path.join(task.name_in_slot(&output.name));
            make_parent(&path)?;
            write_link(&path, &slot.linked_output_name(position))?;
        }
        fs::write(slot.path.join("init_data.xml"), slot.init_data(task))?;
        Ok(slot)
    }
}

async fn download(task: &LocalTask<'_>, file: &ClientFile<'_>, path: &Path) -> Result<()> {
    make_parent(path)?;
    let mut pieces = task.scratch.files.read(&file.file.route(), None).await?;
    let mut copy = tokio::fs::File::create(path).await?;
    while let Some(piece) = pieces.try_next().await? {
        copy.write_all(&piece).await?;
    }
    copy.flush().await?;
    Ok(fs::set_permissions(path, PermissionsExt::from_mode(if file.executable { 0o755 } else { 0o644 }))?)
}

/// Writes a link in BOINC's format to a file of the project's folder.
fn write_link(path: &Path, name: &str) -> std::io::Result<()> {
    fs::write(path, format!("<soft_link>../../{PROJECT_FOLDER}/{name}</soft_link>\n"))
}

impl Slot {
    /// Each run has a home folder of its own, as it would on another host.
    fn home(&self) -> PathBuf {
        self.client.join(format!("home{}", self.number))
    }

    fn linked_output_name(&self, position: usize) -> String {
        format!("output_{}_{position}", self.number)
    }

    /// Returns where the program writes an output through its link, if it has one.
    pub(super) fn linked_output(&self, position: usize, output: &OutputSpec) -> Option<PathBuf> {
        output.linked.then(|| self.client.join(PROJECT_FOLDER).join(self.linked_output_name(position)))
    }

    /// Returns the client's copy of one of the task's archives.
    pub(super) fn archives<'a>(&self, task: &'a LocalTask<'_>) -> Vec<(&'a Download, PathBuf)> {
        let archives = client_files(task).into_iter().filter(|file| file.file.archive.is_some());
        archives.map(|file| (file.file, self.client.join(PROJECT_FOLDER).join(file.name))).collect()
    }

    fn init_data(&self, task: &LocalTask<'_>) -> String {
        let version = &task.offer.version;
        let cost = &task.queue.cost;
        XmlWriter::document("app_init_data", |xml| {
            xml.leaf("app_name", &version.app).leaf("app_version", version.number.0);
            xml.leaf("project_dir", self.client.join(PROJECT_FOLDER).display())
                .leaf("boinc_dir", self.client.display());
            xml.leaf("wu_name", task.job_name())
                .leaf("result_name", format_args!("{}_{}", task.job_name(), self.number));
            xml.leaf("slot", self.number).leaf("client_pid", std::process::id()).leaf("ncpus", version.cores);
            xml.leaf("rsc_fpops_est", cost.fpops_estimate).leaf("rsc_disk_bound", cost.disk);
            xml.leaf("rsc_memory_bound", task.offer.memory).leaf("checkpoint_period", 60);
            if let Some((resource, devices)) = &version.coprocessor {
                xml.leaf("gpu_type", resource.wire_name(u32::MAX)).leaf("gpu_usage", devices);
                xml.leaves("gpu_device_num", device_numbers(resource, 1));
                xml.leaves("gpu_opencl_dev_index", device_numbers(resource, 1));
            }
        })
    }

    /// Builds the command as the client does, with none of the user's environment.
    pub(super) fn launch(&self, task: &LocalTask<'_>, layout: &Layout) -> Result<Launch> {
        let version = &task.offer.version;
        let (api_version, version_arguments) = command_line::for_version(version, &task.package);
        let line = format!("{} {version_arguments}", command_line::for_instance(version, layout, &task.payload));
        let mut command = Command::new(&self.main_program);
        command.args(command_line::split(&line));
        let api_version =
            Vec::from_iter(api_version.unwrap_or_default().split('.').map_while(|part| part.parse::<u32>().ok()));
        if let Some((resource, devices)) = &version.coprocessor
            && api_version[..] < API_WITHOUT_DEVICE_ARGUMENTS[..]
        {
            for device in device_numbers(resource, devices.ceil() as usize) {
                command.args(["--device", &device.to_string()]);
            }
        }
        command.env_clear().env("PATH", SEARCH_PATH).env("HOME", self.home());
        command.env("LD_LIBRARY_PATH", format!("../../{PROJECT_FOLDER}:.:../.."));
        let stderr = File::options().append(true).create(true).open(self.path.join(STDERR_FILE))?;
        command.current_dir(&self.path).stdin(Stdio::null()).stdout(Stdio::null()).stderr(stderr);
        let linked =
            layout.outputs.iter().enumerate().filter_map(|(position, output)| self.linked_output(position, output));
        Ok(Launch {
            command,
            wrapper: (task.package.wrapped_by() == Some(WrapperKind::Muster)).then(|| self.main_program.clone()),
            counted_paths: [self.path.clone()].into_iter().chain(linked).collect(),
            time_limit: task.offer.time_limit,
        })
    }

    pub(super) fn has_finish_file(&self) -> bool {
        self.path.join(FINISH_FILE).exists()
    }

    pub(super) fn read_stderr(&self) -> Result<String> {
        let Ok(mut file) = File::open(self.path.join(STDERR_FILE)) else { return Ok(String::new()) };
        let mut end = Vec::new();
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(REPORTED_STDERR_BYTES)))?;
        file.take(REPORTED_STDERR_BYTES).read_to_end(&mut end)?;
        Ok(String::from_utf8_lossy(&end).into_owned())
    }

    /// Moves the file with stderr into `folder`, and returns its new path.
    pub(super) fn keep_stderr(&self, folder: &Path) -> Result<PathBuf> {
        let kept = folder.join(STDERR_FILE);
        make_parent(&kept)?;
        // A program without a wrapper may have removed the file.
        fs::rename(self.path.join(STDERR_FILE), &kept).or_else(|_| fs::write(&kept, ""))?;
        Ok(kept)
    }
}
