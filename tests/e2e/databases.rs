//! Tests unusual conditions: a read-only database, TLS, another encoding, little memory, and a rolled-back submission.

use crate::support::host::Host;
use crate::support::project::{Backend, Project, Server, expect};
use crate::support::{assert_mentions, http, postgres, wait_until};
use muster_db::NamedJob;
use muster_protocol::{JobId, Time};
use muster_validator::Cost;
use std::fs::{Permissions, set_permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

on_both_databases!(a_submission_that_was_rolled_back_is_not_remembered);

/// Builds a shell command that runs muster, with `before` as a prefix.
fn shell_command(project: &Project, before: &str, line: &str) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("{before} \"$0\" -C project {line}"), env!("CARGO_BIN_EXE_muster")]);
    shell.current_dir(project.path("")).env_remove("MUSTER_SERVER");
    shell
}

/// File modes do not bind root, unless it gives up the capability that overrides them.
fn command_obeying_file_modes(project: &Project, line: &str) -> Command {
    let is_root = rustix::process::geteuid().is_root();
    shell_command(project, if is_root { "exec setpriv --bounding-set=-dac_override" } else { "exec" }, line)
}

#[test]
fn a_read_only_database_is_named_and_backed_up_and_works_again_after_chmod() {
    let project = Project::with_app(Backend::Sqlite);
    project.run("submit --app app");
    let chmod = |mode| set_permissions(project.path("project/muster.db"), Permissions::from_mode(mode)).unwrap();
    chmod(0o400);
    assert_mentions(
        &expect(&mut command_obeying_file_modes(&project, "check"), 1).0,
        &["cannot write project/muster.db:"],
    );
    assert_mentions(
        &expect(&mut command_obeying_file_modes(&project, "app add more"), 1).1,
        &["cannot write project/muster.db:"],
    );
    expect(&mut command_obeying_file_modes(&project, "backup backup.tar"), 0);
    project.run("restore backup.tar --into again");
    assert_eq!(project.json("-C again status")["workunits"]["total"], 1);

    let server = Server::start(command_obeying_file_modes(&project, "serve"), &project.url, &project.path(""));
    let readiness = || http::get(&format!("{}readyz", project.url)).status;
    assert_eq!(readiness(), 503);
    server.await_log("cannot write project/muster.db:");
    chmod(0o600);
    wait_until("the server to be ready", || readiness() == 200);
    Host::of_user(&project.url, "ann").take();
    expect(&mut command_obeying_file_modes(&project, "app add more"), 0);
}

#[test]
fn a_read_only_postgres_is_an_error_of_check() {
    let project = Project::init(Backend::Postgres, "");
    let name = project.database_url.rsplit('/').next().unwrap();
    project.sql(&format!("ALTER DATABASE {name} SET default_transaction_read_only = on"));
    assert_mentions(&expect(&mut project.command("check"), 1).0, &["PostgreSQL is read-only"]);
}

#[test]
fn each_sslmode_checks_what_it_names() {
    let server = postgres::Server::start("");
    let project = Project::on(server.new_database(), "");
    let connect = |options: &str, host: &str, status| {
        let url = project.database_url.replace("127.0.0.1", host);
        project.configure(&format!("<database_url>{url}?{options}</database_url>"));
        expect(&mut project.command("app list"), status).1
    };
    assert_mentions(&connect("sslmode=require", "127.0.0.1", 1), &["does not support TLS"]);

    let own = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    server.enable_tls(&own.cert.pem(), &own.signing_key.serialize_pem());
    project.write("root.pem", own.cert.pem());
    connect("sslmode=require", "127.0.0.1", 0);
    assert_mentions(&connect("sslmode=verify-ca", "127.0.0.1", 1), &["UnknownIssuer"]);
    connect("sslmode=verify-ca&amp;sslrootcert=root.pem", "127.0.0.1", 0);
    let full = "sslmode=verify-full&amp;sslrootcert=root.pem";
    assert_mentions(&connect(full, "127.0.0.1", 1), &["not valid for name"]);
    connect(full, "localhost", 0);
    assert_mentions(&connect("sslmode=verify-ca&amp;sslrootcert=lost.pem", "localhost", 1), &["cannot read lost.pem"]);
}

#[test]
fn a_database_that_cannot_hold_every_name_is_refused_at_init_and_restore() {
    let project = Project::init(Backend::Sqlite, "");
    project.run("backup backup.tar");
    let other = postgres::new_database();
    let name = other.rsplit('/').next().unwrap();
    postgres::try_sql(&other, &format!("CREATE DATABASE {name}_latin ENCODING LATIN1 TEMPLATE template0")).unwrap();
    for command in ["init new", "restore backup.tar --into new"] {
        assert_mentions(&project.refusal(&format!("{command} --database {other}_latin")), &["LATIN1", "UTF8"]);
        assert!(!project.path("new").exists());
    }
    assert!(postgres::try_sql(&format!("{other}_latin"), "SELECT 1 FROM migrations").is_err());
}

#[test]
fn many_files_are_submitted_within_a_2_gib_address_space() {
    let project = Project::with_app(Backend::Sqlite);
    (0..1000).for_each(|number| project.write(&format!("inputs/{number}.txt"), number.to_string()));
    // As many malloc arenas as glibc allows on a machine with 16 cores.
    let limited = "ulimit -v 2097152; MALLOC_ARENA_MAX=128 exec";
    expect(&mut shell_command(&project, limited, "submit --app app --each in.txt=inputs --output out"), 0);
    assert_eq!(project.json("status")["workunits"]["total"], 1000);
}

fn a_submission_that_was_rolled_back_is_not_remembered(backend: Backend) {
    let project = Project::with_app(backend);
    project.run("submit --app app");
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let opened = muster_project::Project::open(&project.path("project"), |_| {}).await.unwrap();
        let database = &opened.database;
        let model = database.snapshot().await.unwrap().lock_jobs(&[JobId(1)]).await.unwrap().remove(0);
        let job_needing = |memory| NamedJob {
            name: "named".into(),
            app: model.app,
            batch: model.batch,
            quorum: 1,
            replicas: 1,
            limits: model.limits,
            cost: Cost { memory, ..model.cost },
            attributes: model.attributes.clone(),
            layout: model.layout.clone(),
            payload: Default::default(),
        };
        // Each session is dropped, so the second submission gets the id of the first.
        for memory in [1000, 2000] {
            let mut session = database.write().await.unwrap();
            let ids = session.add_named_jobs(&[job_needing(memory)], &opened.config(), Time(0)).await.unwrap().unwrap();
            assert_eq!(session.lock_jobs(&ids).await.unwrap()[0].cost.memory, memory);
        }
    });
}
