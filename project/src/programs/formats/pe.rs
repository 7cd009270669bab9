//! Reads a program or a DLL of Windows.

use super::{Binary, Role, check_within, text_at};
use crate::programs::target::{Machine, System, Target};
use goblin::error::{Error, Result};
use goblin::pe::data_directories::DataDirectory;
use goblin::pe::header::{self, Header};
use goblin::pe::options::ParseOptions;
use goblin::pe::section_table::SectionTable;
use goblin::pe::subsystem::{IMAGE_SUBSYSTEM_WINDOWS_CUI, IMAGE_SUBSYSTEM_WINDOWS_GUI};
use goblin::pe::{characteristic, utils};

pub(super) const MAGIC: &[u8; 2] = b"MZ";

/// The layout of a table that has an entry for each DLL.
struct ImportTable {
    entry_bytes: usize,
    /// Where an entry has the address of the DLL's name.
    name_offset: usize,
}

const IMPORTS: ImportTable = ImportTable { entry_bytes: 20, name_offset: 12 };
const DELAYED_IMPORTS: ImportTable = ImportTable { entry_bytes: 32, name_offset: 4 };

struct Image<'a> {
    bytes: &'a [u8],
    sections: Vec<SectionTable>,
    alignment: u32,
}

pub(super) fn read(bytes: &[u8]) -> Result<Binary> {
    let header = Header::parse(bytes)?;
    let coff = header.coff_header;
    let optional = header.optional_header.ok_or_else(|| Error::Malformed("it has no optional header".into()))?;
    let mut offset = header.dos_header.pe_pointer as usize
        + header::SIZEOF_PE_MAGIC
        + header::SIZEOF_COFF_HEADER
        + usize::from(coff.size_of_optional_header);
    let sections = coff.sections(bytes, &mut offset)?;
    let size = bytes.len() as u64;
    for section in &sections {
        check_within(section.pointer_to_raw_data.into(), section.size_of_raw_data.into(), size)?;
    }

    let machine = match coff.machine {
        header::COFF_MACHINE_X86 => Machine::X86,
        header::COFF_MACHINE_X86_64 => Machine::X86_64,
        header::COFF_MACHINE_ARM64 => Machine::Arm64,
        _ => Machine::Other,
    };
    let role = match optional.windows_fields.subsystem {
        _ if characteristic::is_dll(coff.characteristics) => Role::Library,
        IMAGE_SUBSYSTEM_WINDOWS_CUI | IMAGE_SUBSYSTEM_WINDOWS_GUI => Role::Program,
        _ => Role::Other,
    };
    let image = Image { bytes, sections, alignment: optional.windows_fields.file_alignment };
    let directories = optional.data_directories;
    Ok(Binary {
        needs: image.imported_names(directories.get_import_table(), IMPORTS)?,
        late_needs: image.imported_names(directories.get_delay_import_descriptor(), DELAYED_IMPORTS)?,
        ..Binary::new(Target { system: System::Windows, machine }, role)
    })
}

impl Image<'_> {
    /// Returns the names of the DLLs in an import table. goblin does not read delayed imports, so this reads both
    /// tables.
    fn imported_names(&self, directory: Option<&DataDirectory>, table: ImportTable) -> Result<Vec<String>> {
        let mut names = Vec::new();
        let Some(directory) = directory.filter(|directory| directory.virtual_address != 0) else { return Ok(names) };
        for entry in self.rest_from(directory.virtual_address)?.chunks_exact(table.entry_bytes) {
            match entry[table.name_offset..].first_chunk().copied().map_or(0, u32::from_le_bytes) {
                0 => break,
                address => names.push(text_at(self.rest_from(address)?, 0)?),
            }
        }
        Ok(names)
    }

    /// Returns the rest of the file, from what is loaded at `address` on.
    fn rest_from(&self, address: u32) -> Result<&[u8]> {
        let offset = utils::find_offset(address as usize, &self.sections, self.alignment, &ParseOptions::default());
        let rest = offset.and_then(|offset| self.bytes.get(offset..));
        rest.ok_or_else(|| Error::Malformed("its imports lie outside its sections".into()))
    }
}
