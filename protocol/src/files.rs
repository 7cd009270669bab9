//! The files of app versions and jobs. These types are stored as JSON, so their keys are part of the stored format.

use crate::boinc_properties::{ExactCost, PhysicalFile, VersionFlags};
use crate::xml::XmlWriter;
use crate::{Time, is_default};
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

/// A file of an app version, with its code signature.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SignedFile {
    #[serde(flatten)]
    pub file: Download,
    pub signature: String,
    pub executable: bool,
}

/// What an app version consists of.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Package {
    pub program: SignedFile,
    pub extras: Vec<SignedFile>,
    /// What the client starts instead of a program that knows nothing of BOINC.
    pub wrapper: Option<SignedFile>,
    /// Whether `wrapper` is muster's or BOINC's.
    #[serde(default)]
    pub wrapper_kind: WrapperKind,
    #[serde(default, skip_serializing_if = "is_default", rename = "conduct")]
    pub flags: VersionFlags,
    /// The revision of muster's wrapper in this package. The first release has revision zero.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wrapper_revision: u32,
    /// If `program` is an archive, the path of the program in it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub run: Option<String>,
    /// The command of the environment that runs the program, and its options.
    #[serde(default, skip_serializing_if = "is_default")]
    pub interpreter: Vec<String>,
    /// The files or folders from which the program resumes after a restart.
    #[serde(default, skip_serializing_if = "is_default")]
    pub checkpoints: Vec<String>,
    /// The names of the shared libraries that muster found and added to the files.
    #[serde(default, skip_serializing_if = "is_default")]
    pub libraries: Vec<String>,
    /// The oldest GNU C library that the files run with, as major and minor version.
    #[serde(default, skip_serializing_if = "is_default")]
    pub min_glibc: Option<(u32, u32)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum WrapperKind {
    #[default]
    #[serde(rename = "ours")]
    Muster,
    /// BOINC's wrapper, which passes on the arguments after [`WrapperKind::PASSTHROUGH_FLAG`].
    #[serde(rename = "boincs")]
    Boinc,
    /// An older BOINC wrapper, which passes on all its arguments and so cannot be told the number of cores.
    #[serde(rename = "older_boincs")]
    OlderBoinc,
}

impl WrapperKind {
    pub const PASSTHROUGH_FLAG: &str = "--passthrough_child";
    /// The job description that BOINC's wrapper reads.
    pub const JOB_FILE: &str = "job.xml";
    /// The job file is the same for every job, so BOINC's wrapper always saves the program's stdout under this name.
    pub const STDOUT_FILE: &str = "boinc_stdout.txt";
    /// The file to which a wrapped program may write its progress, from 0 to 1.
    pub const PROGRESS_FILE: &str = muster_wrapper::PROGRESS_FILE;
    /// The revision of the wrapper that this release carries.
    pub const REVISION: u32 = muster_wrapper::REVISION;
    /// Starts each line of stderr in which muster's wrapper repeats what the program printed.
    pub const PRINTED_PREFIX: &str = muster_wrapper::PRINTED_PREFIX;

    /// The job file for BOINC's wrapper.
    pub fn job_xml(self, program: &str) -> String {
        let task = |xml: &mut XmlWriter| {
            xml.leaf("application", program).flag("append_cmdline_args", true);
            xml.leaf("stdout_filename", Self::STDOUT_FILE).leaf("fraction_done_filename", Self::PROGRESS_FILE);
            xml.flag("multi_process", true).leaf("setenv", format_args!("MUSTER_PROGRESS={}", Self::PROGRESS_FILE));
            if self == WrapperKind::Boinc {
                xml.leaf("setenv", "OMP_NUM_THREADS=$NTHREADS");
            }
            xml.leaf("setenv", "MUSTER_GPU=$GPU_DEVICE_NUM");
            // Temporary files belong in the slot. Older wrappers may not know `$PWD`.
            let folder = if self == WrapperKind::Boinc { "$PWD" } else { "." };
            for variable in ["TMPDIR", "TMP", "TEMP"] {
                xml.leaf("setenv", format_args!("{variable}={folder}"));
            }
        };
        XmlWriter::document("job_desc", |xml| _ = xml.element("task", task))
    }
}

impl Package {
    /// Makes the package of a program that the client starts without a wrapper.
    pub fn new(program: SignedFile, extras: Vec<SignedFile>) -> Package {
        Package {
            program,
            extras,
            wrapper: None,
            wrapper_kind: WrapperKind::default(),
            flags: VersionFlags::default(),
            wrapper_revision: 0,
            run: None,
            interpreter: Vec::new(),
            checkpoints: Vec::new(),
            libraries: Vec::new(),
            min_glibc: None,
        }
    }

    /// Returns the program's path in the task's folder.
    pub fn program_name(&self) -> &str {
        self.run.as_deref().unwrap_or(&self.program.file.name)
    }

    pub fn wrapped_by(&self) -> Option<WrapperKind> {
        self.wrapper.as_ref().map(|_| self.wrapper_kind)
    }

    /// Whether the program loses its work when the client restarts. A program that uses BOINC's API is taken to resume.
    pub fn starts_over(&self) -> bool {
        self.wrapper.is_some() && self.checkpoints.is_empty()
    }

    /// Whether the package has an earlier revision of muster's wrapper than this release carries.
    pub fn has_outdated_wrapper(&self) -> bool {
        self.wrapped_by() == Some(WrapperKind::Muster) && self.wrapper_revision < WrapperKind::REVISION
    }

    /// Whether the package can run a job that has an input folder.
    pub fn unpacks_folders(&self) -> bool {
        self.wrapped_by() == Some(WrapperKind::Muster) && self.wrapper_revision > 0
    }

    /// Returns what the package's files add to each instance's disk use, as a client of `platform` measures it.
    pub fn size_in_slot(&self, platform: &str) -> u64 {
        let size = |file: &Download| match file.archive_role() {
            Some(ArchiveRole::Libraries | ArchiveRole::Environment) => 0,
            // Elsewhere the rest of a bundle is symbolic links. Windows has hard links, which the client counts in full.
            Some(ArchiveRole::Bundle) if !platform.starts_with("windows") => {
                file.unpacked_size().min(muster_wrapper::MAX_COPIED_BUNDLE_BYTES)
            }
            _ => file.unpacked_size(),
        };
        self.files().skip(1).map(|signed| size(&signed.file)).sum()
    }

    /// Returns all files, beginning with the one that the client starts.
    pub fn files(&self) -> impl Iterator<Item = &SignedFile> {
        self.wrapper.iter().chain([&self.program]).chain(&self.extras)
    }
}

/// One file that an instance is to upload.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct OutputSpec {
    pub name: String,
    pub max_size: u64,
    /// An instance may succeed without writing this output.
    pub optional: bool,
    /// The output may differ between instances that agree, as a log does.
    pub uncompared: bool,
    /// The slot gets a link in BOINC's format, through which the program writes the output.
    #[serde(skip_serializing_if = "is_default")]
    pub linked: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub gzip_when_done: bool,
    /// The suffix of the copy that a script gets, such as `.tgz`.
    #[serde(skip_serializing_if = "is_default")]
    pub suffix: String,
}

/// The files that all jobs of a submission have in common.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    pub inputs: Vec<Download>,
    pub outputs: Vec<OutputSpec>,
    /// The name of the output that receives the program's stdout.
    pub stdout: Option<String>,
    /// Hosts keep the shared inputs after their instances are done.
    #[serde(default)]
    pub sticky: bool,
    /// The column names for each job's `cells`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<String>,
    /// The client reports an instance at its next scheduler request, and not at once.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reported_later: bool,
}

impl Layout {
    /// The names under which a host reports the inputs that it keeps.
    pub fn sticky_names(&self) -> impl Iterator<Item = String> {
        let is_sticky =
            |input: &&Download| self.sticky || input.physical.as_ref().is_some_and(|physical| physical.sticky);
        self.inputs.iter().filter(is_sticky).map(|input| input.client_name("input"))
    }
}

/// The arguments, inputs and other data that distinguish one job from the others of its submission.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct JobPayload {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub arguments: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<Download>,
    /// Where the job's own input came from, for the index of a fetched batch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// The job's row of a table and its place in a sweep over job sizes, for the index of a fetched batch.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cells: Vec<String>,
    /// The text that `arguments` were split from, which the client gets as it is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub command_line: Option<String>,
    /// What the client shows in place of the app's name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sub_app: Option<String>,
    /// `cost` and `created_at` are set for a job that joined an existing submission.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cost: Option<ExactCost>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub created_at: Option<Time>,
}

impl JobPayload {
    /// Makes the payload for a command line, which must have passed [`crate::command_line::check_line`].
    pub fn from_command_line(line: &str) -> JobPayload {
        let command_line = Some(line.trim().to_owned()).filter(|line| !line.is_empty());
        JobPayload { arguments: crate::command_line::split(line), command_line, ..JobPayload::default() }
    }

    /// Makes the payload for one job, replacing `{}` in each argument with its task number.
    pub fn numbered(arguments: &[String], task: u64) -> JobPayload {
        let arguments = arguments.iter().map(|argument| argument.replace("{}", &task.to_string())).collect();
        JobPayload { arguments, ..JobPayload::default() }
    }
}
