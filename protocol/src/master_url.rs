//! The address that identifies a project, in the one spelling that clients keep.

use std::fmt;
use std::net::Ipv4Addr;
use std::str::FromStr;
use url::{Host, Url};

/// The client scans the master page in pieces of 255 bytes, and the line that names the scheduler must fit in one.
const MAX_URL_BYTES: usize = 190;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MasterUrl {
    text: String,
    path: String,
    port: u16,
    host: Host,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum MasterUrlError {
    #[error("{url:?} is not a web address; write one such as http://127.0.0.1:8080/ or https://example.org/project/")]
    NotWeb { url: String },
    #[error("BOINC clients refuse {url}, because its host name has no dot; use {suggestion}")]
    NoDot { url: String, suggestion: String },
    #[error("{url} cannot be a master URL: {reason}")]
    Unusable { url: String, reason: &'static str },
}

impl MasterUrl {
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Returns the URL's path, which starts and ends with a slash.
    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn is_secure(&self) -> bool {
        self.as_str().starts_with("https:")
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// The address to listen on, if only this machine can reach the project.
    pub fn loopback(&self) -> Option<Ipv4Addr> {
        match &self.host {
            Host::Ipv4(address) if address.is_loopback() => Some(*address),
            Host::Domain(name) if name.ends_with(".localhost") || name == "localhost.localdomain" => {
                Some(Ipv4Addr::LOCALHOST)
            }
            _ => None,
        }
    }

    pub fn join(&self, route: &str) -> String {
        format!("{}{route}", self.text)
    }
}

impl FromStr for MasterUrl {
    type Err = MasterUrlError;

    fn from_str(given: &str) -> Result<Self, MasterUrlError> {
        let not_web = || MasterUrlError::NotWeb { url: given.into() };
        let unusable = |reason| MasterUrlError::Unusable { url: given.into(), reason };
        let url = Url::parse(given).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(not_web)?;
        let host = url.host().ok_or_else(not_web)?.to_owned();
        let port =
            url.port_or_known_default().filter(|&port| port != 0).ok_or_else(|| unusable("the port must not be 0"))?;
        if !url.username().is_empty() || url.password().is_some() || url.query().is_some() || url.fragment().is_some() {
            return Err(unusable("leave out the user name, query and fragment"));
        }
        if matches!(host, Host::Ipv4(address) if address.is_unspecified()) {
            return Err(unusable("0.0.0.0 is only an address to listen on; give this machine's own address or name"));
        }
        let plain = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "/._~-".contains(c));
        if !plain(url.path()) || matches!(&host, Host::Domain(name) if !plain(name)) {
            return Err(unusable("its host and path may contain only letters, digits and / . _ ~ -"));
        }
        let segments = url.path().split('/').filter(|segment| !segment.is_empty());
        let path = segments.fold(String::from("/"), |path, segment| path + segment + "/");
        let port_text = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        let with_host = |host: &str| format!("{}://{host}{port_text}{path}", url.scheme());
        let text = with_host(&host.to_string());
        if !host.to_string().trim_matches('.').contains('.') {
            let suggestion = match &host {
                Host::Domain(name) if name != "localhost" => {
                    format!("its full name or IPv4 address, such as {}", with_host(&format!("{name}.example.org")))
                }
                Host::Ipv6(address) if !address.is_loopback() => "a DNS name for that address".into(),
                _ => with_host("127.0.0.1"),
            };
            return Err(MasterUrlError::NoDot { url: given.into(), suggestion });
        }
        if text.len() > MAX_URL_BYTES {
            return Err(unusable("it is too long for clients to find the scheduler; use at most 190 characters"));
        }
        Ok(MasterUrl { text, path, port, host })
    }
}

impl fmt::Display for MasterUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(given: &str) -> String {
        given.parse::<MasterUrl>().map_or_else(|error| error.to_string(), |url| url.to_string())
    }

    #[test]
    fn urls_take_the_spelling_that_clients_keep() {
        assert_eq!(check("http://Example.ORG//Alpha//b"), "http://example.org/Alpha/b/");
        assert_eq!(check("http://127.0.0.1:8080"), "http://127.0.0.1:8080/");
    }

    #[test]
    fn a_host_without_a_dot_is_refused_with_one_that_works() {
        assert!(check("http://localhost:8080/").ends_with("use http://127.0.0.1:8080/"));
        assert!(check("http://[::1]:81/p").ends_with("use http://127.0.0.1:81/p/"));
        assert!(check("http://lab/").ends_with("such as http://lab.example.org/"));
    }

    #[test]
    fn urls_that_would_break_a_page_or_route_are_refused() {
        for bad in [
            "example.org",
            "http://0.0.0.0/",
            "ftp://a.b/",
            "http://a.b/?x",
            "http://u@a.b/",
            "http://a.b/{x}/",
            "http://a.b/x&y",
        ] {
            assert!(bad.parse::<MasterUrl>().is_err(), "{bad}");
        }
    }
}
