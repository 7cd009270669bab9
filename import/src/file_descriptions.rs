//! Reads the files of a version, job or instance from the XML in its BOINC row.

use muster_protocol::boinc_properties::{GzippedCopy, PhysicalFile};
use muster_protocol::files::{Download, OutputSpec};
use muster_protocol::xml::XmlElement;
use std::collections::HashMap;

/// A file's `<file_info>`, and the `<file_ref>` that refers to it.
#[derive(Clone, Copy)]
pub(super) struct FileDescription<'a> {
    pub(super) info: XmlElement<'a>,
    pub(super) reference: XmlElement<'a>,
}

/// Returns the files in the order in which the element `parent_name` refers to them. Returns `None` if that element is
/// missing or refers to a file that is not described.
pub(super) fn file_descriptions<'a>(root: XmlElement<'a>, parent_name: &str) -> Option<Vec<FileDescription<'a>>> {
    let infos = root.descendants().filter(|element| ["file_info", "file"].contains(&element.name()));
    let infos: HashMap<_, _> = infos.map(|info| (info.string("name"), info)).collect();
    let references = root.descendants().find(|element| element.name() == parent_name)?.all("file_ref");
    references
        .map(|reference| Some(FileDescription { info: *infos.get(&reference.string("file_name"))?, reference }))
        .collect()
}

/// The downloads that have already been stored, by name, and the project's download URL.
pub(super) struct StoredDownloads<'a> {
    pub(super) files: HashMap<String, Download>,
    pub(super) download_url: &'a str,
}

impl StoredDownloads<'_> {
    fn is_project_url(&self, url: &str) -> bool {
        let without_scheme = |url| str::split_once(url, "://").map_or(url, |(_, rest)| rest);
        without_scheme(url).starts_with(without_scheme(self.download_url))
    }

    /// Whether the project should serve the file but has not stored it.
    pub(super) fn is_missing(&self, file: &Download) -> bool {
        !file.is_stored()
            && file.physical.iter().flat_map(|physical| &physical.urls).all(|url| self.is_project_url(url))
    }
}

impl FileDescription<'_> {
    pub(super) fn name(self) -> String {
        self.info.string("name")
    }

    /// Returns the names under which the file and its compressed copy may be stored.
    pub(super) fn stored_names(self) -> [String; 2] {
        [self.name(), self.name() + ".gz"]
    }

    pub(super) fn signature(self, element: &str) -> String {
        self.info.child(element).map(|child| format!("{}\n", child.raw().trim())).unwrap_or_default()
    }

    fn open_name(self) -> String {
        Some(self.reference.string("open_name")).filter(|name| !name.is_empty()).unwrap_or_else(|| self.name())
    }

    pub(super) fn download(self, downloads: &StoredDownloads<'_>) -> Download {
        let info = self.info;
        let [name, gzipped_name] = self.stored_names();
        let size = info.size("nbytes");
        let md5 = info.string("md5_cksum").to_lowercase();
        let is_same = |file: &&Download| (md5.is_empty() || file.md5 == md5) && (size == 0 || file.size == size);
        let stored = downloads.files.get(&name).filter(is_same);
        let urls = info.children().filter(|child| ["url", "download_url"].contains(&child.name()));
        let mut urls: Vec<String> = urls.map(|url| url.text().into()).collect();
        // A file that has mirrors keeps its URLs.
        if stored.is_some() && urls.iter().all(|url| downloads.is_project_url(url)) {
            urls.clear();
        }
        let gzipped = match downloads.files.get(&gzipped_name) {
            _ if info.child("gzipped_url").is_none() => None,
            Some(copy) => Some(GzippedCopy { size: copy.size, sha256: copy.sha256.clone() }),
            None => {
                (!urls.is_empty()).then(|| GzippedCopy { size: info.size("gzipped_nbytes"), sha256: String::new() })
            }
        };
        let linked = !self.reference.flag("copy_file");
        let sticky = info.flag("sticky");
        let executable = info.flag("executable");
        let physical = Some(PhysicalFile { name, urls, gzipped, linked, sticky, executable }.into());
        let content = stored.cloned().unwrap_or(Download { size, md5, ..Download::default() });
        Download { name: self.open_name(), physical, ..content }
    }

    pub(super) fn output(self, result_name: &str) -> OutputSpec {
        let name = self.name();
        let is_digit = |c: char| c.is_ascii_digit();
        // The instance's name is followed by a random part, except in old projects, and then by the output's number.
        let rest = name.strip_prefix(result_name).unwrap_or_default();
        let rest = rest.strip_prefix("_r").map_or(rest, |random| random.trim_start_matches(is_digit));
        OutputSpec {
            name: self.open_name(),
            max_size: self.info.size("max_nbytes"),
            optional: self.reference.flag("optional"),
            uncompared: self.reference.flag("no_validate"),
            linked: !self.reference.flag("copy_file"),
            gzip_when_done: self.info.flag("gzip_when_done"),
            suffix: rest.strip_prefix('_').unwrap_or_default().trim_start_matches(is_digit).into(),
            packed: false,
        }
    }
}
