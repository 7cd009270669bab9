//! Throw-away PostgreSQL servers on loopback, one of which the whole test process shares, and raw SQL for tests.

use super::tools::POSTGRES;
use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::types::Value;
use sqlx::{AssertSqlSafe, Connection, PgConnection, Row};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

const NOBODY_UID: u32 = 65_534;
/// The script that runs the server, and sends it the signal named on standard input. KILL goes to all the server's
/// processes. If standard input closes instead, as it does however this process ends, the folder is removed too.
const SUPERVISOR_SCRIPT: &str = r#"
"$1" -D "$2/data" -p "$3" -k "$2" -c listen_addresses=127.0.0.1 -c max_connections=400 $4 >>"$2/log" 2>&1 &
read -r signal
[ "$signal" = KILL ] && kill -STOP $! && children=$(grep -ls "^PPid:.$!\$" /proc/[0-9]*/status | cut -d/ -f3)
kill "-${signal:-QUIT}" $children $!
wait
for child in $children; do while grep -qs '^VmSize' "/proc/$child/status"; do sleep 0.05; done; done
[ -n "$signal" ] || rm -rf "$2"
"#;

pub struct Server {
    port: u16,
    folder: PathBuf,
    settings: &'static str,
    supervisor: Option<Child>,
}

/// No test crashes the shared server, so syncing would only cost time.
const SHARED_SETTINGS: &str = "-c fsync=off -c full_page_writes=off";
static SERVER: LazyLock<Server> = LazyLock::new(|| Server::start(SHARED_SETTINGS));

impl Server {
    pub fn start(settings: &'static str) -> Server {
        let folder = tempfile::Builder::new().prefix("muster-postgres-").tempdir().unwrap().keep();
        if rustix::process::geteuid().is_root() {
            std::os::unix::fs::chown(&folder, Some(NOBODY_UID), Some(NOBODY_UID)).unwrap();
        }
        let mut initdb = command(&POSTGRES.path.with_file_name("initdb"));
        let made =
            initdb.args(["-U", "muster", "-A", "trust", "-E", "UTF8", "--no-sync"]).arg(folder.join("data")).output();
        let made = made.unwrap();
        assert!(made.status.success(), "initdb: {}", String::from_utf8_lossy(&made.stderr));
        let mut server = Server { port: super::free_port(), folder, settings, supervisor: None };
        server.start_again();
        server
    }

    pub fn start_again(&mut self) {
        let mut supervisor = command("/bin/sh".as_ref());
        supervisor.args(["-c", SUPERVISOR_SCRIPT, "sh"]).args([&POSTGRES.path, &self.folder]).process_group(0);
        supervisor.args([&self.port.to_string(), self.settings]);
        self.supervisor =
            Some(supervisor.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        super::wait_until("PostgreSQL to start", || try_sql(&url(self.port, "postgres"), "SELECT 1").is_ok());
    }

    pub fn stop(&mut self, signal: &str) {
        let mut supervisor = self.supervisor.take().unwrap();
        writeln!(supervisor.stdin.as_ref().unwrap(), "{signal}").unwrap();
        supervisor.wait().unwrap();
    }

    /// Gives the server a certificate, and waits until it offers TLS.
    pub fn enable_tls(&self, certificate: &str, key: &str) {
        for (name, content) in [("server.crt", certificate), ("server.key", key)] {
            let path = self.folder.join("data").join(name);
            std::fs::write(&path, content).unwrap();
            std::fs::set_permissions(&path, PermissionsExt::from_mode(0o600)).unwrap();
            std::os::unix::fs::chown(&path, Some(self.folder.metadata().unwrap().uid()), None).unwrap();
        }
        let admin = url(self.port, "postgres");
        ["ALTER SYSTEM SET ssl = on", "SELECT pg_reload_conf()"]
            .iter()
            .for_each(|sql| _ = try_sql(&admin, sql).unwrap());
        super::wait_until("TLS", || try_sql(&format!("{admin}?sslmode=require"), "SELECT 1").is_ok());
    }

    /// Creates an empty database and returns its URL.
    pub fn new_database(&self) -> String {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let name = format!("test{}", NEXT.fetch_add(1, Ordering::Relaxed));
        try_sql(&url(self.port, "postgres"), &format!("CREATE DATABASE {name}")).unwrap();
        url(self.port, &name)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Waiting closes standard input.
        let _ = self.supervisor.as_mut().map(Child::wait);
    }
}

fn command(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir("/").env("LD_LIBRARY_PATH", &POSTGRES.libraries).env("LC_ALL", "C");
    // PostgreSQL refuses to run as root.
    if rustix::process::geteuid().is_root() {
        command.uid(NOBODY_UID).gid(NOBODY_UID);
    }
    command
}

fn url(port: u16, database: &str) -> String {
    format!("postgres://muster@127.0.0.1:{port}/{database}")
}

pub fn new_database() -> String {
    SERVER.new_database()
}

/// Cuts a database's connections and refuses new ones, or allows them again.
pub fn set_reachable(database_url: &str, reachable: bool) {
    let name = database_url.rsplit('/').next().unwrap();
    run_admin_sql(&format!("ALTER DATABASE {name} ALLOW_CONNECTIONS {reachable}"));
    if !reachable {
        run_admin_sql(&format!(
            "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = '{name}'"
        ));
    }
}

fn run_admin_sql(sql: &str) {
    try_sql(&url(SERVER.port, "postgres"), sql).unwrap();
}

/// Runs statements on either kind of database, and returns the first column of the rows that they gave.
pub fn try_sql(url: &str, sql: &str) -> anyhow::Result<Vec<String>> {
    if let Some(path) = url.strip_prefix("sqlite://") {
        let connection = rusqlite::Connection::open(path)?;
        connection.busy_timeout(std::time::Duration::from_secs(60))?;
        let mut statements = rusqlite::Batch::new(&connection, sql);
        let mut column = Vec::new();
        while let Some(mut statement) = statements.next()? {
            for value in statement.query_map([], |row| row.get(0))? {
                column.push(match value? {
                    Value::Text(text) => text,
                    Value::Integer(number) => number.to_string(),
                    other => format!("{other:?}"),
                });
            }
        }
        return Ok(column);
    }
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let rows = sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(&mut PgConnection::connect(url).await?).await?;
        Ok(rows.iter().map(|row| row.get_unchecked::<Option<String>, _>(0).unwrap_or_default()).collect())
    })
}
