//! `muster init`: creates a project.

use super::locations::DataLocations;
use crate::context::{Context, command_prefix_for};
use anyhow::Result;
use muster_config::StarterConfig;
use muster_project::Project;
use serde::Serialize;
use std::path::PathBuf;

/// Make a project: its config.xml, keys and database
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  muster init lab --trusted --url http://10.0.0.5:8080/\n  \
                        muster init science --database postgres://muster@127.0.0.1/muster")]
pub(crate) struct Init {
    /// The folder to make the project in
    dir: PathBuf,
    /// The address that clients attach to; `muster set-url` changes it later
    #[arg(long, default_value = "http://127.0.0.1:8080/")]
    url: String,
    /// The project's name, as volunteers see it [default: the folder's name]
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    locations: DataLocations,
    /// Set up for a lab's own machines under one account: the quorum is 1, sign-up is closed, and clients contact the
    /// project every minute
    #[arg(long)]
    trusted: bool,
}

#[derive(Serialize)]
struct NewProject<'a> {
    project: &'a str,
    name: &'a str,
    url: &'a str,
}

impl Init {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let folder_name = std::path::absolute(&self.dir)?.file_name().map(|name| name.to_string_lossy().into_owned());
        let (database_url, storage_url) = self.locations.urls()?;
        let starter = StarterConfig {
            master_url: self.url.parse()?,
            name: self.name.or(folder_name).unwrap_or_default(),
            database_url,
            storage_url,
            trusted: self.trusted,
        };
        Project::init(&self.dir, &starter).await?.database.close().await;

        let url = &starter.master_url;
        let project = &self.dir.to_string_lossy();
        let made = NewProject { project, name: &starter.name, url: url.as_str() };
        context.output.result(made, format_args!("Made the project {project} at {url}"))?;
        if url.loopback().is_some() {
            context.output.advise(
                "Only this computer can reach that address. To let others connect, change it with `muster set-url URL`.",
            );
        }
        if !self.trusted {
            context.output.advise(
                "This is a public project: anyone who signs up gets its programs, their inputs and their arguments. To \
                 keep those among people you know, set <disable_account_creation> or <invitation_required> in config.xml.",
            );
        }
        let muster = command_prefix_for(&self.dir);
        context.output.advise(format_args!("Next: {muster} app add NAME"));
        if self.trusted {
            context
                .output
                .advise(format_args!("  and {muster} user add EMAIL, for the account that your machines share"));
        }
        Ok(())
    }
}
