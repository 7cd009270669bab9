//! Sorts hosts into homogeneous redundancy classes, within which floating-point results should be bit-identical.
//!
//! The class numbers must stay the same as BOINC's (`hr.cpp`), because imported workunits and `--hr_class` carry them.

use muster_config::RedundancyLevel;
use muster_protocol::request::HostProfile;

const LINUX: u32 = 256;
const WINDOWS: u32 = 384;
const DARWIN: u32 = 512;
const SYSTEMS: [(&str, u32); 5] =
    [("linux", LINUX), ("windows", WINDOWS), ("darwin", DARWIN), ("freebsd", 640), ("android", 768)];
const OTHER_PROCESSOR: u32 = 1;
const X86: u32 = 2;
const POWER_MAC: u32 = 4;
const ARM: u32 = 22;

/// A table of processor families. The first row whose words all occur in the CPU model gives the family's number.
type Families = &'static [(&'static [&'static str], u32)];
const INTEL: Families = &[
    (&["xeon"], 11),
    (&["celeron", " m "], 18),
    (&["celeron", " d "], 17),
    (&["celeron", "iii"], 15),
    (&["celeron"], 12),
    (&["core"], 21),
    (&["pentium", "iii"], 15),
    (&["pentium", "ii"], 14),
    (&["pentium", " 4 "], 16),
    (&["pentium", " d "], 17),
    (&["pentium", " m "], 18),
    (&["pentium"], 13),
    (&["x86", "family 6 model 6"], 12),
    (&["x86", "family 6 model 9"], 18),
    (&["x86", "family 6 model 10"], 11),
    (&["x86", "family 5 model 1"], 13),
    (&["x86", "family 5 model 2"], 13),
    (&["x86", "family 6 model 1"], 13),
    (&["x86", "family 15 model 1"], 16),
    (&["x86", "family 15 model 2"], 16),
    (&["x86", "family 6 model 7"], 15),
    (&["x86", "family 6 model 8"], 15),
    (&["x86", "family 6 model 3"], 14),
    (&["x86", "family 6 model 5"], 14),
    (&[], X86),
];
const AMD: Families = &[
    (&["duron"], 6),
    (&["opteron"], 8),
    (&["sempron"], 7),
    (&["turion"], 20),
    (&["athlon", "xp"], 10),
    (&["athlon", "mp"], 19),
    (&["athlon", "64"], 9),
    (&["athlon"], 5),
    (&[], 3),
];

/// Returns the host's class number, or `None` if the host belongs to no class.
pub(crate) fn class_of(profile: &HostProfile, level: RedundancyLevel) -> Option<u32> {
    let [system, vendor, model] =
        [&profile.os_name, &profile.cpu_vendor, &profile.cpu_model].map(|text| text.to_lowercase());
    let &(_, system) = SYSTEMS.iter().find(|(name, _)| system.contains(name))?;
    let family = |families: Families| match level {
        RedundancyLevel::Fine => families
            .iter()
            .find(|(words, _)| words.iter().all(|word| model.contains(word)))
            .map_or(X86, |&(_, number)| number),
        _ => X86,
    };
    let processor = match () {
        () if vendor.contains("intel") => family(INTEL),
        () if vendor.contains("amd") => family(AMD),
        () if vendor.contains("macintosh") => POWER_MAC,
        () if vendor.contains("arm") || profile.cpu_model.contains("ARM") => ARM,
        () => OTHER_PROCESSOR,
    };
    let known = match level {
        RedundancyLevel::Fine => processor != OTHER_PROCESSOR,
        _ => matches!((system, processor), (LINUX | WINDOWS, _) | (DARWIN, X86 | POWER_MAC)),
    };
    known.then_some(system + processor)
}
