//! The pages for signing up, logging in, and changing or deleting an account.

pub(super) mod data;
pub(super) mod log_in;
pub(super) mod reset;
pub(super) mod settings;
pub(super) mod sign_up;
pub(super) mod terms;

use super::request::WebRequest;
use super::response::{PageError, require};
use super::view::form::Form;
use maud::{Markup, html};
use muster_model::UserSettings;

fn new_password(web: &WebRequest) -> Result<&str, PageError> {
    let password = web.form.untrimmed("new_password");
    let min_length = web.config.site.sign_up.min_password_length.max(1);
    let is_long_enough = password.chars().count() >= min_length as usize;
    require(is_long_enough, format!("Choose a password of {min_length} characters or more."))?;
    Ok(password)
}

fn privacy_fields(web: &WebRequest, form: &Form<'_>, settings: &UserSettings) -> Markup {
    let options = &web.config.export;
    html! {
        (form.checkbox("listed", "Show my name and credit here and on statistics sites", settings.is_listed(options)))
        (form.checkbox("show_hosts", "Also show which computers are mine, without their names or addresses", settings.show_hosts.unwrap_or(options.show_hosts)))
    }
}

fn apply_privacy_fields(web: &WebRequest, settings: &mut UserSettings) {
    settings.export_consent = Some(web.form.has("listed"));
    settings.show_hosts = Some(web.form.has("show_hosts"));
}
