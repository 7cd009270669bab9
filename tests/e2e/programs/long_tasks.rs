//! Tests that long tasks without checkpoints go by preference to hosts that stay on.

use crate::support::assert_mentions;
use crate::support::host::Host;
use crate::support::project::{Backend, Project, expect};

on_both_databases!(a_long_task_waits_for_a_host_that_stays_on_but_not_for_ever);

/// Ten hours on a scripted host.
const LONG_TASKS: &str = "submit --app app --quorum 1 --fpops 1.44e14";

fn host_that_runs_for(project: &Project, user: &str, hours: u32) -> Host {
    let uptime = format!("<previous_uptime>{}</previous_uptime>", hours * 3600);
    let extra = format!("<time_stats><on_frac>1</on_frac><active_frac>1</active_frac>{uptime}</time_stats>");
    let mut host = Host { extra, ..Host::of_user(&project.url, user) };
    host.call(0);
    host
}

fn a_long_task_waits_for_a_host_that_stays_on_but_not_for_ever(backend: Backend) {
    let project = Project::with_app(backend);
    let _server = project.serve();
    let mut laptop = host_that_runs_for(&project, "laptop", 12);
    project.sql("UPDATE hosts SET created_at = 1");
    project.run(&format!("{LONG_TASKS} -n 4"));
    laptop.take();

    let mut server = host_that_runs_for(&project, "server", 500);
    let words = ["take 10.0 h and start over after a restart", "12.0 h between restarts"];
    assert_mentions(&laptop.call(1), &words);
    assert_mentions(&project.run(&format!("explain --host {}", laptop.id)), &words);

    // After the first hour, only the tasks that the steady host holds count, and only until they are overdue.
    project.sql("UPDATE batches SET created_at = created_at - 7200000");
    project.run("batch set 1 --urgency 15");
    server.take();
    server.take();
    assert_mentions(&laptop.call(1), &words);
    project.sql("UPDATE instances SET sent_at = sent_at - 12 * 3600000 WHERE sent_at IS NOT NULL");
    laptop.take();
}

#[test]
fn submit_advises_checkpoints_for_long_tasks() {
    let project = Project::with_app(Backend::Sqlite);
    let advises = |line: &str| expect(&mut project.command(line), 0).1.contains("--checkpoint");
    assert!(advises(LONG_TASKS) && advises("submit --app app -t 1d"));
    assert!(!advises("submit --app app -t 2h") && !advises(&format!("{LONG_TASKS} -c 64")));
    project.run("version add app app.sh --wrap --checkpoint state");
    assert!(!advises(LONG_TASKS));
}
