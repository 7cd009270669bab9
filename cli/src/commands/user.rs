//! `muster user`.

use super::PAGE;
use crate::context::Context;
use anyhow::{Result, anyhow};
use muster_db::UserListing;
use muster_protocol::UserId;
use muster_server::SignUp;
use serde_json::{Value, json};

#[derive(clap::Subcommand)]
pub(crate) enum UserCommand {
    /// Make an account, and print its key and the command that attaches a client
    #[command(after_help = "Example:\n  muster user add lab@example.org")]
    Add {
        email: String,
        /// [default: the email's first part]
        #[arg(long)]
        name: Option<String>,
        /// Mark the account as an admin's
        #[arg(long)]
        admin: bool,
    },
    /// Print an account's key again
    #[command(after_help = "Example:\n  muster user key lab@example.org")]
    Key { email: String },
    /// List the accounts
    #[command(after_help = "Example:\n  muster user list")]
    List,
}

impl UserCommand {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let project = context.project().await?;
        let (access, email) = match self {
            UserCommand::List => return list(context).await,
            UserCommand::Key { email } => (project.access_of(&email).await, email),
            UserCommand::Add { email, name, admin } => {
                let name = name.unwrap_or_else(|| email.split('@').next().unwrap_or_default().into());
                (project.add_account(&SignUp { email: email.clone(), name, client_hash: None, admin }).await, email)
            }
        };
        let access = access.map_err(|why| anyhow!("{email}: {why}"))?;
        let attach = format!("boinccmd --project_attach {} {}", project.config().master_url, access.key);
        let text = format!("Account key: {}\nTo attach a computer, run on it:\n  {attach}", access.key);
        let object = json!({"id": access.user, "email": email, "key": access.key, "weak_key": access.weak_key, "attach": attach});
        context.output.result(object, text)
    }
}

async fn list(context: &Context) -> Result<()> {
    let mut listing = context.output.listing(&["id", "name", "email", "admin", "total_credit", "expavg_credit"]);
    let mut after = UserId(0);
    loop {
        let users = context.project().await?.database.read().await?.users(after, PAGE).await?;
        listing.page(users.iter().map(describe))?;
        let Some(last) = users.last() else { return Ok(()) };
        after = last.id;
    }
}

fn describe(user: &UserListing) -> Value {
    json!({
        "id": user.id,
        "name": user.name,
        "email": user.email,
        "admin": user.admin,
        "total_credit": user.credit.total,
        "expavg_credit": user.credit.recent_at(muster_server::now()),
        "create_time": user.created_at.unix_seconds(),
    })
}
