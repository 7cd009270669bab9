//! Inspects a program's bytes for mistakes that would otherwise show only as every job failing on every host.

use crate::error::{Result, bail, ensure};
use crate::files::source::{FileSource, NamedFile};
use futures::TryStreamExt;
use muster_protocol::files::WrapperKind;

/// The text that follows the program's name in a warning.
pub(super) const NO_API_WARNING: &str =
    "does not seem to use the BOINC API, and clients restart such a program until they give up on it";
/// A file name that appears in every program that works with the client without a wrapper.
const FINISH_FILE: &[u8] = b"boinc_finish_called";
/// A marker that BOINC's library leaves in a program, followed by the API version.
const API_MARKER: &[u8] = b"API_VERSION_";
const MAX_API_VERSION_BYTES: usize = 16;

/// Refuses a program that no computer could start.
pub(super) async fn check_runnable(program: &NamedFile, wrapped: bool) -> Result<()> {
    let name = &program.name;
    let head = program.source.open_stream().await?.try_next().await?.unwrap_or_default();
    let first_line = head.split(|&byte| byte == b'\n').next().unwrap_or_default();
    if first_line.starts_with(b"#!") && first_line.ends_with(b"\r") {
        bail!(
            Invalid,
            "{name} has Windows line ends, so no computer would find its interpreter; convert it with dos2unix"
        );
    }
    // A script, ELF, a Windows program, Mach-O and universal Mach-O.
    let starts = [&b"#!"[..], b"\x7fELF", b"MZ", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"];
    ensure!(
        !wrapped || starts.iter().any(|start| head.starts_with(start)),
        Invalid,
        "{name} is neither a program for this system nor a script; name the program first, and start a \
         script with a line such as #!/bin/sh"
    );
    Ok(())
}

pub(super) async fn uses_boinc_api(program: &FileSource) -> Result<bool> {
    contains(program, FINISH_FILE).await
}

pub(super) async fn api_version(program: &FileSource) -> Result<Option<String>> {
    // A version that reaches the end of the buffer is ignored, because it may be cut short.
    let parse_version = |rest: &[u8]| {
        let length =
            rest.iter().take(MAX_API_VERSION_BYTES).position(|byte| !byte.is_ascii_digit() && *byte != b'.')?;
        let text = str::from_utf8(&rest[..length]).ok()?;
        let has_three_numbers = text.split('.').count() == 3 && !text.split('.').any(str::is_empty);
        has_three_numbers.then(|| text.to_owned())
    };
    find(program, API_MARKER, MAX_API_VERSION_BYTES, parse_version).await
}

pub(super) async fn detect_wrapper(wrapper: Option<&FileSource>) -> Result<WrapperKind> {
    let Some(source @ FileSource::Path(path)) = wrapper else { return Ok(WrapperKind::Muster) };
    ensure!(
        contains(source, b"append_cmdline_args").await?,
        Invalid,
        "{} is not BOINC's wrapper; give the program of that name for this platform, unzipped",
        path.display()
    );
    Ok(if contains(source, WrapperKind::PASSTHROUGH_FLAG.as_bytes()).await? {
        WrapperKind::Boinc
    } else {
        WrapperKind::OlderBoinc
    })
}

async fn contains(file: &FileSource, text: &[u8]) -> Result<bool> {
    Ok(find(file, text, 0, |_| Some(())).await?.is_some())
}

/// Calls `read` on the bytes after each `marker` in the file, and returns the first `Some`. `read` must need at most
/// `lookahead` bytes.
async fn find<T>(
    file: &FileSource,
    marker: &[u8],
    lookahead: usize,
    read: impl Fn(&[u8]) -> Option<T>,
) -> Result<Option<T>> {
    let mut pieces = file.open_stream().await?;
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
