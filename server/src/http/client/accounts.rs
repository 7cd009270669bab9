//! The web RPCs that a client uses before it attaches.

use crate::http::{ServerState, XmlResponse};
use crate::logged_error::LoggedError;
use crate::net::origin::RequestOrigin;
use axum::extract::{FromRequest, Request, State};
use muster_model::UserSettings;
use muster_project::accounts::{AccountError, SignUp};
use muster_protocol::web::{self, AccountInfo, ErrorCode, ProjectConfigReply, parameter};

/// The limit on a request's body. Real requests have a few hundred bytes.
const MAX_BODY_BYTES: usize = 64 << 10;

pub(super) async fn project_config(State(server): ServerState) -> XmlResponse {
    xml_response(async {
        let mut session = server.project.database.snapshot().await?;
        let apps = session.apps().await?;
        let mut platforms = session.platforms().await?;
        let versions = || apps.values().flat_map(|app| app.live_versions());
        platforms.retain(|(name, _)| versions().any(|version| version.platform == *name));
        let config = server.project.config();
        let terms = server.project.terms().await?;
        let sign_up_config = config.site.sign_up;
        let reply = ProjectConfigReply {
            name: &config.name,
            master_url: &config.master_url,
            min_password_length: sign_up_config.min_password_length,
            sign_up_closed: sign_up_config.closed,
            sign_up_on_site_only: sign_up_config.closed_to_clients || sign_up_config.needs_invitation,
            terms_of_use: terms.as_ref().map(|terms| terms.text.as_str()),
            platforms: &platforms,
        };
        Ok(reply.render())
    })
    .await
}

pub(super) async fn create(
    State(server): ServerState,
    origin: RequestOrigin,
    Parameters(form): Parameters,
) -> XmlResponse {
    let project = &server.project;
    let sign_up_config = server.project.config().site.sign_up;
    if sign_up_config.closed || sign_up_config.closed_to_clients {
        let advice = if sign_up_config.closed {
            "ask the project's admin for an account key"
        } else {
            "use the project's web site"
        };
        return XmlResponse(web::error(ErrorCode::SignUpClosed, &format!("sign-up is closed; {advice}")));
    }
    let [email, name, hash, code, team, consent] =
        ["email_addr", "user_name", "passwd_hash", "invite_code", "team_name", "consent_flag"]
            .map(|name| parameter(&form, name));
    xml_response(async {
        let terms = project.terms().await?;
        let has_agreed = consent == "1";
        if terms.is_some() && sign_up_config.needs_consent && !has_agreed {
            return Ok(web::error(ErrorCode::NeedsConsent, "agree to the terms of use by signing up on the web site"));
        }
        server.rate_limits.check_sign_up(origin)?;
        let terms = if has_agreed { terms.map(|terms| terms.consent_through("client")) } else { None };
        let sign_up = SignUp {
            email,
            name,
            client_hash: Some(hash.clone()),
            admin: false,
            settings: UserSettings { terms, ..UserSettings::default() },
            invitation: sign_up_config.needs_invitation.then_some(code),
            team,
        };
        let access = match project.add_account(&sign_up).await {
            // A client retries by signing up again with the same password, so that returns the existing key.
            Err(AccountError::EmailTaken) => {
                server.rate_limits.check_password_attempt(origin, &sign_up.email)?;
                project.look_up_key(&sign_up.email, &hash).await.map_err(|error| match error {
                    AccountError::WrongPassword => AccountError::EmailTaken,
                    other => other,
                })
            }
            result => result,
        };
        Ok(web::account_key(&access?.key))
    })
    .await
}

pub(super) async fn look_up(
    State(server): ServerState,
    origin: RequestOrigin,
    Parameters(form): Parameters,
) -> XmlResponse {
    let [email, hash] = ["email_addr", "passwd_hash"].map(|name| parameter(&form, name));
    xml_response(async {
        if hash.is_empty() {
            server.rate_limits.check_account_lookup(origin)?;
            return server.project.credentials(&email).await.map(|_| web::account_exists());
        }
        server.rate_limits.check_password_attempt(origin, &email)?;
        Ok(web::account_key(&server.project.look_up_key(&email, &hash).await?.key))
    })
    .await
}

pub(super) async fn info(State(server): ServerState, Parameters(form): Parameters) -> XmlResponse {
    let key = parameter(&form, "account_key");
    xml_response(async {
        let (user, access) = match server.project.account_by_key(&key).await {
            Err(AccountError::NoSuchAccount) => return Ok(web::error(ErrorCode::BadKey, "no account has that key")),
            found => found?,
        };
        let info = AccountInfo {
            id: user.id,
            name: &user.name,
            weak_key: &access.weak_key,
            external_cpid: &user.public_id(),
            created_at: user.created_at,
        };
        Ok(info.render())
    })
    .await
}

/// An RPC's parameters, from both the query and the body. Clients use the query, and some account managers post them.
pub(super) struct Parameters(String);

impl<S: Sync> FromRequest<S> for Parameters {
    type Rejection = XmlResponse;

    async fn from_request(request: Request, _: &S) -> Result<Parameters, XmlResponse> {
        let query = request.uri().query().unwrap_or_default().to_owned();
        let body = axum::body::to_bytes(request.into_body(), MAX_BODY_BYTES).await;
        let body = body.map_err(|_| {
            XmlResponse(web::error(ErrorCode::BadRequest, "the request was cut off, or is over 64 KiB"))
        })?;
        Ok(Parameters(format!("{query}&{}", String::from_utf8_lossy(&body))))
    }
}

async fn xml_response(reply: impl Future<Output = Result<String, AccountError>>) -> XmlResponse {
    XmlResponse(reply.await.unwrap_or_else(|error| {
        let code = match &error {
            AccountError::BadEmail => ErrorCode::BadEmail,
            AccountError::BadName | AccountError::LongDescription => ErrorCode::BadUserName,
            AccountError::BadHash | AccountError::WrongPassword => ErrorCode::BadPassword,
            AccountError::EmailTaken | AccountError::TeamNameTaken => ErrorCode::NotUnique,
            AccountError::NoSuchAccount | AccountError::BadLink => ErrorCode::NotFound,
            AccountError::BadInvitation => ErrorCode::SignUpClosed,
            AccountError::TooManyAttempts => ErrorCode::ProjectDown,
            AccountError::Failed(cause) => {
                let fault = LoggedError::log("cannot serve an account request", cause).transient();
                return web::error(ErrorCode::ProjectDown, &fault.to_string());
            }
        };
        web::error(code, &error.to_string())
    }))
}
