//! The control channel: a file that the client maps into its memory and divides into mailboxes.
//!
//! A mailbox is one byte that says whether it is full, then a text that ends with a zero byte. Plain reads and
//! writes reach the same pages as the client's mapping, so the wrapper needs no mapping of its own.

use crate::progress;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;

const CHANNEL_FILE: &str = "boinc_mmap_file";
const MAILBOX_BYTES: usize = 1024;
/// The offsets of the two mailboxes that the wrapper uses.
const REQUEST_OFFSET: u64 = 0;
const STATUS_OFFSET: u64 = 5 * MAILBOX_BYTES as u64;

#[derive(Clone, Copy)]
pub(crate) enum ControlRequest {
    Abort,
    Quit,
    Suspend,
    Resume,
}

const REQUEST_TAGS: [(&str, ControlRequest); 4] = [
    ("<abort/>", ControlRequest::Abort),
    ("<quit/>", ControlRequest::Quit),
    ("<suspend/>", ControlRequest::Suspend),
    ("<resume/>", ControlRequest::Resume),
];

/// The open control channel. Errors are ignored, because a broken channel is no reason to lose the program's work.
pub(crate) struct Channel(File);

impl Channel {
    /// The client makes the file only for an app version that states an `api_version`.
    pub(crate) fn open() -> Option<Channel> {
        let file = File::options().read(true).write(true).open(CHANNEL_FILE).ok()?;
        // Unlink the file, or a program built with BOINC's library would find it and take some of the requests. The
        // client keeps its mapping, and makes a new file for each run.
        let _ = fs::remove_file(CHANNEL_FILE);
        Some(Channel(file))
    }

    /// Takes the pending request, if any. Unknown requests are removed too, or they would block those behind them.
    pub(crate) fn take_request(&self) -> Option<ControlRequest> {
        let mut full = [0];
        let mut text = [0; MAILBOX_BYTES - 1];
        self.0.read_exact_at(&mut full, REQUEST_OFFSET).ok()?;
        if full == [0] {
            return None;
        }
        self.0.read_exact_at(&mut text, REQUEST_OFFSET + 1).ok()?;
        self.0.write_all_at(&[0], REQUEST_OFFSET).ok()?;
        let text = String::from_utf8_lossy(text.split(|&byte| byte == 0).next()?);
        REQUEST_TAGS.into_iter().find_map(|(tag, request)| text.contains(tag).then_some(request))
    }

    /// Reports CPU time and progress. An unread report is replaced, so the final report need not wait: the client reads
    /// the mailbox once more after the exit.
    ///
    /// A report never claims a checkpoint, which would let the client end a suspended instance to save memory.
    pub(crate) fn report(&self, cpu_seconds: f64) {
        let done = progress::fraction_done().map(|done| format!("<fraction_done>{done:.6}</fraction_done>\n"));
        let text = format!("<current_cpu_time>{cpu_seconds:.3}</current_cpu_time>\n{}\0", done.unwrap_or_default());
        if self.0.write_all_at(text.as_bytes(), STATUS_OFFSET + 1).is_ok() {
            let _ = self.0.write_all_at(&[1], STATUS_OFFSET);
        }
    }
}
