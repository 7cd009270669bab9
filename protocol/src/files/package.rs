//! The files of an app version, and how the client starts them.

use super::{ArchiveRole, Download};
use crate::boinc_properties::VersionFlags;
use crate::is_default;
use crate::xml::XmlWriter;
use serde::{Deserialize, Serialize};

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

    /// Whether the package can run several jobs in one start.
    pub fn runs_groups(&self) -> bool {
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
