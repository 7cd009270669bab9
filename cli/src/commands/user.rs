//! `muster user`.

use super::{PAGE, parse_venue, read_preferences};
use crate::context::Context;
use anyhow::{Result, anyhow, ensure};
use muster_config::PreferencesFile;
use muster_db::UserListing;
use muster_protocol::UserId;
use muster_scheduler::User;
use muster_server::{Project, SignUp};
use serde_json::{Value, json};
use std::path::PathBuf;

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
    Key {
        email: String,
    },
    Set(Set),
    /// List the accounts
    #[command(after_help = "Example:\n  muster user list")]
    List,
}

/// Change an account's preferences, venue or team
#[derive(clap::Args)]
#[command(after_help = "Example:\n  muster user set lab@example.org --project-prefs gpus-only.xml --venue work")]
#[group(required = true, multiple = true, args = ["project_prefs", "computing_prefs", "venue", "team", "own_jobs_only"])]
pub(crate) struct Set {
    email: String,
    /// A file with <project_preferences>: which apps and devices, test work, limits
    #[arg(long, value_name = "FILE")]
    project_prefs: Option<PathBuf>,
    /// A file with <global_preferences>: how much of each computer BOINC may use
    #[arg(long, value_name = "FILE")]
    computing_prefs: Option<PathBuf>,
    /// Which <venue> of those its computers go by, unless they have their own; '' for none
    #[arg(long, value_name = "NAME", value_parser = parse_venue)]
    venue: Option<String>,
    /// The team that it is in, which is founded if need be; '' for none
    #[arg(long, value_name = "NAME")]
    team: Option<String>,
    /// Its computers run only tasks that are targeted at them
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    own_jobs_only: Option<bool>,
}

pub(super) async fn find(project: &Project, email: &str) -> Result<User> {
    Ok(project.credentials(email).await.map_err(|why| anyhow!("{email}: {why}; see `muster user list`"))?.user)
}

impl Set {
    async fn run(self, context: &Context) -> Result<()> {
        let (project, now) = (context.project().await?, muster_server::now());
        let mut user = find(project, &self.email).await?;
        let settings = &mut user.settings;
        if let Some(path) = &self.project_prefs {
            settings.project_preferences = Some(read_preferences(path, PreferencesFile::Project)?);
        }
        if let Some(path) = &self.computing_prefs {
            let xml = read_preferences(path, PreferencesFile::Computing)?;
            // Clients take up the newest preferences that any project has, by this time.
            let undated = xml
                .split_once("<mod_time>")
                .and_then(|(a, rest)| Some([a, rest.split_once("</mod_time>")?.1].concat()));
            let dated = format!("<mod_time>{:.3}</mod_time>\n{}", now.0 as f64 / 1e3, undated.unwrap_or(xml));
            settings.computing_preferences = Some(dated);
        }
        settings.venue = self.venue.unwrap_or(settings.venue.clone());
        settings.own_jobs_only = self.own_jobs_only.unwrap_or(settings.own_jobs_only);
        let mut session = project.database.write().await?;
        match self.team.as_deref().map(str::trim) {
            Some("") => user.team = None,
            Some(name) => {
                ensure!(
                    name.len() <= 254 && !name.contains(char::is_control),
                    "a team's name is one line of up to 254 bytes"
                );
                user.team = Some(session.ensure_team(name, now).await?);
            }
            None => {}
        }
        session.change_user(&user).await?;
        session.commit().await?;
        context.output.result(json!({"id": user.id}), "Changed. Its computers follow at their next request.")
    }
}

impl UserCommand {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let project = context.project().await?;
        let (access, email) = match self {
            UserCommand::Set(set) => return set.run(context).await,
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
        after = last.user.id;
    }
}

fn describe(UserListing { user, admin }: &UserListing) -> Value {
    json!({
           "id": user.id,
           "name": user.name,
           "email": user.email,
           "admin": admin,
    "team": user.team.as_ref().map(|team| &team.name),
    "venue": user.settings.venue,
           "total_credit": user.credit.total,
           "expavg_credit": user.credit.recent_at(muster_server::now()),
           "create_time": user.created_at.unix_seconds(),
       })
}
