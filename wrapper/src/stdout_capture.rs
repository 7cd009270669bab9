//! Captures the program's stdout, and copies the end of it to stderr, which the client reports.

use crate::slot::WORKING_FOLDER;
use muster_wrapper::PRINTED_PREFIX;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

/// The client reports the last 63 KiB of stderr, and most of that is left for the program's own stderr.
const MAX_KEPT_BYTES: usize = 8 << 10;
const MAX_KEPT_LINES: usize = 100;
/// The pipe stays open if one of the program's processes could not be ended.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) enum StdoutCapture {
    /// Stdout goes into one of the instance's output files.
    Output(PathBuf),
    /// Stdout goes into a pipe, so that it takes no disk space. The receiver gets the last bytes when the pipe closes.
    Tail(Receiver<Vec<u8>>),
}

impl StdoutCapture {
    /// Starts capturing, and also returns the handle to use as the program's stdout. A resumed program adds to its
    /// earlier output.
    pub(crate) fn start(output: Option<&str>, is_resumed: bool) -> io::Result<(StdoutCapture, Stdio)> {
        if let Some(name) = output {
            let path = Path::new(WORKING_FOLDER).join(name);
            path.parent().map(fs::create_dir_all).transpose()?;
            let mut file = File::options().write(true).create(true).truncate(!is_resumed).open(&path)?;
            file.seek(SeekFrom::End(0))?;
            return Ok((StdoutCapture::Output(path), file.into()));
        }
        let (mut reader, writer) = io::pipe()?;
        let (sender, receiver) = mpsc::channel();
        thread::Builder::new().spawn(move || {
            let mut tail = Tail::default();
            let _ = io::copy(&mut reader, &mut tail);
            let _ = sender.send(tail.0);
        })?;
        Ok((StdoutCapture::Tail(receiver), writer.into()))
    }

    /// Copies the last lines of stdout to stderr. Call this once the program's processes have ended.
    pub(crate) fn copy_to_stderr(self, has_succeeded: bool) {
        let tail = match self {
            StdoutCapture::Output(_) if has_succeeded => return,
            // A failed instance's outputs are never uploaded.
            StdoutCapture::Output(path) => read_tail(&path, MAX_KEPT_BYTES).unwrap_or_default(),
            StdoutCapture::Tail(receiver) => receiver.recv_timeout(DRAIN_TIMEOUT).unwrap_or_default(),
        };
        // The client would end the report at a zero byte.
        let text = String::from_utf8_lossy(&tail[tail.len().saturating_sub(MAX_KEPT_BYTES)..]).replace('\0', " ");
        let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
        // The program's own stderr may lack its last line end, so each of these lines starts with one.
        for line in &lines[lines.len().saturating_sub(MAX_KEPT_LINES)..] {
            eprint!("\n{PRINTED_PREFIX}{line}");
        }
        if !lines.is_empty() {
            eprintln!();
        }
    }
}

pub(crate) fn read_tail(path: &Path, max_bytes: usize) -> io::Result<Vec<u8>> {
    let mut file = File::open(path)?;
    let mut tail = Vec::new();
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(max_bytes as u64)))?;
    file.take(max_bytes as u64).read_to_end(&mut tail)?;
    Ok(tail)
}

/// Holds at least the last `MAX_KEPT_BYTES` that were written, and at most twice that.
#[derive(Default)]
struct Tail(Vec<u8>);

impl Write for Tail {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.extend_from_slice(bytes);
        if self.0.len() > 2 * MAX_KEPT_BYTES {
            self.0.drain(..self.0.len() - MAX_KEPT_BYTES);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
