//! The wrappers that this binary carries for volunteers' computers.

use bytes::Bytes;
use muster_protocol::platforms;

/// `build.rs` builds this one from source, for the platform that muster itself runs on.
const NATIVE: &[u8] = include_bytes!(env!("MUSTER_WRAPPER"));

/// Returns the wrapper's executable for a platform, if this binary has one.
pub(crate) fn wrapper_for(platform: &str) -> Option<Bytes> {
    (platforms::native() == Some(platform)).then_some(Bytes::from_static(NATIVE))
}
