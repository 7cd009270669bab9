//! The wrappers that this binary carries for volunteers' computers.

use bytes::Bytes;
use muster_protocol::platforms;

/// `build.rs` builds this one from source, for the platform that muster itself runs on.
const NATIVE: &[u8] = include_bytes!(env!("MUSTER_WRAPPER"));

macro_rules! prebuilt {
    ($($platform:literal),*) => { [$(($platform, include_bytes!(concat!("../../wrapper/prebuilt/", $platform)))),*] };
}

/// `wrapper/build.sh` builds these, so that building muster takes no cross compiler.
static PREBUILT: [(&str, &[u8]); 5] = prebuilt![
    "aarch64-unknown-linux-gnu",
    "arm64-apple-darwin",
    "windows_x86_64",
    "x86_64-apple-darwin",
    "x86_64-pc-linux-gnu"
];

/// Returns the wrapper's executable for a platform, if this binary has one.
pub(crate) fn wrapper_for(platform: &str) -> Option<Bytes> {
    let native = platforms::native().map(|platform| (platform, NATIVE));
    native.iter().chain(&PREBUILT).find(|(name, _)| *name == platform).map(|(_, wrapper)| Bytes::from_static(wrapper))
}
