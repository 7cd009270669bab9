//! `muster sign`: signs programs with an offline key.

use crate::context::Context;
use anyhow::Result;
use muster_project::operations::sign_offline;
use serde::Serialize;
use std::path::PathBuf;

/// Sign programs with a code signing key that is kept offline
///
/// The command writes FILE.sig for `version add`, and needs no project.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  muster sign --key /media/usb/code_sign_private fold fold.wrapper")]
pub(crate) struct Sign {
    /// The project's keys/code_sign_private, moved off the server
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// The files that `version add` asked to have signed
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
}

#[derive(Serialize)]
struct SignReport<'a> {
    signatures: &'a [String],
}

impl Sign {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let written: Vec<_> =
            sign_offline(&self.key, &self.files).await?.iter().map(|path| path.display().to_string()).collect();
        context.output.result(SignReport { signatures: &written }, format_args!("Wrote {}.", written.join(", ")))
    }
}
