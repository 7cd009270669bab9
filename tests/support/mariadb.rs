//! A throw-away MariaDB server on loopback, for the whole test process.

use super::tools::MARIADB;
use sqlx::{AssertSqlSafe, Connection, MySqlConnection};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

/// The script that runs the server. When its standard input closes, as it does however this process ends, it kills the
/// server and removes its folder. Without grant tables, the server lets anyone in and needs no installation.
const SUPERVISOR_SCRIPT: &str = r#"
mkdir "$2/data"
"$1" --no-defaults --user="$(id -un)" --basedir="$(dirname "$1")/.." --datadir="$2/data" --socket="$2/socket" \
    --bind-address=127.0.0.1 --port="$3" --skip-grant-tables --skip-name-resolve --innodb-log-file-size=8M \
    --innodb-buffer-pool-size=32M --innodb-flush-log-at-trx-commit=0 --innodb-use-native-aio=0 >"$2/log" 2>&1 &
read -r _
kill -KILL $!
wait
rm -rf "$2"
"#;

static SERVER: LazyLock<(u16, Child)> = LazyLock::new(|| {
    let folder = tempfile::Builder::new().prefix("muster-mariadb-").tempdir().unwrap().keep();
    let port = super::free_port();
    let mut supervisor = Command::new("/bin/sh");
    supervisor
        .args(["-c", SUPERVISOR_SCRIPT, "sh"])
        .args([&MARIADB.path, &folder])
        .arg(port.to_string())
        .process_group(0);
    supervisor
        .env("LD_LIBRARY_PATH", &MARIADB.libraries)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    #[allow(clippy::zombie_processes, reason = "it outlives this process")]
    let supervisor = supervisor.spawn().unwrap();
    super::wait_until("MariaDB to start", || try_sql(port, "", "SELECT 1").is_ok());
    (port, supervisor)
});

pub struct Database {
    pub port: u16,
    pub name: String,
}

impl Database {
    pub fn empty() -> Database {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let port = SERVER.0;
        let name = format!("boinc{}", NEXT.fetch_add(1, Ordering::Relaxed));
        try_sql(port, "", &format!("CREATE DATABASE {name} CHARACTER SET latin1")).unwrap();
        Database { port, name }
    }

    pub fn url(&self) -> String {
        format!("mysql://boinc@127.0.0.1:{}/{}", self.port, self.name)
    }

    /// Returns the last column of the rows that the statements gave.
    #[track_caller]
    pub fn sql(&self, statements: &str) -> Vec<String> {
        try_sql(self.port, &self.name, statements).unwrap()
    }
}

fn try_sql(port: u16, database: &str, statements: &str) -> anyhow::Result<Vec<String>> {
    use sqlx::Row;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut connection = MySqlConnection::connect(&format!("mysql://boinc@127.0.0.1:{port}/{database}")).await?;
        let rows = sqlx::raw_sql(AssertSqlSafe(statements)).fetch_all(&mut connection).await?;
        Ok(rows.iter().map(|row| row.get_unchecked::<Option<String>, _>(row.len() - 1).unwrap_or_default()).collect())
    })
}
