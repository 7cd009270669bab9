//! Unpacks an archive into a new folder. Links are made last, once all of them are known to stay inside it, so nothing
//! is ever written through one.

use super::disk;
use crate::files::Proceed;
use crate::system;
use flate2::read::MultiGzDecoder;
use muster_wrapper::listing::{Entry, Listing, parent};
use std::fs;
use std::io::{self, ErrorKind, Read};
use std::path::{self, Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};
use tar::EntryType;

pub(crate) fn unpack(archive: &mut dyn Read, root: &Path, proceed: Proceed<'_>) -> io::Result<()> {
    let root = &path::absolute(root)?;
    let mut tar = tar::Archive::new(MultiGzDecoder::new(archive));
    let mut listing = Listing::default();
    fs::create_dir(root)?;
    for entry in tar.entries()? {
        proceed()?;
        let mut entry = entry?;
        let name = text_of(&entry.path_bytes())?;
        let listed = match entry.header().entry_type() {
            EntryType::XGlobalHeader => continue,
            EntryType::Regular => Entry::File { size: entry.size() },
            EntryType::Directory => Entry::Folder,
            EntryType::Symlink => Entry::Link { target: text_of(&entry.link_name_bytes().unwrap_or_default())? },
            _ => return Err(io::Error::other(format!("{name:?} is not a plain file, a folder or a link"))),
        };
        let name = listing.add(&name, listed.clone()).map_err(io::Error::other)?;
        let path = path_in(root, &name)?;
        let mut write = || {
            fs::create_dir_all(root.join(if listed == Entry::Folder { &name } else { parent(&name) }))?;
            if let Entry::File { size } = listed {
                let modified = UNIX_EPOCH + Duration::from_secs(entry.header().mtime()?.min(u32::MAX.into()));
                let file = disk::write_new(&path, entry.header().mode()?, &mut entry, proceed)?;
                if file.metadata()?.len() != size {
                    return Err(ErrorKind::UnexpectedEof.into());
                }
                file.set_modified(modified)?;
            }
            Ok(())
        };
        write().map_err(|error: io::Error| io::Error::other(format!("{name}: {error}")))?;
    }
    // The checksum comes last.
    io::copy(&mut tar.into_inner(), &mut io::sink())?;
    make_links(&listing, root, proceed)
}

fn text_of(name: &[u8]) -> io::Result<String> {
    String::from_utf8(name.into()).map_err(io::Error::other)
}

/// Fails for a name that Windows would take for a drive, a device or a path of several parts.
fn path_in(root: &Path, name: &str) -> io::Result<PathBuf> {
    let path = root.join(name);
    let is_odd = |part: &str| part.contains(['\\', ':']) || part.ends_with(['.', ' ']);
    if cfg!(windows) && (name.split('/').any(is_odd) || !path::absolute(&path)?.starts_with(root)) {
        return Err(io::Error::other(format!("Windows cannot hold the name {name:?}")));
    }
    Ok(path)
}

fn make_links(listing: &Listing, root: &Path, proceed: Proceed<'_>) -> io::Result<()> {
    listing.check_links().map_err(io::Error::other)?;
    let mut unmade = Vec::new();
    for (name, entry) in listing.iter() {
        if let Entry::Link { target } = entry {
            match system::symlink(Path::new(target), &root.join(name)) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => return Err(error),
                Err(_) => unmade.push(name),
                Ok(()) => {}
            }
        }
    }
    if !unmade.is_empty() {
        // This fails if the copies would never end.
        listing.with_links_copied().map_err(io::Error::other)?;
    }
    unmade.into_iter().try_for_each(|name| duplicate(listing, root, name, &root.join(name), proceed))
}

/// Puts at `path` what `name` leads to, where there are no symbolic links.
fn duplicate(listing: &Listing, root: &Path, name: &str, path: &Path, proceed: Proceed<'_>) -> io::Result<()> {
    proceed()?;
    let target = listing.resolve(name).map_err(io::Error::other)?;
    if listing.get(&target) != Some(&Entry::Folder) {
        let file = root.join(target);
        return fs::hard_link(&file, path).or_else(|_| disk::copy(&file, path, 0, proceed));
    }
    fs::create_dir(path)?;
    listing.children(&target).try_for_each(|(child, _)| {
        duplicate(listing, root, child, &path.join(child.rsplit('/').next().unwrap_or(child)), proceed)
    })
}
