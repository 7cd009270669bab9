//! `muster set-url`: moves the project to another master URL.

use crate::context::Context;
use anyhow::Result;
use muster_project::master_url::UrlChange;
use muster_protocol::MasterUrl;
use serde::Serialize;

/// Move the project to another master URL, without losing the work that clients hold
///
/// The command stores the URL and writes it into config.xml. Running servers stop, and must be started again. They keep
/// answering at the old addresses, where clients finish their tasks before they move to the new one.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  muster set-url https://science.example.org/\n  \
                        muster -C restored set-url http://127.0.0.1:9000/ --forget")]
pub(crate) struct SetUrl {
    /// The address that clients attach to from now on
    url: MasterUrl,
    /// An old address that the project does not know, at which clients are still attached
    #[arg(long, value_name = "URL")]
    from: Option<MasterUrl>,
    /// Stop answering at old addresses; use this for a test copy, or once all clients have moved
    #[arg(long, conflicts_with = "from")]
    forget: bool,
}

#[derive(Serialize)]
struct UrlReport<'a> {
    url: &'a str,
    former_urls: &'a [String],
}

impl SetUrl {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let change = UrlChange { url: self.url, from: self.from, forget: self.forget };
        let project = context.project().await?;
        let addresses = project.change_master_url(&change).await?;
        let report = UrlReport { url: &addresses.current, former_urls: &addresses.former };
        context.output.result(report, format_args!("The master URL is {}", addresses.current))?;
        if !addresses.former.is_empty() {
            let former = addresses.former.join(" and ");
            context.output.advise(format_args!("Keep {former} pointing to this project until its clients have moved."));
        }
        let config = project.config();
        for (option, url) in [("download_url", &config.download_url), ("upload_url", &config.upload_url)] {
            if let Some(url) = url.as_ref().filter(|url| !url.starts_with(&addresses.current)) {
                let advice = format!("<{option}> is still {url}; change it in config.xml if it moves too.");
                context.output.advise(advice);
            }
        }
        context.output.advise(format_args!(
            "Next: start `{} serve` again. If there are other servers, first run this command in their folders too.",
            context.command_prefix()
        ));
        Ok(())
    }
}
