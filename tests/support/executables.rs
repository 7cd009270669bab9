//! Makes executables for tests: real ones for Linux, and ones for Windows and macOS that have headers but no code.

use super::project::{TestDir, expect};
use std::process::Command;

pub const PE_X86: u16 = 0x14c;
pub const PE_X86_64: u16 = 0x8664;
pub const PE_ARM64: u16 = 0xaa64;
pub const MACH_X86_64: u32 = 0x0100_0007;
pub const MACH_ARM64: u32 = 0x0100_000c;

/// Compiles C into `name` in the folder. `flags` are split as a shell would split them.
pub fn compile(dir: &TestDir, name: &str, source: &str, flags: &str) {
    dir.write("source.c", source);
    std::fs::create_dir_all(dir.path(name).parent().unwrap()).unwrap();
    let mut cc = Command::new("cc");
    cc.current_dir(dir.path("")).args(["source.c", "-o", name]).args(shlex::split(flags).unwrap());
    expect(&mut cc, 0);
}

/// A program or a DLL of Windows.
#[derive(Clone, Copy)]
pub struct Pe<'a> {
    pub machine: u16,
    pub is_dll: bool,
    pub imports: &'a [&'a str],
    pub delayed: &'a [&'a str],
}

pub const EXE: Pe<'_> = Pe { machine: PE_X86_64, is_dll: false, imports: &["KERNEL32.dll"], delayed: &[] };
pub const DLL: Pe<'_> = Pe { is_dll: true, ..EXE };

impl Pe<'_> {
    pub fn bytes(self) -> Vec<u8> {
        const COFF: usize = 0x84;
        const OPTIONAL: usize = COFF + 20;
        /// The only section is at the same place in the file and in memory.
        const SECTION: usize = 0x1000;
        const DELAYED: usize = SECTION + 0x200;
        const NAMES: usize = SECTION + 0x400;
        let mut file = vec![0; 2 * SECTION];
        let mut put = |offset: usize, bytes: &[u8]| file[offset..][..bytes.len()].copy_from_slice(bytes);
        let word = |number: usize| (number as u32).to_le_bytes();
        let (magic, directories) =
            if self.machine == PE_X86 { (0x10b, OPTIONAL + 96) } else { (0x20b, OPTIONAL + 112) };
        let section_table = directories + 16 * 8;
        put(0, b"MZ");
        put(0x3c, &word(COFF - 4));
        put(COFF - 4, b"PE");
        put(COFF, &self.machine.to_le_bytes());
        put(COFF + 2, &[1]);
        put(COFF + 16, &[(section_table - OPTIONAL) as u8, 0, 2, if self.is_dll { 0x20 } else { 0 }]);
        put(OPTIONAL, &word(magic));
        put(OPTIONAL + 32, &[word(SECTION), word(0x200)].concat());
        // This is the subsystem of a console program.
        put(OPTIONAL + 68, &[3]);
        put(directories - 4, &word(16));
        put(directories + 8, &[word(SECTION), word(0x200)].concat());
        put(directories + 13 * 8, &[word(DELAYED), word(0x200)].concat());
        put(section_table, b".idata");
        put(section_table + 8, &word(SECTION).repeat(4));
        let imports = self.imports.iter().enumerate().map(|(index, name)| (SECTION + 20 * index + 12, name));
        let delayed = self.delayed.iter().enumerate().map(|(index, name)| (DELAYED + 32 * index + 4, name));
        for (index, (field, name)) in imports.chain(delayed).enumerate() {
            put(field, &word(NAMES + 64 * index));
            put(NAMES + 64 * index, name.as_bytes());
        }
        file
    }
}

/// A program or a library of macOS.
#[derive(Clone, Copy)]
pub struct MachO<'a> {
    pub cpu: u32,
    pub is_library: bool,
    pub libraries: &'a [&'a str],
    pub rpaths: &'a [&'a str],
}

pub const MAC_PROGRAM: MachO<'_> =
    MachO { cpu: MACH_ARM64, is_library: false, libraries: &["/usr/lib/libSystem.B.dylib"], rpaths: &[] };
pub const DYLIB: MachO<'_> = MachO { is_library: true, ..MAC_PROGRAM };

impl MachO<'_> {
    pub fn bytes(self) -> Vec<u8> {
        const FILE_BYTES: u32 = 0x1000;
        const COMMAND_BYTES: u32 = 128;
        let words = |numbers: &[u32]| Vec::from_iter(numbers.iter().flat_map(|number| number.to_le_bytes()));
        let command = |fields: &[u32], text: &str| {
            let mut bytes = [words(fields), text.into()].concat();
            bytes.resize(COMMAND_BYTES as usize, 0);
            bytes
        };
        let mut commands = vec![command(&[0x19, COMMAND_BYTES, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, FILE_BYTES], "")];
        commands.extend(self.libraries.iter().map(|name| command(&[0xc, COMMAND_BYTES, 24, 0, 0, 0], name)));
        commands.extend(self.rpaths.iter().map(|path| command(&[0x8000_001c, COMMAND_BYTES, 12], path)));
        let count = commands.len() as u32;
        let kind = if self.is_library { 6 } else { 2 };
        let mut file = words(&[0xfeed_facf, self.cpu, 0, kind, count, count * COMMAND_BYTES, 0, 0]);
        file.extend(commands.concat());
        file.resize(FILE_BYTES as usize, 0);
        file
    }

    /// Returns a universal file, for both of macOS's processors.
    pub fn universal(self) -> Vec<u8> {
        let parts = [MACH_X86_64, MACH_ARM64].map(|cpu| MachO { cpu, ..self }.bytes());
        let size = parts[0].len() as u32;
        let header = [0xcafe_babe, 2, MACH_X86_64, 0, size, size, 12, MACH_ARM64, 0, 2 * size, size, 12];
        let mut file = Vec::from_iter(header.iter().flat_map(|number| number.to_be_bytes()));
        file.resize(size as usize, 0);
        [file, parts.concat()].concat()
    }
}
