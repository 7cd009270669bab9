//! The values that page and form handlers return.

use axum::http::StatusCode;
use axum::response::Response;
use maud::Markup;
use muster_project::accounts::AccountError;
use muster_project::error::ProjectError;

pub(crate) type PageResult<T = PageResponse> = Result<T, PageError>;

pub(crate) enum PageResponse {
    /// An HTML page. The title is also its heading, and is empty for the front page.
    Page {
        title: String,
        body: Markup,
    },
    /// A page that the browser loads again and again, because the visitor asked for that.
    RefreshingPage {
        title: String,
        body: Markup,
    },
    /// A redirect to a route below the master URL.
    Redirect(String),
    /// A redirect that also sets the cookie to a new secret.
    RedirectWithCookie {
        route: String,
        secret: String,
    },
    Other(Response),
}

pub(super) fn page(title: impl Into<String>, body: Markup) -> PageResult {
    Ok(PageResponse::Page { title: title.into(), body })
}

pub(super) fn redirect(route: impl Into<String>) -> PageResult {
    Ok(PageResponse::Redirect(route.into()))
}

/// The messages shown after a form succeeds, by key. The URL carries only the key, so a link cannot put arbitrary text
/// on the site.
pub(super) const CONFIRMATIONS: &[(&str, &str)] = &[
    ("saved", "Saved."),
    (
        "preferences",
        "Saved. Your computers get the change at their next contact, or when you press Update in BOINC Manager.",
    ),
    ("password", "Your password is set. Every other browser has been logged out."),
    ("email", "Your email address is changed. Every other browser has been logged out."),
    ("key", "Your keys are replaced. On each computer, remove the project and add it again."),
    ("deleted", "Your account is deleted. Thank you for computing with us."),
    ("welcome", "Welcome! Your account is ready."),
    ("out", "You are logged out."),
    ("mailed", "If that address has an account here, a link is on its way. It can be used once, within a day."),
    ("agreed", "Thank you for agreeing to the terms."),
    ("joined", "You are in the team. The credit that you earn from now on counts for it too."),
    ("left", "You have left the team."),
    ("cancelled", "The batch is cancelled: no more of its tasks are sent."),
    ("submitted", "The batch is submitted."),
    ("paused", "The batch is paused: no more of its tasks are sent. Those that computers already have still run."),
    ("resumed", "The batch continues."),
    ("retried", "The tasks will run again."),
    ("partly_retried", "The failed tasks will run again, except those whose inputs or records are deleted."),
    ("not_retried", "No task needed a retry. Failed attempts are repeated on other computers anyway."),
    ("retired", "The batch's files will be deleted."),
    ("revoked", "The token is revoked."),
    ("posted", "Posted. Clients show it among their notices within six hours."),
    ("removed", "Removed."),
];

/// The reason why a handler could not serve a request.
pub(crate) enum PageError {
    /// The page does not exist, or the visitor may not know that it does.
    NotFound,
    LoginRequired,
    Forbidden,
    /// The account is not linked to a submitter.
    NoSubmitter,
    /// The request was refused with this message. After a POST, the page is shown again below the message.
    Refused(StatusCode, String),
    Failed(ProjectError),
}

pub(super) fn refused(message: impl Into<String>) -> PageError {
    PageError::Refused(StatusCode::UNPROCESSABLE_ENTITY, message.into())
}

pub(super) fn require(is_met: bool, message: impl Into<String>) -> Result<(), PageError> {
    if is_met { Ok(()) } else { Err(refused(message)) }
}

/// Makes a sentence of one of the project's messages, which start in lower case and have no full stop.
pub(super) fn sentence(message: &str) -> String {
    let mut sentence = format!("{}.", message.trim_end_matches('.'));
    // A message may start with a file's name, whose case matters.
    let starts_with_word =
        message.split([' ', ',', ':']).next().is_some_and(|word| word.chars().all(char::is_alphabetic));
    if let Some(first_letter) = sentence.get_mut(..1).filter(|_| starts_with_word) {
        first_letter.make_ascii_uppercase();
    }
    sentence
}

/// Shows an operation's refusal of any kind above its form, and not as an error page.
pub(super) fn refusal(error: ProjectError) -> PageError {
    match error.refusal() {
        Some(message) => refused(sentence(message)),
        None => PageError::Failed(error),
    }
}

impl From<AccountError> for PageError {
    fn from(error: AccountError) -> PageError {
        let sentence = sentence(&error.to_string());
        match error {
            AccountError::Failed(cause) => PageError::Failed(cause),
            AccountError::TooManyAttempts => PageError::Refused(StatusCode::TOO_MANY_REQUESTS, sentence),
            _ => refused(sentence),
        }
    }
}

impl From<ProjectError> for PageError {
    fn from(error: ProjectError) -> PageError {
        match error {
            ProjectError::NotFound(_) => PageError::NotFound,
            ProjectError::Forbidden(_) => PageError::Forbidden,
            ProjectError::Invalid(text) | ProjectError::Conflict(text) | ProjectError::DiskFull(text) => refused(text),
            ProjectError::Unavailable(..) | ProjectError::Internal(_) => PageError::Failed(error),
        }
    }
}

impl From<muster_db::Error> for PageError {
    fn from(error: muster_db::Error) -> PageError {
        PageError::Failed(error.into())
    }
}
