//! Works out which versions a host could run, and the usage, speed and granted resources of each.

mod archive_space;
mod cache;
mod candidates;
pub(crate) mod estimate;
mod matching;
mod shaping;

pub(crate) use archive_space::missing_archive_bytes;
pub(crate) use cache::VersionCache;
pub(crate) use candidates::{CandidateVersion, LostInstance, SendPurpose, VersionQuery};
pub(crate) use matching::VersionMatch;
