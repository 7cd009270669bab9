//! Pairs a job's inputs with the files of its template.

use super::input_resolver::{InputResolver, RequiredInput};
use crate::error::ProjectError::Invalid;
use crate::error::{Result, ensure};
use muster_config::templates::{InputFile, InputTemplate, OutputTemplate, check_input_url, is_md5};
use muster_protocol::MasterUrl;
use muster_protocol::boinc_properties::{GzippedCopy, PhysicalFile};
use muster_protocol::client_paths::{check_new_open_name, check_new_physical_name};
use muster_protocol::files::Download;

#[derive(Clone, Debug)]
pub enum JobInput {
    /// A staged file, given by its physical name.
    Staged(String),
    Remote {
        url: String,
        size: u64,
        md5: String,
    },
}

/// An input template, with one given input for each of its files that has no physical name.
#[derive(Clone, Copy)]
pub(in crate::operations) struct TemplateInputs<'a> {
    pub(in crate::operations) template: &'a InputTemplate,
    pub(in crate::operations) given: &'a [JobInput],
}

enum InputOrigin<'a> {
    /// A physical name. The file is staged, unless the template gives remote URLs for it.
    Named(&'a str),
    Remote {
        url: &'a str,
        size: u64,
        md5: &'a str,
    },
}

impl<'a> TemplateInputs<'a> {
    fn pairs(self) -> impl Iterator<Item = (&'a InputFile, InputOrigin<'a>)> {
        let mut given = self.given.iter();
        self.template.files.iter().map_while(move |file| match &file.physical_name {
            Some(name) => Some((file, InputOrigin::Named(name))),
            None => match given.next()? {
                JobInput::Staged(name) => Some((file, InputOrigin::Named(name))),
                JobInput::Remote { url, size, md5 } => Some((file, InputOrigin::Remote { url, size: *size, md5 })),
            },
        })
    }

    /// Checks the inputs, and the names under which both templates' files are opened.
    pub(in crate::operations) fn check(self, output_template: &OutputTemplate, master_url: &MasterUrl) -> Result<()> {
        let wanted = self.template.inputs_wanted();
        let given = self.given.len();
        ensure!(
            wanted == given,
            Invalid,
            "the input template takes {wanted} input files, not {given}; give exactly that many"
        );
        let input_names = self.template.files.iter().filter_map(|file| file.open_name.as_deref());
        let output_names = output_template.files.iter().map(|file| file.open_name.as_str());
        input_names
            .chain(output_names)
            .try_for_each(check_new_open_name)
            .map_err(|reason| Invalid(format!("in a template, {reason}")))?;
        self.pairs().try_for_each(|(_, origin)| match origin {
            InputOrigin::Named(name) if name.contains('/') => Err(Invalid(format!(
                "{name:?} is a path; stage the file with `muster stage-file`, then give its name alone"
            ))),
            InputOrigin::Named(name) => check_new_physical_name(master_url, name).map_err(Invalid),
            InputOrigin::Remote { md5, .. } if !is_md5(md5) => {
                Err(Invalid(format!("{md5:?} is not an MD5; write 32 hexadecimal digits")))
            }
            InputOrigin::Remote { url, .. } => check_input_url(url).map_err(Invalid),
        })
    }

    /// Returns the job's inputs that must be staged in the project.
    pub(in crate::operations) fn staged(self) -> impl Iterator<Item = RequiredInput<'a>> {
        self.pairs().filter_map(|(file, origin)| match origin {
            InputOrigin::Named(name) if file.remote.is_none() => {
                Some(RequiredInput { name, gzip: file.gzip, permanent: file.no_delete || file.physical_name.is_some() })
            }
            _ => None,
        })
    }

    /// Returns what a client is told to download for each input.
    pub(in crate::operations) fn downloads(self, resolver: &InputResolver) -> Result<Vec<Download>> {
        let download = |(file, origin): (&InputFile, InputOrigin<'_>)| {
            let remote_file =
                |name: String, size, md5: &str| Download { name, size, md5: md5.to_lowercase(), ..Download::default() };
            let (content, urls, gzipped) = match (origin, &file.remote) {
                (InputOrigin::Remote { url, size, md5 }, _) => {
                    (remote_file(format!("jf_{}", md5.to_lowercase()), size, md5), vec![url.into()], None)
                }
                (InputOrigin::Named(name), Some(remote)) => {
                    let urls = remote.folders.iter().map(|folder| format!("{folder}{name}")).collect();
                    let gzipped = remote.gzipped_size.map(|size| GzippedCopy { size, sha256: String::new() });
                    (remote_file(name.into(), remote.size, &remote.md5), urls, gzipped)
                }
                (InputOrigin::Named(name), None) => {
                    let content = resolver.file(name)?;
                    (content.clone(), Vec::new(), resolver.gzipped(content))
                }
            };
            let physical = PhysicalFile {
                name: content.name.clone(),
                urls,
                gzipped: gzipped.filter(|_| file.gzip),
                linked: !file.copy,
                sticky: file.sticky,
                executable: file.executable,
            };
            let name = file.open_name.as_ref().unwrap_or(&content.name).clone();
            Ok(Download { name, physical: Some(physical.into()), ..content })
        };
        self.pairs().map(download).collect()
    }
}
