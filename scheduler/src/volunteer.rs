//! Users and their hosts, as the project has them on record.

use crate::Marks;
use muster_config::Export;
use muster_protocol::{HostId, TeamId, Time, UserId, md5_hex};
use muster_validator::credit::Totals;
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
    pub credit: Totals,
}

impl User {
    /// What statistics sites know it by, across projects.
    pub fn public_id(&self) -> String {
        md5_hex([&self.cross_project_id[..], &self.email].concat())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Team {
    pub id: TeamId,
    pub name: String,
}

/// Stored as JSON, as are a host's settings, so the keys of both are part of the stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct UserSettings {
    /// What lies inside the root element, as with `computing_preferences`.
    pub project_preferences: Option<String>,
    pub computing_preferences: Option<String>,
    /// For those of its hosts that have none of their own.
    pub venue: String,
    /// Its hosts run only jobs that are meant for them.
    pub own_jobs_only: bool,
    /// Whether statistics sites may be told of it. Absent until its owner has said.
    pub export_consent: Option<bool>,
    /// Its owner has been told, by a notice in the client, where to agree to being listed.
    pub listing_notice_sent: bool,
    /// It has not been listed since it was made, so statistics sites have nothing of it to erase.
    pub never_listed: bool,
    /// Whether they may be told which hosts are its. Absent to follow the project.
    pub show_hosts: Option<bool>,
    pub country: String,
    pub url: String,
    /// The terms of use that its owner last agreed to.
    pub terms: Option<Consent>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Consent {
    /// The MD5 of the text.
    pub digest: String,
    /// Unix seconds.
    pub given_at: i64,
    pub through: String,
}

impl UserSettings {
    /// Whether statistics sites, and other visitors of the web site, are told of the account.
    pub fn is_listed(&self, options: &Export) -> bool {
        self.export_consent.unwrap_or(!options.needs_consent)
    }

    pub fn needs_listing_notice(&self, options: &Export) -> bool {
        options.needs_consent && self.export_consent.is_none() && !self.listing_notice_sent
    }

    pub fn shows_hosts(&self, options: &Export) -> bool {
        self.is_listed(options) && self.show_hosts.unwrap_or(options.show_hosts)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Host {
    pub id: HostId,
    pub user: UserId,
    pub sequence: i64,
    pub marks: Marks,
    pub settings: HostSettings,
    pub created_at: Time,
    pub contacted_at: Time,
    pub credit: Totals,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HostSettings {
    pub venue: Option<String>,
    pub banned: bool,
    pub low_turnaround: bool,
    /// The time of the last change of the master URL that it has followed, in milliseconds of Unix time.
    pub followed_move: Option<i64>,
}

impl Host {
    /// Its owner's account has been deleted.
    pub fn is_erased(&self) -> bool {
        self.contacted_at == Time(0)
    }
}
