//! `muster token`: creates and revokes API tokens.

use crate::context::Context;
use crate::output::counted;
use anyhow::Result;
use muster_project::operations::{find_submitter, issue_token, revoke_tokens};
use serde::Serialize;

#[derive(clap::Subcommand)]
pub(crate) enum TokenCommand {
    /// Print a new token for --server, the API and the metrics. It cannot be shown again
    #[command(after_help = "Example:\n  muster token create --submitter ada")]
    Create(TokenOwner),
    /// Revoke all tokens of a submitter, or all admin tokens
    #[command(after_help = "Example:\n  muster token revoke --submitter ada")]
    Revoke(TokenOwner),
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub(crate) struct TokenOwner {
    /// The submitter, as `muster submitter list` shows it
    #[arg(long, value_name = "NAME")]
    submitter: Option<String>,
    /// The project's own admin token, which can access every batch and the metrics
    #[arg(long)]
    admin: bool,
}

#[derive(Serialize)]
struct NewToken<'a> {
    name: &'a str,
    token: &'a str,
}

#[derive(Serialize)]
struct RevokedTokens<'a> {
    name: &'a str,
    revoked: u64,
}

impl TokenCommand {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let (TokenCommand::Create(holder) | TokenCommand::Revoke(holder)) = &self;
        let project = context.project().await?;
        let submitter = find_submitter(project, holder.submitter.as_deref()).await?;
        let name = &submitter.name;
        if let TokenCommand::Revoke(_) = self {
            let revoked = revoke_tokens(project, &submitter).await?;
            let text = format!("Revoked {} of {name}.", counted(revoked, "token"));
            return context.output.result(RevokedTokens { name, revoked }, text);
        }
        let token = issue_token(project, &submitter, "").await?.secret;
        let url = &project.config().master_url;
        context.output.result(NewToken { name, token: &token }, &token)?;
        context.output.advise(format_args!("With this token in MUSTER_TOKEN, run: muster --server {url} batch list"));
        Ok(())
    }
}
