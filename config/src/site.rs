//! The options in `config.xml` for the web site, and for facing the public.

use crate::options::OptionReader;
use ipnet::IpNet;
use std::net::IpAddr;
use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq)]
pub struct SiteConfig {
    pub description: Option<String>,
    pub sign_up: SignUpRules,
    pub mail: Option<MailConfig>,
    pub tls: Option<TlsConfig>,
    /// The proxies whose `X-Forwarded-For` header is trusted.
    pub proxies: Networks,
    /// The networks that may read the metrics without a token.
    pub metrics_readers: Networks,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SignUpRules {
    pub closed: bool,
    pub closed_to_clients: bool,
    pub needs_invitation: bool,
    /// Whether a client must say that it has shown the terms of use.
    pub needs_consent: bool,
    pub min_password_length: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct MailConfig {
    pub server: String,
    pub from: String,
}

/// The paths of the TLS certificate and key, relative to the project's folder.
#[derive(Clone, Debug, PartialEq)]
pub struct TlsConfig {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Networks(Vec<IpNet>);

impl SiteConfig {
    pub(crate) fn read(options: &mut OptionReader<'_, '_>) -> SiteConfig {
        SiteConfig {
            description: options.text("description"),
            sign_up: SignUpRules {
                closed: options.flag("disable_account_creation"),
                closed_to_clients: options.flag("disable_account_creation_rpc"),
                needs_invitation: options.flag("invitation_required"),
                needs_consent: options.flag("account_creation_rpc_require_consent"),
                min_password_length: options.count("min_passwd_length", 0..=100).unwrap_or(6),
            },
            mail: read_pair(options, ["smtp_url", "mail_from"]).map(|[server, from]| MailConfig { server, from }),
            tls: read_pair(options, ["tls_certificate", "tls_key"])
                .map(|[certificate, key]| TlsConfig { certificate: certificate.into(), key: key.into() }),
            proxies: Networks::read(options, "trusted_proxy"),
            metrics_readers: Networks::read(options, "metrics_from"),
        }
    }
}

/// Reads two options that must be set together, and reports an error if only one is set.
fn read_pair(options: &mut OptionReader<'_, '_>, names: [&'static str; 2]) -> Option<[String; 2]> {
    let (given, missing) = match names.map(|name| options.text(name)) {
        [Some(first), Some(second)] => return Some([first, second]),
        [None, None] => return None,
        [Some(_), None] => (names[0], names[1]),
        [None, Some(_)] => (names[1], names[0]),
    };
    let line = options.section.child(given).map_or(0, |option| option.line);
    options.diagnostics.error(line, format!("<{given}> is set without <{missing}>"), "set both, or neither");
    None
}

impl Networks {
    fn read(options: &mut OptionReader<'_, '_>, name: &'static str) -> Networks {
        let mut networks = Vec::new();
        for option in options.values(name) {
            match option.text().parse().or_else(|_| option.text().parse::<IpAddr>().map(IpNet::from)) {
                Ok(network) => networks.push(network),
                Err(_) => options.diagnostics.error(
                    option.line,
                    format!("<{name}> cannot be {:?}", option.text()),
                    "write one address or network, such as 127.0.0.1 or 10.0.0.0/8, and repeat the option for more",
                ),
            }
        }
        Networks(networks)
    }

    pub fn contains(&self, address: IpAddr) -> bool {
        self.0.iter().any(|network| network.contains(&address.to_canonical()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
