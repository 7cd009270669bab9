//! Builds a conda environment for a volunteer's platform, on any machine, and packs it for muster's wrapper.
//!
//! micromamba chooses and downloads the packages, and uv the wheels. muster lays the files out itself, with the
//! placeholders for the environment's path still in them. The wrapper replaces those on each host.

mod assembly;
mod contents;
mod exports;
mod interpreter;
mod layout;
mod micromamba;
mod packages;
mod platform;
mod python;
mod recipe;
mod requirements;
mod reuse;
mod solver;
mod spec;
mod wheels;

pub use reuse::StoredEnvironments;

pub(super) use recipe::Recipe;

use crate::error::Result;
use crate::files::source::FileSource;
use contents::Contents;
use platform::Platform;
use reuse::Cache;
use std::sync::Arc;
use tokio::runtime::Handle;

/// Where a build may find a finished environment, and whom it tells what it is doing.
#[derive(Clone, Debug, Default)]
pub struct BuildContext {
    pub stored: Option<Arc<StoredEnvironments>>,
    /// Receives a sentence about each step, since a build takes minutes.
    pub on_step: Option<fn(&str)>,
}

pub(super) struct BuiltEnvironment {
    pub(super) source: FileSource,
    pub(super) contents: Contents,
}

impl BuildContext {
    fn report(&self, step: &str) {
        self.on_step.iter().for_each(|on_step| on_step(step));
    }
}

impl Recipe {
    /// Returns the environment for `platform`: one that the project has stored, or else one that this user has built
    /// before, or else a new one. It blocks, so call it through `spawn_blocking`.
    pub(super) fn build(&self, platform: &str, context: &BuildContext) -> Result<BuiltEnvironment> {
        let platform = Platform::named(platform)?;
        let digest = self.digest(platform.name);
        if let Some(stored) = &context.stored
            && let Some((version, environment)) = Handle::current().block_on(stored.find(&digest))?
        {
            context.report(&format!(
                "Using the environment of {version} for {}, so no host downloads it again. For newer packages, ask \
                 for them in {}, as in \"- numpy>=2.3\".",
                platform.name,
                self.file.display()
            ));
            return Ok(environment);
        }
        let cache = Cache::lock(&digest, context)?;
        match cache.find() {
            Some(environment) => Ok(environment),
            None => cache.keep(assembly::assemble(self, platform, &cache, context)?),
        }
    }
}
