//! Reads a submitter's form that has files. The files go into the file store, and the form's fields then name them, so
//! a form that is shown again can keep its files without their being sent again.

use super::request::{Fields, WebRequest};
use super::response::{PageResult, refusal};
use crate::http::posted_form::PostedForm;
use muster_project::error::{Result, ensure};
use muster_project::operations::{Incoming, Spool};
use muster_protocol::files::is_sha256;
use muster_protocol::text::replace_nul;
use std::collections::BTreeMap;
use std::fmt;

const MAX_FILES: usize = 10_000;
/// The limit on all that is not a file's content. It has room for the names and digests of `MAX_FILES` files.
const MAX_TEXT_BYTES: usize = 4 << 20;
/// What each field counts for, beyond its name and value.
const BYTES_PER_FIELD: usize = 64;

/// The files of one field: the SHA-256 of each, by name. As a field's value, they are `SHA256/NAME/SHA256/NAME`.
pub(super) struct UploadedFiles(pub(super) BTreeMap<String, String>);

impl UploadedFiles {
    /// Of two files with one name, the later is taken. A form has its kept files before the newly chosen ones.
    pub(super) fn of(form: &Fields, field: &str) -> UploadedFiles {
        UploadedFiles::parse(form.all(field))
    }

    /// For a field of one file, in which a new file replaces the kept one.
    pub(super) fn last_of(form: &Fields, field: &str) -> UploadedFiles {
        UploadedFiles::parse(form.all(field).filter(|value| !value.is_empty()).last().into_iter())
    }

    fn parse<'a>(values: impl Iterator<Item = &'a str>) -> UploadedFiles {
        let mut files = BTreeMap::new();
        for mut parts in values.map(|value| value.split('/')) {
            while let (Some(sha256), Some(name)) = (parts.next().filter(|part| is_sha256(part)), parts.next()) {
                files.insert(name.into(), sha256.into());
            }
        }
        UploadedFiles(files)
    }
}

impl fmt::Display for UploadedFiles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.0.iter().map(|(name, sha256)| format!("{sha256}/{name}"))).join("/"))
    }
}

pub(super) struct UploadForm {
    posted: PostedForm,
    texts: Vec<(String, String)>,
    text_bytes: usize,
}

impl UploadForm {
    pub(super) fn new(posted: PostedForm) -> UploadForm {
        UploadForm { posted, texts: Vec::new(), text_bytes: 0 }
    }

    /// Reads the fields that come before the first file, which include the CSRF token.
    pub(super) async fn read_start(&mut self) -> PageResult<Fields> {
        self.read_until_file().await.map_err(refusal)?;
        Ok(self.texts.iter().cloned().collect())
    }

    /// Reads the rest into the request's form. If a file is refused, none is stored, but the form has all that was
    /// typed.
    pub(super) async fn read_rest(&mut self, web: &mut WebRequest) -> PageResult<()> {
        let mut spool = Spool::new(web.project(), web.submitter()?).await?;
        let stored = match self.receive_files(&mut spool).await {
            Ok(files) => spool.store().await.map(|()| files),
            Err(error) => {
                drop(spool);
                // The first error is the one to report.
                let _ = self.skip_files().await;
                Err(error)
            }
        };
        let files = stored.as_deref().unwrap_or_default();
        web.form = self.texts.iter().chain(files).cloned().collect();
        stored.map(drop).map_err(|error| refusal(error.context("the newly chosen files were not kept")))
    }

    /// Discards what has not been read, because a browser that is still sending would not show the response.
    pub(super) async fn drain(self) {
        self.posted.drain().await;
    }

    async fn receive_files(&mut self, spool: &mut Spool<'_>) -> Result<Vec<(String, String)>> {
        let mut files = Vec::new();
        while let Some(path) = self.posted.file_name() {
            ensure!(files.len() < MAX_FILES, Invalid, "a form takes at most {MAX_FILES} files; submit them in parts");
            let name = replace_nul(path.rsplit('/').next().unwrap_or_default());
            let field = self.posted.part_name().to_owned();
            self.count(field.len() + name.len())?;
            let sha256 = spool.receive(&name, &mut self.posted).await?.sha256;
            files.push((field, format!("{sha256}/{name}")));
            self.read_until_file().await?;
        }
        Ok(files)
    }

    async fn skip_files(&mut self) -> Result<()> {
        while self.posted.file_name().is_some() {
            while self.posted.next_chunk().await?.is_some() {}
            self.read_until_file().await?;
        }
        Ok(())
    }

    /// Reads fields of text until a file begins or the form ends.
    async fn read_until_file(&mut self) -> Result<()> {
        while self.posted.next_part().await? && self.posted.file_name().is_none_or(str::is_empty) {
            let name = self.posted.part_name().to_owned();
            self.count(BYTES_PER_FIELD + name.len())?;
            let mut value = Vec::new();
            while let Some(chunk) = self.posted.next_chunk().await? {
                self.count(chunk.len())?;
                value.extend_from_slice(&chunk);
            }
            self.texts.push((name, replace_nul(&String::from_utf8_lossy(&value))));
        }
        Ok(())
    }

    fn count(&mut self, bytes: usize) -> Result<()> {
        self.text_bytes += bytes;
        ensure!(self.text_bytes <= MAX_TEXT_BYTES, Invalid, "the form's text is over 4 MiB; put long lists in a table");
        Ok(())
    }
}
