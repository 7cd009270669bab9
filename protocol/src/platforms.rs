//! The platform names that stock clients send.

/// The platform name of a host that supplies its own programs. No version has this platform.
pub const ANONYMOUS: &str = "anonymous";

/// Name and description of each platform that a new project starts with.
pub const STANDARD: &[(&str, &str)] = &[
    ("x86_64-pc-linux-gnu", "Linux, x86-64"),
    ("i686-pc-linux-gnu", "Linux, 32-bit x86"),
    ("aarch64-unknown-linux-gnu", "Linux, 64-bit ARM"),
    ("arm-unknown-linux-gnueabihf", "Linux, 32-bit ARM"),
    ("powerpc64-ps3-linux-gnu", "Linux, PlayStation 3"),
    ("windows_x86_64", "Windows, x86-64"),
    ("windows_intelx86", "Windows, 32-bit x86"),
    ("windows_arm64", "Windows, 64-bit ARM"),
    ("arm64-apple-darwin", "macOS, Apple silicon"),
    ("x86_64-apple-darwin", "macOS, x86-64"),
    ("i686-apple-darwin", "macOS, 32-bit x86"),
    ("powerpc-apple-darwin", "macOS, PowerPC"),
    ("aarch64-android-linux-gnu", "Android, 64-bit ARM"),
    ("arm-android-linux-gnu", "Android, 32-bit ARM"),
    ("x86_64-android-linux-gnu", "Android, x86-64"),
    ("x86-android-linux-gnu", "Android, 32-bit x86"),
    ("x86_64-pc-freebsd", "FreeBSD, x86-64"),
    ("sparc-sun-solaris", "Solaris, 32-bit SPARC"),
    ("sparc-sun-solaris2.7", "Solaris 2.7, SPARC"),
    ("sparc64-sun-solaris", "Solaris, 64-bit SPARC"),
];

/// The platform that this build of muster runs on, if clients have a name for it.
pub fn native() -> Option<&'static str> {
    Some(match (std::env::consts::OS, std::env::consts::ARCH) {
        ("linux", "x86_64") => "x86_64-pc-linux-gnu",
        ("linux", "x86") => "i686-pc-linux-gnu",
        ("linux", "aarch64") => "aarch64-unknown-linux-gnu",
        ("linux", "arm") => "arm-unknown-linux-gnueabihf",
        ("macos", "aarch64") => "arm64-apple-darwin",
        ("macos", "x86_64") => "x86_64-apple-darwin",
        ("freebsd", "x86_64") => "x86_64-pc-freebsd",
        _ => return None,
    })
}
