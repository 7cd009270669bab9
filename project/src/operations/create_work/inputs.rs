//! Pairs a job's inputs with the files of its template.

use super::input_resolver::{InputResolver, RequiredInput};
use super::{JobInput, JobRequest};
use crate::error::ProjectError::Invalid;
use crate::error::{Result, ensure};
use muster_config::templates::{InputFile, check_input_url, is_md5};
use muster_protocol::MasterUrl;
use muster_protocol::boinc_properties::{GzippedCopy, PhysicalFile};
use muster_protocol::client_paths::{check_new_open_name, check_new_physical_name};
use muster_protocol::files::Download;

enum InputOrigin<'a> {
    /// A physical name. The file is staged, unless the template gives remote URLs for it.
    Named(&'a str),
    Remote {
        url: &'a str,
        size: u64,
        md5: &'a str,
    },
}

fn pair_with_template(job: &JobRequest) -> impl Iterator<Item = (&InputFile, InputOrigin<'_>)> {
    let mut given = job.inputs.iter();
    job.input_template.files.iter().map_while(move |file| match &file.physical_name {
        Some(name) => Some((file, InputOrigin::Named(name))),
        None => match given.next()? {
            JobInput::Staged(name) => Some((file, InputOrigin::Named(name))),
            JobInput::Remote { url, size, md5 } => Some((file, InputOrigin::Remote { url, size: *size, md5 })),
        },
    })
}

pub(super) fn check(job: &JobRequest, master_url: &MasterUrl) -> Result<()> {
    let wanted = job.input_template.inputs_wanted();
    let given = job.inputs.len();
    ensure!(
        wanted == given,
        Invalid,
        "the input template takes {wanted} input files, not {given}; give exactly that many"
    );
    let input_names = job.input_template.files.iter().filter_map(|file| file.open_name.as_deref());
    let output_names = job.output_template.files.iter().map(|file| file.open_name.as_str());
    input_names
        .chain(output_names)
        .try_for_each(check_new_open_name)
        .map_err(|reason| Invalid(format!("in a template, {reason}")))?;
    pair_with_template(job).try_for_each(|(_, origin)| match origin {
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
pub(super) fn staged(job: &JobRequest) -> impl Iterator<Item = RequiredInput<'_>> {
    pair_with_template(job).filter_map(|(file, origin)| match origin {
        InputOrigin::Named(name) if file.remote.is_none() => {
            Some(RequiredInput { name, gzip: file.gzip, permanent: file.no_delete || file.physical_name.is_some() })
        }
        _ => None,
    })
}

pub(super) fn describe(job: &JobRequest, resolver: &InputResolver) -> Result<Vec<Download>> {
    let describe = |(file, origin): (&InputFile, InputOrigin<'_>)| {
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
    pair_with_template(job).map(describe).collect()
}
