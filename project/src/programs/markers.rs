//! Recognises BOINC's library and BOINC's wrapper by the text that they leave in a program.

use crate::error::{Result, ensure};
use crate::files::source::FileSource;
use futures::TryStreamExt;
use muster_protocol::files::WrapperKind;
use std::path::Path;

/// The text that follows the program's name in a warning.
pub(crate) const NO_API_WARNING: &str =
    "does not seem to use the BOINC API, and clients restart such a program until they give up on it";
/// A file name that appears in every program that works with the client without a wrapper.
const FINISH_FILE: &[u8] = b"boinc_finish_called";
/// A marker that BOINC's library leaves in a program, followed by the API version.
const API_MARKER: &[u8] = b"API_VERSION_";
const MAX_API_VERSION_BYTES: usize = 16;

pub(crate) async fn uses_boinc_api(program: &FileSource) -> Result<bool> {
    contains(program, FINISH_FILE).await
}

pub(crate) async fn api_version(program: &FileSource) -> Result<Option<String>> {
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

/// Tells which generation of BOINC's wrapper a file is.
pub(super) async fn boinc_wrapper_kind(path: &Path) -> Result<WrapperKind> {
    let source = &FileSource::Path(path.into());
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
