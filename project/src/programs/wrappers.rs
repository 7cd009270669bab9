//! Finds the wrapper for a platform.

use super::formats::Format;
use super::{Wrapper, platforms};
use crate::error::ProjectError::Invalid;
use crate::error::{Result, ensure};
use crate::files::source::{FileSource, NamedFile};
use bytes::Bytes;
use muster_protocol::platforms::STANDARD;
use std::path::Path;

const WRAPPER_NAME: &str = "wrapper";

pub(super) fn wrapper_file(wrapper: &Wrapper, platform: &str) -> Result<Option<NamedFile>> {
    let source = match wrapper {
        Wrapper::None => return Ok(None),
        Wrapper::Muster(wrapper_for) => FileSource::Embedded(find_wrapper(*wrapper_for, platform)?),
        Wrapper::Boinc(path) => {
            check_boinc_wrapper(path, platform)?;
            FileSource::Path(path.clone())
        }
    };
    Ok(Some(NamedFile { name: WRAPPER_NAME.into(), source }))
}

fn check_boinc_wrapper(path: &Path, platform: &str) -> Result<()> {
    let Format::Compiled(parts) = Format::of_path(path, WRAPPER_NAME)? else { return Ok(()) };
    ensure!(
        platforms::part_for(&parts, platform).is_some(),
        Invalid,
        "{} is built for {}; give --wrapper BOINC's wrapper for {platform}",
        path.display(),
        platforms::targets_text(&parts)
    );
    Ok(())
}

/// Returns muster's wrapper for the platform.
fn find_wrapper(wrapper_for: fn(&str) -> Option<Bytes>, platform: &str) -> Result<Bytes> {
    wrapper_for(platform).ok_or_else(|| {
        let others: Vec<_> = STANDARD.iter().map(|(name, _)| *name).filter(|name| wrapper_for(name).is_some()).collect();
        Invalid(format!(
            "muster has no wrapper for {platform}, only for {}; build the program for one of those, get BOINC's \
             wrapper for {platform} and add --wrapper EXE, or leave out --wrap and give a program that uses the BOINC API",
            others.join(", ")
        ))
    })
}
