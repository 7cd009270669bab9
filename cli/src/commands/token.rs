//! `muster token`: creates, lists, labels and revokes API tokens.

use crate::context::Context;
use crate::listing::{Listing, columns, date_text};
use crate::output::counted;
use anyhow::{Context as _, Result};
use clap::ArgGroup;
use muster_db::{ApiToken, Submitter};
use muster_project::Project;
use muster_project::operations::{find_submitter, issue_token, relabel_token, revoke_token, revoke_tokens};
use muster_protocol::{Time, TokenId};
use serde::Serialize;

#[derive(clap::Subcommand)]
pub(crate) enum TokenCommand {
    /// Print a new token for --server, the API and the metrics. It cannot be shown again
    #[command(after_help = "Example:\n  muster token create --submitter ada --label laptop")]
    #[command(group = ArgGroup::new("owner").required(true).args(["submitter", "admin"]))]
    Create {
        #[command(flatten)]
        owner: TokenOwner,
        /// What the token is for, as `token list` shows it
        #[arg(long, value_name = "TEXT")]
        label: Option<String>,
    },
    /// List the tokens, with when each was made and last used
    #[command(after_help = "Example:\n  muster token list --submitter ada")]
    List(TokenOwner),
    /// Change a token's label
    #[command(after_help = "Example:\n  muster token rename 3 'lab cluster'")]
    Rename {
        /// The token's id, as `muster token list` shows it
        id: TokenId,
        /// The new label
        label: String,
    },
    /// Revoke one token, all tokens of a submitter, or all admin tokens
    #[command(
        alias = "remove",
        after_help = "Examples:\n  muster token revoke 3\n  muster token revoke --submitter ada"
    )]
    Revoke {
        /// The token's id, as `muster token list` shows it
        #[arg(required_unless_present_any = ["submitter", "admin"], conflicts_with_all = ["submitter", "admin"])]
        id: Option<TokenId>,
        #[command(flatten)]
        owner: TokenOwner,
    },
}

#[derive(clap::Args)]
#[group(multiple = false)]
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
    id: TokenId,
}

#[derive(Serialize)]
struct RevokedTokens<'a> {
    name: &'a str,
    revoked: u64,
}

#[derive(Serialize)]
struct TokenRow {
    id: TokenId,
    submitter: String,
    label: String,
    create_time: Option<i64>,
    use_time: Option<i64>,
    #[serde(skip)]
    created: Option<String>,
    #[serde(skip)]
    last_used: Option<String>,
}
columns!(TokenRow: id, submitter, created, last_used, label);

impl From<ApiToken> for TokenRow {
    fn from(ApiToken { id, submitter, label, created_at, used_at }: ApiToken) -> TokenRow {
        TokenRow {
            id,
            submitter,
            label,
            create_time: created_at.map(Time::unix_seconds),
            use_time: used_at.map(Time::unix_seconds),
            created: created_at.map(date_text),
            last_used: used_at.map(date_text),
        }
    }
}

impl TokenCommand {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let project = context.project().await?;
        match self {
            TokenCommand::Create { owner, label } => {
                let submitter = find_submitter(project, owner.submitter.as_deref()).await?;
                let token = issue_token(project, &submitter, &label.unwrap_or_default()).await?;
                let url = &project.config().master_url;
                context
                    .output
                    .result(NewToken { name: &submitter.name, token: &token.secret, id: token.id }, &token.secret)?;
                context
                    .output
                    .advise(format_args!("With this token in MUSTER_TOKEN, run: muster --server {url} batch list"));
                Ok(())
            }
            TokenCommand::List(owner) => {
                let only = match owner.admin || owner.submitter.is_some() {
                    true => Some(find_submitter(project, owner.submitter.as_deref()).await?.id),
                    false => None,
                };
                let tokens = project.database.read().await?.api_tokens(only).await?;
                Listing::new(context.output).page(tokens.into_iter().map(TokenRow::from))
            }
            TokenCommand::Rename { id, label } => {
                let (token, submitter) = find(project, id).await?;
                relabel_token(project, &submitter, id, &label).await?;
                context.output.result(
                    TokenRow::from(ApiToken { label, ..token }),
                    format_args!("Changed the label of token {id}."),
                )
            }
            TokenCommand::Revoke { id: Some(id), .. } => {
                let (_, submitter) = find(project, id).await?;
                revoke_token(project, &submitter, id).await?;
                let name = &submitter.name;
                context.output.result(RevokedTokens { name, revoked: 1 }, format_args!("Revoked token {id} of {name}."))
            }
            TokenCommand::Revoke { id: None, owner } => {
                let submitter = find_submitter(project, owner.submitter.as_deref()).await?;
                let revoked = revoke_tokens(project, &submitter).await?;
                let text = format!("Revoked {} of {}.", counted(revoked, "token"), submitter.name);
                context.output.result(RevokedTokens { name: &submitter.name, revoked }, text)
            }
        }
    }
}

async fn find(project: &Project, id: TokenId) -> Result<(ApiToken, Submitter)> {
    let tokens = project.database.read().await?.api_tokens(None).await?;
    let token = tokens.into_iter().find(|token| token.id == id);
    let token = token.with_context(|| format!("there is no token {id}; see `muster token list`"))?;
    let submitter = find_submitter(project, Some(&token.submitter)).await?;
    Ok((token, submitter))
}
