//! One throw-away PostgreSQL server on loopback for the whole test process, and SQL for tests to tamper with.

use super::tools::POSTGRES;
use sqlx::{AssertSqlSafe, Connection, PgConnection, SqliteConnection};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

const NOBODY: u32 = 65_534;
/// Ends the server and removes its folder once standard input closes, which it does however this process ends.
const SUPERVISOR: &str = r#"
"$1" -D "$2/data" -p "$3" -k "$2" -c listen_addresses=127.0.0.1 -c max_connections=400 >"$2/log" 2>&1 &
read -r _
kill -QUIT $!
wait
rm -rf "$2"
"#;

struct Server {
    port: u16,
    _supervisor: Child,
}

static SERVER: LazyLock<Server> = LazyLock::new(|| {
    let folder = tempfile::Builder::new().prefix("muster-postgres-").tempdir().unwrap().keep();
    // PostgreSQL refuses to run as root.
    let as_root = rustix::process::geteuid().is_root();
    if as_root {
        std::os::unix::fs::chown(&folder, Some(NOBODY), Some(NOBODY)).unwrap();
    }
    let command = |program: &std::path::Path| {
        let mut command = Command::new(program);
        command.current_dir("/").env("LD_LIBRARY_PATH", &POSTGRES.libraries).env("LC_ALL", "C");
        if as_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    };
    let mut initdb = command(&POSTGRES.path.with_file_name("initdb"));
    let made =
        initdb.args(["-U", "muster", "-A", "trust", "-E", "UTF8", "--no-sync"]).arg(folder.join("data")).output();
    let made = made.unwrap();
    assert!(made.status.success(), "initdb: {}", String::from_utf8_lossy(&made.stderr));
    let port = super::free_port();
    let mut supervisor = command("/bin/sh".as_ref());
    supervisor.args(["-c", SUPERVISOR, "sh"]).arg(&POSTGRES.path).arg(&folder).arg(port.to_string()).process_group(0);
    let supervisor = supervisor.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    super::wait_until("PostgreSQL to start", || try_sql(&url(port, "postgres"), "SELECT 1").is_ok());
    Server { port, _supervisor: supervisor }
});

fn url(port: u16, database: &str) -> String {
    format!("postgres://muster@127.0.0.1:{port}/{database}")
}

/// The URL of a new, empty database.
pub fn new_database() -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let name = format!("test{}", NEXT.fetch_add(1, Ordering::Relaxed));
    administer(&format!("CREATE DATABASE {name}"));
    url(SERVER.port, &name)
}

/// Cuts a database's connections and refuses new ones, or allows them again.
pub fn set_reachable(database_url: &str, reachable: bool) {
    let name = database_url.rsplit('/').next().unwrap();
    administer(&format!("ALTER DATABASE {name} ALLOW_CONNECTIONS {reachable}"));
    if !reachable {
        administer(&format!("SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = '{name}'"));
    }
}

fn administer(sql: &str) {
    try_sql(&url(SERVER.port, "postgres"), sql).unwrap();
}

/// Runs a statement on either kind of database, and returns how many rows it gave.
pub fn try_sql(url: &str, sql: &str) -> sqlx::Result<usize> {
    let statement = sqlx::raw_sql(AssertSqlSafe(sql));
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        Ok(match url.starts_with("postgres") {
            true => statement.fetch_all(&mut PgConnection::connect(url).await?).await?.len(),
            false => statement.fetch_all(&mut SqliteConnection::connect(url).await?).await?.len(),
        })
    })
}
