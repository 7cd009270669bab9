//! Tests the scheduler's stored state, and the settings with which an admin steers it.

use crate::support::host::Host;
use crate::support::http::{all, first};
use crate::support::project::{Backend, Project};
use crate::support::{assert_mentions, wait_until, without_runs};

on_both_databases!(
    a_committed_job_waits_for_its_version_across_a_restart,
    speeds_are_learnt_from_valid_results,
    limits_and_quotas_are_counted_from_the_database,
    targeted_and_broadcast_tasks_reach_their_hosts,
    most_jobs_of_a_trusted_host_are_not_replicated,
    trickles_are_stored_once_and_delivered_once,
);

/// Returns the request XML of an NVIDIA GPU with driver 550.54, which asks for one task if `idle`.
pub fn gpu(idle: bool) -> String {
    format!(
        "<coprocs><coproc_cuda><count>1</count><have_cuda>1</have_cuda><cudaVersion>12040</cudaVersion>\
         <drvVersion>55054</drvVersion><major>8</major><minor>6</minor><totalGlobalMem>8e9</totalGlobalMem>\
         <peak_flops>1e13</peak_flops><req_instances>{}</req_instances></coproc_cuda></coprocs>",
        u8::from(idle)
    )
}

fn with_gpu(project: &Project, user: &str) -> Host {
    Host { extra: gpu(true), ..Host::of_user(&project.url, user) }
}

fn a_committed_job_waits_for_its_version_across_a_restart(backend: Backend) {
    let project = Project::with_app(backend);
    project.run("app set app --homogeneous-app-version");
    project.run("version add app app.sh --wrap --plan-class cuda");
    project.run("submit --app app");
    let server = project.serve();
    assert_mentions(&with_gpu(&project, "ann").call(0), &["<plan_class>cuda<", "<type>NVIDIA<"]);
    drop(server);

    project.run("version deprecate app 1.00 --plan-class cuda");
    project.run("version add app app.sh --wrap --plan-class cuda");
    let _server = project.serve();
    assert_mentions(&Host::of_user(&project.url, "bob").call(1), &["bound to a version"]);
    project.run("audit");
    assert_eq!(first(&with_gpu(&project, "cid").call(1), "version_num"), "100");
    assert_eq!(project.list("result list").iter().map(|it| &it["plan_class"]).collect::<Vec<_>>(), ["cuda", "cuda"]);
    project.run("audit");
}

fn speeds_are_learnt_from_valid_results(backend: Backend) {
    let project = Project::with_app(backend);
    project.run("submit --app app -n 20 --quorum 1 --fpops 1e11");
    let _server = project.serve();
    let mut host = Host::of_user(&project.url, "ann");
    assert_eq!(first(&host.call(11), "flops"), "4000000000");
    host.held.clone().iter().for_each(|task| host.compute(task, ""));
    // Pretend that the tasks were sent long ago, so that their claimed 100 s of run time is believed.
    project.sql("UPDATE instances SET sent_at = sent_at - 1000000");
    host.call(0);
    wait_until("validation", || project.json("status")["results"]["valid"] == 11);
    assert_eq!(first(&host.call(1), "flops").parse::<f64>().unwrap().round(), 1e9);
    assert_eq!(project.list("version list")[0]["pfc_n"], 11);
}

#[test]
fn the_cap_on_speeds_follows_the_active_hosts_from_the_start() {
    let project = Project::with_app(Backend::Sqlite);
    project.run("submit --app app -n 2 --quorum 1");
    let server = project.serve();
    let mut hosts = vec![Host::of_user(&project.url, "ann")];
    hosts.extend(
        (1..10).map(|number| Host::with_key(&project.url, &hosts[0].key, &format!("pc{number}"))).collect::<Vec<_>>(),
    );
    hosts.iter_mut().for_each(|host| _ = host.call(0));
    hosts[0].take();
    drop(server);

    project.sql("UPDATE credit SET recent = 11");
    let _server = project.serve();
    wait_until("the census", || project.sql("SELECT 1 FROM project WHERE speeds LIKE '%4000000000%'") == 1);
    hosts[1].take();
    let paid: Vec<_> =
        project.list("result list").iter().map(|it| it["flops_estimate"].as_f64().unwrap().round()).collect();
    assert_eq!(paid, [3.63e9, 4e9]);
}

fn limits_and_quotas_are_counted_from_the_database(backend: Backend) {
    let project = Project::with_app(backend);
    project.configure("<resend_lost_results>0</resend_lost_results><daily_result_quota>2</daily_result_quota>");
    project.run("submit --app app -n 99");
    let server = project.serve();
    let limit = "<app><app_name>app</app_name><total_limit><jobs>3</jobs></total_limit></app>";
    project.write(
        "project/config_aux.xml",
        format!("<config><max_jobs_in_progress>{limit}</max_jobs_in_progress></config>"),
    );
    server.await_log("reread the configuration file=config_aux.xml");

    let mut host = Host::of_user(&project.url, "ann");
    host.call(0);
    let sent: usize = (0..20).map(|_| all(&host.clone().call(16), "result").len()).sum();
    assert_eq!(sent, 3, "although it lost every reply");
    assert_mentions(&host.call(1), &["app has reached its limit of tasks in progress (3)"]);

    let mut failing = Host::of_user(&project.url, "bob");
    let task = failing.take();
    failing.finish(&task, 1, "");
    assert_mentions(&failing.call(1), &["its quota of 1 for today"]);
}

#[test]
fn a_broken_class_file_is_reported_and_the_last_good_one_stays() {
    let project = Project::init(Backend::Sqlite, "");
    project.write("app.sh", "#!/bin/sh\n");
    let spec = |element| {
        format!(
            "<plan_classes>\n<plan_class><name>mine</name><gpu_type>nvidia</gpu_type>\n{element}\n</plan_class></plan_classes>"
        )
    };
    project.write("project/plan_class_spec.xml", spec("<min_driver_version>57000</min_driver_version>"));
    project.run("app add app");
    let server = project.serve();
    let mut host = with_gpu(&project, "ann");
    host.call(0);
    let (printed, warning) =
        crate::support::project::expect(&mut project.command("version add app app.sh --wrap --plan-class mine"), 0);
    assert_mentions(
        &(printed + &warning),
        &["0 of 1 active host can run it", "on host 1 it needs NVIDIA driver 570.00"],
    );
    project.run("submit --app app --allow-infeasible");

    project.write("project/plan_class_spec.xml", spec("<min_drivr_version>55000</min_drivr_version>"));
    server.await_log("keeping the last good configuration file=plan_class_spec.xml");
    let complaint = ["plan_class_spec.xml:3:", "<min_driver_version>"];
    assert_mentions(&server.log(), &complaint);
    assert_mentions(&crate::support::project::expect(&mut project.command("check"), 1).0, &complaint);
    assert_mentions(&project.refusal("serve"), &complaint);
    assert_mentions(&host.call(0), &["needs NVIDIA driver 570.00; this computer has 550.54"]);
    project.run("batch list");

    project.write("project/plan_class_spec.xml", spec("<min_driver_version>55000</min_driver_version>"));
    server.await_log("reread the configuration file=plan_class_spec.xml");
    assert_eq!(all(&host.call(0), "result").len(), 1);
    project.run("check project/config.xml project/plan_class_spec.xml");
    std::fs::remove_file(project.path("project/plan_class_spec.xml")).unwrap();
    server.await_log("app 1.00 is sent to no host");
}

fn targeted_and_broadcast_tasks_reach_their_hosts(backend: Backend) {
    let project = Project::with_app(backend);
    let _server = project.serve();
    let mut hosts = ["ann", "bob", "cid"].map(|user| Host::of_user(&project.url, user));
    hosts.iter_mut().for_each(|host| _ = host.call(0));
    project.run("user set bob@example.org --team R&D");
    assert_mentions(&project.refusal("submit --app app --target-host 1"), &["--quorum 1"]);
    project.run("submit --app app --quorum 1 --target-team R&D");
    project.run("submit --app app --quorum 1 --target-user cid@example.org");
    project.run("submit --app app --broadcast --output out -- {}");
    assert_mentions(&project.run("explain --host 1"), &["would be sent 1 task", "app_3_new"]);

    let mut jobs = |index: usize| all(&hosts[index].call(9), "wu_name").join(" ");
    assert_eq!([0, 1, 2, 0, 1].map(&mut jobs), ["app_3_0", "app_1_0", "app_2_0", "", "app_3_1"]);
    let task = hosts[0].held[0].clone();
    hosts[0].compute(&task, "from ann");
    assert_mentions(&hosts[1].call(0), &["<team_name>R&amp;D<"]);
    hosts[0].call(0);
    wait_until("validation", || project.json("batch show 3")["validated"] == 1);
    project.run("audit");
    project.run("batch cancel 3");
    assert_eq!(all(&hosts[2].call(9), "result").len(), 0);
    project.run("batch fetch 3 --to out --partial");
    assert_eq!(
        without_runs(&project.read("out/index.csv")),
        "task,state,input,arguments\n0,validated,,0\n1,cancelled,,1\n"
    );
    project.run("audit");
}

fn most_jobs_of_a_trusted_host_are_not_replicated(backend: Backend) {
    let project = Project::with_app(backend);
    project.run("app set app --adaptive-replication");
    project.run("submit --app app -n 40");
    let _server = project.serve();
    let mut hosts = ["ann", "bob"].map(|user| Host::of_user(&project.url, user));
    for host in &mut hosts {
        host.call(10);
        host.held.clone().iter().for_each(|task| host.compute(task, ""));
        host.call(0);
    }
    wait_until("ten compared jobs", || project.json("status")["results"]["valid"] == 20);
    (0..30).for_each(|_| hosts[0].answer(""));
    wait_until("some jobs to validate alone", || project.json("status")["workunits"]["validated"].as_u64() > Some(10));
    project.run("audit");
}

fn trickles_are_stored_once_and_delivered_once(backend: Backend) {
    let project = Project::with_app(backend);
    project.run("submit --app app");
    let _server = project.serve();
    let mut host = Host::of_user(&project.url, "ann");
    let name = host.take().name;
    host.extra = format!("<msg_from_host><result_name>{name}</result_name><time>5</time>\n<variety>v</variety>\n<open> \0</msg_from_host>").repeat(2);
    (0..2).for_each(|_| assert_mentions(&host.call(0), &["<message_ack/>"]));
    assert_eq!(project.list("trickle list").iter().map(|it| &it["text"]).collect::<Vec<_>>(), ["<open> \u{fffd}"]);

    assert_mentions(&project.refusal(&format!("trickle send {name} </trickle_down>")), &["cannot hold"]);
    assert_mentions(&project.refusal("trickle send other_0 hello"), &["not in progress"]);
    project.run(&format!("trickle send {name} hello"));
    assert_eq!([0, 1].map(|_| all(&host.call(0), "trickle_down").len()), [1, 0]);
}

#[test]
fn an_admin_sets_preferences_venues_and_bans() {
    let project = Project::with_app(Backend::Sqlite);
    project.run("version add app app.sh --wrap --beta");
    project.run("submit --app app -n 9");
    let _server = project.serve();
    let mut host = Host::of_user(&project.url, "ann");
    project.write(
        "project.xml",
        r#"<project_preferences><venue name="lab"><allow_beta_work/></venue></project_preferences>"#,
    );
    project.write(
        "computing.xml",
        "<global_preferences><mod_time>1</mod_time><max_ncpus_pct>50</max_ncpus_pct></global_preferences>",
    );
    assert_mentions(
        &project.refusal("user set ann@example.org --project-prefs computing.xml"),
        &["<project_preferences>"],
    );
    project.run("user set ann@example.org --project-prefs project.xml --computing-prefs computing.xml");
    let reply = host.call(1);
    assert!(first(&reply, "version_num") == "100" && first(&reply, "mod_time").parse::<f64>().unwrap() > 1e9);

    project.run("host set 1 --venue lab");
    assert_eq!(first(&host.call(1), "version_num"), "101");
    project.run("version release app 1.01");
    assert_eq!(first(&Host::of_user(&project.url, "bob").call(1), "version_num"), "101");
    project.run("host set 1 --banned");
    assert_mentions(&host.call(1), &["blocked this computer", "<request_delay>86400<"]);
    project.run("host set 1 --banned=false");
    host.take();
}
