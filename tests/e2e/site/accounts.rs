//! Tests the account pages: signing up, passwords, keys, consent, and deleting an account.

use crate::support::host::{Host, password_hash, sign_up};
use crate::support::http::{first, get};
use crate::support::mail::MailServer;
use crate::support::project::{Backend, Project, Server};
use crate::support::visitor::{PASSWORD, Visitor, figure};
use crate::support::{assert_mentions, wait_until};
use serde_json::Value;

on_both_databases!(email_password_and_keys_change_and_clients_follow, a_volunteer_takes_their_data_and_leaves);

fn look_up(project: &Project, email: &str, password: &str) -> String {
    let query = format!("email_addr={email}&passwd_hash={}", password_hash(password, email));
    first(&get(&format!("{}lookup_account.php?{query}", project.url)).text(), "authenticator").into()
}

fn email_password_and_keys_change_and_clients_follow(backend: Backend) {
    let project = Project::with_app(backend);
    let _server = project.serve();
    let [mut host, _] = Host::of_new_users(&project.url);
    host.call(0);
    assert_eq!(Visitor::new(&project.url).log_in("user0@example.org", &host.key).status, 422);
    let [mut here, mut elsewhere] = ["user0"; 2].map(|name| Visitor::logged_in(&project.url, name));
    let old_link = project.run("user reset-link user0@example.org").trim().replace(&project.url, "");

    for (email, password, message) in
        [("new@example.org", "guess", "password is wrong"), ("USER1@example.org", PASSWORD, "already")]
    {
        let refusal = here.submit("account", "email", &[("email", email), ("password", password)]).text();
        assert_mentions(&refusal, &[message, &format!("value=\"{email}\"")]);
        assert!(!refusal.contains(password));
    }
    here.submit_and_follow("account", "email", &[("email", "New@example.org"), ("password", PASSWORD)]);
    assert_eq!((elsewhere.get("home").status, elsewhere.get(&old_link).status), (303, 422));
    assert_eq!(here.submit("account", "password", &[("password", PASSWORD), ("new_password", "short")]).status, 422);
    here.submit_and_follow("account", "password", &[("password", PASSWORD), ("new_password", " long enough é ")]);
    assert_eq!(
        [" long enough é ", PASSWORD].map(|password| look_up(&project, "new@example.org", password)),
        [&host.key, ""]
    );

    let weak_key = project.json("user key new@example.org")["weak_key"].as_str().unwrap().to_owned();
    let page = here.submit_and_follow("account", "key", &[("password", " long enough é ")]);
    for old in [host.key.clone(), weak_key] {
        assert_mentions(&Host::with_key(&project.url, &old, "pc").call(0), &["does not know the account key"]);
    }
    host.key = look_up(&project, "new@example.org", " long enough é ");
    assert!(page.contains(&host.key) && first(&host.call(0), "userid") == "1" && host.id == 1);

    let mut copy = here.clone();
    here.submit_and_follow("logout", "logout", &[]);
    assert_eq!(copy.get("home").status, 303);
    for (next, destination) in [("tasks", "tasks"), ("//example.org", "home"), ("a/../..//example.org", "home")] {
        let fields = [("email", "user1@example.org"), ("password", PASSWORD)];
        let response = here.submit(&format!("login?next={next}"), "login", &fields);
        assert_eq!(here.redirect_route(&response), destination);
    }
    project.sql("UPDATE passes SET expires_at = 1");
    assert_eq!(here.get("home").status, 303);
}

#[test]
fn a_mailed_link_sets_a_password_once_and_no_secret_reaches_the_log() {
    let project = Project::with_app(Backend::Sqlite);
    let mail = MailServer::start();
    project.configure(&format!(
        "<smtp_url>smtp://me:hunter2@127.0.0.1:{}</smtp_url><mail_from>lab@example.org</mail_from>",
        mail.port
    ));
    let mut serve = project.command("serve --json");
    serve.env("MUSTER_LOG", "trace");
    let server = Server::start(serve, &project.url, &project.path(""));
    let mut host = Host::of_user(&project.url, "ann");
    let mut ann = Visitor::new(&project.url);
    host.call(1);
    for email in ["nobody@example.org", "ann@example.org"] {
        assert_mentions(&ann.submit_and_follow("forgot", "forgot", &[("email", email)]), &["a link is on its way"]);
    }
    let message = mail.next();
    assert_mentions(&message, &["AUTH PLAIN", "RCPT TO:<ann@example.org>", "From: lab@example.org"]);
    let link = message.lines().find_map(|line| line.strip_prefix(&project.url)).unwrap();
    assert_mentions(&ann.submit_and_follow(link, "reset", &[("new_password", "swordfish")]), &["Hello, ann"]);
    assert_mentions(&ann.submit(link, "reset", &[("new_password", "another")]).text(), &["has been used"]);
    assert_eq!(look_up(&project, "ann@example.org", "swordfish"), host.key);
    let token = project.run("token create --admin");
    ann.headers = format!("Authorization: Bearer {}\r\n", token.trim());
    ann.page("api/v1/batches");
    ann.get(&format!("account_finish.php?auth={}", host.key));

    let log = server.log();
    let hash = password_hash("swordfish", "ann@example.org");
    for secret in [&host.key, token.trim(), &ann.cookie[7..], &link[11..], &hash, "swordfish", "hunter2", "$argon2"] {
        assert!(!log.contains(secret), "{secret} is in the log");
    }
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(
        lines
            .iter()
            .any(|line| line["message"] == "a user signed up" && line["user"] == "1" && line["level"] == "INFO")
    );
}

#[test]
fn signing_up_takes_an_invitation_and_the_terms_where_they_are_required() {
    let project = Project::init(Backend::Sqlite, "");
    project.configure("<invitation_required/><account_creation_rpc_require_consent/>");
    project.write("project/terms_of_use.txt", "\u{feff}Be <kind>.\r\n");
    let _server = project.serve();
    let mut ann = Visitor::new(&project.url);
    let config = ann.page("get_project_config.php");
    assert_eq!(first(&config, "terms_of_use"), "Be &lt;kind&gt;.");
    assert!(config.contains("<client_account_creation_disabled/>") && !config.contains("<account_creation_disabled/>"));

    let code = project.json("invitation create --uses 2")["code"].as_str().unwrap().to_owned();
    let terms = muster_protocol::md5_hex("Be<kind>.");
    let mut join = |code: &str, terms: &str| {
        let fields = [
            ("name", "Ann"),
            ("email", "ann@example.org"),
            ("new_password", PASSWORD),
            ("invitation", code),
            ("terms", terms),
        ];
        ann.submit("signup", "signup", &fields)
    };
    assert_mentions(&join("guess", &terms).text(), &["invitation code is missing"]);
    assert_mentions(&join(&code, "1").text(), &["tick the box"]);
    assert_eq!(join(&code, &terms).status, 303);
    let by_client = |name: &str, more: &str| {
        let query = format!("email_addr={name}@example.org&passwd_hash={:032}&user_name=x&invite_code={code}{more}", 0);
        first(&get(&format!("{}create_account.php?{query}", project.url)).text(), "error_num").to_owned()
    };
    assert_eq!(
        [by_client("bob", ""), by_client("bob", "&consent_flag=1"), by_client("eve", "&consent_flag=1")],
        ["-242", "", "-208"]
    );
    assert_eq!(project.list("user list")[0]["export_consent"], false);

    assert!(!ann.page("home").contains("agree to the terms"));
    project.write("project/terms_of_use.txt", "Be fair.");
    let response = ann.log_in("ann@example.org", PASSWORD);
    assert_eq!(ann.redirect_route(&response), "terms");
    assert_mentions(&ann.page("home"), &["agree to the terms"]);
    assert!(
        !ann.submit_and_follow("terms", "terms", &[("terms", &muster_protocol::md5_hex("Befair."))])
            .contains("agree to the terms")
    );

    let closed = Project::init(Backend::Sqlite, "--trusted");
    let _server = closed.serve();
    let fields = [("name", "Eve"), ("email", "eve@example.org"), ("new_password", PASSWORD)];
    assert_eq!(
        (Visitor::new(&closed.url).submit("signup", "signup", &fields).status, closed.list("user list").len()),
        (422, 0)
    );
}

fn a_volunteer_takes_their_data_and_leaves(backend: Backend) {
    let project = Project::with_app(backend);
    project.configure("<max_wus_new_account>0</max_wus_new_account>");
    project.run("submit --app app -n 60 --quorum 1");
    let _server = project.serve();
    let mut host = Host::of_user(&project.url, "ann");
    sign_up(&project.url, "bob");
    host.cores = 64;
    host.call(60);
    host.held.clone()[1..].iter().for_each(|task| host.finish(task, 0, "said \"so\""));
    host.call(0);
    project.await_states(&format!("in_progress{}", " valid".repeat(59)));
    let mut ann = Visitor::logged_in(&project.url, "ann");
    ann.submit_and_follow("teams", "found", &[("name", "Crew")]);

    let data: Value = serde_json::from_str(&ann.page("account/data.json")).unwrap();
    let account = &data["account"];
    let computer = &data["computers"][0];
    assert_eq!(
        [&account["email"], &account["team"], &computer["computer"]["profile"]["name"]],
        ["ann@example.org", "Crew", "ann"]
    );
    let by_day: f64 = account["credit_by_day"].as_object().unwrap().values().map(|it| it.as_f64().unwrap()).sum();
    assert!(by_day > 0.0 && (by_day - account["total_credit"].as_f64().unwrap()).abs() < 1e-9);
    let tasks = computer["tasks"].as_array().unwrap();
    assert_eq!((tasks.len(), tasks[0]["stderr"].as_str().unwrap().contains("said \"so\"")), (60, true));

    assert_eq!(ann.submit("account", "delete", &[("password", "guess")]).status, 422);
    let mut copy = ann.clone();
    let front = ann.submit_and_follow("account", "delete", &[("password", PASSWORD)]);
    assert_eq!((figure(&front, "volunteers"), copy.get("home").status), ("1", 303));
    let mut admin = Visitor::admin(&project);
    assert_eq!(["users/1", "computers/1", "admin/hosts/1"].map(|route| admin.get(route).status), [404; 3]);
    assert!(
        ["leaders", "leaders/computers", "teams/1", "admin/hosts"]
            .iter()
            .all(|route| !admin.page(route).contains(">ann<"))
    );
    assert_eq!(figure(&admin.page("teams/1"), "members"), "0");
    project.run("audit");
}

#[test]
fn a_request_that_waits_behind_an_erasure_does_not_undo_it() {
    let project = Project::with_app(Backend::Postgres);
    let _server = project.serve();
    let mut host = Host::of_user(&project.url, "ann");
    host.call(0);
    project.sql(
        "CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN
            WHILE NOT EXISTS (SELECT 1 FROM pg_locks WHERE pg_backend_pid() = ANY (pg_blocking_pids(pid))) LOOP
            PERFORM pg_sleep(0.05); END LOOP; RETURN OLD; END';
        CREATE TRIGGER linger BEFORE DELETE ON passes FOR EACH ROW EXECUTE FUNCTION linger()",
    );
    project.run("user reset-link ann@example.org");
    std::thread::scope(|scope| {
        scope.spawn(|| project.run("user delete ann@example.org"));
        let lingering = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";
        wait_until("the erasure to hold its locks", || project.sql(lingering) > 0);
        assert_mentions(&host.call(0), &["does not know the account key"]);
    });
    assert_eq!(project.list("host list")[0]["name"], "");
}
