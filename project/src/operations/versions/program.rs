//! Inspects a program's bytes for mistakes that would otherwise show only as every job failing on every host.

use crate::files::source::{NamedFile, Source};
use anyhow::{Result, bail, ensure};
use futures::TryStreamExt;
use muster_protocol::files::Wrapping;

/// The text that follows the program's name in a warning.
pub(super) const LACKS_API: &str =
    "does not seem to use the BOINC API, and clients restart such a program until they give up on it";
/// A file name that appears in every program that works with the client without a wrapper.
const FINISH_FILE: &[u8] = b"boinc_finish_called";
/// A marker that BOINC's library leaves in a program, followed by the API version.
const API_MARK: &[u8] = b"API_VERSION_";
const LONGEST_API_VERSION: usize = 16;

/// Refuses a program that no computer could start.
pub(super) async fn check_start(program: &NamedFile, wrapped: bool) -> Result<()> {
    let name = &program.name;
    let head = program.source.pieces().await?.try_next().await?.unwrap_or_default();
    let first_line = head.split(|&byte| byte == b'\n').next().unwrap_or_default();
    if first_line.starts_with(b"#!") && first_line.ends_with(b"\r") {
        bail!("{name} has Windows line ends, so no computer would find its interpreter; convert it with dos2unix");
    }
    let starts = [&b"#!"[..], b"\x7fELF", b"MZ", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"];
    ensure!(
        !wrapped || starts.iter().any(|start| head.starts_with(start)),
        "{name} is neither a program for this system nor a script; name the program first, and start a \
         script with a line such as #!/bin/sh"
    );
    Ok(())
}

pub(super) async fn uses_boinc_api(program: &Source) -> Result<bool> {
    contains(program, FINISH_FILE).await
}

pub(super) async fn api_version(program: &Source) -> Result<Option<String>> {
    // A version that reaches the end of the buffer is ignored, because it may be cut short.
    let parse_version = |rest: &[u8]| {
        let length = rest.iter().take(LONGEST_API_VERSION).position(|byte| !byte.is_ascii_digit() && *byte != b'.')?;
        let text = str::from_utf8(&rest[..length]).ok()?;
        (text.split('.').map(|part| part.is_empty()).eq([false; 3])).then(|| text.to_owned())
    };
    find(program, API_MARK, LONGEST_API_VERSION, parse_version).await
}

pub(super) async fn wrapping(wrapper: Option<&Source>) -> Result<Wrapping> {
    let Some(source @ Source::Path(path)) = wrapper else { return Ok(Wrapping::Ours) };
    ensure!(
        contains(source, b"append_cmdline_args").await?,
        "{} is not BOINC's wrapper; give the program of that name for this platform, unzipped",
        path.display()
    );
    Ok(if contains(source, Wrapping::PASS_ON.as_bytes()).await? { Wrapping::Boincs } else { Wrapping::OlderBoincs })
}

async fn contains(file: &Source, text: &[u8]) -> Result<bool> {
    Ok(find(file, text, 0, |_| Some(())).await?.is_some())
}

/// Calls `read` on the bytes after each `marker` in the file, and returns the first `Some`. `read` must need at most
/// `lookahead` bytes.
async fn find<T>(
    file: &Source,
    marker: &[u8],
    lookahead: usize,
    read: impl Fn(&[u8]) -> Option<T>,
) -> Result<Option<T>> {
    let mut pieces = file.pieces().await?;
    let mut window = Vec::new();
    while let Some(piece) = pieces.try_next().await? {
        window = [&window[window.len().saturating_sub(marker.len() + lookahead)..], &piece[..]].concat();
        let found = memchr::memmem::find_iter(&window, marker).find_map(|at| read(&window[at + marker.len()..]));
        if found.is_some() {
            return Ok(found);
        }
    }
    Ok(None)
}
