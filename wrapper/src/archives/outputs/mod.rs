//! Packs each output that is a folder or a pattern into a gzipped tar file, which depends only on the files' names and
//! contents.

mod given;
mod search;

use crate::files::Proceed;
use crate::system;
use flate2::Compression;
use flate2::write::GzEncoder;
use given::GivenFiles;
use muster_wrapper::WrapperConfig;
use muster_wrapper::listing::{Entry, FIXED_MTIME, Listing, join};
use muster_wrapper::output::{OutputRule, OversizedOutput};
use muster_wrapper::output_names::{
    FAILURE_PREFIX, MAX_PACKED_ENTRIES, OutputNames, archive_name, archive_root, check_packed_path, is_pattern,
};
use search::path_of;
use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::path::PathBuf;
use tar::{Builder, EntryType, Header};

const BUFFER_BYTES: usize = 256 << 10;
const MAX_NOTES: usize = 10;

/// Notes the files that the program is about to find, if an output is a pattern.
pub(crate) fn note_given_files(config: &WrapperConfig, proceed: Proceed<'_>) -> io::Result<()> {
    if !config.outputs.iter().any(|output| is_pattern(&output.name)) {
        return Ok(());
    }
    GivenFiles::record(&config.outputs, &names_of(config)?, proceed)
}

/// Leaves each packed output in the working folder under its `archive_name`, unless its folder is missing or its pattern
/// matches nothing. Call this once the program has succeeded. An error is a whole line for stderr, and fails the task.
/// If its kind is `FileTooLarge`, that line is an [`OversizedOutput`].
pub(crate) fn pack_outputs(config: &WrapperConfig, proceed: Proceed<'_>) -> io::Result<()> {
    let names = names_of(config)?;
    for (position, OutputRule { name, max_size, packed, .. }) in config.outputs.iter().enumerate() {
        let failure = |error: io::Error| io::Error::other(format!("{FAILURE_PREFIX}{name}: {error}"));
        if !packed {
            check_is_no_folder(name).map_err(failure)?;
        } else if let Some(listing) = list(name, &names, position, proceed).map_err(failure)? {
            let size = listing.content_size();
            if size > *max_size {
                let oversized = OversizedOutput { name: name.clone(), size, max_size: *max_size };
                return Err(io::Error::new(ErrorKind::FileTooLarge, oversized.to_string()));
            }
            pack(&listing, archive_root(name), position, proceed).map_err(failure)?;
        }
    }
    Ok(())
}

/// Returns the file that holds the output at `position` once the outputs are packed, and its size. A file that cannot be
/// read counts as missing.
pub(crate) fn find_output(config: &WrapperConfig, position: usize) -> Option<(PathBuf, u64)> {
    let rule = &config.outputs[position];
    let path = if rule.packed { path_of(&archive_name(position)) } else { path_of(&rule.name) };
    let size = path.metadata().ok().filter(|metadata| metadata.is_file())?.len();
    File::open(&path).ok().map(|_| (path, size))
}

/// Writes the size of the first plain output that is too large to stderr, and returns its position.
pub(crate) fn report_oversized_output(config: &WrapperConfig) -> Option<usize> {
    config.outputs.iter().enumerate().filter(|(_, rule)| !rule.packed).find_map(|(position, rule)| {
        let (_, size) = find_output(config, position).filter(|&(_, size)| size > rule.max_size)?;
        eprintln!("\n{}", OversizedOutput { name: rule.name.clone(), size, max_size: rule.max_size });
        Some(position)
    })
}

fn names_of(config: &WrapperConfig) -> io::Result<OutputNames> {
    OutputNames::parse(config.outputs.iter().map(|output| output.name.as_str())).map_err(io::Error::other)
}

fn check_is_no_folder(name: &str) -> io::Result<()> {
    match path_of(name).is_dir() {
        true => Err(io::Error::other(format!("it is a folder; name the output {name}/, with a slash"))),
        false => Ok(()),
    }
}

fn pack(listing: &Listing, root: &str, position: usize, proceed: Proceed<'_>) -> io::Result<()> {
    system::make_folder_writable(&path_of(""), &path_of("").metadata()?);
    let gzip = GzEncoder::new(File::create(path_of(&archive_name(position)))?, Compression::default());
    let mut tar = Builder::new(BufWriter::with_capacity(BUFFER_BYTES, gzip));
    for (path, entry) in listing.iter() {
        append(&mut tar, root, path, entry, proceed).map_err(|error| io::Error::other(format!("{path}: {error}")))?;
    }
    tar.into_inner()?.into_inner()?.finish().map(drop)
}

/// Lists what the archive is to hold. Returns `None` if the program did not write the output.
fn list(name: &str, names: &OutputNames, position: usize, proceed: Proceed<'_>) -> io::Result<Option<Listing>> {
    let root = archive_root(name);
    match path_of(root).metadata() {
        Ok(metadata) if metadata.is_dir() => {}
        Ok(_) => return Err(io::Error::other(format!("it is a file; name the output {root}, without a slash"))),
        Err(_) => return Ok(None),
    }
    let mut found = search::find(names, position, root, proceed)?;
    for (path, reason) in found.left_out.iter().take(MAX_NOTES) {
        eprintln!("wrapper: {path:?} is left out of {name}, because {reason}");
    }
    if is_pattern(name) {
        let given = GivenFiles::read()?;
        found.entries.retain(|(path, metadata)| metadata.is_file() && !given.has_unchanged(path, metadata));
        if found.entries.is_empty() {
            return Ok(None);
        }
    }
    let mut listing = Listing::default();
    for (path, metadata) in &found.entries {
        let path = path[root.len()..].trim_start_matches('/');
        let entry = if metadata.is_dir() { Entry::Folder } else { Entry::File { size: metadata.len() } };
        check_packed_path(path).and_then(|()| listing.add(path, entry)).map_err(io::Error::other)?;
    }
    match listing.len() {
        ..=MAX_PACKED_ENTRIES => Ok(Some(listing)),
        count => Err(io::Error::other(format!(
            "it has {count} files and folders, but the limit is {MAX_PACKED_ENTRIES}; join small files into larger ones"
        ))),
    }
}

/// Every file gets the same mode, because a host with Windows has no other to give.
fn append(
    tar: &mut Builder<impl Write>,
    root: &str,
    path: &str,
    entry: &Entry,
    proceed: Proceed<'_>,
) -> io::Result<()> {
    let mut header = Header::new_gnu();
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(FIXED_MTIME);
    let &Entry::File { size } = entry else {
        header.set_entry_type(EntryType::Directory);
        header.set_mode(0o755);
        header.set_size(0);
        return tar.append_data(&mut header, path, io::empty());
    };
    header.set_entry_type(EntryType::Regular);
    header.set_mode(0o644);
    header.set_size(size);
    let mut content = SteppedFile { file: File::open(path_of(&join(root, path)))?, proceed }.take(size);
    tar.append_data(&mut header, path, &mut content)?;
    if content.limit() == 0 { Ok(()) } else { Err(ErrorKind::UnexpectedEof.into()) }
}

/// A file between whose reads the task can be suspended or stopped.
struct SteppedFile<'a> {
    file: File,
    proceed: Proceed<'a>,
}

impl Read for SteppedFile<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (self.proceed)()?;
        self.file.read(buffer)
    }
}
