//! Tests credit: its caps, policies and totals, and the explanation of each grant.

use crate::support::host::Host;
use crate::support::project::{Backend, Project};
use crate::support::{assert_mentions, wait_until};
use serde_json::{Value, json};

on_both_databases!(
    absurd_claims_earn_what_a_capped_core_would,
    credit_stays_with_the_team_and_the_app_that_earned_it,
    a_payment_that_fails_is_made_once_later,
    the_cap_follows_the_active_hosts,
    statistics_make_versions_earn_alike,
);

const CREDIT_PER_FLOP: f64 = 200.0 / 86_400e9;

fn step_value(grant: &Value, step: &str) -> f64 {
    grant["steps"].as_array().unwrap().iter().find(|it| it["step"] == step).unwrap()["value"].as_f64().unwrap()
}

fn totals(project: &Project, listing: &str) -> Vec<f64> {
    project.list(listing).iter().map(|row| row["total_credit"].as_f64().unwrap()).collect()
}

fn absurd_claims_earn_what_a_capped_core_would(backend: Backend) {
    let project = Project::with_app(backend);
    project.run("submit --app app -n 4 --quorum 1");
    project.run("submit --app app --quorum 1 --fpops 1e8");
    let _server = project.serve();
    let started = std::time::Instant::now();
    let claims = [("1e300", "1e300"), ("2e9", "-5000"), ("-1", "nan"), ("1e9", "1"), ("2e9", "1")];
    for (host, (flops, seconds)) in Host::of_new_users::<5>(&project.url).iter_mut().zip(claims) {
        (host.flops, host.seconds) = (flops, seconds);
        host.answer("");
    }
    project.await_states("valid valid valid valid valid");

    let grants = ["app_1_0_0", "2", "app_1_2_0", "app_1_3_0", "app_2_0_0"]
        .map(|result| project.json(&format!("result credit {result}")));
    assert_eq!(
        grants.each_ref().map(|it| it["caps"].clone()),
        [json!(["speed_cap"]), json!([]), json!([]), json!([]), json!(["claim_limit"])]
    );
    let run_time = step_value(&grants[0], "run_time");
    assert!(run_time <= started.elapsed().as_secs_f64().max(1.0));
    for (earned, flop) in totals(&project, "user list").into_iter().zip([run_time * 3.63e9, 2e9, 3.3e9, 3.63e9, 1e9]) {
        assert!((earned / (CREDIT_PER_FLOP * flop) - 1.0).abs() < 1e-9, "{earned} for {flop}");
    }
    assert_mentions(
        &project.run("result credit app_1_0_0"),
        &["1.000e15 FLOPS claimed", "3.630e9", "Caps applied: speed cap."],
    );
    assert_mentions(&project.refusal("result credit app_1_0_7"), &["no result"]);
    project.run("audit");
}

fn credit_stays_with_the_team_and_the_app_that_earned_it(backend: Backend) {
    let project = Project::with_app(backend);
    project.add_app("other", "true");
    project.add_app("free", "true");
    let _server = project.serve();
    let [mut host] = Host::of_new_users(&project.url);
    for (batch, (team, app, terms)) in (1..).zip([
        ("Red", "app", "fixed"),
        ("Blue", "other", "fixed --max-granted-credit 30"),
        ("Blue", "free", "none"),
    ]) {
        project.run(&format!("user set user0@example.org --team {team}"));
        project.run(&format!("app set {app} --quorum 1 --credit {terms}"));
        project.run(&format!("submit --app {app} --credit 100"));
        host.answer("");
        project.run(&format!("batch wait {batch}"));
    }
    assert_eq!(
        [totals(&project, "team list"), totals(&project, "app list")],
        [vec![100.0, 30.0], vec![100.0, 30.0, 0.0]]
    );
    let user = project.list("user list").remove(0);
    assert_eq!([&user["total_credit"], &user["credit_by_app"]["other"]["total_credit"]], [130.0, 30.0]);
    assert_eq!(project.json("result credit other_2_0_0")["caps"], json!(["ceiling"]));
    assert_eq!(project.sql("SELECT 1 FROM team_changes WHERE user_credit = 100"), 2);
    project.run("audit");

    project.sql("UPDATE credit SET recent = 64, updated_at = updated_at - 7 * 86400000");
    assert_eq!(project.json("update-stats --update-hosts --dry-run")["hosts"], 1);
    assert_eq!(project.json("update-stats --min-age 999999")["users"], 0);
    project.run("update-stats --update-users --update-teams");
    let halved = |kind| {
        project.sql(&format!(
            "SELECT 1 FROM credit WHERE holder_kind = '{kind}' AND for_app = 0 AND recent BETWEEN 31.9 AND 32"
        ))
    };
    assert_eq!(["user", "team", "host"].map(halved), [1, 2, 0]);

    project.sql("UPDATE credit SET total = total + 1 WHERE holder_kind = 'team'");
    assert_mentions(
        &crate::support::project::expect(&mut project.command("audit"), 1).0,
        &["a team's credit", "for one app"],
    );
}

fn a_payment_that_fails_is_made_once_later(backend: Backend) {
    let project = Project::with_app(backend);
    project.run("app set app --credit fixed");
    project.run("submit --app app -n 20 --credit 1");
    let _server = project.serve_without_workers();
    for host in &mut Host::of_new_users::<2>(&project.url) {
        (0..20).for_each(|_| host.answer(""));
    }
    // The last statement of the transaction fails, after the ledger and the totals are written.
    project.forbid("UPDATE", "batches");
    assert_mentions(&project.refusal("validate"), &["forbidden"]);
    assert_eq!(totals(&project, "user list"), [0.0, 0.0]);
    project.allow();
    std::thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(|| project.run("validate"))));
    assert_eq!(totals(&project, "user list"), [20.0, 20.0]);
    project.run("audit");
}

fn the_cap_follows_the_active_hosts(backend: Backend) {
    let project = Project::with_app(backend);
    project.run("app set app --quorum 1 --credit fixed");
    project.run("submit --app app -n 24 --credit 1000");
    let mut server = project.serve();
    let mut liar = Host::of_user(&project.url, "user");
    liar.flops = "1e300";
    liar.answer("");
    let join =
        |number| Host { flops: "2e10", ..Host::with_key(&project.url, &liar.key, &format!("pc{number}")) }.answer("");
    let next_speed = |liar: &mut Host| {
        let name = liar.take().name;
        project.list("result list --host 1").iter().find(|it| it["name"] == name).unwrap()["flops_estimate"]
            .as_f64()
            .unwrap()
            .round()
    };
    let paid = |hosts: u64| wait_until("credit", || project.json("status")["results"]["valid"] == hosts);
    let mut probe = liar.clone();
    (1..20).for_each(join);
    paid(20);
    project.run("update-stats");
    assert_eq!(next_speed(&mut probe), 1.1e10, "among twenty, the percentile is the liar's own claim");
    join(20);
    paid(21);
    server.terminate();
    let _server = project.serve();
    wait_until("speeds to be measured", || {
        project.sql("SELECT 1 FROM project WHERE speeds LIKE '%\"high\":20000000000%'") == 1
    });
    assert_eq!(next_speed(&mut probe), 2.2e10);
}

fn statistics_make_versions_earn_alike(backend: Backend) {
    let project = Project::with_app(backend);
    project.write(
        "project/plan_class_spec.xml",
        "<plan_classes><plan_class><name>static</name><min_ncpus>1</min_ncpus>\
        <min_wu_id>113</min_wu_id><max_threads>4</max_threads></plan_class></plan_classes>",
    );
    project.configure("<version_select_random_factor>0</version_select_random_factor>");
    project.run("version add app app.sh --wrap --plan-class static");
    project.run("submit --app app --quorum 1 -n 112 --fpops 2e9");
    project.run("submit --app app --quorum 1 -n 113 --fpops 2e9");
    let _server = project.serve_without_workers();
    let mut host = Host { flops: "2e9", seconds: "0", ..Host::of_user(&project.url, "user") };
    wait_until("every task to be valid", || {
        host.call(16);
        host.held.clone().iter().for_each(|task| host.finish(task, 0, ""));
        host.call(0);
        project.run("validate");
        project.json("status")["results"]["valid"] == 225
    });
    // The versions claim one core and four cores for the same second, so the mean over both lies between them.
    let scales: Vec<_> = project.list("version list").iter().map(|it| it["pfc_scale"].as_f64().unwrap()).collect();
    assert!((scales[0] / scales[1] - 4.0).abs() < 1e-9 && (2.0..3.0).contains(&scales[0]), "{scales:?}");
    let last = project.json("result credit app_2_112_0");
    assert!(
        (step_value(&last, "version_scale") / scales[1] - 1.0).abs() < 0.05 && step_value(&last, "host_scale") == 1.0,
        "{last}"
    );
}

#[test]
fn a_false_run_time_costs_the_partner_nothing() {
    let project = Project::with_app(Backend::Sqlite);
    let _server = project.serve_without_workers();
    let [mut honest, mut cheat] = Host::of_new_users(&project.url);
    let full = CREDIT_PER_FLOP * 100.0 * 3.63e9;
    for (batch, (policy, claimed, cheat_earns)) in
        (1..).zip([("runtime", "1", full / 100.0), ("runtime", "900", full), ("new", "1", full)])
    {
        project.run(&format!("app set app --credit {policy}"));
        project.run("submit --app app --fpops 4e11");
        cheat.seconds = claimed;
        for host in [&mut honest, &mut cheat] {
            let task = host.take();
            project.sql("UPDATE instances SET sent_at = sent_at - 3600000");
            host.compute(&task, "");
            host.call(0);
        }
        project.run("validate");
        for (number, expected) in [full, cheat_earns].into_iter().enumerate() {
            let grant = project.json(&format!("result credit app_{batch}_0_{number}"));
            let earned = grant["granted_credit"].as_f64().unwrap();
            assert!((earned / expected - 1.0).abs() < 1e-9, "{policy}, {claimed} s: {grant}");
        }
    }
    assert_mentions(&project.run("result credit app_2_0_1"), &["as much of its claim as the other results"]);
    project.run("audit");
}
