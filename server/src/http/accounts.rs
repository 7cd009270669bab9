//! The web RPCs that a client uses before it attaches.

use super::{Shared, Xml};
use crate::{AccountError, SignUp};
use axum::extract::{RawQuery, State};
use bytes::Bytes;
use muster_protocol::md5_hex;
use muster_protocol::web::{self, AccountInfo, ErrorCode, ProjectConfig, parameter};

pub(super) async fn project_config(State(server): Shared) -> Xml {
    answer(async {
        let mut session = server.project.database.snapshot().await?;
        let (apps, mut platforms) = (session.apps().await?, session.platforms().await?);
        let versions = || apps.values().flat_map(|app| app.live_versions());
        platforms.retain(|(name, _)| versions().any(|version| version.platform == *name));
        let config = server.project.config();
        let described = ProjectConfig {
            name: &config.name,
            master_url: &config.master_url,
            min_password_length: config.min_password_length,
            sign_up_closed: config.sign_up_closed,
            platforms: &platforms,
        };
        Ok(described.render())
    })
    .await
}

pub(super) async fn create(State(server): Shared, query: RawQuery, body: Bytes) -> Xml {
    let project = &server.project;
    if project.config().sign_up_closed {
        let text = "sign-up is closed; ask the project's admin for an account key";
        return Xml(web::error(ErrorCode::SignUpClosed, text));
    }
    let form = form(query, &body);
    let [email, name, hash] = ["email_addr", "user_name", "passwd_hash"].map(|name| parameter(&form, name));
    answer(async {
        let sign_up = SignUp { email, name, client_hash: Some(hash.clone()), admin: false };
        let access = match project.add_account(&sign_up).await {
            // Signing up again with the same password is how a client retries.
            Err(AccountError::EmailTaken) => project.log_in(&sign_up.email, &hash).await.map_err(|why| match why {
                AccountError::WrongPassword => AccountError::EmailTaken,
                other => other,
            }),
            made => made,
        };
        Ok(web::account_key(&access?.key))
    })
    .await
}

pub(super) async fn look_up(State(server): Shared, query: RawQuery, body: Bytes) -> Xml {
    let form = form(query, &body);
    let [email, hash] = ["email_addr", "passwd_hash"].map(|name| parameter(&form, name));
    answer(async {
        match hash.is_empty() {
            true => server.project.credentials(&email).await.map(|_| web::account_exists()),
            false => Ok(web::account_key(&server.project.log_in(&email, &hash).await?.key)),
        }
    })
    .await
}

pub(super) async fn info(State(server): Shared, query: RawQuery, body: Bytes) -> Xml {
    let key = parameter(&form(query, &body), "account_key");
    answer(async {
        let (user, access) = match server.project.account_by_key(&key).await {
            Err(AccountError::NoSuchAccount) => return Ok(web::error(ErrorCode::BadKey, "no account has that key")),
            found => found?,
        };
        let info = AccountInfo {
            id: user.id,
            name: &user.name,
            weak_key: &access.weak_key,
            external_cpid: &md5_hex(user.cross_project_id.clone() + &user.email),
            created_at: user.created_at,
        };
        Ok(info.render())
    })
    .await
}

/// Clients put the parameters in the query; some account managers post them.
pub(super) fn form(RawQuery(query): RawQuery, body: &[u8]) -> String {
    format!("{}&{}", query.unwrap_or_default(), String::from_utf8_lossy(body))
}

async fn answer(reply: impl Future<Output = Result<String, AccountError>>) -> Xml {
    Xml(reply.await.unwrap_or_else(|error| {
        let code = match &error {
            AccountError::BadEmail => ErrorCode::BadEmail,
            AccountError::BadName => ErrorCode::BadUserName,
            AccountError::BadHash | AccountError::WrongPassword => ErrorCode::BadPassword,
            AccountError::EmailTaken => ErrorCode::NotUnique,
            AccountError::NoSuchAccount => ErrorCode::NotFound,
            AccountError::Failed(why) => {
                tracing::error!("cannot serve an account request: {why:#}");
                return web::error(ErrorCode::ProjectDown, "the project is not available; try again later");
            }
        };
        web::error(code, &error.to_string())
    }))
}
