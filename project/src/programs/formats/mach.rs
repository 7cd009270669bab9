//! Reads a Mach-O file, the executable format of macOS. A universal file has a part for each of several processors.

use super::{Binary, Role, check_within, text_at};
use crate::programs::target::{Machine, System, Target};
use goblin::error::Result;
use goblin::mach::load_command::CommandVariant;
use goblin::mach::{Mach, MachO, SingleArch, cputype, fat, header};

/// The lowest version of a Java class file. A class file has the same magic number as a universal file, and has its
/// version where a universal file has its number of parts.
const FIRST_JAVA_VERSION: u32 = 45;

pub(super) fn has_magic(head: &[u8]) -> bool {
    match goblin::mach::peek(head, 0) {
        Ok(fat::FAT_MAGIC) => goblin::mach::peek(head, 4).is_ok_and(|parts| parts < FIRST_JAVA_VERSION),
        Ok(header::MH_MAGIC | header::MH_CIGAM | header::MH_MAGIC_64 | header::MH_CIGAM_64) => true,
        _ => false,
    }
}

/// Returns a part for each processor. A universal static library has none.
pub(super) fn read(bytes: &[u8]) -> Result<Vec<Binary>> {
    let universal = match Mach::parse(bytes)? {
        Mach::Binary(file) => return Ok(vec![read_part(&file, bytes)?]),
        Mach::Fat(universal) => universal,
    };
    let mut parts = Vec::new();
    for (index, part) in universal.arches()?.into_iter().enumerate() {
        check_within(part.offset.into(), part.size.into(), bytes.len() as u64)?;
        if let SingleArch::MachO(file) = universal.get(index)? {
            parts.push(read_part(&file, part.slice(bytes))?);
        }
    }
    Ok(parts)
}

fn read_part(file: &MachO<'_>, bytes: &[u8]) -> Result<Binary> {
    let machine = match file.header.cputype {
        cputype::CPU_TYPE_X86 => Machine::X86,
        cputype::CPU_TYPE_X86_64 => Machine::X86_64,
        cputype::CPU_TYPE_ARM64 => Machine::Arm64,
        cputype::CPU_TYPE_POWERPC => Machine::PowerPc,
        _ => Machine::Other,
    };
    let role = match file.header.filetype {
        header::MH_EXECUTE => Role::Program,
        header::MH_DYLIB | header::MH_BUNDLE => Role::Library,
        _ => Role::Other,
    };
    let mut binary = Binary::new(Target { system: System::MacOs, machine }, role);
    binary.rpath = file.rpaths.iter().map(|&folder| folder.into()).collect();
    for command in &file.load_commands {
        let (names, library) = match command.command {
            CommandVariant::LoadWeakDylib(library) => (&mut binary.late_needs, library),
            CommandVariant::LoadDylib(library)
            | CommandVariant::LoadUpwardDylib(library)
            | CommandVariant::ReexportDylib(library)
            | CommandVariant::LazyLoadDylib(library) => (&mut binary.needs, library),
            _ => continue,
        };
        names.push(text_at(bytes, command.offset + library.dylib.name as usize)?);
    }
    Ok(binary)
}
