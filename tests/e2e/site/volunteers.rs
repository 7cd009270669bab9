//! Tests the pages for computers, tasks, preferences, teams and leaderboards.

use crate::support::assert_mentions;
use crate::support::host::{Host, sign_up};
use crate::support::http::{all, first};
use crate::support::project::{Backend, Project};
use crate::support::visitor::{Visitor, figure, links};
use std::collections::BTreeSet;

on_both_databases!(
    a_venues_preferences_decide_and_the_page_says_why,
    long_lists_give_every_row_once_and_in_order,
    teams_earn_and_hidden_volunteers_stay_hidden,
);

fn a_venues_preferences_decide_and_the_page_says_why(backend: Backend) {
    let project = Project::with_app(backend);
    project.run("submit --app app -n 5");
    let _server = project.serve();
    let mut host = Host::of_user(&project.url, "ann");
    let mut ann = Visitor::logged_in(&project.url, "ann");
    host.take();
    let choices = [("resource_share", "7.5"), ("max_tasks", "0"), ("max_cores", "0"), ("beta", "1"), ("app", "1")];
    assert_mentions(
        &ann.submit("preferences", "preferences", &choices[..4]).text(),
        &["at least one application", "value=\"7.5\""],
    );
    ann.submit_and_follow("preferences?venue=work", "preferences", &choices);
    host.take();

    ann.submit_and_follow("computers/1", "venue", &[("venue", "work")]);
    let reply = host.call(1);
    assert_eq!((first(&reply, "host_venue"), first(&reply, "resource_share"), host.held.len()), ("work", "7.5", 2));
    assert_mentions(
        &ann.page("computers/1"),
        &["Why it got no work last time", "No tasks for the CPU: your preferences"],
    );
    assert_mentions(&ann.page("computers"), &["got no work", "your preferences"]);

    ann.submit_and_follow("preferences?venue=work", "remove", &[]);
    host.take();
    assert_mentions(&ann.page("computers/1"), &["It has had work since"]);

    project.run("app add declined");
    ann.submit_and_follow("preferences", "preferences", &choices);
    project.run("app set declined --deprecated");
    ann.submit_and_follow("preferences", "preferences", &choices);
    assert_eq!(all(&host.call(0), "app_id"), ["1"]);
}

fn long_lists_give_every_row_once_and_in_order(backend: Backend) {
    let project = Project::with_app(backend);
    project.configure("<max_wus_new_account>0</max_wus_new_account>");
    project.run("submit --app app -n 130 --quorum 1");
    let _server = project.serve();
    let key = sign_up(&project.url, "ann");
    let mut hosts: Vec<_> = (0..55).map(|number| Host::with_key(&project.url, &key, &format!("pc{number}"))).collect();
    hosts.iter_mut().for_each(|host| host.answer(""));
    hosts[3].cores = 64;
    hosts[3].call(60);
    project.await_states(&[["valid"; 55].join(" "), ["in_progress"; 60].join(" "), ["unsent"; 15].join(" ")].join(" "));
    let mut ann = Visitor::logged_in(&project.url, "ann");
    let mut admin = Visitor::admin(&project);

    let newest_first: Vec<_> = (0..115).rev().map(|task| format!("app_1_{task}_0")).collect();
    assert_eq!(ann.collect_pages("tasks", |page| links(page, "tasks/")), Vec::from_iter(newest_first.chunks(50)));
    // Instances that are sent in one round have the same time, so paging must cope with ties.
    project.sql("UPDATE instances SET sent_at = 1000 WHERE sent_at IS NOT NULL");
    let tied = ann.collect_pages("tasks", |page| links(page, "tasks/")).concat();
    assert_eq!((tied.len(), BTreeSet::from_iter(&tied)), (115, BTreeSet::from_iter(&newest_first)));
    for (route, link, rows) in [
        ("computers/4/tasks", "tasks/", 61),
        ("users/1/computers", "computers/", 55),
        ("leaders/computers", "computers/", 55),
        ("leaders/computers?by=total", "computers/", 55),
        ("admin/hosts", "admin/hosts/", 55),
        ("admin/batches/1", "admin/tasks/", 130),
    ] {
        let pages = admin.collect_pages(route, |page| links(page, link));
        assert_eq!(
            (pages[0].len(), pages.concat().len(), BTreeSet::from_iter(pages.concat()).len()),
            (50, rows, rows),
            "{route}"
        );
    }
}

fn teams_earn_and_hidden_volunteers_stay_hidden(backend: Backend) {
    let project = Project::with_app(backend);
    project.run("app set app --credit fixed");
    project.run("submit --app app -n 3 --quorum 1 --credit 10");
    let _server = project.serve();
    let mut hosts = Host::of_new_users::<2>(&project.url);
    let [mut ann, mut bob] = ["user0", "user1"].map(|name| Visitor::logged_in(&project.url, name));
    let mut stranger = Visitor::new(&project.url);
    ann.submit_and_follow("teams", "found", &[("name", "100% Crew"), ("description", "We compute.")]);
    assert_mentions(&bob.submit("teams", "found", &[("name", "100% Crew")]).text(), &["that name already"]);
    bob.submit_and_follow("teams/1", "join", &[]);
    assert_eq!(bob.submit("teams/1", "describe", &[("description", "Mine")]).status, 403);
    [0, 1, 1].into_iter().for_each(|host| hosts[host].answer(""));
    project.await_states("valid valid valid");
    assert_eq!(first(&hosts[1].call(0), "team_name"), "100% Crew");
    let team = stranger.page("teams/1");
    assert_eq!([figure(&team, "members"), figure(&team, "total credit")], ["2", "30"]);
    assert_eq!(
        ["0%25+c", "%25%25", "_"].map(|text| links(&stranger.page(&format!("teams?name={text}")), "teams/").len()),
        [1, 0, 0]
    );
    assert_eq!(links(&stranger.page("leaders"), "users/"), [""; 0]);
    assert_eq!(links(&stranger.page("leaders/computers"), "computers/"), [""; 0]);

    ann.submit_and_follow("account", "profile", &[("name", "Ann"), ("listed", "1"), ("show_hosts", "1")]);
    bob.submit_and_follow("account", "profile", &[("name", "Bob"), ("show_hosts", "1")]);
    assert_eq!(links(&stranger.page("leaders"), "users/"), ["1"]);
    assert_eq!(links(&stranger.page("leaders/computers"), "computers/"), ["1"]);
    assert_eq!(
        ["users/1", "computers/1", "users/2", "computers/2"].map(|route| stranger.get(route).status),
        [200, 200, 404, 404]
    );
    for route in ["leaders", "teams/1", "computers/1", "users/1/computers", "show_user.php?userid=2&format=xml"] {
        let page = stranger.page(route);
        assert!(!page.contains("Bob") && !page.contains("user0"), "{route} shows a hidden name");
    }
    assert_eq!(all(&stranger.page("team_email_list.php?teamid=1&xml=1"), "name"), ["Ann"]);
    assert_eq!(first(&stranger.page("show_user.php?userid=1&format=xml"), "total_credit"), "10.000000");
    assert_eq!(first(&stranger.page("team_lookup.php?team_name=crew&format=xml"), "total_credit"), "30.000000");
    bob.submit_and_follow("teams", "found", &[("name", "Bob's\u{ffff}")]);
    let listed = stranger.page("team_lookup.php?team_ids=1,2");
    assert_eq!((all(&listed, "userid"), all(&listed, "name")[1]), (vec!["1", "0"], "Bob's"));
    for refused in ["100% Crew\u{200b}", "\u{200b}", "\u{202e}werC"] {
        assert_eq!(bob.submit("teams/2", "describe", &[("name", refused)]).status, 422);
    }
    assert_mentions(
        &Visitor::admin(&project).submit_and_follow("teams/2", "describe", &[("name", "Politer")]),
        &["<h1>Politer"],
    );
    for (address, route) in [
        ("team_display.php?teamid=1", "teams/1"),
        ("show_user.php?userid=1", "users/1"),
        ("show_host_detail.php?hostid=1", "computers/1"),
        ("results.php?userid=1", "tasks"),
        ("workunit.php?wuid=2", "admin/batches?job=2"),
        ("account_finish.php?auth=1234", "home"),
    ] {
        let response = stranger.get(address);
        assert_eq!(stranger.redirect_route(&response), route);
    }
    assert_eq!(figure(&ann.submit_and_follow("teams/1", "leave", &[]), "members"), "0");
    project.run("audit");
}

#[test]
fn text_from_users_and_hosts_is_escaped_on_every_page() {
    const MARKUP: &str = "\"><i>'&";
    let project = Project::with_app(Backend::Sqlite);
    project.run("submit --app app -n 2 --quorum 1");
    let _server = project.serve();
    let mut admin = Visitor::admin(&project);
    let key = project.json("user key admin@example.org")["key"].as_str().unwrap().to_owned();
    let escaped = MARKUP.replace('&', "&amp;").replace('<', "&lt;");
    let mut host = Host::with_key(&project.url, &key, &escaped);
    host.extra = format!("<coprocs><coproc><type>{escaped}</type><count>1</count></coproc></coprocs>");
    let task = host.take();
    host.finish(&task, 1, &format!("</pre>{MARKUP}"));
    host.answer("");
    admin.submit_and_follow(
        "account",
        "profile",
        &[("name", MARKUP), ("country", MARKUP), ("url", &format!("https://{MARKUP}")), ("listed", "1")],
    );
    assert_eq!(admin.submit("account", "profile", &[("name", "x"), ("url", "javascript:alert(1)")]).status, 422);
    admin.submit_and_follow("teams", "found", &[("name", MARKUP), ("description", MARKUP)]);
    admin.submit_and_follow("admin/news", "post", &[("title", MARKUP), ("text", MARKUP)]);

    let mut showing = 0;
    for (path, _) in muster_server::site_routes().into_iter().filter(|(path, _)| !path.ends_with(".json")) {
        let route = path.replace("{id}", "1").replace("{name}", &task.name);
        let page =
            admin.get(&format!("{route}?userid=1&teamid=1&team_id=1&format=xml&xml=1&invitation=%3Ci%3E")).text();
        assert!(!page.contains("<i>"), "{path}: {page}");
        showing += u32::from(page.contains("&lt;i&gt;"));
    }
    assert!(showing >= 20, "only {showing} pages show any of it");
    assert_mentions(&admin.page("notices.php"), &["<description>&lt;p&gt;&amp;quot;&amp;gt;&amp;lt;i&amp;gt;"]);
}
