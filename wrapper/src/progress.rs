//! Reads the progress that the program reports.

use crate::environment::progress_path;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};

const PROGRESS_TAIL_BYTES: i64 = 64;

/// Returns the last number in the progress file, so that a program may overwrite the file or append to it.
pub(crate) fn fraction_done() -> Option<f64> {
    let mut file = File::open(progress_path().ok()?).ok()?;
    let mut tail = String::new();
    file.seek(SeekFrom::End(-PROGRESS_TAIL_BYTES)).or_else(|_| file.seek(SeekFrom::Start(0))).ok()?;
    file.take(PROGRESS_TAIL_BYTES as u64).read_to_string(&mut tail).ok()?;
    tail.split_whitespace().last()?.parse().ok().filter(|done| (0.0..=1.0).contains(done))
}
