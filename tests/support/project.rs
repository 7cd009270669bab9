//! A project in a temporary folder, driven through the `muster` binary.

use super::{eventually, free_port, http, postgres, wait_until};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use tempfile::TempDir;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    Sqlite,
    Postgres,
}

/// A folder to run commands in.
pub struct TestDir(TempDir);

impl TestDir {
    pub fn empty() -> TestDir {
        TestDir(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// Makes an executable shell script.
    pub fn write_script(&self, name: &str, body: &str) {
        self.write(&format!("{name}.text"), format!("#!/bin/sh\n{body}\n"));
        // Copy the script with `install`. A child that another test is starting may inherit a file that this process
        // has open for writing, and such a file cannot be executed.
        let script = self.path(name);
        expect(Command::new("install").arg(script.with_added_extension("text")).arg(script), 0);
    }

    /// The files below a folder, in order.
    pub fn files(&self, folder: &str) -> Vec<PathBuf> {
        let found = glob::glob(&format!("{}/**/*", self.path(folder).display())).unwrap();
        found.map(Result::unwrap).filter(|path| path.is_file()).collect()
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Builds a `muster` command for the project in the folder `project`. `line` is split as a shell would split it.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_muster"));
        command
            .current_dir(&self.0)
            .env("MUSTER_PROJECT", "project")
            .env_remove("MUSTER_LOG")
            .env_remove("MUSTER_SERVER");
        command.envs(super::bucket::CREDENTIALS).env("NO_PROXY", "127.0.0.1");
        command.args(shlex::split(line).unwrap());
        command
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        expect(&mut self.command(line), 0).0
    }

    /// Runs a command that must be refused, and returns its stderr.
    #[track_caller]
    pub fn refusal(&self, line: &str) -> String {
        expect(&mut self.command(line), 1).1
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.run(&format!("--json {line}"))).unwrap()
    }

    #[track_caller]
    pub fn list(&self, line: &str) -> Vec<Value> {
        self.run(&format!("--json {line}")).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// Runs a command that must exit with `status`, and returns its stdout and stderr.
#[track_caller]
pub fn expect(command: &mut Command, status: i32) -> (String, String) {
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(status), "{command:?}\n{stdout}\n{stderr}");
    (stdout, stderr)
}

pub struct Project {
    dir: TestDir,
    pub url: String,
    pub database_url: String,
}

impl std::ops::Deref for Project {
    type Target = TestDir;

    fn deref(&self) -> &TestDir {
        &self.dir
    }
}

impl Project {
    pub fn init(backend: Backend, flags: &str) -> Project {
        Project::on(if backend == Backend::Postgres { postgres::new_database() } else { String::new() }, flags)
    }

    /// Creates a project on the given database, or on SQLite if `database_url` is empty.
    pub fn on(mut database_url: String, flags: &str) -> Project {
        let dir = TestDir::empty();
        let url = format!("http://127.0.0.1:{}/test/", free_port());
        let database = if database_url.is_empty() { String::new() } else { format!("--database {database_url}") };
        dir.run(&format!("init project --url {url} {database} {flags}"));
        if database_url.is_empty() {
            database_url = format!("sqlite://{}", dir.path("project/muster.db").display());
        }
        Project { dir, url, database_url }
    }

    /// Returns a project that does not exist yet, for a command other than `init` to create.
    pub fn uninitialized(url: String, database_url: Option<String>) -> Project {
        let dir = TestDir::empty();
        let database_url = database_url.unwrap_or(format!("sqlite://{}", dir.path("project/muster.db").display()));
        Project { dir, url, database_url }
    }

    /// A project with the app `app`, whose program no test runs.
    pub fn with_app(backend: Backend) -> Project {
        let project = Project::init(backend, "");
        project.add_app("app", "true");
        project
    }

    /// Like [`Project::with_app`], but even the smallest outputs go to the file store.
    pub fn with_stored_outputs(backend: Backend) -> Project {
        let project = Project::with_app(backend);
        project.configure("<max_inline_output>0</max_inline_output>");
        project
    }

    /// Adds an app that is a wrapped shell script.
    pub fn add_app(&self, name: &str, script: &str) {
        self.write(&format!("{name}.sh"), format!("#!/bin/sh\n{script}\n"));
        self.run(&format!("app add {name}"));
        self.run(&format!("version add {name} {name}.sh --wrap"));
    }

    /// Appends options to `config.xml`. Later options override earlier ones.
    pub fn configure(&self, options: &str) {
        let config = self.read("project/config.xml").replace("</config>", &format!("{options}\n</config>"));
        self.write("project/config.xml", config);
    }

    /// Gives an app its input and output templates. Each file is the inside of a `<file_info>` and of its `<file_ref>`.
    pub fn write_templates(&self, app: &str, inputs: &[(&str, &str)], job: &str, outputs: &[(&str, &str)]) {
        let infos: String = inputs.iter().map(|(info, _)| format!("<file_info>{info}</file_info>\n")).collect();
        let references: String =
            inputs.iter().map(|(_, reference)| format!("<file_ref>{reference}</file_ref>\n")).collect();
        self.write(&format!("project/templates/{app}_in"), format!("{infos}<workunit>\n{references}{job}</workunit>"));
        let mut infos = String::new();
        let mut references = String::new();
        for (number, (info, reference)) in outputs.iter().enumerate() {
            let name = format!("<OUTFILE_{number}/>");
            let rest = "<max_nbytes>1e6</max_nbytes><url><UPLOAD_URL/></url>";
            infos += &format!("<file_info><name>{name}</name>{rest}{info}</file_info>\n");
            references += &format!("<file_ref><file_name>{name}</file_name>{reference}</file_ref>\n");
        }
        self.write(&format!("project/templates/{app}_out"), format!("{infos}<result>\n{references}</result>"));
    }

    pub fn serve(&self) -> Server {
        self.serve_with("")
    }

    pub fn serve_with(&self, flags: &str) -> Server {
        Server::start(self.command(&format!("serve {flags}")), &self.url, &self.path(""))
    }

    /// Starts a server without any workers, so that a test can run them as commands.
    pub fn serve_without_workers(&self) -> Server {
        self.serve_with(&format!("--without {}", muster_db::WorkerKind::ALL.map(muster_db::WorkerKind::name).join(",")))
    }

    /// Starts another server of the same project, as behind a load balancer.
    pub fn serve_another(&self) -> Server {
        self.serve_another_with("")
    }

    pub fn serve_another_with(&self, flags: &str) -> Server {
        let address = format!("127.0.0.1:{}", free_port());
        let url = format!("http://{address}/test/");
        Server::start(self.command(&format!("serve --listen {address} {flags}")), &url, &self.path(""))
    }

    #[track_caller]
    pub fn sql(&self, statement: &str) -> usize {
        self.column(statement).len()
    }

    #[track_caller]
    pub fn column(&self, statement: &str) -> Vec<String> {
        postgres::try_sql(&self.database_url, statement).unwrap()
    }

    /// Makes a kind of statement fail on a table, until [`Project::allow`].
    pub fn forbid(&self, statement: &str, table: &str) {
        self.forbid_when(statement, table, "TRUE");
    }

    pub fn forbid_when(&self, statement: &str, table: &str, test: &str) {
        let trigger = format!("CREATE TRIGGER forbid BEFORE {statement} ON {table} FOR EACH ROW WHEN ({test})");
        self.sql(&match self.database_url.starts_with("postgres") {
            true => format!(
                "CREATE FUNCTION forbid() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''forbidden''; END';
                {trigger} EXECUTE FUNCTION forbid()"
            ),
            false => format!("{trigger} BEGIN SELECT RAISE(ABORT, 'forbidden'); END"),
        });
    }

    pub fn allow(&self) {
        self.sql(if self.database_url.starts_with("postgres") {
            "DROP FUNCTION forbid CASCADE"
        } else {
            "DROP TRIGGER forbid"
        });
    }

    /// The states of all instances, in order.
    pub fn states(&self) -> String {
        self.list("result list").iter().map(|it| it["state"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    pub fn await_states(&self, states: &str) {
        wait_until(&format!("the states {states}"), || self.states() == states);
    }
}

pub struct Server {
    pub url: String,
    process: Child,
    log: PathBuf,
}

impl Server {
    pub fn start(mut command: Command, url: &str, folder: &Path) -> Server {
        let log = folder.join(format!("server-{}.log", free_port()));
        let file = File::create(&log).unwrap();
        let process = command.stdout(file.try_clone().unwrap()).stderr(file).spawn().unwrap();
        let mut server = Server { url: url.into(), process, log };
        wait_until("the server to start", || {
            assert_eq!(server.process.try_wait().unwrap(), None, "the server exited");
            match url.strip_prefix("https://") {
                Some(address) => std::net::TcpStream::connect(address.trim_end_matches('/')).is_ok(),
                None => http::try_send(&format!("{url}healthz"), "", None).is_ok(),
            }
        });
        server
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }

    pub fn await_log(&self, text: &str) {
        wait_until(&format!("the log to say {text:?}"), || self.log().contains(text));
    }

    pub fn await_exit(&mut self) -> ExitStatus {
        eventually("the server to exit", || self.process.try_wait().unwrap())
    }

    pub fn kill(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }

    pub fn terminate(&mut self) -> ExitStatus {
        signal(&self.process, Signal::TERM);
        self.process.wait().unwrap()
    }
}

pub fn signal(process: &Child, signal: Signal) {
    kill_process(Pid::from_child(process), signal).unwrap();
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("--- the server's log\n{}", self.log());
        }
    }
}
