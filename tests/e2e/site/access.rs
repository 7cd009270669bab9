//! Tests who may use each route, and that unusual input causes no server error.

use crate::support::assert_mentions;
use crate::support::host::Host;
use crate::support::http::get;
use crate::support::project::{Backend, Project, Server};
use crate::support::visitor::Visitor;
use serde_json::Value;
use std::collections::BTreeSet;

on_both_databases!(every_route_admits_only_the_intended_users, no_odd_input_fails_a_page);

/// The expected statuses for a stranger, a submitter with a token, another volunteer, the owner of user, host and team
/// 1, and an admin.
type Statuses = [u16; 5];
const ANYONE: Statuses = [200; 5];
const MEMBERS: Statuses = [303, 303, 200, 200, 200];
const OWNER: Statuses = [303, 303, 404, 200, 200];
const HIDDEN: Statuses = [404, 404, 404, 200, 200];
const ADMINS: Statuses = [303, 303, 403, 403, 200];
/// The admin's account is the only one that is linked to a submitter, whose batch is number 2.
const SUBMITTERS: Statuses = ADMINS;
const REDIRECTED: Statuses = [303; 5];
const NO_FORM: Statuses = [405; 5];
/// The statuses for an empty form with a valid CSRF token.
const REFUSED: Statuses = [422; 5];

const ROUTES: &[(&str, Statuses, Statuses)] = &[
    ("", ANYONE, NO_FORM),
    ("apps", ANYONE, NO_FORM),
    ("status", ANYONE, NO_FORM),
    ("news", ANYONE, NO_FORM),
    ("stats/", ANYONE, NO_FORM),
    ("leaders", ANYONE, NO_FORM),
    ("leaders/teams", ANYONE, NO_FORM),
    ("leaders/computers", ANYONE, NO_FORM),
    ("teams", ANYONE, [303, 303, 422, 422, 422]),
    ("teams/{id}", ANYONE, [303, 303, 403, 403, 403]),
    ("users/{id}", ANYONE, NO_FORM),
    ("users/{id}/computers", HIDDEN, NO_FORM),
    ("computers/{id}", HIDDEN, [303, 303, 404, 303, 403]),
    ("terms", ANYONE, REDIRECTED),
    ("signup", ANYONE, REFUSED),
    ("login", ANYONE, REFUSED),
    ("forgot", ANYONE, [404; 5]),
    ("reset", REFUSED, REFUSED),
    ("home", MEMBERS, NO_FORM),
    ("computers", MEMBERS, NO_FORM),
    ("computers/{id}/tasks", OWNER, NO_FORM),
    ("tasks", MEMBERS, NO_FORM),
    ("tasks/{name}", OWNER, NO_FORM),
    ("preferences", MEMBERS, [303, 303, 422, 422, 422]),
    ("account", MEMBERS, [303, 303, 422, 422, 422]),
    ("account/data.json", MEMBERS, NO_FORM),
    ("portal", SUBMITTERS, NO_FORM),
    ("portal/new", SUBMITTERS, [303, 303, 403, 403, 422]),
    ("portal/settings", SUBMITTERS, [303, 303, 403, 403, 404]),
    ("portal/batches/{id}", SUBMITTERS, [303, 303, 403, 403, 404]),
    ("portal/batches/{id}/outputs.zip", SUBMITTERS, NO_FORM),
    ("portal/batches/{id}/tasks", SUBMITTERS, NO_FORM),
    ("portal/batches/{id}/tasks/{task}", SUBMITTERS, NO_FORM),
    ("portal/batches/{id}/tasks/{task}/output", [303, 303, 403, 403, 404], NO_FORM),
    ("admin", ADMINS, NO_FORM),
    ("admin/batches", ADMINS, NO_FORM),
    ("admin/batches/{id}", ADMINS, [303, 303, 403, 403, 303]),
    ("admin/tasks/{name}", ADMINS, NO_FORM),
    ("admin/versions", ADMINS, [303, 303, 403, 403, 404]),
    ("admin/hosts", ADMINS, NO_FORM),
    ("admin/hosts/{id}", ADMINS, [303, 303, 403, 403, 404]),
    ("admin/shares", ADMINS, NO_FORM),
    ("admin/users", ADMINS, [303, 303, 403, 403, 404]),
    ("admin/news", ADMINS, [303, 303, 403, 403, 422]),
    ("notices.php", ANYONE, NO_FORM),
    ("server_status.php", REDIRECTED, REDIRECTED),
    ("show_user.php", REDIRECTED, NO_FORM),
    ("team_lookup.php", REDIRECTED, NO_FORM),
    ("team_email_list.php", [404; 5], NO_FORM),
    ("{address}", REDIRECTED, NO_FORM),
    ("logout", MEMBERS, REDIRECTED),
];
/// The routes for programs. Logging in to the site gives no further access to them.
const OTHER_ROUTES: &[(&str, Statuses)] = &[
    ("healthz", ANYONE),
    ("readyz", ANYONE),
    ("metrics", [401; 5]),
    ("style.css", ANYONE),
    ("get_project_config.php", ANYONE),
    ("create_account.php", ANYONE),
    ("lookup_account.php", ANYONE),
    ("am_get_info.php", ANYONE),
    ("submit_rpc_handler.php", [405; 5]),
    ("job_file.php", [405; 5]),
    ("get_output.php", ANYONE),
    ("scheduler", [405; 5]),
    ("file_upload_handler", [405; 5]),
    ("download/00/00", [404; 5]),
    ("stats/absent", [404; 5]),
    ("api/v1/openapi.json", ANYONE),
    ("api/v1/batches", [401, 200, 401, 401, 401]),
    ("api/v1/batches/1", [401, 404, 401, 401, 401]),
];

fn set_up(backend: Backend) -> (Project, Server, [Visitor; 5]) {
    let project = Project::with_app(backend);
    project.run("submit --app app -n 3");
    project.run("submitter add ada");
    let server = project.serve();
    let [mut owners, _] = Host::of_new_users(&project.url);
    owners.answer("");
    project.run("user set user0@example.org --team Crew --export-consent");
    let stranger = Visitor::new(&project.url);
    let mut submitter = Visitor::new(&project.url);
    submitter.headers = format!("Authorization: Bearer {}\r\n", project.run("token create --submitter ada").trim());
    let [other, owner] = ["user1", "user0"].map(|name| Visitor::logged_in(&project.url, name));
    let admin = Visitor::admin(&project);
    project.run("submitter set ada --account admin@example.org");
    project.run("submit --app app --as ada --quorum 1");
    (project, server, [stranger, submitter, other, owner, admin])
}

fn example(path: &str) -> String {
    let id = if path.starts_with("portal") { "2" } else { "1" };
    path.replace("{id}", id).replace("{task}", "0").replace("{name}", "app_1_0_0").replace("{address}", "home.php")
}

fn every_route_admits_only_the_intended_users(backend: Backend) {
    let (project, server, mut visitors) = set_up(backend);
    let listed = ROUTES.iter().map(|(path, _, posted)| (*path, *posted != NO_FORM));
    assert_eq!(BTreeSet::from_iter(listed), BTreeSet::from_iter(muster_server::site_routes()));
    for (route, statuses) in OTHER_ROUTES {
        assert_eq!(&visitors.each_mut().map(|visitor| visitor.get(route).status), statuses, "{route}");
    }
    let remote = [("submit_rpc_handler.php", "<query_batches/>"), ("job_file.php", "<query_files/>")];
    for visitor in &mut visitors {
        for (route, request) in remote {
            assert_mentions(&visitor.post(route, &[("request", request)]).text(), &["has no &#60;authenticator"]);
        }
        assert_mentions(&visitor.page("get_output.php?cmd=batch_files&batch_id=1"), &["ERROR: ", "auth_str"]);
    }
    let api: Value = serde_json::from_slice(&get(&format!("{}api/v1/openapi.json", project.url)).body).unwrap();
    for (path, methods) in api["paths"].as_object().unwrap().iter().filter(|(_, methods)| methods["put"].is_null()) {
        let route = format!("api/v1{}", path.replace(['{', '}'], ""));
        let admin = &mut visitors[4];
        assert_eq!(
            if methods["get"].is_null() { admin.post(&route, &[]) } else { admin.get(&route) }.status,
            401,
            "{path}"
        );
    }

    let key = project.json("user key user0@example.org")["key"].as_str().unwrap().to_owned();
    let reset_link = project.run("user reset-link user0@example.org").trim().replace(&project.url, "");
    for (path, shown, posted) in ROUTES {
        let route = example(path);
        let responses = visitors.each_mut().map(|visitor| visitor.get(&route));
        assert_eq!(&responses.each_ref().map(|response| response.status), shown, "{path}");
        for (who, response) in responses.iter().enumerate() {
            assert_mentions(response.header("content-security-policy"), &["default-src 'none'"]);
            assert!(!response.text().contains(&key) || (who == 3 && *path == "account"), "{path} shows a key");
            assert!(who >= 3 || !response.text().contains("user0@"), "{path} shows an address");
            assert!(
                *shown == REDIRECTED || response.status != 303 || response.header("location").contains("/login?next=")
            );
        }
        if *posted != NO_FORM && !path.ends_with(".php") {
            // Without a valid link, the reset page has no form to show again.
            let route = if *path == "reset" { &reset_link } else { &route };
            let strangers_token = visitors[0].csrf_token();
            let admin = &mut visitors[4];
            for token in ["", &strangers_token] {
                assert_eq!(admin.post(route, &[("token", token)]).status, 403, "{path} takes a forged form");
            }
            let mut elsewhere = admin.clone();
            elsewhere.headers = "Sec-Fetch-Site: cross-site\r\n".into();
            let mut without_cookie = Visitor { cookie: String::new(), ..elsewhere.clone() };
            assert_eq!(without_cookie.post(route, &[]).header("set-cookie"), "");
            assert_eq!(elsewhere.submit(route, "", &[]).status, 403, "{path} takes another site's form");
        }
        assert_eq!(
            &visitors.each_mut().map(|visitor| visitor.submit(&route, "", &[]).status),
            posted,
            "a form for {path}"
        );
    }
    assert_eq!(visitors.each_mut().map(|visitor| visitor.get("home").status), REDIRECTED);
    assert!(!server.log().contains("ERROR"));
}

fn no_odd_input_fails_a_page(backend: Backend) {
    let (_project, server, [.., mut admin]) = set_up(backend);
    let odd = [
        "%00",
        "-1",
        "9223372036854775807",
        "-9223372036854775808",
        "nan_1_1",
        "1e308_-1_4294967295",
        "%ff%0d%0a%27%22",
    ];
    let odd =
        odd.into_iter().chain(["9223372036854775807_9223372036854775807_9223372036854775807_9223372036854775807"]);
    let names =
        "after name by period venue code email task job host userid teamid team_id team_name wuid next invitation done";
    for (value, (path, takes_form)) in
        odd.flat_map(|value| muster_server::site_routes().into_iter().map(move |route| (value, route)))
    {
        let query: String = names.split(' ').map(|name| format!("{name}={value}&")).collect();
        let with_subject = path
            .replace("{id}", value)
            .replace("{task}", value)
            .replace("{name}", value)
            .replace("{address}", "workunit.php");
        for route in [
            format!("{}?after={value}", example(path)),
            format!("{}?{query}format=xml", example(path)),
            format!("{with_subject}?{query}"),
        ] {
            assert!(admin.get(&route).status < 500, "{route}");
        }
        let fields = ["name", "description", "email", "venue", "title", "text", "subject", "uses"]
            .map(|name| (name, "a\0\r\n@é"));
        assert!(
            !takes_form || path == "logout" || admin.submit(&example(path), "profile", &fields).status < 500,
            "{path}"
        );
    }
    assert!(!server.log().contains("ERROR"));
}
