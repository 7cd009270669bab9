//! A client's report of one finished instance.

use crate::codes::{client_state, exit_status};
use crate::xml::{XmlElement, decode_byte_references, shorten};
use muster_wrapper::usage::Usage;

const MAX_STDERR_BYTES: usize = 64 << 10;
/// The bytes kept from the start of a long stderr. Both ends are kept, because the client's account of a failure comes
/// first and the program's final output last.
const STDERR_HEAD_BYTES: usize = 8 << 10;
const STDERR_GAP: &str = "\n[...]\n";
const PEAK_DISK: &str = "final_peak_disk_usage";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct InstanceReport {
    pub name: String,
    pub client_state: i32,
    pub exit_status: i32,
    pub elapsed_seconds: f64,
    pub cpu_seconds: f64,
    /// The client's figure in bytes, or 0. The client samples it, and so misses a short task.
    pub peak_memory: u64,
    /// What the wrapper measured. Its line is removed from `stderr`.
    pub usage: Option<Usage>,
    pub stderr: String,
}

impl InstanceReport {
    pub(super) fn read(result: XmlElement<'_>) -> Option<InstanceReport> {
        let code = |name| result.integer(name).clamp(i32::MIN.into(), i32::MAX.into()) as i32;
        let mut stderr = result.child("stderr_out").map(|stderr| read_stderr(stderr.raw())).unwrap_or_default();
        // The client's message about the disk limit gives no figure.
        if code("exit_status") == exit_status::DISK_LIMIT && result.child(PEAK_DISK).is_some() {
            add_peak_disk(&mut stderr, result.number(PEAK_DISK) as u64);
        }
        Some(InstanceReport {
            name: Some(result.label("name")).filter(|name| !name.is_empty())?,
            client_state: code("state"),
            exit_status: code("exit_status"),
            elapsed_seconds: result.number("final_elapsed_time").max(0.0),
            cpu_seconds: result.number("final_cpu_time").max(0.0),
            peak_memory: result.number("final_peak_working_set_size") as u64,
            usage: Usage::take_from(&mut stderr),
            stderr,
        })
    }

    pub fn claims_success(&self) -> bool {
        self.client_state == client_state::UPLOADED && self.exit_status == 0
    }
}

/// Keeps the disk space that a failed instance used with its stderr, outside the program's own text.
pub(crate) fn add_peak_disk(stderr: &mut String, bytes: u64) {
    *stderr += &format!("\n<{PEAK_DISK}>{bytes}</{PEAK_DISK}>");
}

/// Returns the bytes of disk space that an instance had when it was aborted for them.
pub fn peak_disk_in(stderr: &str) -> Option<f64> {
    let (_, rest) = stderr.rsplit_once(&format!("<{PEAK_DISK}>"))?;
    rest.split('<').next()?.parse::<u64>().ok().map(|bytes| bytes as f64)
}

/// Returns the bytes of RAM that an instance had when the client aborted it for them, and the bytes that the host
/// allows.
pub fn ram_use_in(stderr: &str) -> Option<(f64, f64)> {
    let mut figures = stderr.split_once("client RAM limit: ")?.1.split("MB").map(|text| {
        let mebibytes: f64 = text.rsplit(' ').next()?.parse().ok()?;
        (0.0..1e9).contains(&mebibytes).then_some(mebibytes * f64::from(1 << 20))
    });
    figures.next()?.zip(figures.next()?)
}

pub fn read_stderr(raw: &str) -> String {
    let text = decode_byte_references(raw.trim());
    if text.len() <= MAX_STDERR_BYTES {
        return text.into_owned();
    }
    let tail = text.ceil_char_boundary(text.len() - (MAX_STDERR_BYTES - STDERR_HEAD_BYTES - STDERR_GAP.len()));
    [shorten(&text, STDERR_HEAD_BYTES), STDERR_GAP, &text[tail..]].concat()
}
