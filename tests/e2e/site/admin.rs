//! Tests the figures and buttons of the admin pages.

use crate::support::host::Host;
use crate::support::project::{Backend, Project};
use crate::support::visitor::{Visitor, figure, links};
use crate::support::{assert_mentions, wait_until};

on_both_databases!(the_pages_count_what_happened_and_their_buttons_act);

fn the_pages_count_what_happened_and_their_buttons_act(backend: Backend) {
    let project = Project::with_app(backend);
    project.run("submit --app app --output out");
    let _server = project.serve();
    let [mut crashing, mut lying, mut first, mut second] = Host::of_new_users(&project.url);
    let task = crashing.take();
    crashing.finish(&task, 7, "out of luck");
    crashing.call(0);
    lying.answer("wrong");
    first.answer("right");
    project.await_states("failed inconclusive inconclusive unsent");
    second.answer("right");
    project.await_states("failed invalid valid valid");
    // While a worker has the job locked, the answer is to ask again.
    wait_until("the queue to be empty", || second.call(1).contains("has no tasks waiting"));
    project.run("submit --app app -n 3");
    first.take();

    let mut admin = Visitor::admin(&project);
    for period in ["hour", "day", "month"] {
        let page = admin.page(&format!("admin?period={period}"));
        let figures = ["sent", "returned", "validated", "failed", "unsent now", "in progress now"]
            .map(|name| figure(&page, name));
        assert_eq!(figures, ["5", "4", "2", "2", "5", "1"]);
        assert_mentions(&page, &["nothing to send: 1", "CPU only: ", "Invalid: 1", "Unsent: "]);
    }
    let front = admin.page("");
    assert_eq!(["volunteers", "results validated"].map(|name| figure(&front, name)), ["5", "2"]);
    assert_mentions(&admin.page("admin/versions"), &["50.0%"]);
    assert_eq!(links(&admin.page("admin/hosts?by=errors"), "admin/hosts/"), ["2", "1"]);
    assert_mentions(
        &admin.page("admin/tasks/app_1_0"),
        &["exited with status 7", "out of luck", "invalid", "the answer"],
    );
    assert_mentions(&admin.page("admin/shares"), &["root/", "project"]);
    assert_mentions(&admin.page("admin/hosts/2"), &["can run", "1 of 1 (100.0%)"]);

    assert_mentions(&admin.submit_and_follow("admin/hosts/2", "ban", &[]), &["0 tasks", "Lift the ban"]);
    assert_mentions(&lying.call(1), &["has blocked this computer"]);
    admin.submit_and_follow("admin/versions", "deprecate", &[("subject", "1")]);
    assert!(!second.call(1).contains("<result>") && !admin.page("apps").contains("1.00"));
    admin.submit_and_follow("admin/versions", "restore", &[("subject", "1")]);
    second.take();
    admin.submit_and_follow("admin/batches/2", "cancel", &[]);
    assert_eq!(project.json("batch show 2")["state"], "cancelled");

    let made = admin.submit("admin/users", "reset", &[("subject", "1")]).text();
    let link = made.split_once(&format!("<code>{}", project.url)).unwrap().1.split('<').next().unwrap();
    assert_mentions(
        &Visitor::new(&project.url).submit_and_follow(link, "reset", &[("new_password", "another")]),
        &["Hello, user0"],
    );
    project.run("user set admin@example.org --admin=false");
    assert_eq!(admin.get("admin").status, 403);
    project.run("audit");
}
