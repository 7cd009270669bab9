//! Finds the files of an output that is a folder or a pattern. Links are followed, because an archive of outputs has none.

use crate::files::Proceed;
use crate::init_data::INIT_DATA_FILE;
use crate::slot::{WORKING_FOLDER, WRAPPER_FOLDER};
use muster_wrapper::listing::join;
use muster_wrapper::output_names::OutputNames;
use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub(super) struct Found {
    /// The files and folders, by their paths in the task's folder.
    pub(super) entries: Vec<(String, Metadata)>,
    /// The paths that belong to the output but cannot be returned, each with the reason.
    pub(super) left_out: Vec<(String, &'static str)>,
}

struct Search<'a> {
    names: &'a OutputNames,
    position: usize,
    proceed: Proceed<'a>,
    /// The real path of the folder that holds the task's folder and its temporary files.
    boundary: PathBuf,
    /// The real paths of the folders that are being read.
    open_folders: Vec<PathBuf>,
    found: Found,
}

/// Finds what belongs to the output at `position`, in the folder `root` of the task's folder.
pub(super) fn find(names: &OutputNames, position: usize, root: &str, proceed: Proceed<'_>) -> io::Result<Found> {
    let boundary = Path::new(WRAPPER_FOLDER).canonicalize()?;
    let open_folders = vec![path_of(root).canonicalize()?];
    let mut search = Search { names, position, proceed, boundary, open_folders, found: Found::default() };
    search.read_folder(root)?;
    Ok(search.found)
}

pub(super) fn path_of(name: &str) -> PathBuf {
    Path::new(WORKING_FOLDER).join(name)
}

impl Search<'_> {
    fn read_folder(&mut self, folder: &str) -> io::Result<()> {
        let unreadable = |error| io::Error::other(format!("{folder}: {error}"));
        for entry in fs::read_dir(path_of(folder)).map_err(unreadable)? {
            (self.proceed)()?;
            let entry = entry?;
            let name = join(folder, &entry.file_name().to_string_lossy());
            if folder.is_empty() && (name.starts_with("boinc_") || name == INIT_DATA_FILE) {
                continue;
            }
            let metadata = entry.path().metadata();
            let is_folder = metadata.as_ref().is_ok_and(Metadata::is_dir);
            let is_owned = self.names.owns(self.position, &name, is_folder);
            if !(is_owned || is_folder && self.names.may_own_below(self.position, &name)) {
                continue;
            }
            if entry.file_name().to_str().is_none() {
                return Err(io::Error::other(format!("the name {name:?} is not UTF-8; rename it")));
            }
            match metadata {
                Ok(metadata) if is_folder => self.enter(name, is_owned.then_some(metadata))?,
                Ok(metadata) if metadata.is_file() => self.found.entries.push((name, metadata)),
                Ok(_) => self.found.left_out.push((name, "it is not a plain file")),
                Err(_) if entry.file_type()?.is_symlink() => self.found.left_out.push((name, "it leads to nothing")),
                Err(error) => return Err(io::Error::other(format!("{name}: {error}"))),
            }
        }
        Ok(())
    }

    /// `owned` has the folder's metadata if the folder itself belongs to the output.
    fn enter(&mut self, name: String, owned: Option<Metadata>) -> io::Result<()> {
        let real = path_of(&name).canonicalize()?;
        if !real.starts_with(&self.boundary) || self.open_folders.iter().any(|open| open.starts_with(&real)) {
            self.found.left_out.push((name, "it leads out of the task's folder, or to a folder that holds it"));
            return Ok(());
        }
        self.open_folders.push(real);
        self.read_folder(&name)?;
        self.open_folders.pop();
        self.found.entries.extend(owned.map(|metadata| (name, metadata)));
        Ok(())
    }
}
