//! Tests the statistics export and the server status page.

use crate::support::host::Host;
use crate::support::http::{all, first, get, post};
use crate::support::project::{Backend, Project, Server};
use crate::support::xml::{column, read_decompressed, records};
use crate::support::{assert_mentions, postgres, wait_until};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::Stdio;

on_both_databases!(
    the_export_has_boincs_fields,
    consent_and_deletion_hold_in_every_file,
    a_dump_spec_sets_the_files_and_their_contents,
    the_status_page_counts_work_and_people,
);

const TEAM: &str = "Café <R&D> ]]>";

/// Creates a project in which users 1 to 3 have earned 10, 30 and 20 credits for a team that user 1 founded. User 4 has
/// earned nothing.
fn project_with_credit(backend: Backend) -> (Project, Server, [Host; 4]) {
    let project = Project::with_app(backend);
    project.run("app set app --quorum 1 --credit fixed");
    let server = project.serve_without_workers();
    let mut hosts = Host::of_new_users(&project.url);
    for (host, credit) in hosts.iter_mut().zip([10, 30, 20]) {
        host.extra =
            "<coprocs><coproc_cuda><count>1</count><name>]]&gt;&lt;host&gt;</name></coproc_cuda></coprocs>".into();
        project.run(&format!("user set {}@example.org --team '{TEAM}' --export-consent", host.name));
        project.run(&format!("submit --app app --credit {credit}"));
        host.answer("");
    }
    hosts[3].call(0);
    project.run("validate");
    (project, server, hosts)
}

fn stats(project: &Project, name: &str) -> PathBuf {
    project.path(&format!("project/stats/{name}"))
}

fn file_names(project: &Project, folder: &str) -> String {
    project.files(folder).iter().map(|path| path.file_name().unwrap().to_str().unwrap()).collect::<Vec<_>>().join(" ")
}

fn the_export_has_boincs_fields(backend: Backend) {
    let (project, _server, _) = project_with_credit(backend);
    project.run("user set user0@example.org --show-hosts --country 'A & B' --url example.org");
    let titled = "<boinc><app><name>app</name><user_friendly_name>An app</user_friendly_name></app></boinc>";
    project.write("project/project.xml", titled);
    project.run("version sync");
    assert_eq!(project.json("dump --dry-run")["users"], 3);
    assert_eq!(get(&format!("{}stats/tables.xml", project.url)).status, 404);
    project.run("dump");
    assert_eq!(
        file_names(&project, "project/stats"),
        "db_dump.xml host.gz host_deleted.gz tables.xml team.gz user.gz user_deleted.gz"
    );

    let [user, team, host] = ["user.gz", "team.gz", "host.gz"].map(|name| records(&stats(&project, name)).remove(0));
    assert_eq!(user.names(), "id name create_time total_credit expavg_credit expavg_time cpid country url teamid");
    assert_eq!(
        team.names(),
        "id type name userid total_credit expavg_credit expavg_time founder_name create_time country"
    );
    let of_host = "id userid total_credit expavg_credit expavg_time p_vendor p_model os_name os_version misc create_time \
        rpc_time timezone ncpus p_fpops p_iops p_membw m_nbytes m_cache m_swap d_total d_free n_bwup n_bwdown \
        avg_turnaround credit_per_cpu_sec host_cpid";
    assert_eq!(host.names(), of_host);
    assert_eq!(
        [user.get("country"), team.get("name"), team.get("total_credit"), host.get("p_fpops")],
        ["A & B", TEAM, "60.000000", "4000000000.000000"]
    );
    assert_eq!(serde_json::from_str::<serde_json::Value>(host.get("misc")).unwrap()["gpus"][0]["model"], "]]><host>");
    assert_eq!(column(&stats(&project, "host.gz"), "userid"), ["1", "", ""]);

    let summary = get(&format!("{}stats/tables.xml", project.url)).text();
    assert_eq!(
        ["nusers_total", "nteams_total", "nhosts_total", "total_credit", "name"].map(|tag| first(&summary, tag)),
        ["3", "1", "3", "60.000000", "An app"]
    );
    assert_eq!(get(&format!("{}stats/user.gz", project.url)).body, std::fs::read(stats(&project, "user.gz")).unwrap());
    assert_mentions(&get(&format!("{}stats/", project.url)).text(), &["href=\"host.gz\""]);
    assert_eq!(get(&format!("{}stats/..%2Fconfig.xml", project.url)).status, 404);
}

fn spec(enumerations: &[(&str, &str, &str)]) -> String {
    let enumeration = |&(table, name, rest): &(&str, &str, &str)| {
        format!("<enumeration><table>{table}</table><filename>{name}</filename>{rest}</enumeration>")
    };
    format!("<boinc_db_dump_spec>{}</boinc_db_dump_spec>", enumerations.iter().map(enumeration).collect::<String>())
}

fn consent_and_deletion_hold_in_every_file(backend: Backend) {
    let (project, _server, mut hosts) = project_with_credit(backend);
    let tables = ["user", "team", "host", "user_deleted", "host_deleted"]
        .map(|table| (table, table, "<output><detail/></output>"));
    project.write("project/db_dump_spec.xml", spec(&tables));
    project.configure("<credit_by_app/>");
    project.run("user set user0@example.org --export-consent=false");
    project.run("dump");
    let cpids = column(&stats(&project, "user"), "cpid");
    let host_cpids = column(&stats(&project, "host"), "host_cpid");
    assert_eq!(column(&stats(&project, "user"), "name"), ["user1", "user2"]);

    project.run("submit --app app");
    hosts[2].take();
    project.run("user delete user2@example.org");
    assert_mentions(&hosts[2].call(1), &["does not know the account key"]);
    assert!(project.states().ends_with("abandoned unsent"));
    project.run("dump");
    let everything: String = project.files("project/stats").iter().map(|path| read_decompressed(path)).collect();
    assert!(everything.contains("user1") && !everything.contains("user0") && !everything.contains("user2"));
    for file in ["user", "host", "user_work.gz"] {
        assert_eq!(column(&stats(&project, file), "id"), ["2"]);
    }
    assert_eq!(column(&stats(&project, "user_deleted"), "cpid"), cpids[1..]);
    assert_eq!(column(&stats(&project, "host_deleted"), "host_cpid"), host_cpids[1..]);
    assert_mentions(
        &read_decompressed(&stats(&project, "team_work.gz")),
        &["<subproject name=\"app\">", "<workunits>3<"],
    );
    assert_mentions(
        &project.read("project/stats/tables.xml"),
        &["<nusers_total>3<", "<total_credit>60.000000<", "<nusers_deleted_total>1<"],
    );
    assert_eq!(project.sql("SELECT 1 FROM users WHERE email LIKE 'user2%' UNION SELECT 1 FROM host_profiles WHERE profile LIKE '%user2%'"), 0);
    project.run("audit");

    project.run("user set user0@example.org --export-consent");
    project.run("user set user1@example.org --export-consent=false");
    project.sql("UPDATE erasures SET erased_at = 0");
    project.run("update-stats");
    assert_eq!(project.json("dump")["users_deleted"], 0);
    assert_eq!(column(&stats(&project, "user"), "name"), ["user0"]);
}

fn a_dump_spec_sets_the_files_and_their_contents(backend: Backend) {
    let (project, _server, _) = project_with_credit(backend);
    project.run("dump --out site");
    project.write("site/index.html", "mine");
    let top = "<sort>total_credit</sort><output><compression>zip</compression></output><output><recs_per_file>2</recs_per_file></output>";
    let text = spec(&[("user", "top", top), ("team", "teams", "<output/>")]);
    project.write(
        "spec.xml",
        text.replacen("<enumeration>", "<escape_bytes/><archive_dir>../old</archive_dir><enumeration>", 1),
    );
    project.run("check spec.xml");
    project.run("dump --spec spec.xml --out site");
    assert_eq!(file_names(&project, "site"), "db_dump.xml index.html tables.xml teams top.zip top_0 top_1");
    assert_eq!(
        ["top.zip", "top_0", "top_1"].map(|name| column(&project.path(&format!("site/{name}")), "id").join(" ")),
        ["2 3 1", "2 3", "1"]
    );
    assert_mentions(&project.read("site/teams"), &["Caf&#195;&#169;"]);
    assert_mentions(&file_names(&project, "project/old"), &["user.gz"]);

    project.write("spec.xml", text.replace("team<", "teem<"));
    assert_mentions(&project.refusal("dump --spec spec.xml --out site"), &["spec.xml:1", "teem"]);
    assert_mentions(&project.refusal("dump --out project"), &["something other than an export"]);
    assert!(project.path("site/top_1").exists() && project.path("project/config.xml").exists());
}

#[test]
fn serve_exports_by_itself_and_a_reader_never_sees_half_of_one() {
    let (project, server, _) = project_with_credit(Backend::Sqlite);
    drop(server);
    let _server = project.serve();
    let url = format!("{}stats/tables.xml", project.url);
    wait_until("the first export", || get(&url).status == 200);
    std::thread::scope(|scope| {
        let dumps = [(); 2].map(|()| scope.spawn(|| (0..5).for_each(|_| _ = project.run("dump"))));
        while !dumps.iter().all(|dump| dump.is_finished()) {
            assert!(get(&url).text().ends_with("</tables>\n"));
        }
    });
}

#[test]
fn a_dump_may_wait_for_the_database() {
    let project = Project::with_app(Backend::Postgres);
    postgres::set_reachable(&project.database_url, false);
    assert_mentions(&project.refusal("dump"), &["not available"]);
    let mut dump =
        project.command("dump --retry_period 1").stderr(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    let mut said = BufReader::new(dump.stderr.take().unwrap()).lines();
    assert_mentions(&said.next().unwrap().unwrap(), &["trying again in 1 s"]);
    postgres::set_reachable(&project.database_url, true);
    assert!(dump.wait().unwrap().success() && stats(&project, "user.gz").exists());
}

fn the_status_page_counts_work_and_people(backend: Backend) {
    let (project, server, mut hosts) = project_with_credit(backend);
    project.run("submit --app app -n 4");
    hosts[3].answer("");
    hosts[3].take();
    let page = get(&format!("{}server_status.php?xml=1", project.url)).text();
    let counts = [
        ("results_ready_to_send", "2"),
        ("results_in_progress", "1"),
        ("workunits_waiting_for_validation", "1"),
        ("workunits_waiting_for_assimilation", "3"),
        ("transitioner_backlog_hours", "0.00"),
        ("users_with_recent_credit", "2"),
        ("users_with_credit", "3"),
        ("hosts_registered_in_past_24_hours", "4"),
        ("current_floating_point_speed", "0.03"),
        ("unsent", "2"),
        ("max_runtime", "0.01"),
        ("users", "3"),
    ];
    assert_eq!(counts.map(|(name, _)| (name, first(&page, name))), counts);
    assert_eq!(
        (&all(&page, "command")[2..4], &all(&page, "status")[2..4]),
        (&["Scheduler", "transition"][..], &["running", "disabled"][..])
    );
    let jobs = post(&format!("{}server_status.php?counts=1", project.url), b"").text();
    assert_eq!(first(first(&jobs, "job_counts"), "wus_need_validate"), "1");

    // A large project gets the queues' present lengths, and the rest from the census that a server has stored.
    drop(server);
    project.sql("UPDATE counters SET value = 1000000 WHERE name = 'jobs'");
    project.sql("UPDATE project SET census = NULL, census_due_at = 9000000000000");
    let server = project.serve_without_workers();
    let status = || get(&format!("{}server_status.php?xml=1", project.url));
    let page = status().text();
    assert_eq!(
        ["results_ready_to_send", "workunits_waiting_for_validation"].map(|name| first(&page, name)),
        ["2", "1"]
    );
    assert!(!page.contains("users_with_credit") && !page.contains("counted_at"), "{page}");
    drop(server);
    project.sql("UPDATE project SET census_due_at = 0");
    let _server = project.serve_without_workers();
    crate::support::wait_until("the census", || status().text().contains("counted_at"));
    let page = status().text();
    assert_eq!(counts.map(|(name, _)| (name, first(&page, name))), counts);
    project.sql("UPDATE project SET census_due_at = 9000000000000");
    project.run("submit --app app");
    project.run("validate");
    let page = status().text();
    let figures = ["workunits_waiting_for_validation", "workunits_waiting_for_assimilation", "users_with_credit"];
    assert_eq!(figures.map(|name| first(&page, name)), ["0", "4", "3"]);
    assert_ne!(first(&page, "results_ready_to_send"), "2");
}
