//! Leaderboards. Unlisted volunteers keep their rank but are shown without a name.

use super::profile::{team_link, user_link};
use crate::http::site::answer;
use crate::http::site::answer::{Outcome, Stop};
use crate::http::site::request::WebRequest;
use crate::http::site::view::list::{Column, FETCH, number, paged_places, start, table, text};
use crate::http::site::view::words::{amount, grouped};
use crate::http::site::view::{cells, choice, link, tabs};
use crate::http::site::volunteer::computers::{hardware, system};
use maud::{Markup, html};
use muster_db::{Payee, Session};
use muster_protocol::{HostId, TeamId, UserId};
use muster_validator::credit::Totals;

const BOARDS: [(&str, &str); 3] =
    [("leaders", "Volunteers"), ("leaders/teams", "Teams"), ("leaders/computers", "Computers")];

struct Board {
    ids: Vec<i64>,
    orders: Markup,
    pager: Markup,
}

impl Board {
    async fn read(web: &WebRequest, session: &mut Session, payee: Payee) -> Result<Board, Stop> {
        let (by_total, orders) =
            choice(web, "by", &[("recent", "By recent average", false), ("total", "By total", true)]);
        let (start_position, _) = start(web);
        let mut positions = session.leaders(payee, by_total, start_position, FETCH).await?;
        let pager = paged_places(web, &mut positions);
        Ok(Board { ids: positions.iter().map(|position| position.id).collect(), orders, pager })
    }

    fn ids<T>(&self, id: fn(i64) -> T) -> Vec<T> {
        self.ids.iter().copied().map(id).collect()
    }

    fn show(
        self,
        web: &WebRequest,
        [name, detail]: [Column; 2],
        rows: impl Iterator<Item = ([Markup; 2], Totals)>,
    ) -> Outcome {
        let (_, rows_before) = start(web);
        let rows = rows.zip(u64::from(rows_before) + 1..).map(|(([name, detail], credit), rank)| {
            cells![grouped(rank), name, detail, amount(credit.recent_at(web.now)), amount(credit.total)]
        });
        let columns = [number("#"), name, detail.minor(), number("Recent average"), number("Total credit")];
        let body = html! {
            div.toolbar { (tabs(web, "Leaderboards", BOARDS.map(|(route, label)| (route.into(), label, route == web.route)))) (self.orders) }
            (table(columns, rows, "No credit has been earned yet.")) (self.pager)
        };
        answer::page("Leaders", body)
    }
}

pub(in crate::http::site) async fn users(web: WebRequest) -> Outcome {
    let mut session = web.read().await?;
    let board = Board::read(&web, &mut session, Payee::User).await?;
    let ids = board.ids(UserId);
    let users = session.users_by_id(&ids).await?;
    let rows = ids.iter().filter_map(|id| users.get(id)).map(|user| {
        let team = if web.may_see(user) { team_link(&web, user) } else { Markup::default() };
        ([user_link(&web, user), team], user.credit)
    });
    board.show(&web, [text("Volunteer"), text("Team")], rows)
}

pub(in crate::http::site) async fn teams(web: WebRequest) -> Outcome {
    let mut session = web.read().await?;
    let board = Board::read(&web, &mut session, Payee::Team).await?;
    let teams = session.teams_by_id(&board.ids(TeamId)).await?;
    let rows = teams.iter().map(|listing| {
        (
            cells![link(&web, format_args!("teams/{}", listing.team.id), &listing.team.name), grouped(listing.members)],
            listing.credit,
        )
    });
    board.show(&web, [text("Team"), number("Members")], rows)
}

pub(in crate::http::site) async fn hosts(web: WebRequest) -> Outcome {
    let mut session = web.read().await?;
    let board = Board::read(&web, &mut session, Payee::Host).await?;
    let hosts = session.host_listings(&board.ids(HostId)).await?;
    let owners = session.users_by_id(&hosts.iter().map(|listing| listing.known.host.user).collect::<Vec<_>>()).await?;
    let rows = hosts.iter().map(|listing| {
        let host = &listing.known.host;
        let profile = &listing.known.profile;
        let cells = match owners.get(&host.user).filter(|owner| web.may_see_hosts_of(owner)) {
            Some(owner) => [
                html! { (link(&web, format_args!("computers/{}", host.id), hardware(profile))) small { (system(profile)) } },
                user_link(&web, owner),
            ],
            None => [html! { span.soft { "A hidden computer" } }, Markup::default()],
        };
        (cells, host.credit)
    });
    board.show(&web, [text("Computer"), text("Owner")], rows)
}
