//! The rules for inputs that are folders, which travel as archives.

use super::Submission;
use crate::error::{Result, ensure};
use crate::files::source::NamedFile;
use muster_model::App;

impl Submission {
    /// Packs each input that is a folder of this computer. It blocks.
    pub fn pack_folders(&mut self) -> Result<()> {
        self.inputs.iter_mut().chain(&mut self.each).try_for_each(NamedFile::pack_if_folder)
    }

    /// Returns whether any input is a folder. Fails if the app has versions for the jobs, and none can unpack one.
    pub(super) fn check_folders(&self, app: &App) -> Result<bool> {
        let Some(folder) = self.inputs.iter().chain(&self.each).find(|file| file.source.is_folder()) else {
            return Ok(false);
        };
        let mut usable = self.versions_sent(app).peekable();
        ensure!(
            usable.peek().is_none() || usable.any(|version| version.package.unpacks_folders()),
            Invalid,
            "the input {} is a folder, which only muster's current wrapper can unpack, and {} has no version with it \
             for these tasks; have one added with `muster version add --wrap`, or name the files one by one",
            folder.name,
            app.name
        );
        Ok(true)
    }

    /// Returns the names that the wrapper's command line holds beside the arguments, for the job that has the longest.
    pub(super) fn names_for_wrapper(&self, app: &App) -> Vec<String> {
        let is_folder = |file: &&NamedFile| file.source.is_folder();
        let own = self.each.iter().filter(is_folder).max_by_key(|file| file.name.len());
        let folders = self.inputs.iter().filter(is_folder).chain(own).map(|file| &file.name);
        let names_outputs = app.live_versions().any(|version| version.package.unpacks_folders());
        // Each output's name follows its size limit and two flags.
        let outputs = self.output_names().filter(|_| names_outputs).map(|name| format!("{}/op/{name}", u64::MAX));
        folders.cloned().chain(outputs).collect()
    }
}
