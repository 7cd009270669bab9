//! The control channel: memory that the client shares with the wrapper and divides into mailboxes.
//!
//! A mailbox is one byte that says whether it is full, then a text that ends with a zero byte.

use crate::system::SharedMemory;

const MAILBOX_BYTES: usize = 1024;
/// The offsets of the two mailboxes that the wrapper uses.
const REQUEST_OFFSET: usize = 0;
const STATUS_OFFSET: usize = 5 * MAILBOX_BYTES;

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
pub(crate) struct Channel(SharedMemory);

impl Channel {
    pub(crate) fn open() -> Option<Channel> {
        SharedMemory::open().map(Channel)
    }

    /// Takes the pending request, if any. Unknown requests are removed too, or they would block those behind them.
    pub(crate) fn take_request(&self) -> Option<ControlRequest> {
        let mut full = [0];
        let mut text = [0; MAILBOX_BYTES - 1];
        self.0.read(REQUEST_OFFSET, &mut full)?;
        if full == [0] {
            return None;
        }
        self.0.read(REQUEST_OFFSET + 1, &mut text)?;
        self.0.write(REQUEST_OFFSET, &[0])?;
        let text = String::from_utf8_lossy(text.split(|&byte| byte == 0).next()?);
        REQUEST_TAGS.into_iter().find_map(|(tag, request)| text.contains(tag).then_some(request))
    }

    /// Reports CPU time and progress. An unread report is replaced, so the final report need not wait: the client reads
    /// the mailbox once more after the exit.
    ///
    /// The client takes any change in `checkpoint_cpu_seconds` for a checkpoint, after which it may end a suspended
    /// instance to save memory. The value must therefore be in every report, and be zero before the first checkpoint.
    pub(crate) fn report(&self, cpu_seconds: f64, checkpoint_cpu_seconds: f64, fraction_done: Option<f64>) {
        let done = fraction_done.map(|done| format!("<fraction_done>{done:.6}</fraction_done>\n"));
        let text = format!(
            "<current_cpu_time>{cpu_seconds:.3}</current_cpu_time>\n\
             <checkpoint_cpu_time>{checkpoint_cpu_seconds:.3}</checkpoint_cpu_time>\n{}\0",
            done.unwrap_or_default()
        );
        if self.0.write(STATUS_OFFSET + 1, text.as_bytes()).is_some() {
            self.0.write(STATUS_OFFSET, &[1]);
        }
    }
}
