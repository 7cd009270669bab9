//! The disk space that a version's archives take in a host's project folder, where all its instances share them.

use super::VersionMatch;
use crate::request::RequestState;
use muster_model::App;
use muster_protocol::files::Download;

/// Returns the space for the archives that the host lacks, both packed and unpacked. A host that was sent a version with
/// the same archive has it already, and the free space that it reports allows for that.
pub(crate) fn missing_archive_bytes(state: &RequestState, app: &App, matched: &VersionMatch) -> u64 {
    let is_on_host = |archive: &Download| {
        let sent = app.versions.iter().filter(|version| state.records.was_sent(version.id));
        sent.flat_map(|version| version.package.files()).any(|signed| signed.file.sha256 == archive.sha256)
    };
    let files = matched.version.package.iter().flat_map(|package| package.files()).map(|signed| &signed.file);
    let missing = files.filter(|file| file.archive.is_some() && !is_on_host(file));
    missing.map(|file| file.size.saturating_add(file.unpacked_size())).fold(0, u64::saturating_add)
}
