//! Renders forms. A refused form is shown again with the values that were entered, except for passwords.

use super::message::label_of;
use crate::http::site::request::WebRequest;
use maud::{Markup, Render, html};

pub(crate) struct Form<'a> {
    web: &'a WebRequest,
    name: &'a str,
    has_files: bool,
}

impl<'a> Form<'a> {
    pub(crate) fn new(web: &'a WebRequest, name: &'a str) -> Form<'a> {
        Form { web, name, has_files: false }
    }

    pub(crate) fn with_files(self) -> Form<'a> {
        Form { has_files: true, ..self }
    }

    pub(crate) fn render(&self, button: &str, fields: Markup) -> Markup {
        self.with_button(html! { button { (button) } }, fields)
    }

    /// Renders a form for an irreversible action. The form stays collapsed until the visitor clicks `opener`.
    pub(crate) fn render_collapsed(&self, opener: &str, button: &str, fields: Markup) -> Markup {
        let form = self.with_button(html! { button.danger { (button) } }, fields);
        html! { details open[self.is_refused()] { summary { (opener) } (form) } }
    }

    /// Renders a form with a single button, which posts `subject`.
    pub(crate) fn button(&self, button: &str, subject: impl Render) -> Markup {
        self.with_button(html! { button.quiet name="subject" value=(subject) { (button) } }, Markup::default())
    }

    pub(crate) fn with_button(&self, button: Markup, fields: Markup) -> Markup {
        html! {
            form data-name=(self.name) method="post" enctype=[self.has_files.then_some("multipart/form-data")] {
                input type="hidden" name="form" value=(self.name);
                input type="hidden" name="token" value=(self.web.project().keys.form_token(&self.web.cookie));
                (fields) (button)
            }
        }
    }

    /// Whether this form was just posted. Its page is then being shown again only because the form was refused.
    fn is_refused(&self) -> bool {
        self.web.posted_form() == self.name
    }

    fn id(&self, field: &str) -> String {
        format!("{}-{field}", self.name)
    }

    fn value<'v>(&'v self, field: &str, default: &'v str) -> &'v str {
        if self.is_refused() { self.web.form.text(field) } else { default }
    }

    fn labelled(&self, field: &str, label: &str, control: Markup) -> Markup {
        html! { div.field { label for=(self.id(field)) { (label) } (control) } }
    }

    pub(crate) fn text(&self, field: &str, label: &str, value: &str) -> Markup {
        let control = html! { input #(self.id(field)) name=(field) value=(self.value(field, value)) required; };
        self.labelled(field, label, control)
    }

    pub(crate) fn optional_text(&self, field: &str, label: &str, value: &str) -> Markup {
        self.labelled(field, label, html! { input #(self.id(field)) name=(field) value=(self.value(field, value)); })
    }

    /// Renders a field of a submission, with its label and a hint. `control` gets the ids of itself and of the hint.
    fn hinted(&self, field: &str, hint: Markup, control: impl FnOnce(&str, &str) -> Markup) -> Markup {
        let hint_id = format!("{}-hint", self.id(field));
        let control = html! { small.hint #(hint_id) { (hint) } (control(&self.id(field), &hint_id)) };
        self.labelled(field, label_of(field), control)
    }

    pub(crate) fn hinted_text(&self, field: &str, hint: impl Render, value: &str) -> Markup {
        let value = self.value(field, value);
        self.hinted(field, hint.render(), |id, hint| {
            html! {
                input #(id) name=(field) value=(value) aria-describedby=(hint) autocapitalize="none" spellcheck="false";
            }
        })
    }

    pub(crate) fn hinted_lines(&self, field: &str, hint: impl Render) -> Markup {
        self.hinted(field, hint.render(), |id, hint| html! {
            textarea #(id) name=(field) rows="2" aria-describedby=(hint) autocapitalize="none" spellcheck="false" { (self.value(field, "")) }
        })
    }

    /// Renders a file chooser. `kept` shows the files that it was given before.
    pub(crate) fn hinted_files(&self, field: &str, hint: impl Render, is_multiple: bool, kept: Markup) -> Markup {
        self.hinted(field, hint.render(), |id, hint| {
            html! {
                (kept) input #(id) name=(field) type="file" multiple[is_multiple] aria-describedby=(hint);
            }
        })
    }

    /// Renders an email field. It avoids `type="email"`, for which browsers apply stricter rules than BOINC clients do.
    pub(crate) fn email(&self, label: &str) -> Markup {
        let control = html! {
            input #(self.id("email")) name="email" value=(self.value("email", "")) required inputmode="email"
                autocomplete="username" autocapitalize="none" spellcheck="false";
        };
        self.labelled("email", label, control)
    }

    /// Tells a password manager which account a password belongs to.
    pub(crate) fn hidden_username(&self, email: &str) -> Markup {
        html! { input hidden autocomplete="username" value=(email); }
    }

    pub(crate) fn number(&self, field: &str, label: &str, value: impl ToString) -> Markup {
        let value = value.to_string();
        let control = html! { input #(self.id(field)) name=(field) value=(self.value(field, &value)) type="number" min="0" step="any" required; };
        self.labelled(field, label, control)
    }

    pub(crate) fn password(&self, label: &str) -> Markup {
        let control = html! { input #(self.id("password")) name="password" type="password" autocomplete="current-password" required; };
        self.labelled("password", label, control)
    }

    pub(crate) fn new_password(&self, label: &str) -> Markup {
        let min_length = self.web.config.site.sign_up.min_password_length.max(1);
        let control = html! {
            input #(self.id("new_password")) name="new_password" type="password" autocomplete="new-password" minlength=(min_length) required;
        };
        self.labelled("new_password", &format!("{label} ({min_length} characters or more)"), control)
    }

    pub(crate) fn textarea(&self, field: &str, label: &str, value: &str) -> Markup {
        let control = html! { textarea #(self.id(field)) name=(field) rows="5" { (self.value(field, value)) } };
        self.labelled(field, label, control)
    }

    /// Renders a drop-down list. Each option is a value and its label.
    pub(crate) fn select(&self, field: &str, label: &str, options: &[(String, String)], value: &str) -> Markup {
        let chosen = self.value(field, value);
        let options =
            html! { @for (value, label) in options { option value=(value) selected[value == chosen] { (label) } } };
        self.labelled(field, label, html! { select #(self.id(field)) name=(field) { (options) } })
    }

    pub(crate) fn checkbox(&self, field: &str, label: impl Render, is_on: bool) -> Markup {
        self.checkbox_with_value(field, "1", label, is_on)
    }

    pub(crate) fn checkbox_with_value(&self, field: &str, value: &str, label: impl Render, is_on: bool) -> Markup {
        let is_on = if self.is_refused() { self.web.form.all(field).any(|posted| posted == value) } else { is_on };
        html! { label.check { input type="checkbox" name=(field) value=(value) checked[is_on]; span { (label) } } }
    }
}

/// Renders a search box that reloads the page with `parameter` in the query.
pub(crate) fn search(web: &WebRequest, parameter: &str, label: &str) -> Markup {
    html! {
        form.search role="search" {
            input type="search" name=(parameter) value=(web.query.text(parameter)) aria-label=(label) placeholder=(label);
            button.quiet { "Find" }
        }
    }
}
