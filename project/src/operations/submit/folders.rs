//! The rules for inputs that are folders, which travel as archives.

use super::Submission;
use crate::error::{Result, ensure};
use crate::files::source::{FileSource, NamedFile};
use muster_model::App;
use std::collections::hash_map::{Entry, HashMap};

impl Submission {
    /// Packs each input that is a folder of this computer. It blocks.
    pub fn pack_folders(&mut self) -> Result<()> {
        // Many rows of a table may name the same folder, which is packed once.
        let mut packed = HashMap::<_, NamedFile>::new();
        for file in self.files_mut().filter(|file| matches!(&file.source, FileSource::Path(path) if path.is_dir())) {
            match packed.entry((file.name.clone(), file.source.key())) {
                Entry::Occupied(earlier) => file.clone_from(earlier.get()),
                Entry::Vacant(entry) => {
                    file.pack_if_folder()?;
                    entry.insert(file.clone());
                }
            }
        }
        Ok(())
    }

    /// Returns whether any input is a folder. Fails if the app has versions for the jobs, and none can unpack one.
    /// `passed` names the folders that come from other batches.
    pub(super) fn check_folders(&self, app: &App, passed: &[String]) -> Result<bool> {
        let Some(folder) = self.files().find(|file| file.source.is_folder()).map(|file| &file.name).or(passed.first())
        else {
            return Ok(false);
        };
        let mut usable = self.versions_sent(app).peekable();
        ensure!(
            usable.peek().is_none() || usable.any(|version| version.package.unpacks_folders()),
            Invalid,
            "the input {} is a folder, which only muster's current wrapper can unpack, and {} has no version with it \
             for these tasks; have one added with `muster version add --wrap`, or name the files one by one",
            folder,
            app.name
        );
        Ok(true)
    }

    /// Returns the names that the wrapper's command line holds beside the arguments, for the job that has the longest.
    pub(super) fn names_for_wrapper(&self, app: &App) -> Vec<String> {
        let is_folder = |file: &&NamedFile| file.source.is_folder();
        let own =
            self.own_file_lists().filter_map(|files| files.iter().filter(is_folder).max_by_key(|file| file.name.len()));
        let folders = self.inputs.iter().filter(is_folder).chain(own).map(|file| &file.name).chain(self.passed_names());
        let names_outputs = app.live_versions().any(|version| version.package.unpacks_folders());
        // Each output's name follows its size limit and two flags.
        let outputs = self.output_names().filter(|_| names_outputs).map(|name| format!("{}/op/{name}", u64::MAX));
        folders.cloned().chain(outputs).collect()
    }
}
