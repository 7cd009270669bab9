//! The request type that page handlers receive.

use super::response::{PageError, PageResult};
use crate::http::Server;
use crate::net::origin::RequestOrigin;
use muster_config::Config;
use muster_db::{AccountTokenKind, Credentials, Session, Submitter};
use muster_model::User;
use muster_project::Project;
use muster_project::error::ProjectError;
use muster_protocol::text::replace_nul;
use muster_protocol::{Time, UserId};
use std::fmt::Display;
use std::ops::{Deref, DerefMut};
use std::str::FromStr;
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use tokio::sync::{Semaphore, SemaphorePermit};
use url::form_urlencoded;

/// Limits concurrent page reads, so that pages leave the other database connections and half of the cores free.
static READ_PERMITS: LazyLock<Semaphore> = LazyLock::new(|| {
    Semaphore::new(std::thread::available_parallelism().map_or(1, |cores| (cores.get() / 2).clamp(1, 4)))
});
const READ_PERMIT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(crate) struct WebRequest {
    pub(super) server: Arc<Server>,
    pub(super) config: Arc<Config>,
    pub(super) origin: RequestOrigin,
    pub(super) now: Time,
    /// The request's path below the master URL.
    pub(super) route: String,
    /// The value of the route's path parameter, such as an id or a name.
    pub(super) path_parameter: String,
    /// The value of its second path parameter, if it has one.
    pub(super) inner_parameter: String,
    pub(super) query: Fields,
    pub(super) form: Fields,
    /// The cookie's secret. For a visitor who is not logged in, it only binds forms to the browser.
    pub(super) cookie: String,
    pub(super) account: Option<Arc<Credentials>>,
    pub(super) submitter: Option<Arc<Submitter>>,
}

/// The names and values of a query or a posted form.
#[derive(Clone, Default)]
pub(super) struct Fields(Arc<[(String, String)]>);

/// A database session that holds a `READ_PERMITS` permit. A page must hold only one at a time.
pub(super) struct ReadSession {
    session: Session,
    _permit: SemaphorePermit<'static>,
}

impl WebRequest {
    pub(super) fn project(&self) -> &Arc<Project> {
        &self.server.project
    }

    pub(super) async fn read(&self) -> PageResult<ReadSession> {
        let permit = tokio::time::timeout(READ_PERMIT_TIMEOUT, READ_PERMITS.acquire()).await.ok().and_then(Result::ok);
        let permit = permit.ok_or_else(|| ProjectError::internal("too many pages are being requested at once"))?;
        Ok(ReadSession { session: self.project().database.read().await?, _permit: permit })
    }

    /// Returns the account that a login cookie or a reset code belongs to.
    pub(super) async fn token_holder(&self, token: &str, kind: AccountTokenKind) -> PageResult<Option<Credentials>> {
        let mut session = self.read().await?;
        Ok(self.project().find_token_holder(&mut session, token, kind).await?)
    }

    pub(super) fn account(&self) -> PageResult<&Credentials> {
        self.account.as_deref().ok_or(PageError::LoginRequired)
    }

    pub(super) fn user(&self) -> PageResult<&User> {
        Ok(&self.account()?.user)
    }

    pub(super) fn submitter(&self) -> PageResult<&Submitter> {
        self.account()?;
        self.submitter.as_deref().ok_or(PageError::NoSubmitter)
    }

    pub(super) fn is_admin(&self) -> bool {
        self.account.as_ref().is_some_and(|account| account.admin)
    }

    pub(super) fn is_logged_in_as(&self, user: UserId) -> bool {
        self.account.as_ref().is_some_and(|account| account.user.id == user)
    }

    pub(super) fn may_see_all_of(&self, user: UserId) -> bool {
        self.is_logged_in_as(user) || self.is_admin()
    }

    /// Whether the visitor may see `user`. A deleted account has no name and is shown to nobody.
    pub(super) fn may_see(&self, user: &User) -> bool {
        !user.name.is_empty() && (self.may_see_all_of(user.id) || user.settings.is_listed(&self.config.export))
    }

    pub(super) fn may_see_hosts_of(&self, user: &User) -> bool {
        self.may_see(user) && (self.may_see_all_of(user.id) || user.settings.shows_hosts(&self.config.export))
    }

    pub(super) fn id<T: FromStr>(&self) -> PageResult<T> {
        self.path_parameter.parse().map_err(|_| PageError::NotFound)
    }

    /// Returns the absolute path of a route.
    pub(super) fn path_to(&self, route: impl Display) -> String {
        format!("{}{route}", self.config.master_url.path())
    }

    /// Returns the name of the form that was posted, or an empty string if none was.
    pub(super) fn posted_form(&self) -> &str {
        self.form.text("form")
    }
}

impl Fields {
    pub(super) fn parse(encoded: &[u8]) -> Fields {
        Fields(form_urlencoded::parse(encoded).map(|(name, value)| (name.into(), replace_nul(&value))).collect())
    }

    pub(super) fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(field, _)| field == name).map(|(_, value)| value.as_str())
    }

    /// Returns the field's first value, or an empty string if the field is absent.
    pub(super) fn untrimmed(&self, name: &str) -> &str {
        self.all(name).next().unwrap_or_default()
    }

    pub(super) fn text(&self, name: &str) -> &str {
        self.untrimmed(name).trim()
    }

    /// Returns a multi-line field, with the browser's CRLF turned into LF and other control characters into spaces.
    pub(super) fn lines(&self, name: &str) -> String {
        self.text(name).replace("\r\n", "\n").replace(|c: char| c.is_control() && c != '\n', " ")
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.all(name).next().is_some()
    }

    pub(super) fn parsed<T: FromStr>(&self, name: &str) -> Option<T> {
        self.text(name).parse().ok()
    }
}

impl FromIterator<(String, String)> for Fields {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(fields: I) -> Fields {
        Fields(fields.into_iter().collect())
    }
}

pub(super) fn url_encode(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

impl ReadSession {
    /// Returns `None` if the user is unknown or deleted.
    pub(super) async fn find_user(&mut self, id: UserId) -> PageResult<Option<User>> {
        Ok(self.session.credentials_by_id(id).await?.map(|account| account.user))
    }
}

impl Deref for ReadSession {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.session
    }
}

impl DerefMut for ReadSession {
    fn deref_mut(&mut self) -> &mut Session {
        &mut self.session
    }
}
