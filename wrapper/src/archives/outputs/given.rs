//! Tells the files that a task was given from those that its program wrote, since a pattern returns only the latter.

use super::search::{self, path_of};
use crate::files::{Proceed, remove};
use muster_wrapper::output::OutputRule;
use muster_wrapper::output_names::{OutputNames, is_pattern};
use std::collections::HashSet;
use std::fs::{self, File, Metadata};
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// Holds the stamps of the files that the patterns matched before the program started. Each ends with a zero byte.
const RECORD: &str = "boinc_wrapper/given";
/// The coarsest step of a file's time, which is that of FAT.
const TIME_STEP: Duration = Duration::from_secs(2);

pub(super) struct GivenFiles(HashSet<String>);

impl GivenFiles {
    /// Call this when the working folder is complete, and before the program starts for the first time.
    pub(super) fn record(outputs: &[OutputRule], names: &OutputNames, proceed: Proceed<'_>) -> io::Result<()> {
        let mut stamps = String::new();
        for position in (0..outputs.len()).filter(|&position| is_pattern(&outputs[position].name)) {
            let found = search::find(names, position, "", proceed)?;
            for (name, metadata) in found.entries.iter().filter(|(_, metadata)| metadata.is_file()) {
                proceed()?;
                // The file may belong to the client's user, and then keeps its time.
                let _ = make_older(name, metadata);
                stamps += &stamp(name, &path_of(name).metadata()?);
                stamps.push('\0');
            }
        }
        // ext4 writes an overwritten file to the disk at once, which would slow each task of a group.
        remove(Path::new(RECORD))?;
        fs::write(RECORD, stamps)
    }

    pub(super) fn read() -> io::Result<GivenFiles> {
        Ok(GivenFiles(fs::read_to_string(RECORD)?.split_terminator('\0').map(String::from).collect()))
    }

    pub(super) fn has_unchanged(&self, name: &str, metadata: &Metadata) -> bool {
        self.0.contains(&stamp(name, metadata))
    }
}

/// Sets back the time of a file that was copied a moment ago, so that even an immediate write changes it.
fn make_older(name: &str, metadata: &Metadata) -> io::Result<()> {
    let earlier = SystemTime::now() - TIME_STEP;
    if metadata.modified()? <= earlier {
        return Ok(());
    }
    File::options().write(true).open(path_of(name))?.set_modified(earlier - TIME_STEP)
}

fn stamp(name: &str, metadata: &Metadata) -> String {
    let modified = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    format!("{} {} {name}", metadata.len(), modified.unwrap_or_default().as_nanos())
}
