//! Runs the Python client's tests and the example study, each with the stock client as the volunteer.

use crate::support::project::{Backend, Project, Server, expect};
use crate::support::stock_client::StockClient;
use crate::support::{assert_mentions, checkout, free_port, python};
use std::ffi::OsStr;
use std::fs;
use std::process::Command;
use std::thread;

struct Lab {
    client: [StockClient; 1],
    _server: Server,
    project: Project,
    token: String,
}

impl Lab {
    fn start(project: Project) -> Lab {
        project.run("submitter add ann");
        let token = project.run("token create --submitter ann").trim().to_owned();
        // The example's program finds its Python here.
        let path = format!("{}:/usr/bin:/bin", python::programs().display());
        let server = project.serve();
        let mut client = StockClient::start_with_variables(&project.url, &[("PATH", path.as_ref())]);
        client.attach(project.json("user add lab@example.org")["key"].as_str().unwrap());
        Lab { client: [client], _server: server, project, token }
    }

    fn python(&self, arguments: &[impl AsRef<OsStr>]) -> Command {
        let mut command = Command::new(python::programs().join("python"));
        command.args(arguments).current_dir(checkout());
        command.env("MUSTER_BINARY", env!("CARGO_BIN_EXE_muster")).env("MUSTER_SPARE_PORT", free_port().to_string());
        command
    }

    /// Runs the commands side by side as the submitter, while the volunteer works. Returns what each printed.
    fn run<const N: usize>(&mut self, commands: [Command; N]) -> [String; N] {
        let running = commands.map(|mut command| {
            command
                .env_remove("MUSTER_PROJECT")
                .env("MUSTER_SERVER", &self.project.url)
                .env("MUSTER_TOKEN", &self.token);
            thread::spawn(move || expect(&mut command, 0).0)
        });
        let have_ended = || running.iter().all(|thread| thread.is_finished());
        let batches = || self.project.sql("SELECT id FROM batches WHERE validated = tasks");
        // Each batch gets the whole time that a test may wait.
        while !have_ended() {
            let done = batches();
            StockClient::work_until(&mut self.client, "a batch or the commands to end", || {
                have_ended() || batches() > done
            });
        }
        running.map(|thread| thread.join().unwrap())
    }
}

#[test]
fn the_python_clients_own_tests_pass() {
    let project = Project::init(Backend::Sqlite, "--trusted");
    project.add_app("sh", r#"script=$1; shift; eval "$script""#);
    let mut lab = Lab::start(project);
    let [report] = lab.run([lab.python(&["-m", "pytest", "-q", "-p", "no:cacheprovider", "python/tests"])]);
    assert!(report.contains(" passed") && !report.contains("skipped"), "{report}");
}

#[test]
fn the_example_study_agrees_with_the_exact_solution_from_a_job_file_and_from_python() {
    let project = Project::init(Backend::Sqlite, "--trusted");
    let example = checkout().join("examples/ising");
    project.run("app add ising");
    expect(project.command("version add ising --wrap").arg(example.join("ising.py")), 0);
    let mut lab = Lab::start(project);
    let mut submit = lab.project.command("submit --file");
    submit.arg(example.join("study.toml"));
    lab.run([submit]);
    let [_, study, search] = lab.run([
        lab.project.command("batch fetch summarise --follow --to summary"),
        lab.python(&[example.join("study.py")]),
        lab.python(&[example.join("optimise.py")]),
    ]);

    let summary = lab.project.read("summary/0/summary.csv");
    let numbers = |line: &str| Vec::from_iter(line.split(',').map(|cell| cell.parse::<f64>().unwrap()));
    let rows = Vec::from_iter(summary.lines().skip(1).map(numbers));
    assert_eq!(Vec::from_iter(rows.iter().map(|row| row[0])), [1.8, 2.0, 2.3, 2.8]);
    // A small lattice follows the exact solution only well below the critical temperature.
    assert!(rows[..2].iter().all(|row| (row[1] - row[3]).abs() < 0.01) && rows[3][1] < 0.3, "{summary}");
    let page = |name: &str| fs::read_to_string(checkout().join(name)).unwrap();
    let code = |name: &str| page(name).split_once("\n\n").unwrap().1.to_owned();
    assert_mentions(
        &page("docs/scientist.md"),
        &[&summary, &code("examples/ising/study.toml"), &code("examples/ising/study.py")],
    );
    assert!(study.ends_with(&summary), "{study}");
    assert_eq!(study.matches("'temperature': 2.3").count(), 3, "{study}");
    assert_mentions(search.lines().last().unwrap(), &["between 2.22 and 2.3"]);
}
