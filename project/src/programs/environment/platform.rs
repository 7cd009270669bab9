//! The platforms for which an environment can be built, and the oldest systems that it must run on.

use crate::error::ProjectError::Invalid;
use crate::error::Result;

/// The glibc version that hosts are assumed to have. Red Hat 8, Debian 10 and Ubuntu 20.04 have at least this.
pub(super) const GLIBC: &str = "2.28";
/// The glibc version that is assumed instead if the packages need one newer than `GLIBC`.
pub(super) const NEWER_GLIBC: &str = "2.39";
pub(super) const MACOS: &str = "12.0";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum System {
    Linux,
    Macos,
    Windows,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Platform {
    /// BOINC's name.
    pub(super) name: &'static str,
    /// conda's name.
    pub(super) subdir: &'static str,
    pub(super) system: System,
    pub(super) processor: &'static str,
}

pub(super) const PLATFORMS: [Platform; 5] = [
    Platform { name: "x86_64-pc-linux-gnu", subdir: "linux-64", system: System::Linux, processor: "x86_64" },
    Platform {
        name: "aarch64-unknown-linux-gnu",
        subdir: "linux-aarch64",
        system: System::Linux,
        processor: "aarch64",
    },
    Platform { name: "windows_x86_64", subdir: "win-64", system: System::Windows, processor: "x86_64" },
    Platform { name: "arm64-apple-darwin", subdir: "osx-arm64", system: System::Macos, processor: "arm64" },
    Platform { name: "x86_64-apple-darwin", subdir: "osx-64", system: System::Macos, processor: "x86_64" },
];

impl Platform {
    pub(super) fn named(name: &str) -> Result<Platform> {
        PLATFORMS.into_iter().find(|platform| platform.name == name).ok_or_else(|| {
            let names = PLATFORMS.map(|platform| platform.name).join(", ");
            Invalid(format!("a conda environment cannot be built for {name}; choose from {names}"))
        })
    }

    pub(super) fn is_windows(self) -> bool {
        self.system == System::Windows
    }

    /// Whether a selector of an environment file, as in `sel(win): pywin32`, names this platform.
    pub(super) fn is_selected_by(self, selector: &str) -> bool {
        self.subdir.split('-').next() == Some(selector) || (selector == "unix" && !self.is_windows())
    }

    /// Returns the folder of the commands that Python packages install.
    pub(super) fn scripts_folder(self) -> &'static str {
        if self.is_windows() { "Scripts" } else { "bin" }
    }

    /// Returns the folders that the wrapper puts in PATH.
    pub(super) fn command_folders(self) -> &'static [&'static str] {
        match self.system {
            System::Windows => &["", "Library/mingw-w64/bin", "Library/usr/bin", "Library/bin", "Scripts", "bin"],
            _ => &["bin"],
        }
    }

    /// Returns uv's name for the platform.
    pub(super) fn wheel_platform(self, glibc: &str) -> String {
        let processor = self.processor.replace("arm64", "aarch64");
        match self.system {
            System::Linux => format!("{processor}-manylinux_{}", glibc.replace('.', "_")),
            System::Macos => format!("{processor}-apple-darwin"),
            System::Windows => format!("{processor}-pc-windows-msvc"),
        }
    }
}
