//! `muster set-url`: moves the project to another master URL.

use crate::context::Context;
use anyhow::Result;
use muster_protocol::MasterUrl;
use muster_server::UrlChange;
use serde_json::json;

/// Move the project to another master URL, without losing the work that clients hold
///
/// It stores the URL and writes it into config.xml. Running servers stop, and must be started again. They go on answering
/// at the earlier addresses, where clients finish their tasks before they follow.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  muster set-url https://science.example.org/\n  \
                        muster -C restored set-url http://127.0.0.1:9000/ --forget")]
pub(crate) struct SetUrl {
    /// The address that clients attach to from now on
    url: MasterUrl,
    /// Another address at which clients are still attached, and that the project does not know of
    #[arg(long, value_name = "URL")]
    from: Option<MasterUrl>,
    /// Stop answering at earlier addresses: for a test copy, or once all clients have followed
    #[arg(long, conflicts_with = "from")]
    forget: bool,
}

impl SetUrl {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let change = UrlChange { url: self.url, from: self.from, forget: self.forget };
        let project = context.project().await?;
        let addresses = project.change_master_url(&change).await?;
        let object = json!({"url": addresses.current, "former_urls": addresses.former});
        context.output.result(object, format_args!("The master URL is {}", addresses.current))?;
        if !addresses.former.is_empty() {
            context.output.advise(format_args!(
                "Keep {} leading to this project until its clients have followed.",
                addresses.former.join(" and ")
            ));
        }
        let config = project.config();
        for (option, url) in [("download_url", &config.download_url), ("upload_url", &config.upload_url)] {
            if let Some(url) = url.as_ref().filter(|url| !url.starts_with(&addresses.current)) {
                context
                    .output
                    .advise(format_args!("<{option}> is still {url}; change it in config.xml if it moves too."));
            }
        }
        context.output.advise(format_args!(
            "Next: start `{} serve` again. In the folder of any other server, first run this command too.",
            context.muster()
        ));
        Ok(())
    }
}
