//! The commented `config.xml` of a new project.

use muster_protocol::MasterUrl;
use quick_xml::escape::partial_escape;

pub struct StarterConfig {
    pub master_url: MasterUrl,
    pub name: String,
    pub database_url: Option<String>,
    pub storage_url: Option<String>,
    /// Whether the project runs only on a lab's own machines, under one account.
    pub trusted: bool,
}

impl StarterConfig {
    pub fn config_xml(&self) -> String {
        let optional = |name, value: &Option<String>, example| match value {
            Some(value) => format!("<{name}>{}</{name}>", partial_escape(value)),
            None => format!("<!-- <{name}>{example}</{name}> -->"),
        };
        format!(
            include_str!("../starter/config.xml"),
            master_url = self.master_url,
            name = partial_escape(&self.name),
            database = optional("database_url", &self.database_url, "postgres://muster@db.example.org/muster"),
            storage = optional("storage_url", &self.storage_url, "file:///srv/muster-files"),
            quorum = if self.trusted { 1 } else { 2 },
            trusted = u8::from(self.trusted),
            public = u8::from(!self.trusted),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Config, Diagnostics};

    fn check(trusted: bool) -> Config {
        let starter = StarterConfig {
            master_url: "http://a.b/".parse().unwrap(),
            name: "R&D <lab>".into(),
            database_url: Some("postgres://h/d?a=1&b=2".into()),
            storage_url: None,
            trusted,
        };
        let mut diagnostics = Diagnostics::new(String::new());
        let config = Config::read(&starter.config_xml(), &mut diagnostics).unwrap();
        assert_eq!(diagnostics.iter().count(), 0);
        assert_eq!((&config.name, &config.database_url), (&starter.name, &starter.database_url));
        assert!(config.require_certificates && config.dispatch.resend_lost && config.dispatch.send_aborts);
        config
    }

    #[test]
    fn a_public_project_checks_each_user_against_another() {
        let config = check(false);
        assert_eq!((config.default_quorum, config.dispatch.one_per_user, config.site.sign_up.closed), (2, true, false));
    }

    #[test]
    fn a_trusted_project_takes_one_answer_and_no_strangers() {
        let config = check(true);
        assert_eq!(
            (config.default_quorum, config.dispatch.one_per_user, config.dispatch.one_per_host),
            (1, false, true)
        );
        assert_eq!((config.site.sign_up.closed, config.next_rpc_delay), (true, None));
    }
}
