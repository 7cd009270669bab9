//! Tests that a volunteer is published only while they consent.

use crate::support::boinc_project::{BoincProject, STOCK_DAEMONS};
use crate::support::host::Host;
use crate::support::http::{self, first};
use crate::support::project::{Backend, Project, TestDir, expect};
use crate::support::visitor::{PASSWORD, Visitor};
use crate::support::xml::{column, read_decompressed};
use crate::support::{assert_mentions, wait_until};
use muster_protocol::md5_hex;

on_both_databases!(
    a_volunteer_who_was_never_asked_is_told_once_where_to_say_yes,
    a_name_leaves_the_export_soon_after_consent_is_withdrawn_or_the_account_deleted,
    the_cross_project_id_of_a_request_is_stored_unless_its_key_is_weak
);

fn the_cross_project_id_of_a_request_is_stored_unless_its_key_is_weak(backend: Backend) {
    let project = Project::with_app(backend);
    let _server = project.serve();
    let mut host = Host::of_user(&project.url, "ann");
    let info_url = format!("{}am_get_info.php?account_key={}", project.url, host.key);
    let public_id = || first(&http::get(&info_url).text(), "cpid").to_owned();
    let older_id = md5_hex("from another project");
    let expected = md5_hex(format!("{older_id}ann@example.org"));

    host.extra = format!("<cross_project_id>{older_id}</cross_project_id>");
    let reply = host.call(0);
    assert_eq!((first(&reply, "cross_project_id"), first(&reply, "external_cpid")), (&*older_id, &*expected));
    assert_eq!(public_id(), expected);

    let weak_key = first(&http::get(&info_url).text(), "weak_auth").to_owned();
    for (key, id) in
        [(weak_key, md5_hex("a borrower's")), (host.key.clone(), "".into()), (host.key.clone(), "a b".into())]
    {
        (host.key, host.extra) = (key, format!("<cross_project_id>{id}</cross_project_id>"));
        assert_eq!(first(&host.call(0), "cross_project_id"), older_id);
        assert_eq!(public_id(), expected);
    }
}

const NOTICE: &str = "<message priority=\"notice\">Your name and credit are not shown";
const PUBLIC_ROUTES: [&str; 12] = [
    "",
    "leaders",
    "leaders/teams",
    "leaders/computers",
    "teams/1",
    "users/1",
    "users/1/computers",
    "computers/1",
    "notices.php",
    "show_user.php?userid=1&format=xml",
    "team_lookup.php?team_id=1",
    "team_email_list.php?teamid=1&xml=1",
];

fn paying_project(backend: Backend, tasks: u32) -> Project {
    let project = Project::with_app(backend);
    project.run("app set app --credit fixed");
    project.run(&format!("submit --app app -n {tasks} --quorum 1 --credit 10"));
    project
}

fn whole_export(project: &Project) -> String {
    project.files("project/stats").iter().map(|path| read_decompressed(path)).collect()
}

#[test]
fn nobody_is_published_before_saying_yes_and_the_totals_stay_whole() {
    let project = paying_project(Backend::Sqlite, 2);
    // The first release's `init` wrote these options.
    project.configure("<export_needs_consent>0</export_needs_consent>");
    project.configure("<enable_privacy_by_default>0</enable_privacy_by_default><credit_by_app/>");
    let _server = project.serve_without_workers();
    Host::of_user(&project.url, "zelda").answer("");
    let key = project.json("user add quentin@example.org")["key"].as_str().unwrap().to_owned();
    Host::with_key(&project.url, &key, "lab").answer("");
    project.run("user set zelda@example.org --team Crew");
    project.run("submit --app app --quorum 1 --credit 10");
    Host::of_user(&project.url, "zelda").answer("");
    project.run("validate");
    let published = || {
        project.run("dump");
        let pages = PUBLIC_ROUTES.map(|route| http::get(&format!("{}{route}", project.url)).text());
        pages.concat() + &whole_export(&project)
    };

    let before = published();
    for secret in ["zelda", "quentin", "<cpid>", "<host>", "<user>", "<userid>1<", "/users/1"] {
        assert!(!before.contains(secret), "{secret} is published");
    }
    assert_mentions(&before, &["<nusers_total>2<", "<nhosts_total>2<", "<total_credit>30.000000<", "<name>Crew<"]);
    assert!(
        !Visitor::new(&project.url).page("signup").split("name=\"show_hosts\"").next().unwrap().contains("checked")
    );

    Visitor::logged_in(&project.url, "zelda").submit_and_follow(
        "account",
        "profile",
        &[("name", "zelda"), ("listed", "1")],
    );
    project.run("user delete quentin@example.org");
    let after = published();
    assert_mentions(&after, &["<bdi>zelda<", "<founder_name>zelda<", "<total_credit>30.000000<"]);
    // Statistics sites never knew the deleted account, so its ids are not published now either.
    assert_eq!(column(&project.path("project/stats/user_deleted.gz"), "id"), [""; 0]);
}

fn a_volunteer_who_was_never_asked_is_told_once_where_to_say_yes(backend: Backend) {
    let project = Project::with_app(backend);
    let server = project.serve();
    let mut first_host = Host::of_user(&project.url, "ann");
    assert_mentions(&first_host.call(1), &[NOTICE, &format!("{}account</message>", project.url)]);
    assert_mentions(&Visitor::logged_in(&project.url, "ann").page("home"), &["change your account settings"]);

    drop(server);
    let _server = project.serve();
    let second_host = Host::with_key(&project.url, &first_host.key, "laptop");
    let has_answered = Host::of_user(&project.url, "bob");
    Visitor::logged_in(&project.url, "bob").submit_and_follow("account", "profile", &[("name", "bob")]);
    for mut host in [first_host, second_host, has_answered] {
        assert!(!host.call(1).contains(NOTICE), "{} was told", host.name);
    }
}

fn a_name_leaves_the_export_soon_after_consent_is_withdrawn_or_the_account_deleted(backend: Backend) {
    let project = paying_project(backend, 2);
    let _server = project.serve();
    for mut host in Host::of_new_users::<2>(&project.url) {
        project.run(&format!("user set {}@example.org --export-consent", host.name));
        host.answer("");
    }
    project.await_states("valid valid");
    project.run("dump");
    let names = || column(&project.path("project/stats/user.gz"), "name");
    assert_eq!(names(), ["user0", "user1"]);

    Visitor::logged_in(&project.url, "user0").submit_and_follow("account", "profile", &[("name", "user0")]);
    wait_until("the export to follow the no", || names() == ["user1"]);
    Visitor::logged_in(&project.url, "user1").submit_and_follow("account", "delete", &[("password", PASSWORD)]);
    wait_until("the export to follow the deletion", || names().is_empty());
    assert_eq!(column(&project.path("project/stats/user_deleted.gz"), "id"), ["2"]);
}

#[test]
fn an_imported_project_keeps_its_policy_and_its_url() {
    let old = BoincProject::new(STOCK_DAEMONS);
    let (project, _) = old.import(Backend::Sqlite);
    let config = project.read("project/config.xml");
    project.write("project/config.xml", config.replace("/sums/</master_url>", "/other/</master_url>"));
    assert_mentions(&project.refusal("serve"), &[&project.url, "muster set-url"]);
    project.write("project/config.xml", config);

    let _server = project.serve();
    assert!(!old.host("ada").call(0).contains(NOTICE));
    let added = project.json("user add lab@example.org")["id"].clone();
    let status_of = |user: &str| http::get(&format!("{}users/{user}", project.url)).status;
    assert_eq!([status_of("4"), status_of(&added.to_string())], [200, 404]);
    let names = || column(&project.path("project/stats/user.gz"), "name");
    project.run("dump");
    assert_eq!(names(), ["ada", "bob", "eve"]);

    project.configure("<export_needs_consent/>");
    wait_until("the export to follow the stricter policy", || names().is_empty());
}

#[test]
fn init_says_what_a_public_project_publishes() {
    let dir = TestDir::empty();
    let warning = "anyone who signs up gets its programs, their inputs and their arguments";
    assert_mentions(&expect(&mut dir.command("init open"), 0).1, &[warning]);
    assert!(!expect(&mut dir.command("init lab --trusted"), 0).1.contains(warning));
}
