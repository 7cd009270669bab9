//! The system and the processor that a file is built for, and the platforms that stand for them.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum System {
    Linux,
    Android,
    FreeBsd,
    Solaris,
    Windows,
    MacOs,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Machine {
    X86,
    X86_64,
    Arm,
    Arm64,
    PowerPc,
    PowerPc64,
    Sparc,
    Sparc64,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Target {
    pub(super) system: System,
    pub(super) machine: Machine,
}

const PLATFORMS: [(&str, System, Machine); 20] = [
    ("x86_64-pc-linux-gnu", System::Linux, Machine::X86_64),
    ("i686-pc-linux-gnu", System::Linux, Machine::X86),
    ("aarch64-unknown-linux-gnu", System::Linux, Machine::Arm64),
    ("arm-unknown-linux-gnueabihf", System::Linux, Machine::Arm),
    ("powerpc64-ps3-linux-gnu", System::Linux, Machine::PowerPc64),
    ("windows_x86_64", System::Windows, Machine::X86_64),
    ("windows_intelx86", System::Windows, Machine::X86),
    ("windows_arm64", System::Windows, Machine::Arm64),
    ("arm64-apple-darwin", System::MacOs, Machine::Arm64),
    ("x86_64-apple-darwin", System::MacOs, Machine::X86_64),
    ("i686-apple-darwin", System::MacOs, Machine::X86),
    ("powerpc-apple-darwin", System::MacOs, Machine::PowerPc),
    ("aarch64-android-linux-gnu", System::Android, Machine::Arm64),
    ("arm-android-linux-gnu", System::Android, Machine::Arm),
    ("x86_64-android-linux-gnu", System::Android, Machine::X86_64),
    ("x86-android-linux-gnu", System::Android, Machine::X86),
    ("x86_64-pc-freebsd", System::FreeBsd, Machine::X86_64),
    ("sparc-sun-solaris", System::Solaris, Machine::Sparc),
    ("sparc-sun-solaris2.7", System::Solaris, Machine::Sparc),
    ("sparc64-sun-solaris", System::Solaris, Machine::Sparc64),
];

impl System {
    /// Reads the system from any platform's name, including one that an imported project has made up.
    pub(super) fn of(platform: &str) -> Option<System> {
        // Android's names contain "linux" too.
        let words = [
            ("windows", System::Windows),
            ("darwin", System::MacOs),
            ("android", System::Android),
            ("linux", System::Linux),
            ("freebsd", System::FreeBsd),
            ("solaris", System::Solaris),
        ];
        words.into_iter().find(|(word, _)| platform.contains(word)).map(|(_, system)| system)
    }
}

impl Target {
    /// Returns `None` for a platform that is not one of BOINC's standard ones.
    pub(super) fn of(platform: &str) -> Option<Target> {
        PLATFORMS.iter().find(|(name, ..)| *name == platform).map(|&(_, system, machine)| Target { system, machine })
    }

    pub(super) fn platform(self) -> Option<&'static str> {
        PLATFORMS.iter().find(|&&(_, system, machine)| Target { system, machine } == self).map(|(name, ..)| *name)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let system = match self.system {
            System::Linux => "Linux",
            System::Android => "Android",
            System::FreeBsd => "FreeBSD",
            System::Solaris => "Solaris",
            System::Windows => "Windows",
            System::MacOs => "macOS",
            System::Other => "an unknown system",
        };
        let machine = match self.machine {
            Machine::X86 => "32-bit x86",
            Machine::X86_64 => "x86-64",
            Machine::Arm => "32-bit ARM",
            Machine::Arm64 => "64-bit ARM",
            Machine::PowerPc => "PowerPC",
            Machine::PowerPc64 => "64-bit PowerPC",
            Machine::Sparc => "32-bit SPARC",
            Machine::Sparc64 => "64-bit SPARC",
            Machine::Other => "an unknown processor",
        };
        write!(f, "{system} on {machine}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_standard_platform_has_a_target_whose_system_its_name_shows() {
        for (platform, _) in muster_protocol::platforms::STANDARD {
            assert!(System::of(platform).is_some(), "{platform}");
            assert_eq!(Target::of(platform).map(|target| target.system), System::of(platform), "{platform}");
        }
    }
}
