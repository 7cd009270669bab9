//! Stores a version's files under their physical names. A physical name must always refer to the same content.

use super::version::VersionDraft;
use crate::Project;
use crate::error::ProjectError::Conflict;
use crate::error::{Context, Result, ensure};
use crate::operations::FileSource;
use crate::operations::staging::compress;
use crate::operations::versions::record_versions;
use muster_model::{App, Version};
use muster_protocol::boinc_properties::GzippedCopy;
use muster_protocol::files::{Download, Package};
use std::collections::HashMap;

/// Maps each physical name that any version uses to its MD5.
pub(super) struct PhysicalNames(HashMap<String, String>);

impl PhysicalNames {
    pub(super) fn of(apps: &[App]) -> PhysicalNames {
        let mut names = PhysicalNames(HashMap::new());
        for version in apps.iter().flat_map(|app| app.versions.iter()) {
            names.record(version);
        }
        names
    }

    pub(super) fn record(&mut self, version: &Version) {
        let known = physical_files(version).filter(|(_, file)| !file.md5.is_empty());
        self.0.extend(known.map(|(name, file)| (name.into(), file.md5.clone())));
    }

    pub(super) async fn check(&self, project: &Project, version: &Version) -> Result<()> {
        let names: Vec<_> = physical_files(version).map(|(name, _)| name).collect();
        let staged = project.database.read().await?.named_downloads(&names).await?;
        for (name, file) in physical_files(version) {
            let mut known_md5s = self.0.get(name).into_iter().chain(staged.get(name).map(|download| &download.md5));
            ensure!(
                known_md5s.all(|md5| *md5 == file.md5),
                Conflict,
                "the project has another file called {name}, and hosts assume that a name's content never changes; rename this one"
            );
        }
        Ok(())
    }
}

fn physical_files(version: &Version) -> impl Iterator<Item = (&str, &Download)> {
    version.package.files().filter_map(|signed| Some((signed.file.physical.as_ref()?.name.as_str(), &signed.file)))
}

pub(super) async fn publish(project: &Project, app: &App, draft: &VersionDraft) -> Result<Version> {
    let mut package = Package::clone(&draft.version.package);
    let mut stored = Vec::new();
    let mut scratch = Vec::new();
    for (signed, (source, gzip)) in [&mut package.program].into_iter().chain(&mut package.extras).zip(&draft.sources) {
        let file = &mut signed.file;
        project.files.publish_hashed(file, source).await?;
        stored.push((file.clone(), source.clone()));
        if *gzip && let Some(physical) = file.physical.as_mut() {
            let compressed = compress(project, source.open_stream().await?)
                .await
                .with_context(|| format!("cannot compress {}", physical.name))?;
            let source = FileSource::Path(compressed.path().into());
            let copy = project.files.publish(&physical.name, &source).await?;
            physical.gzipped = Some(GzippedCopy { size: copy.size, sha256: copy.sha256.clone() });
            stored.push((copy, source));
            scratch.push(compressed);
        }
    }
    let version = Version { package: package.into(), ..draft.version.clone() };
    let stored = stored.iter().map(|(file, source)| (file, source)).collect();
    let id =
        record_versions(project, app.id, std::slice::from_ref(&version), stored).await?.and_then(|mut ids| ids.pop());
    Ok(Version { id: id.ok_or_else(|| Conflict("the version was added meanwhile".into()))?, ..version })
}
