//! What a page or a form comes to.

use crate::AccountError;
use axum::http::StatusCode;
use axum::response::Response;
use maud::Markup;

pub(super) type Outcome = Result<Answer, Stop>;

pub(super) enum Answer {
    /// The title is also its heading. The front page has none.
    Page {
        title: String,
        body: Markup,
    },
    /// To a route below the master URL.
    Go(String),
    /// The same, with a new secret for the cookie.
    GoAs {
        route: String,
        secret: String,
    },
    Other(Response),
}

pub(super) fn page(title: impl Into<String>, body: Markup) -> Outcome {
    Ok(Answer::Page { title: title.into(), body })
}

pub(super) fn go(route: impl Into<String>) -> Outcome {
    Ok(Answer::Go(route.into()))
}

/// What a page says after a form has done its work. Only the key travels, so no link can put words on the site.
pub(super) const CONFIRMATIONS: [(&str, &str); 15] = [
    ("saved", "Saved."),
    ("preferences", "Saved. Your computers follow at their next contact, or when you press Update in BOINC Manager."),
    ("password", "Your password is set. Every other browser has been logged out."),
    ("email", "Your email address is changed. Every other browser has been logged out."),
    ("key", "Your keys are replaced. On each computer, remove the project and add it again."),
    ("deleted", "Your account is deleted. Thank you for computing with us."),
    ("welcome", "Welcome! Your account is ready."),
    ("out", "You are logged out."),
    ("mailed", "If that address has an account here, a link is on its way. It works once, for a day."),
    ("agreed", "Thank you for agreeing to the terms."),
    ("joined", "You are in the team. The credit that you earn from now on counts for it too."),
    ("left", "You have left the team."),
    ("cancelled", "The batch is cancelled: nothing more of it is sent."),
    ("posted", "Posted. Clients show it among their notices within six hours."),
    ("removed", "Removed."),
];

pub(super) enum Stop {
    /// Also for what the visitor may not know to exist.
    NotFound,
    LogInFirst,
    Forbidden,
    /// The page is shown again, under these words.
    Refused(StatusCode, String),
    Failed(anyhow::Error),
}

pub(super) fn refused(why: impl Into<String>) -> Stop {
    Stop::Refused(StatusCode::UNPROCESSABLE_ENTITY, why.into())
}

pub(super) fn require(is_met: bool, why: impl Into<String>) -> Result<(), Stop> {
    if is_met { Ok(()) } else { Err(refused(why)) }
}

impl From<AccountError> for Stop {
    fn from(error: AccountError) -> Stop {
        let mut sentence = format!("{error}.");
        sentence.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
        match error {
            AccountError::Failed(why) => Stop::Failed(why),
            AccountError::TooManyAttempts => Stop::Refused(StatusCode::TOO_MANY_REQUESTS, sentence),
            _ => refused(sentence),
        }
    }
}

impl From<anyhow::Error> for Stop {
    fn from(why: anyhow::Error) -> Stop {
        Stop::Failed(why)
    }
}

impl From<muster_db::Error> for Stop {
    fn from(why: muster_db::Error) -> Stop {
        Stop::Failed(why.into())
    }
}
