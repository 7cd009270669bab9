//! BOINC's XML lookups of users and teams. A request that does not ask for XML is redirected to the HTML page.

use super::xml;
use crate::http::site::request::{WebRequest, url_encode};
use crate::http::site::response::{PageError, PageResult, redirect};
use muster_db::TeamListing;
use muster_model::User;
use muster_project::distinct;
use muster_protocol::web::{ErrorCode, document, error};
use muster_protocol::xml::{XmlWriter, shorten};
use muster_protocol::{TeamId, UserId};
use muster_validator::credit::CreditTotals;

const MAX_TEAMS: usize = 100;
const MAX_MEMBERS: usize = 1000;

pub(crate) async fn user(web: WebRequest) -> PageResult {
    let id = web.query.parsed("userid").unwrap_or(UserId(0));
    if web.query.text("format") != "xml" {
        return redirect(format!("users/{id}"));
    }
    let user = web.read().await?.find_user(id).await?;
    xml(match user.filter(|user| web.may_see(user)) {
        Some(user) => document("user", |xml| write_user(&web, xml, &user)),
        None => error(ErrorCode::NotFound, "there is no such user, or they are not listed"),
    })
}

pub(crate) async fn teams(web: WebRequest) -> PageResult {
    let query = &web.query;
    let mut session = web.read().await?;
    let ids = query.all("team_id").chain(query.text("team_ids").split(',')).filter_map(|id| id.parse().ok());
    let teams = match Vec::from_iter(ids.take(MAX_TEAMS)) {
        ids if !ids.is_empty() => session.teams_by_id(&ids).await?,
        _ if query.text("format") == "xml" => {
            session.teams(shorten(query.text("team_name"), 255), TeamId(0), MAX_TEAMS).await?
        }
        _ => return redirect(format!("teams?name={}", url_encode(query.text("team_name")))),
    };
    let mut founders = session.users_by_id(&distinct(teams.iter().map(|team| team.founder))).await?;
    founders.retain(|_, founder| web.may_see(founder));
    let write_team = |xml: &mut XmlWriter, team: &TeamListing| write_team(xml, team, founders.get(&team.founder));
    xml(match (query.has("team_id"), teams.first()) {
        (true, Some(team)) => document("team", |xml| write_team(xml, team)),
        (true, None) => error(ErrorCode::NotFound, "there is no such team"),
        (false, _) => document("teams", |xml| {
            for team in &teams {
                xml.element("team", |xml| write_team(xml, team));
            }
        }),
    })
}

/// Serves `team_email_list.php`. Despite the name it gives no email addresses, and neither does BOINC's. The parameter
/// `after` is muster's addition, for paging through large teams.
pub(crate) async fn members(web: WebRequest) -> PageResult {
    let team = web.query.parsed("teamid").ok_or(PageError::NotFound)?;
    let mut session = web.read().await?;
    if !web.query.has("xml") {
        return redirect(format!("teams/{team}"));
    }
    if session.teams_by_id(&[team]).await?.is_empty() {
        return xml(error(ErrorCode::NotFound, "there is no such team"));
    }
    let members = session.members(team, web.query.parsed("after").unwrap_or(UserId(0)), MAX_MEMBERS).await?;
    let is_wanted =
        |user: &&User| web.may_see(user) && (user.credit.total > 0.0 || web.query.text("creditonly") != "1");
    xml(document("users", |xml| {
        for user in members.iter().filter(is_wanted) {
            xml.element("user", |xml| write_user(&web, xml, user));
        }
        if let Some(last) = members.get(MAX_MEMBERS - 1) {
            xml.leaf("more_after", last.id);
        }
    }))
}

fn write_user(web: &WebRequest, xml: &mut XmlWriter, user: &User) {
    let options = &web.config.export;
    let settings = &user.settings;
    xml.leaf("id", user.id).leaf("cpid", user.public_id()).leaf("create_time", user.created_at.unix_seconds());
    write_credit(xml.leaf("name", &user.name), user.credit)
        .leaf("teamid", user.team.as_ref().map_or(0, |team| team.id.0))
        .leaf("has_profile", 0)
        .leaf("country", if options.country { &settings.country } else { "" })
        .leaf("url", if options.url { &settings.url } else { "" });
}

fn write_team(xml: &mut XmlWriter, TeamListing { team, created_at, credit, .. }: &TeamListing, founder: Option<&User>) {
    xml.leaf("id", team.id)
        .leaf("create_time", created_at.unix_seconds())
        .leaf("userid", founder.map_or(0, |founder| founder.id.0));
    write_credit(xml.leaf("name", &team.name).leaf("url", "").leaf("type", 1).leaf("country", ""), *credit);
}

fn write_credit(xml: &mut XmlWriter, credit: CreditTotals) -> &mut XmlWriter {
    xml.leaf("total_credit", format_args!("{:.6}", credit.total))
        .leaf("expavg_credit", format_args!("{:.6}", credit.recent))
        .leaf("expavg_time", credit.updated_at.unix_seconds())
}
