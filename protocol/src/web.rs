//! The web RPCs with which a client learns of the project and gets its account key.

use crate::xml::{XmlWriter, decode_bytes};
use crate::{MasterUrl, Time, UserId};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

const PROLOG: &str = "<?xml version=\"1.0\" encoding=\"UTF-8\" ?>\n";

/// The value of one parameter of a query, trimmed; empty if it is absent.
pub fn parameter(query: &str, name: &str) -> String {
    let value = query.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('=')).unwrap_or_default();
    let bytes: Vec<u8> = percent_decode_str(&value.replace('+', " ")).collect();
    // A client sends a name in UTF-8 or in the code page of its system, and does not say which.
    decode_bytes(&bytes).trim().to_owned()
}

/// The codes that the client turns into its own, translated, messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorCode {
    BadRequest = -112,
    NotFound = -136,
    NotUnique = -137,
    BadKey = -155,
    ProjectDown = -183,
    BadUserName = -188,
    BadEmail = -205,
    BadPassword = -206,
    SignUpClosed = -208,
    NeedsConsent = -242,
}

pub fn document(root: &str, content: impl FnOnce(&mut XmlWriter)) -> String {
    PROLOG.to_owned() + &XmlWriter::document(root, content)
}

pub fn error(code: ErrorCode, message: &str) -> String {
    document("error", |xml| _ = xml.leaf("error_num", code as i32).leaf("error_msg", message))
}

pub fn account_key(key: &str) -> String {
    document("account_out", |xml| _ = xml.leaf("authenticator", key))
}

pub fn account_exists() -> String {
    document("account_out", |xml| _ = xml.flag("success", true))
}

pub struct AccountInfo<'a> {
    pub id: UserId,
    pub name: &'a str,
    pub weak_key: &'a str,
    pub external_cpid: &'a str,
    pub created_at: Time,
}

impl AccountInfo<'_> {
    pub fn render(&self) -> String {
        document("am_get_info_reply", |xml| {
            xml.flag("success", true)
                .leaf("id", self.id)
                .leaf("name", utf8_percent_encode(self.name, NON_ALPHANUMERIC))
                .leaf("weak_auth", self.weak_key)
                .leaf("cpid", self.external_cpid)
                .leaf("create_time", self.created_at.unix_seconds());
        })
    }
}

pub struct ProjectConfigReply<'a> {
    pub name: &'a str,
    pub master_url: &'a MasterUrl,
    pub min_password_length: u32,
    pub sign_up_closed: bool,
    /// If set, the client sends newcomers to the web site to sign up.
    pub sign_up_on_site_only: bool,
    pub terms_of_use: Option<&'a str>,
    /// Name and description of each platform that has an app version.
    pub platforms: &'a [(String, String)],
}

impl ProjectConfigReply<'_> {
    pub fn render(&self) -> String {
        document("project_config", |xml| {
            xml.leaf("name", self.name)
                .leaf("master_url", self.master_url)
                .leaf("web_rpc_url_base", self.master_url)
                .leaf("server_version", env!("CARGO_PKG_VERSION"))
                .leaf("min_passwd_length", self.min_password_length)
                .leaf("web_stopped", 0)
                .leaf("sched_stopped", 0)
                .flag("account_creation_disabled", self.sign_up_closed)
                .flag("client_account_creation_disabled", self.sign_up_closed || self.sign_up_on_site_only)
                .element("platforms", |xml| {
                    for (name, description) in self.platforms {
                        xml.element("platform", |xml| {
                            xml.leaf("platform_name", name).leaf("user_friendly_name", description);
                        });
                    }
                });
            if let Some(terms) = self.terms_of_use {
                xml.block("terms_of_use", terms);
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parameters_are_utf8_or_else_latin1() {
        let query = "user_name_x=no&user_name=Ren%E9+%C3%A9&email_addr=a%2Bb%40c%2Eorg";
        assert_eq!(parameter(query, "user_name"), "René é");
        assert_eq!(parameter(query, "email_addr"), "a+b@c.org");
        assert_eq!(parameter(query, "absent"), "");
    }
}
