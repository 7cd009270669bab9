//! Leaderboards. Unlisted volunteers keep their rank but are shown without a name.

use crate::http::site::request::WebRequest;
use crate::http::site::response::{self, PageResult};
use crate::http::site::view::format::{format_amount, format_count};
use crate::http::site::view::list::{Column, FETCH_LIMIT, number, paginate_ranking, ranking_start, table, text};
use crate::http::site::view::volunteers::{team_link, user_link};
use crate::http::site::view::{cells, choice_tabs, link, tabs};
use crate::http::site::volunteer::computers::{hardware, system};
use maud::{Markup, html};
use muster_db::{CreditHolder, Session};
use muster_protocol::{HostId, TeamId, UserId};
use muster_validator::credit::CreditTotals;

const BOARDS: [(&str, &str); 3] =
    [("leaders", "Volunteers"), ("leaders/teams", "Teams"), ("leaders/computers", "Computers")];

struct Leaderboard {
    ids: Vec<i64>,
    sort_tabs: Markup,
    pager: Markup,
}

impl Leaderboard {
    async fn read(web: &WebRequest, session: &mut Session, holder: CreditHolder) -> PageResult<Leaderboard> {
        let (by_total, sort_tabs) =
            choice_tabs(web, "by", &[("recent", "By recent average", false), ("total", "By total", true)]);
        let (start_position, _) = ranking_start(web);
        let mut positions = session.leaders(holder, by_total, start_position, FETCH_LIMIT).await?;
        let pager = paginate_ranking(web, &mut positions);
        Ok(Leaderboard { ids: positions.iter().map(|position| position.id).collect(), sort_tabs, pager })
    }

    fn ids<T>(&self, id: fn(i64) -> T) -> Vec<T> {
        self.ids.iter().copied().map(id).collect()
    }

    fn show(
        self,
        web: &WebRequest,
        [name, detail]: [Column; 2],
        rows: impl Iterator<Item = ([Markup; 2], CreditTotals)>,
    ) -> PageResult {
        let (_, rows_before) = ranking_start(web);
        let rows = rows.zip(u64::from(rows_before) + 1..).map(|(([name, detail], credit), rank)| {
            let recent = format_amount(credit.recent_at(web.now));
            cells![format_count(rank), name, detail, recent, format_amount(credit.total)]
        });
        let columns = [number("#"), name, detail.minor(), number("Recent average"), number("Total credit")];
        let body = html! {
            div.toolbar { (tabs(web, "Leaderboards", BOARDS.map(|(route, label)| (route.into(), label, route == web.route)))) (self.sort_tabs) }
            (table(columns, rows, "No credit has been earned yet.")) (self.pager)
        };
        response::page("Leaders", body)
    }
}

pub(crate) async fn users(web: WebRequest) -> PageResult {
    let mut session = web.read().await?;
    let board = Leaderboard::read(&web, &mut session, CreditHolder::User).await?;
    let ids = board.ids(UserId);
    let users = session.users_by_id(&ids).await?;
    let rows = ids.iter().filter_map(|id| users.get(id)).map(|user| {
        let team = if web.may_see(user) { team_link(&web, user) } else { Markup::default() };
        ([user_link(&web, user), team], user.credit)
    });
    board.show(&web, [text("Volunteer"), text("Team")], rows)
}

pub(crate) async fn teams(web: WebRequest) -> PageResult {
    let mut session = web.read().await?;
    let board = Leaderboard::read(&web, &mut session, CreditHolder::Team).await?;
    let teams = session.teams_by_id(&board.ids(TeamId)).await?;
    let rows = teams.iter().map(|listing| {
        let name = link(&web, format_args!("teams/{}", listing.team.id), &listing.team.name);
        (cells![name, format_count(listing.members)], listing.credit)
    });
    board.show(&web, [text("Team"), number("Members")], rows)
}

pub(crate) async fn hosts(web: WebRequest) -> PageResult {
    let mut session = web.read().await?;
    let board = Leaderboard::read(&web, &mut session, CreditHolder::Host).await?;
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
