//! Turns a database URL into the settings with which a connection is made.

use super::tls::{TlsFiles, Verification, tls_connector};
use crate::{Error, Result};
use percent_encoding::percent_decode_str;
use sqlx::ConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use tokio::task::AbortHandle;
use tokio_postgres::config::SslMode;
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

pub(super) struct Address {
    config: Config,
    tls: MakeRustlsConnect,
}

impl Address {
    /// sqlx parses the URL, because it completes it as `psql` would, from the `PG...` variables and `~/.pgpass`.
    pub(super) fn parse(url: &url::Url, application_name: &str) -> Result<Address> {
        let options = PgConnectOptions::from_url(url)
            .map_err(|error| Error::Address(format!("the database address is not valid: {error}")))?;
        // sqlx shows the password and the certificates only in a URL, into which it would write the names unescaped.
        let completed = options.clone().username("user").host("host").to_url_lossy();
        let parameter =
            |name| completed.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned());
        let file = |name| parameter(name).map(|value| value.trim_start_matches("file: ").into());

        let mut config = Config::new();
        config.user(options.get_username()).port(options.get_port()).application_name(application_name);
        match options.get_socket() {
            Some(folder) => config.host_path(folder),
            None => config.host(options.get_host().trim_matches(['[', ']'])),
        };
        if let Some(address) = parameter("hostaddr").and_then(|address| address.parse().ok()) {
            config.hostaddr(address);
        }
        if let Some(password) = completed.password() {
            config.password(Vec::from_iter(percent_decode_str(password)));
        }
        if let Some(database) = options.get_database() {
            config.dbname(database);
        }
        if let Some(settings) = options.get_options() {
            config.options(settings);
        }
        let (mode, verification) = match options.get_ssl_mode() {
            PgSslMode::Disable | PgSslMode::Allow => (SslMode::Disable, Verification::Nothing),
            PgSslMode::Prefer => (SslMode::Prefer, Verification::Nothing),
            PgSslMode::Require => (SslMode::Require, Verification::Nothing),
            PgSslMode::VerifyCa => (SslMode::Require, Verification::Issuer),
            PgSslMode::VerifyFull => (SslMode::Require, Verification::IssuerAndName),
        };
        config.ssl_mode(mode);
        let files = TlsFiles { roots: file("sslrootcert"), certificate: file("sslcert"), key: file("sslkey") };
        Ok(Address { config, tls: tls_connector(verification, files)? })
    }

    /// Opens a connection, and spawns the task that serves it. That task ends once the client is dropped and all its
    /// statements are answered.
    pub(super) async fn connect(&self) -> std::result::Result<(Client, AbortHandle), tokio_postgres::Error> {
        let (client, connection) = self.config.connect(self.tls.clone()).await?;
        Ok((client, tokio::spawn(connection).abort_handle()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tokio_postgres::config::Host;

    fn config(url: &str) -> Config {
        Address::parse(&url.parse().unwrap(), "muster").unwrap().config
    }

    #[test]
    fn every_part_of_a_url_reaches_the_connection() {
        let remote = config("postgres://a%2Fb:p%40%25@[::1]:7/my%20db?sslmode=verify-full&options=-c%20x%3D1");
        assert_eq!((remote.get_user(), remote.get_password()), (Some("a/b"), Some(&b"p@%"[..])));
        assert_eq!((remote.get_hosts(), remote.get_ports()), (&[Host::Tcp("::1".into())][..], &[7][..]));
        assert_eq!((remote.get_dbname(), remote.get_options()), (Some("my db"), Some("-c x=1")));
        assert_eq!(remote.get_ssl_mode(), SslMode::Require);
        assert_eq!(config("postgres:///muster?host=/run/db").get_hosts(), [Host::Unix("/run/db".into())]);
    }
}
