//! `muster user`: adds, changes, lists and deletes accounts.

use super::app::report::{CreditByApp, credit_of};
use super::{PAGE_SIZE, parse_venue, read_preferences};
use crate::context::Context;
use crate::listing::{Listing, columns};
use crate::output::counted;
use anyhow::{Result, anyhow};
use clap::ArgGroup;
use muster_config::PreferencesFile;
use muster_db::{Credentials, CreditHolder, UserListing};
use muster_model::{User, UserSettings};
use muster_project::Project;
use muster_project::accounts::{AccountError, SignUp};
use muster_protocol::UserId;
use serde::Serialize;
use std::path::PathBuf;

#[derive(clap::Subcommand)]
pub(crate) enum UserCommand {
    /// Make an account, and print its key and the command that attaches a client
    #[command(after_help = "Example:\n  muster user add lab@example.org")]
    Add {
        /// The account's email address
        email: String,
        /// The name that others see [default: the part of the address before the @]
        #[arg(long)]
        name: Option<String>,
        /// Let the account use the admin pages, and print the link that sets its password
        #[arg(long)]
        admin: bool,
    },
    /// Print an account's key, and nothing else
    #[command(after_help = "Example:\n  muster user key lab@example.org")]
    Key {
        /// The account's email address
        email: String,
    },
    /// Print a link that lets an account's owner set its password; the link works once, within a day
    #[command(after_help = "Example:\n  muster user reset-link someone@example.org")]
    ResetLink {
        /// The account's email address
        email: String,
    },
    Set(Set),
    /// Erase an account and its computers permanently; their credit stays in the totals anonymously
    #[command(after_help = "Example:\n  muster user delete someone@example.org")]
    Delete {
        /// The account's email address
        email: String,
    },
    /// List the accounts
    #[command(after_help = "Example:\n  muster user list")]
    List,
}

/// Change an account's name, rights, preferences or team, or what is exported to statistics sites
#[derive(clap::Args)]
#[command(after_help = "Example:\n  muster user set lab@example.org --project-prefs gpus-only.xml --venue work")]
#[command(group = ArgGroup::new("change").required(true).multiple(true))]
pub(crate) struct Set {
    /// The account's email address
    email: String,
    /// A file with <project_preferences>: which apps and devices, test work, limits
    #[arg(long, group = "change", value_name = "FILE")]
    project_prefs: Option<PathBuf>,
    /// A file with <global_preferences>: how much of each computer BOINC may use
    #[arg(long, group = "change", value_name = "FILE")]
    computing_prefs: Option<PathBuf>,
    /// The <venue> of the preferences that the account's computers use, unless they have their own; '' for none
    #[arg(long, group = "change", value_name = "NAME", value_parser = parse_venue)]
    venue: Option<String>,
    /// The account's team, which is created if needed; '' for none
    #[arg(long, group = "change", value_name = "NAME", value_parser = parse_line)]
    team: Option<String>,
    /// The account's computers run only tasks that are targeted at them
    #[arg(long, group = "change", value_name = "BOOL")]
    own_jobs_only: Option<bool>,
    /// Whether the owner agrees to be listed on the web site and in the statistics export
    #[arg(long, group = "change", value_name = "BOOL")]
    export_consent: Option<bool>,
    /// Whether the export shows which computers belong to the account
    #[arg(long, group = "change", value_name = "BOOL")]
    show_hosts: Option<bool>,
    /// The owner's country, for the export; '' for none
    #[arg(long, group = "change", value_name = "NAME", value_parser = parse_line)]
    country: Option<String>,
    /// The owner's web page, for the export; '' for none
    #[arg(long, group = "change", value_parser = parse_line)]
    url: Option<String>,
    /// The name that others see
    #[arg(long, group = "change", value_parser = parse_name)]
    name: Option<String>,
    /// Whether the account may use the admin pages
    #[arg(long, group = "change", value_name = "BOOL")]
    admin: Option<bool>,
}

fn parse_name(text: &str) -> Result<String, String> {
    muster_project::accounts::normalize_name(text).map(String::from).map_err(|error| error.to_string())
}

fn parse_line(text: &str) -> Result<String, &'static str> {
    muster_project::accounts::is_short_line(text).then(|| text.trim().into()).ok_or("write one line of up to 254 bytes")
}

pub(super) async fn find(project: &Project, email: &str) -> Result<User> {
    Ok(project.credentials(email).await.map_err(|error| anyhow!("{email}: {error}; see `muster user list`"))?.user)
}

impl Set {
    async fn run(self, context: &Context) -> Result<()> {
        let project = context.project().await?;
        let id = find(project, &self.email).await?.id;
        let read = |path: &Option<PathBuf>, kind| path.as_ref().map(|path| read_preferences(path, kind)).transpose();
        let project_preferences = read(&self.project_prefs, PreferencesFile::Project)?;
        let computing_preferences = read(&self.computing_prefs, PreferencesFile::Computing)?.map(with_current_mod_time);
        let no_description = "";
        let change = |Credentials { user: User { name, settings, .. }, admin, .. }: &mut Credentials| {
            settings.project_preferences = project_preferences.or(settings.project_preferences.take());
            settings.computing_preferences = computing_preferences.or(settings.computing_preferences.take());
            settings.venue = self.venue.unwrap_or(settings.venue.clone());
            settings.own_jobs_only = self.own_jobs_only.unwrap_or(settings.own_jobs_only);
            settings.export_consent = self.export_consent.or(settings.export_consent);
            settings.show_hosts = self.show_hosts.or(settings.show_hosts);
            settings.country = self.country.unwrap_or(settings.country.clone());
            settings.url = self.url.unwrap_or(settings.url.clone());
            *name = self.name.unwrap_or(name.clone());
            *admin = self.admin.unwrap_or(*admin);
        };
        let changed = async {
            project.change_account(id, change).await?;
            match self.team.as_deref() {
                Some("") => project.change_team(id, None).await,
                Some(name) => match project.create_team(id, name, no_description).await {
                    Err(AccountError::TeamNameTaken) => {
                        let team = project.database.read().await?.team_named(name).await?;
                        project.change_team(id, team.map(|team| team.id)).await
                    }
                    created => created.map(drop),
                },
                None => Ok(()),
            }
        };
        changed.await.map_err(|error| anyhow!("{}: {error}", self.email))?;
        let text = "Changed the account. Its computers get the changes at their next request.";
        context.output.result(ChangedUser { id }, text)
    }
}

/// Sets `<mod_time>` to now. Clients compare it across projects and use the newest preferences.
fn with_current_mod_time(xml: String) -> String {
    let undated = xml
        .split_once("<mod_time>")
        .and_then(|(before, rest)| Some([before, rest.split_once("</mod_time>")?.1].concat()));
    let seconds = muster_project::now().0 as f64 / 1e3;
    format!("<mod_time>{seconds:.3}</mod_time>\n{}", undated.unwrap_or(xml))
}

#[derive(Serialize)]
struct ChangedUser {
    id: UserId,
}

#[derive(Serialize)]
struct ErasedUser {
    id: UserId,
    hosts: u64,
}

#[derive(Serialize)]
struct ResetLink<'a> {
    email: &'a str,
    link: &'a str,
}

#[derive(Serialize)]
struct AccessReport<'a> {
    id: UserId,
    email: &'a str,
    key: &'a str,
    weak_key: &'a str,
    attach: String,
    /// Where a new admin sets a password.
    #[serde(skip_serializing_if = "Option::is_none")]
    link: Option<String>,
}

impl UserCommand {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let project = context.project().await?;
        let is_key_only = matches!(self, UserCommand::Key { .. });
        let needs_password = matches!(self, UserCommand::Add { admin: true, .. });
        let (access, email) = match self {
            UserCommand::Set(set) => return set.run(context).await,
            UserCommand::Delete { email } => {
                let user = find(project, &email).await?;
                let hosts = muster_project::operations::erase_account(project, &user).await?;
                let erased = counted(hosts, "host");
                let text = format!("Erased user {} and {erased}. The next export tells statistics sites.", user.id);
                return context.output.result(ErasedUser { id: user.id, hosts }, text);
            }
            UserCommand::ResetLink { email } => {
                let link = project.create_reset_link(find(project, &email).await?.id).await?;
                return context.output.result(ResetLink { email: &email, link: &link }, &link);
            }
            UserCommand::List => return list(context).await,
            UserCommand::Key { email } => (project.keys_by_email(&email).await, email),
            UserCommand::Add { email, name, admin } => {
                let name = name.unwrap_or_else(|| email.split('@').next().unwrap_or_default().into());
                // The owner did not sign up, so the account stays unlisted even if the project lists accounts by
                // default.
                let settings = UserSettings { export_consent: Some(false), ..UserSettings::default() };
                let sign_up = SignUp { email: email.clone(), name, admin, settings, ..SignUp::default() };
                (project.add_account(&sign_up).await, email)
            }
        };
        let access = access
            .map_err(|error| anyhow!("{email}: {error}; see `muster user list`, and `user set` to change one"))?;
        let attach = format!("boinccmd --project_attach {} {}", project.config().master_url, access.key);
        let mut text = format!("Account key: {}\nTo attach a computer, run on it:\n  {attach}", access.key);
        let link = if needs_password { Some(project.create_reset_link(access.user).await?) } else { None };
        if let Some(link) = &link {
            text += &format!("\nTo set its password and reach the dashboard, open within a day:\n  {link}");
        }
        let report =
            AccessReport { id: access.user, email: &email, key: &access.key, weak_key: &access.weak_key, attach, link };
        context.output.result(report, if is_key_only { &access.key } else { &text })
    }
}

async fn list(context: &Context) -> Result<()> {
    let mut listing = Listing::new(context.output);
    let project = context.project().await?;
    let mut after = UserId(0);
    loop {
        let users = project.database.read().await?.users(after, PAGE_SIZE).await?;
        let ids: Vec<_> = users.iter().map(|entry| entry.user.id.0).collect();
        let by_app = credit_of(project, CreditHolder::User, &ids).await?;
        listing.page(users.iter().zip(by_app).map(|(entry, credit_by_app)| UserRow::new(entry, credit_by_app)))?;
        let Some(last) = users.last() else { return Ok(()) };
        after = last.user.id;
    }
}

#[derive(Serialize)]
struct UserRow<'a> {
    id: UserId,
    name: &'a str,
    email: &'a str,
    admin: bool,
    team: Option<&'a str>,
    venue: Option<&'a str>,
    export_consent: Option<bool>,
    total_credit: f64,
    expavg_credit: f64,
    credit_by_app: CreditByApp,
    create_time: i64,
}
columns!(UserRow<'_>: id, name, email, admin, total_credit, expavg_credit);

impl UserRow<'_> {
    fn new(UserListing { user, admin }: &UserListing, credit_by_app: CreditByApp) -> UserRow<'_> {
        UserRow {
            id: user.id,
            name: &user.name,
            email: &user.email,
            admin: *admin,
            team: user.team.as_ref().map(|team| team.name.as_str()),
            venue: Some(user.settings.venue.as_str()).filter(|venue| !venue.is_empty()),
            export_consent: user.settings.export_consent,
            total_credit: user.credit.total,
            expavg_credit: user.credit.recent_at(muster_project::now()),
            credit_by_app,
            create_time: user.created_at.unix_seconds(),
        }
    }
}
