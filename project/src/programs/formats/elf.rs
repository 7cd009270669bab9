//! Reads an ELF file. A library can be a gigabyte in size, so only the parts that the dynamic loader consults are read.

use super::{Binary, Role, check_within, text_at};
use crate::programs::target::{Machine, System, Target};
use goblin::container::Ctx;
use goblin::elf::dynamic::{DF_1_PIE, DT_NEEDED, DT_RPATH, DT_RUNPATH, DT_SONAME};
use goblin::elf::program_header::{PT_DYNAMIC, PT_INTERP, PT_LOAD};
use goblin::elf::section_header::SHT_GNU_VERNEED;
use goblin::elf::{Dynamic, Elf, Header, ProgramHeader, SectionHeader, VerneedSection, header};
use goblin::error::Result;
use std::io::{Read, Seek, SeekFrom};

pub(super) const MAGIC: &[u8] = header::ELFMAG;
/// The most that is read of the table of needed versions, whose size the dynamic section does not give. An entry has 16
/// bytes.
const MAX_VERSION_TABLE_BYTES: u64 = 64 << 10;
/// Marks a version that the loader does not insist on.
const WEAK_VERSION_FLAG: u16 = 2;

struct ElfFile<'a, R> {
    reader: &'a mut R,
    size: u64,
    context: Ctx,
}

/// `head` is the start of the file.
pub(super) fn read(reader: &mut (impl Read + Seek), head: &[u8]) -> Result<Binary> {
    let header = Elf::parse_header(head)?;
    let context = Ctx::new(header.container()?, header.endianness()?);
    let mut binary = Binary::new(target(&header, context), Role::Other);
    if ![header::ET_EXEC, header::ET_DYN].contains(&header.e_type) {
        return Ok(binary);
    }
    let size = reader.seek(SeekFrom::End(0))?;
    let mut file = ElfFile { reader, size, context };
    let table = file.part(header.e_phoff, u64::from(header.e_phnum) * u64::from(header.e_phentsize))?;
    let segments = ProgramHeader::parse(&table, 0, header.e_phnum.into(), context)?;
    check_within(header.e_shoff, u64::from(header.e_shnum) * u64::from(header.e_shentsize), size)?;
    // A file of debugging symbols has the headers of its program, without the contents of the segments.
    let has_code = |segment: &ProgramHeader| segment.p_type == PT_LOAD && segment.is_executable();
    let is_emptied = |segment: &ProgramHeader| segment.p_type == PT_DYNAMIC && segment.p_filesz == 0;
    if segments.iter().any(is_emptied) || (header.e_type == header::ET_EXEC && !segments.iter().any(has_code)) {
        return Ok(binary);
    }
    segments.iter().try_for_each(|segment| check_within(segment.p_offset, segment.p_filesz, size))?;

    if let Some(segment) = segments.iter().find(|segment| segment.p_type == PT_INTERP) {
        binary.loader = Some(text_at(&file.part(segment.p_offset, segment.p_filesz)?, 0)?);
    }
    if binary.loader.as_ref().is_some_and(|loader| loader.starts_with("/system/bin/linker")) {
        binary.target.system = System::Android;
    }
    let mut is_marked_as_program = header.e_type == header::ET_EXEC;
    if let Some(dynamic) = file.dynamic_section(segments)? {
        is_marked_as_program |= dynamic.info.flags_1 & DF_1_PIE != 0;
        file.read_needs(&dynamic, &mut binary)?;
    }
    // Older linkers do not mark a position-independent program, and a few libraries name a loader too.
    let is_named_as_library = binary.soname.as_ref().is_some_and(|name| name.contains(".so"));
    let is_program = is_marked_as_program || (binary.loader.is_some() && !is_named_as_library);
    binary.role = if is_program { Role::Program } else { Role::Library };
    Ok(binary)
}

fn target(header: &Header, context: Ctx) -> Target {
    let is_64_bits = context.is_big();
    let machine = match (header.e_machine, is_64_bits, context.is_little_endian()) {
        (header::EM_386, false, true) => Machine::X86,
        (header::EM_X86_64, true, true) => Machine::X86_64,
        (header::EM_ARM, false, true) => Machine::Arm,
        (header::EM_AARCH64, true, true) => Machine::Arm64,
        (header::EM_PPC, false, false) => Machine::PowerPc,
        (header::EM_PPC64, true, false) => Machine::PowerPc64,
        (header::EM_SPARC | header::EM_SPARC32PLUS, false, false) => Machine::Sparc,
        (header::EM_SPARCV9, true, false) => Machine::Sparc64,
        _ => Machine::Other,
    };
    let system = match header.e_ident[header::EI_OSABI] {
        // Solaris often leaves its files unmarked, and no other system has a platform on SPARC.
        header::ELFOSABI_NONE if matches!(machine, Machine::Sparc | Machine::Sparc64) => System::Solaris,
        header::ELFOSABI_NONE | header::ELFOSABI_LINUX => System::Linux,
        header::ELFOSABI_FREEBSD => System::FreeBsd,
        header::ELFOSABI_SOLARIS => System::Solaris,
        _ => System::Other,
    };
    Target { system, machine }
}

impl<R: Read + Seek> ElfFile<'_, R> {
    fn part(&mut self, offset: u64, size: u64) -> Result<Vec<u8>> {
        check_within(offset, size, self.size)?;
        let mut bytes = vec![0; size as usize];
        self.reader.seek(SeekFrom::Start(offset.min(self.size)))?;
        self.reader.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    fn dynamic_section(&mut self, mut segments: Vec<ProgramHeader>) -> Result<Option<Dynamic>> {
        let Some(segment) = segments.iter_mut().find(|segment| segment.p_type == PT_DYNAMIC) else { return Ok(None) };
        let bytes = self.part(segment.p_offset, segment.p_filesz)?;
        segment.p_offset = 0;
        Dynamic::parse(&bytes, &segments, self.context)
    }

    fn read_needs(&mut self, dynamic: &Dynamic, binary: &mut Binary) -> Result<()> {
        let strings = self.part(dynamic.info.strtab as u64, dynamic.info.strsz as u64)?;
        for entry in &dynamic.dyns {
            let text = || text_at(&strings, entry.d_val as usize);
            match entry.d_tag {
                DT_NEEDED => binary.needs.push(text()?),
                DT_SONAME => binary.soname = Some(text()?),
                DT_RPATH => binary.rpath.extend(text()?.split(':').map(String::from)),
                DT_RUNPATH => binary.runpath.extend(text()?.split(':').map(String::from)),
                _ => {}
            }
        }
        if !binary.runpath.is_empty() {
            binary.rpath.clear();
        }

        // A file may lack section headers, so this one is made from the dynamic section.
        let offset = dynamic.info.verneed;
        let table = self.part(offset, self.size.saturating_sub(offset).min(MAX_VERSION_TABLE_BYTES))?;
        let section = SectionHeader {
            sh_type: SHT_GNU_VERNEED,
            sh_size: table.len() as u64,
            sh_info: dynamic.info.verneednum as u32,
            ..SectionHeader::default()
        };
        let Some(libraries) = VerneedSection::parse(&table, &[section], self.context)? else { return Ok(()) };
        for library in &libraries {
            for version in library.iter().filter(|version| version.vna_flags & WEAK_VERSION_FLAG == 0) {
                binary.min_glibc = binary.min_glibc.max(glibc_release(&text_at(&strings, version.vna_name)?));
            }
        }
        Ok(())
    }
}

/// Returns the first release of the GNU C library that defines the symbol version `name`.
fn glibc_release(name: &str) -> Option<(u32, u32)> {
    match name.strip_prefix("GLIBC_")? {
        "ABI_DT_RELR" => Some((2, 36)),
        numbers => {
            let mut parts = numbers.split('.').map(|part| part.parse().ok());
            Some((parts.next()??, parts.next()??))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_c_librarys_versions_name_a_release() {
        let names = ["GLIBC_2.2.5", "GLIBC_2.34", "GLIBC_ABI_DT_RELR", "GLIBC_PRIVATE", "GLIBCXX_3.4.30", "GCC_3.0"];
        assert_eq!(names.map(glibc_release), [Some((2, 2)), Some((2, 34)), Some((2, 36)), None, None, None]);
    }
}
