//! The account's own page: profile, privacy, email, password, keys, and deletion.

use super::{apply_privacy_fields, new_password, privacy_fields};
use crate::http::site::request::WebRequest;
use crate::http::site::response::{self, PageError, PageResponse, PageResult, redirect, require};
use crate::http::site::view::form::Form;
use crate::http::site::view::{cells, definition_list, is_web_address, link};
use maud::html;
use muster_db::Credentials;
use muster_project::accounts::{is_short_line, normalize_name, random_key};
use muster_project::operations::erase_account;

pub(crate) async fn page(web: WebRequest) -> PageResult {
    let account = web.account()?;
    let user = &account.user;
    let keys = web.project().unseal_keys(account)?;
    let options = &web.config.export;
    let [profile, email, password, key, delete] =
        ["profile", "email", "password", "key", "delete"].map(|name| Form::new(&web, name));
    let profile_fields = html! {
        (profile.text("name", "Name or nickname", &user.name))
        @if options.country { (profile.optional_text("country", "Country (optional)", &user.settings.country)) }
        @if options.url { (profile.optional_text("url", "Web page (optional)", &user.settings.url)) }
        (privacy_fields(&web, &profile, &user.settings))
    };
    let shown_keys = cells![html! { code { (keys.key) } }, html! { code { (keys.weak_key) } }];
    let body = html! {
        div.columns {
            div {
                section.card { h2 { "Profile and privacy" } (profile.render("Save", profile_fields)) }
                section.card {
                    h2 { "Keys" }
                    p { "A key attaches a computer without your password. It cannot be used to log in here. Use the weak key on computers that other people can access." }
                    details { summary { "Show my keys" } (definition_list(["Account key", "Weak key"], shown_keys)) }
                    (key.render_collapsed("Replace my keys", "Replace both keys", html! {
                        p { "The old keys stop working at once, so each computer must be attached again." } (key.password("Password"))
                    }))
                }
                section.card {
                    h2 { "Your data" }
                    p { (link(&web, "account/data.json", "Download everything about you")) ", as JSON." }
                    (delete.render_collapsed("Delete my account", "Delete it permanently", html! {
                        p { "This erases your name, address, preferences and computers, and tells statistics sites to do so too. It cannot be undone. "
                            "Your credit stays in the totals without your name, and the logs of your tasks stay until the tasks are purged." }
                        (delete.password("Password"))
                    }))
                }
            }
            div {
                section.card {
                    h2 { "Email address" }
                    p { "Your address is " b { (user.email) } ". Statistics sites use it to combine your credit from different projects, so use the same address on all of them." }
                    (email.render("Change the address", html! { (email.email("New address")) (email.password("Password")) }))
                }
                section.card {
                    h2 { "Password" }
                    (password.render("Change the password", html! { (password.hidden_username(&user.email)) (password.password("Current password")) (password.new_password("New password")) }))
                }
            }
        }
    };
    response::page("Your account", body)
}

pub(crate) async fn save(web: WebRequest) -> PageResult {
    let project = web.project();
    let account = web.account()?;
    let password = web.form.untrimmed("password");
    if web.posted_form() == "profile" {
        return save_profile(&web).await;
    }
    web.server.rate_limits.check_password_confirmation(&account.user.email)?;
    project.check_password(account, password).await?;
    let (email, password) = match web.posted_form() {
        "email" => (web.form.text("email"), password),
        "password" => (account.user.email.as_str(), new_password(&web)?),
        "key" => return project.replace_keys(account.user.id).await.map(|()| redirect("account?done=key"))?,
        "delete" => {
            require(!account.admin, "This is an admin's account. First run “muster user set EMAIL --admin=false”.")?;
            erase_account(project, &account.user).await?;
            tracing::info!(user = %account.user.id, "a user deleted their account");
            return Ok(PageResponse::RedirectWithCookie { route: "?done=deleted".into(), secret: random_key() });
        }
        _ => return Err(PageError::NotFound),
    };
    let secret = project.set_email_and_password(account, email, password, None).await?;
    Ok(PageResponse::RedirectWithCookie { route: format!("account?done={}", web.posted_form()), secret })
}

async fn save_profile(web: &WebRequest) -> PageResult {
    let name = normalize_name(web.form.text("name"))?;
    let [country, url] = ["country", "url"].map(|name| web.form.text(name));
    require(is_short_line(country) && is_short_line(url), "The country and the web page must each be one short line.")?;
    let is_unchanged = url == web.user()?.settings.url;
    let is_allowed = url.is_empty() || is_unchanged || is_web_address(url);
    require(is_allowed, "Begin the web page's address with https://, or leave it empty.")?;
    let change = |Credentials { user, .. }: &mut Credentials| {
        user.name = name.into();
        for (field, stored) in [("country", &mut user.settings.country), ("url", &mut user.settings.url)] {
            if web.form.has(field) {
                web.form.text(field).clone_into(stored);
            }
        }
        apply_privacy_fields(web, &mut user.settings);
    };
    web.project().change_account(web.user()?.id, change).await?;
    redirect("account?done=saved")
}
