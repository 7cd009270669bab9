//! `muster repair`: replaces lost or damaged downloads with good copies.

use crate::context::Context;
use anyhow::Result;
use serde::Serialize;
use std::path::PathBuf;

/// Replace lost or damaged inputs and programs with good copies
#[derive(clap::Args)]
#[command(after_help = "Example:\n  muster repair protein.pdb")]
pub(crate) struct Repair {
    /// A good copy, under any name. It is matched by its content, and is not moved
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

#[derive(Serialize)]
struct RepairReport<'a> {
    file: &'a str,
    replaced: bool,
}

impl Repair {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let project = context.project().await?;
        for path in &self.files {
            let is_replaced = project.repair_download(path).await?;
            let outcome = if is_replaced { "replaced the project's copy" } else { "the project's copy is intact" };
            let file = &path.to_string_lossy();
            context.output.result(RepairReport { file, replaced: is_replaced }, format_args!("{file}: {outcome}"))?;
        }
        Ok(())
    }
}
