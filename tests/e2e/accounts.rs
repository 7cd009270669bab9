//! Tests the master page and the web RPCs that create and look up accounts.

use crate::support::assert_mentions;
use crate::support::host::{Host, password_hash, sign_up};
use crate::support::http::{first, get};
use crate::support::project::{Backend, Project};

on_both_databases!(
    an_account_is_made_once_and_found_by_its_password,
    keys_are_not_stored_in_plain_text_and_a_weak_key_only_allows_computing
);

#[test]
fn the_master_page_names_the_scheduler_and_escapes_the_project_name() {
    let project = Project::init(Backend::Sqlite, "--name <script>&");
    project.add_app("app", "true");
    let _server = project.serve();
    let page = get(&project.url).text();
    let scheduler = format!("{}scheduler", project.url);
    assert!(page.lines().any(|line| line == format!("<link rel=\"boinc_scheduler\" href=\"{scheduler}\">")));
    assert_eq!((first(&page, "scheduler"), first(&page, "title")), (scheduler.as_str(), "&lt;script&gt;&amp;"));
    assert_eq!(get(project.url.trim_end_matches('/')).status, 308);

    let config = get(&format!("{}get_project_config.php", project.url)).text();
    assert_eq!((first(&config, "name"), first(&config, "master_url")), ("&lt;script&gt;&amp;", project.url.as_str()));
    assert_eq!(first(&config, "platform_name"), muster_protocol::platforms::native().unwrap());
}

fn an_account_is_made_once_and_found_by_its_password(backend: Backend) {
    let project = Project::init(backend, "");
    let _server = project.serve();
    let check = |script: &str, query: &str| {
        let reply = get(&format!("{}{script}_account.php?{query}", project.url)).text();
        [first(&reply, "authenticator"), first(&reply, "error_num")].concat()
    };
    let right = password_hash("secret", "ann@example.org");
    let wrong = password_hash("guess", "ann@example.org");
    let key =
        check("create", &format!("email_addr=Ann%40Example%2Eorg&passwd_hash={right}&user_name=Ren%E9e+%3Cb%3E'"));
    assert_eq!(key.len(), 32);
    assert_eq!(project.list("user list")[0]["name"], "Renée <b>'");
    assert_eq!(sign_up(&project.url, "ann"), key);
    assert_eq!(check("lookup", &format!("email_addr=ann@example.org&passwd_hash={right}")), key);
    let by_key = password_hash(&key, "ann@example.org");
    assert_eq!(check("lookup", &format!("email_addr=ann@example.org&passwd_hash={by_key}")), key);
    assert_mentions(
        &get(&format!("{}lookup_account.php?email_addr=ann@example.org", project.url)).text(),
        &["<success/>"],
    );

    assert_eq!(check("create", &format!("email_addr=ann@example.org&passwd_hash={wrong}&user_name=x")), "-137");
    assert_eq!(check("lookup", &format!("email_addr=ann@example.org&passwd_hash={wrong}")), "-206");
    assert_eq!(check("lookup", &format!("email_addr=bob@example.org&passwd_hash={right}")), "-136");
    assert_eq!(check("create", &format!("email_addr=bob&passwd_hash={right}&user_name=x")), "-205");
    assert_eq!(check("create", &format!("email_addr=bob@example.org&passwd_hash={right}&user_name=+")), "-188");
    assert_eq!(check("create", "email_addr=bob@example.org&passwd_hash=short&user_name=x"), "-206");
    assert_eq!(project.json("status")["users"], 1);
}

fn keys_are_not_stored_in_plain_text_and_a_weak_key_only_allows_computing(backend: Backend) {
    let project = Project::init(backend, "");
    let _server = project.serve();
    let key = sign_up(&project.url, "ann");
    let info = |key: &str| get(&format!("{}am_get_info.php?account_key={key}", project.url)).text();
    let weak_key = first(&info(&key), "weak_auth").to_owned();
    assert_eq!(first(&Host::with_key(&project.url, &weak_key, "pc").call(0), "userid"), "1");
    assert_eq!(first(&info(&weak_key), "error_num"), "-155");

    let stored = "SELECT 1 FROM users, account_keys WHERE password_hash || sealed_keys || digest LIKE";
    assert_eq!(project.sql(&format!("{stored} '$argon2id$%'")), 2);
    for secret in [key, weak_key, password_hash("secret", "ann@example.org")] {
        assert_eq!(project.sql(&format!("{stored} '%{secret}%'")), 0);
    }
}

#[test]
fn a_trusted_project_has_only_the_accounts_that_its_admin_adds() {
    let project = Project::init(Backend::Sqlite, "--trusted");
    let _server = project.serve();
    assert_eq!(sign_up(&project.url, "stranger"), "");
    assert_mentions(&get(&format!("{}get_project_config.php", project.url)).text(), &["<account_creation_disabled/>"]);

    let printed = project.run("user add lab@example.org --admin");
    let key = project.json("user key lab@example.org")["key"].as_str().unwrap().to_owned();
    assert_mentions(&printed, &[&format!("boinccmd --project_attach {} {key}", project.url)]);
    assert_eq!(first(&Host::with_key(&project.url, &key, "pc").call(1), "next_rpc_delay"), "4");
    assert_mentions(&project.refusal("user add LAB@example.org"), &["already"]);
    assert_eq!(project.json("app add app")["quorum"], 1);
}
