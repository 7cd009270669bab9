//! Hides the project's locations in the workers' stored failures, which submitters may read.

use crate::Project;

impl Project {
    /// Strips the locations of the file store and the project folder from the paths in `text`.
    pub fn without_private_paths(&self, text: &str) -> String {
        let bucket = self.files.location.folder().is_none().then(|| self.files.location.to_string());
        let folders = self.files.location.folder().into_iter().chain([self.folder.as_path()]);
        let folders = folders.flat_map(std::path::absolute).map(|folder| folder.display().to_string());
        let paths = folders.chain(bucket).map(|path| format!("{}/", path.trim_end_matches('/')));
        paths.filter(|path| path != "/").fold(text.to_owned(), |text, path| text.replace(&path, ""))
    }
}
