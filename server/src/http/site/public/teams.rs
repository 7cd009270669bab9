//! Finding, founding, joining and leaving teams.

use crate::http::site::request::WebRequest;
use crate::http::site::response::{self, PageError, PageResult, redirect, refused};
use crate::http::site::view::form::{Form, search};
use crate::http::site::view::format::{date, format_amount, format_count};
use crate::http::site::view::list::{FETCH_LIMIT, number, paginate, table, text};
use crate::http::site::view::volunteers::{credit_chart, user_link};
use crate::http::site::view::{cells, key_figures, link, prose};
use maud::html;
use muster_db::{CreditHolder, TeamDetails, TeamListing};
use muster_project::accounts::{AccountError, check_team_description, normalize_name};
use muster_protocol::{TeamId, UserId};

const CLOSED_MESSAGE: &str = "This team takes no new members.";

pub(crate) async fn list(web: WebRequest) -> PageResult {
    let name = web.query.text("name");
    let after = web.query.parsed("after").unwrap_or(TeamId(0));
    let mut teams = web.read().await?.teams(muster_protocol::xml::shorten(name, 255), after, FETCH_LIMIT).await?;
    let pager = paginate(&web, &mut teams, |listing| listing.team.id);
    let rows = teams.iter().map(|TeamListing { team, members, credit, .. }| {
        let link = link(&web, format_args!("teams/{}", team.id), &team.name);
        cells![link, format_count(*members), format_amount(credit.recent_at(web.now)), format_amount(credit.total)]
    });
    let columns = [text("Team"), number("Members"), number("Recent average").minor(), number("Total credit")];
    let form = Form::new(&web, "found");
    let body = html! {
        p { "In a team, the credit that you earn counts for the team as well as for you." }
        (search(&web, "name", "Part of a team's name"))
        (table(columns, rows, if name.is_empty() { "There are no teams yet." } else { "No team has that in its name." })) (pager)
        h2 { "Start a team" }
        div.card {
            @if web.account.is_some() {
                (form.render("Start and join it", html! { (form.text("name", "Name", "")) (form.textarea("description", "What it is about", "")) }))
            } @else { p { (link(&web, "login?next=teams", "Log in")) " to start or join one." } }
        }
    };
    response::page("Teams", body)
}

pub(crate) async fn create(web: WebRequest) -> PageResult {
    let user = web.user()?.id;
    let description = web.form.lines("description");
    // A mistake in the form is refused before it can count against the rate limit.
    check_team_description(&description)?;
    let name = normalize_name(web.form.text("name"))?;
    if web.read().await?.team_named(name).await?.is_some() {
        return Err(AccountError::TeamNameTaken.into());
    }
    web.server.rate_limits.check_team_creation(user)?;
    let team = web.project().create_team(user, name, &description).await?;
    redirect(format!("teams/{team}?done=joined"))
}

async fn find(web: &WebRequest) -> PageResult<TeamListing> {
    web.read().await?.teams_by_id(&[web.id()?]).await?.pop().ok_or(PageError::NotFound)
}

pub(crate) async fn show(web: WebRequest) -> PageResult {
    let TeamListing { team, founder, description, details, members, created_at, credit } = find(&web).await?;
    let mut session = web.read().await?;
    let mut users = session.members(team.id, web.query.parsed("after").unwrap_or(UserId(0)), FETCH_LIMIT).await?;
    let pager = paginate(&web, &mut users, |user| user.id);
    let rows = users.iter().map(|user| {
        cells![user_link(&web, user), format_amount(user.credit.recent_at(web.now)), format_amount(user.credit.total)]
    });
    let members_table =
        table([text("Member"), number("Recent average"), number("Total credit")], rows, "This team has no members.");
    let founded_by = session.find_user(founder).await?.map(|user| user_link(&web, &user));
    let history = credit_chart(&web, &mut session, CreditHolder::Team, team.id.0).await?;
    // `None` if the visitor is not logged in, and `Some(None)` if they have no team.
    let own_team = web.user().ok().map(|user| user.team.as_ref());
    let edit = Form::new(&web, "describe");
    let body = html! {
        (prose(&description))
        p.soft { "Started on " (date(created_at)) @if let Some(founder) = founded_by { " by " (founder) } "." }
        div.actions { @match own_team {
            None => (link(&web, format_args!("login?next=teams/{}", team.id), "Log in to join")),
            Some(Some(current_team)) if current_team.id == team.id => (Form::new(&web, "leave").button("Leave this team", team.id.0)),
            Some(_) if details.closed && web.user().is_ok_and(|user| user.id != founder) => span.soft { (CLOSED_MESSAGE) },
            Some(Some(current_team)) => { (Form::new(&web, "join").render("Join this team", html! {})) span.soft { "You would leave " (current_team.name) "." } },
            Some(None) => (Form::new(&web, "join").render("Join this team", html! {})),
        } }
        (key_figures([("members", format_count(members)), ("total credit", format_amount(credit.total)), ("recent credit per day", format_amount(credit.recent_at(web.now)))]))
        (history)
        h2 { "Members" } (members_table) (pager)
        @if web.may_see_all_of(founder) {
            h2 { "Name and description" }
            div.card { (edit.render("Save", html! { (edit.text("name", "Name", &team.name)) (edit.textarea("description", "What the team is about", &description)) (edit.checkbox("closed", "Take no new members", details.closed)) })) }
        }
    };
    response::page(team.name, body)
}

pub(crate) async fn change(web: WebRequest) -> PageResult {
    let user = web.user()?;
    let TeamListing { team, founder, details, .. } = find(&web).await?;
    let done = match web.posted_form() {
        "join" if details.closed && user.id != founder => return Err(refused(CLOSED_MESSAGE)),
        "join" => web.project().change_team(user.id, Some(team.id)).await.map(|()| "joined")?,
        "leave" if user.team.as_ref() == Some(&team) => {
            web.project().change_team(user.id, None).await.map(|()| "left")?
        }
        "describe" if web.may_see_all_of(founder) => {
            let details = TeamDetails { closed: !web.form.text("closed").is_empty(), ..details };
            web.project().update_team(team.id, web.form.text("name"), &web.form.lines("description"), &details).await?;
            "saved"
        }
        "leave" => "left",
        _ => return Err(PageError::Forbidden),
    };
    redirect(format!("teams/{}?done={done}", team.id))
}
