//! Users and teams.

use muster_config::ExportConfig;
use muster_protocol::{TeamId, Time, UserId, md5_hex};
use muster_validator::credit::CreditTotals;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug)]
pub struct User {
    pub id: UserId,
    pub name: String,
    pub email: String,
    pub cross_project_id: String,
    pub team: Option<Team>,
    pub settings: UserSettings,
    pub created_at: Time,
    pub credit: CreditTotals,
}

impl User {
    /// Returns the id by which statistics sites know the user across projects.
    pub fn public_id(&self) -> String {
        md5_hex([&self.cross_project_id[..], &self.email].concat())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Team {
    pub id: TeamId,
    pub name: String,
}

/// A user's settings. They are stored as JSON, as a host's are, so the keys of both are part of the stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct UserSettings {
    /// The XML of the project preferences without its root element. `computing_preferences` has the same form.
    pub project_preferences: Option<String>,
    pub computing_preferences: Option<String>,
    /// The venue for the user's hosts that have none of their own.
    pub venue: String,
    /// The user's hosts run only jobs that are targeted at them.
    pub own_jobs_only: bool,
    /// Whether the account may be exported to statistics sites, or `None` until the user has chosen.
    pub export_consent: Option<bool>,
    /// Whether the user has been sent a client notice that says where to agree to being listed.
    pub listing_notice_sent: bool,
    /// Whether the account has never been listed, in which case statistics sites have nothing to erase.
    pub never_listed: bool,
    /// Whether statistics sites may be told which hosts are the user's, or `None` to use the project's setting.
    pub show_hosts: Option<bool>,
    pub country: String,
    pub url: String,
    /// The terms of use that the user last agreed to.
    pub terms: Option<Consent>,
}

/// A user's agreement to the terms of use.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Consent {
    /// The MD5 digest of the text of the terms.
    pub digest: String,
    /// When consent was given, in Unix seconds.
    pub given_at: i64,
    /// The channel through which consent was given.
    pub through: String,
}

impl UserSettings {
    /// Whether the account is shown to statistics sites and to other visitors of the web site.
    pub fn is_listed(&self, options: &ExportConfig) -> bool {
        self.export_consent.unwrap_or(!options.needs_consent)
    }

    pub fn needs_listing_notice(&self, options: &ExportConfig) -> bool {
        options.needs_consent && self.export_consent.is_none() && !self.listing_notice_sent
    }

    pub fn shows_hosts(&self, options: &ExportConfig) -> bool {
        self.is_listed(options) && self.show_hosts.unwrap_or(options.show_hosts)
    }
}
