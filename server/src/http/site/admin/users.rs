//! The admin page that lists accounts and makes invitations and password reset links.

use crate::http::site::request::WebRequest;
use crate::http::site::response::{self, PageError, PageResult, refused};
use crate::http::site::view::form::{Form, search};
use crate::http::site::view::format::{date, format_amount};
use crate::http::site::view::list::{FETCH_LIMIT, number, paginate, table, text};
use crate::http::site::view::volunteers::user_link;
use crate::http::site::view::{Tone, badge, cells, link};
use maud::html;
use muster_db::UserListing;
use muster_protocol::UserId;
use muster_protocol::text::counted;
use std::time::Duration;

const INVITATION_LIFETIME: Duration = Duration::from_secs(30 * 86_400);

pub(crate) async fn page(web: WebRequest) -> PageResult {
    let mut session = web.read().await?;
    let mut users = match web.query.text("email") {
        "" => session.users(web.query.parsed("after").unwrap_or(UserId(0)), FETCH_LIMIT).await?,
        email => {
            let found = session.credentials_by_email(&email.to_ascii_lowercase()).await?;
            let found = found.filter(|account| web.may_see(&account.user));
            Vec::from_iter(found.map(|account| UserListing { user: account.user, admin: account.admin }))
        }
    };
    let pager = paginate(&web, &mut users, |listing| listing.user.id);
    let rows = users.iter().map(|UserListing { user, admin }| {
        let name = html! { (user_link(&web, user)) @if *admin { " " (badge(Tone::Plain, "admin")) } small { bdi { (user.email) } } };
        cells![name, date(user.created_at), format_amount(user.credit.total), Form::new(&web, "reset").button("Reset link", user.id.0)]
    });
    let columns = [text("User"), text("Joined").minor(), number("Total credit").minor(), number("Password")];
    let invite = Form::new(&web, "invite");
    let body = html! {
        (search(&web, "email", "A full email address"))
        (table(columns, rows, "No account has that address.")) (pager)
        h2 { "Invitations" }
        div.card {
            @if !web.config.site.sign_up.needs_invitation { p { "Invitations are not needed unless " code { "<invitation_required>" } " is on in config.xml." } }
            (invite.render("Make an invitation", invite.number("uses", "For how many accounts", 1)))
        }
    };
    response::page("Users", body)
}

pub(crate) async fn make_link(web: WebRequest) -> PageResult {
    let (title, description, url) = if web.posted_form() == "invite" {
        let uses = web.form.parsed("uses").filter(|&uses: &u32| uses > 0);
        let uses = uses.ok_or_else(|| refused("Give a whole number from 1 up."))?;
        tracing::info!(admin = %web.user()?.id, %uses, "an admin made an invitation");
        let description = format!("This link can create {} within 30 days.", counted(uses.into(), "account"));
        ("Invitation", description, web.project().invite(uses, INVITATION_LIFETIME).await?.1)
    } else {
        let id = web.form.parsed("subject").ok_or(PageError::NotFound)?;
        let user = web.read().await?.find_user(id).await?.ok_or(PageError::NotFound)?;
        tracing::info!(admin = %web.user()?.id, user = %id, "an admin made a link that sets a user's password");
        let description =
            format!("Anyone who opens this link within a day can set the password of {}, once.", user.email);
        ("Reset link", description, web.project().create_reset_link(id).await?)
    };
    let body = html! {
        div.card { p { (description) " It cannot be shown again." } p { code { (url) } } }
        p { (link(&web, "admin/users", "Back to the users")) }
    };
    response::page(title, body)
}
