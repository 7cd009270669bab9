//! The memory that the client shares with the wrapper: a file that the client has mapped.
//!
//! Plain reads and writes reach the same pages as the client's mapping, so the wrapper needs no mapping of its own.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

const SHARED_FILE: &str = "boinc_mmap_file";

pub(crate) struct SharedMemory(File);

impl SharedMemory {
    /// The client makes the file only for an app version that states an `api_version`.
    pub(crate) fn open() -> Option<SharedMemory> {
        let file = File::options().read(true).write(true).open(SHARED_FILE).ok()?;
        // Unlink the file, or a program built with BOINC's library would find it and take some of the requests. The
        // client keeps its mapping, and makes a new file for each run.
        let _ = fs::remove_file(SHARED_FILE);
        Some(SharedMemory(file))
    }

    pub(crate) fn read(&self, offset: usize, bytes: &mut [u8]) -> Option<()> {
        self.0.read_exact_at(bytes, offset as u64).ok()
    }

    pub(crate) fn write(&self, offset: usize, bytes: &[u8]) -> Option<()> {
        self.0.write_all_at(bytes, offset as u64).ok()
    }
}
