//! Tests the web site in a real browser, together with a stock client.

use crate::support::browser::{Browser, ENTER, TAB};
use crate::support::http::first;
use crate::support::project::{Backend, Project};
use crate::support::stock_client::StockClient;
use crate::support::visitor::Visitor;
use crate::support::{assert_mentions, wait_until};
use serde_json::json;

#[test]
fn a_volunteer_signs_up_is_obeyed_and_paid_and_an_admin_cancels_a_batch() {
    let project = Project::init(Backend::Sqlite, "");
    project.write("project/terms_of_use.txt", "Be kind.");
    for app in ["unwanted", "wanted"] {
        project.add_app(app, "sleep 1");
        project.run(&format!("submit --app {app} -n 2 --quorum 1"));
    }
    let _server = project.serve();
    let browser = Browser::start();
    let at = |route: &str| format!("{}{route}", project.url);

    browser.open(&project.url);
    browser.click("Join the project");
    browser.click("I agree");
    browser.fill("Name", &format!("Ann <b>{TAB}Ann@example.org{TAB}secret{ENTER}"));
    browser.await_text("Hello, Ann <b>");
    browser.click("Preferences");
    browser.fill("Resource share", "250");
    browser.click("unwanted");
    browser.click("Save");
    browser.await_text("Your computers get the change");
    Visitor::admin(&project).submit_and_follow(
        "admin/news",
        "post",
        &[("title", "First <results>"), ("text", "Thanks & more at https://example.org/")],
    );

    let mut client = [StockClient::start_reading_notices(&project.url)];
    client[0].log_in_and_attach("ann");
    StockClient::work_until(&mut client, "credit and a refusal", || {
        browser.open(&at("computers/1"));
        project.json("batch show 2")["state"] == "done"
            && browser.text().contains("unwanted is not among the apps chosen")
    });
    browser.take_console_warnings();
    assert_eq!(project.states(), "unsent unsent valid valid");
    let status = client[0].call("get_project_status", &[]);
    assert_eq!(first(&status, "resource_share").parse(), Ok(250.0));
    assert_mentions(&status, &[&at("preferences")]);
    wait_until("the notice", || client[0].call("get_notices", &[("seqno", "0")]).contains("First ‹results›"));

    browser.click("Overview");
    browser.await_text("Earned each day");
    let shown: f64 =
        browser.evaluate("document.querySelector('.figures dd').innerText").as_str().unwrap().parse().unwrap();
    let earned = project.list("user list")[0]["total_credit"].as_f64().unwrap();
    assert!(shown > 0.0 && (shown - earned).abs() < 0.01, "{shown} is not {earned}");
    assert_eq!(browser.evaluate("document.querySelector('.bars').getBoundingClientRect().height > 10"), true);

    browser.click("Log out");
    browser.await_text("Your computers keep working");
    browser.evaluate("document.querySelector('main button').click()");
    browser.await_text("You are logged out");
    browser.open(&at("admin/batches"));
    browser.fill("Email", &format!("admin@example.org{TAB}secret{ENTER}"));
    browser.click("1 · unwanted");
    browser.click("Cancel this batch");
    browser.click("Yes, cancel it");
    browser.await_text("The batch is cancelled");
    project.await_states("not_needed not_needed valid valid");

    browser.set_width(360);
    for (path, _) in muster_server::site_routes().into_iter().filter(|(path, _)| {
        !path.contains('.') && !path.starts_with("portal") && !["reset", "{address}"].contains(path)
    }) {
        browser.open(&at(&path.replace("{id}", "1").replace("{name}", "wanted_2_0_0").replace("teams/1", "teams")));
        assert_eq!(
            browser.evaluate("document.documentElement.scrollWidth <= innerWidth"),
            true,
            "{path} is too wide for a phone"
        );
    }
    assert_eq!(browser.take_console_warnings(), json!([]));
}
