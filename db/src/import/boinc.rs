//! Reads a BOINC project's MariaDB or MySQL database from one snapshot, in a read-only transaction.

use super::BoincRow;
use crate::{Error, Result};
use serde::{Deserialize, Serialize};
use sqlx::mysql::{MySqlConnectOptions, MySqlConnection};
use sqlx::{AssertSqlSafe, Column, Connection, Row};
use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// The sockets that MySQL's own library uses for `localhost`. An account may be allowed to connect only through them.
const SOCKETS: [&str; 2] = ["/run/mysqld/mysqld.sock", "/var/lib/mysql/mysql.sock"];
const REQUIRED_TABLES: [&str; 8] = ["platform", "app", "app_version", "user", "team", "host", "workunit", "result"];
/// Text is not converted, because many projects keep UTF-8 in columns declared as Latin-1. The timeouts are long,
/// because copying files may take days.
const SETTINGS: &str = "SET character_set_results = binary, wait_timeout = 2000000, net_write_timeout = 3600;
    SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY";

pub struct BoincAddress(MySqlConnectOptions);

impl BoincAddress {
    pub fn parse(url: &str) -> Result<BoincAddress> {
        let url = url.strip_prefix("mariadb://").map_or(url.into(), |rest| format!("mysql://{rest}"));
        let options = url.parse::<MySqlConnectOptions>().ok();
        let options = options.filter(|options| url.starts_with("mysql://") && options.get_database().is_some());
        // The message omits the address, since it may hold a password.
        let advice = "the address of BOINC's database must look like mysql://USER:PASSWORD@HOST:PORT/NAME";
        options.map(BoincAddress).ok_or(Error::Address(advice.into()))
    }

    /// Builds the address from the options of `config.xml`. `host` may include a port.
    pub fn from_parts(host: &str, user: &str, password: &str, name: &str) -> BoincAddress {
        let mut options = MySqlConnectOptions::new().username(user).database(name);
        if !password.is_empty() {
            options = options.password(password);
        }
        let with_port = host.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
        let socket = SOCKETS.into_iter().find(|path| ["", "localhost"].contains(&host) && Path::new(path).exists());
        BoincAddress(match (with_port, socket) {
            (Some((host, port)), _) => options.host(host).port(port),
            (_, Some(socket)) => options.socket(socket),
            _ => options.host(if host.is_empty() { "localhost" } else { host }),
        })
    }
}

impl fmt::Display for BoincAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let BoincAddress(options) = self;
        write!(f, "the database {} at ", options.get_database().unwrap_or_default())?;
        match options.get_socket() {
            Some(socket) => write!(f, "{}", socket.display()),
            None => write!(f, "{}:{}", options.get_host(), options.get_port()),
        }
    }
}

/// A database's row counts and credit sums, keyed by BOINC's table names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RowCounts {
    pub rows: BTreeMap<String, u64>,
    pub credit: BTreeMap<String, f64>,
    /// A value that changes whenever a host calls, or a job or an instance changes.
    pub last_change: String,
}

/// A connection to BOINC's database. Statements are built as text, which is safe because table and column names come
/// from the code and all values are numbers.
pub struct BoincDatabase {
    connection: MySqlConnection,
    /// Each table's name, with the highest id that it has ever allocated if the server knows it.
    tables: BTreeMap<String, i64>,
}

impl BoincDatabase {
    pub async fn connect(address: &BoincAddress) -> Result<BoincDatabase> {
        let connecting = tokio::time::timeout(CONNECT_TIMEOUT, MySqlConnection::connect_with(&address.0)).await;
        let connection = connecting.map_err(|_| Error::Boinc("it did not answer".into()))?.map_err(boinc_error)?;
        let mut database = BoincDatabase { connection, tables: BTreeMap::new() };
        database.query(SETTINGS).await?;
        database.start_snapshot().await?;
        let list = "SELECT table_name AS name, auto_increment AS next FROM information_schema.tables
            WHERE table_schema = database() AND table_type = 'BASE TABLE'";
        let tables = database.query(list).await?;
        database.tables = tables.iter().map(|row| (row.text("name"), row.integer("next") - 1)).collect();
        match REQUIRED_TABLES.into_iter().find(|table| !database.tables.contains_key(*table)) {
            Some(table) => {
                Err(Error::Boinc(format!("it has no table {table}, so it is not a BOINC project's database")))
            }
            None => Ok(database),
        }
    }

    /// Ends any current snapshot and starts a new one, so that later reads see the database as it is now.
    pub async fn start_snapshot(&mut self) -> Result<()> {
        self.query("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY").await.map(drop)
    }

    pub async fn row_counts(&mut self) -> Result<RowCounts> {
        let mut counts = RowCounts::default();
        for table in Vec::from_iter(self.tables.keys().cloned()) {
            let count = self.aggregate(&format!("count(*) FROM `{}`", table.replace('`', "``"))).await?;
            counts.rows.insert(table, count.size("value"));
        }
        for table in ["user", "host", "team"] {
            let sum = self.aggregate(&format!("sum(total_credit) FROM `{table}`")).await?;
            counts.credit.insert(table.into(), sum.number("value"));
        }
        for latest in ["sum(rpc_seqno) FROM host", "max(mod_time) FROM workunit", "max(mod_time) FROM result"] {
            counts.last_change += &(self.aggregate(latest).await?.text("value") + " ");
        }
        Ok(counts)
    }

    /// Returns the table's highest id. Ids of purged and deleted rows count too, because archives and statistics sites
    /// still hold them.
    pub async fn highest_id(&mut self, table: &'static str) -> Result<i64> {
        let Some(&given_out) = self.tables.get(table) else { return Ok(0) };
        Ok(self.aggregate(&format!("max(id) FROM `{table}`")).await?.integer("value").max(given_out))
    }

    pub async fn results_without_workunit(&mut self) -> Result<u64> {
        let orphans = "count(*) FROM result LEFT JOIN workunit ON workunit.id = workunitid WHERE workunit.id IS NULL";
        Ok(self.aggregate(orphans).await?.size("value"))
    }

    pub async fn results_of(&mut self, workunit: i64) -> Result<u64> {
        Ok(self.aggregate(&format!("count(*) FROM result WHERE workunitid = {workunit}")).await?.size("value"))
    }

    /// Returns a page of rows in order of `key`. A missing table reads as empty, also in `all` and `rows_grouped_by`.
    pub async fn page(
        &mut self,
        table: &'static str,
        key: &'static str,
        after: i64,
        limit: usize,
    ) -> Result<Vec<BoincRow>> {
        self.select(table, format!("WHERE {key} > {after} ORDER BY {key} LIMIT {limit}")).await
    }

    pub async fn all(&mut self, table: &'static str) -> Result<Vec<BoincRow>> {
        self.select(table, String::new()).await
    }

    /// Returns the rows whose `column` is one of `ids`, grouped by that id.
    pub async fn rows_grouped_by(
        &mut self,
        table: &'static str,
        column: &'static str,
        ids: impl Iterator<Item = i64>,
    ) -> Result<BTreeMap<i64, Vec<BoincRow>>> {
        let list = ids.fold("NULL".to_owned(), |list, id| format!("{list},{id}"));
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for row in self.select(table, format!("WHERE {column} IN ({list})")).await? {
            groups.entry(row.integer(column)).or_default().push(row);
        }
        Ok(groups)
    }

    async fn select(&mut self, table: &str, clauses: String) -> Result<Vec<BoincRow>> {
        match self.tables.contains_key(table) {
            true => self.query(&format!("SELECT * FROM `{table}` {clauses}")).await,
            false => Ok(Vec::new()),
        }
    }

    /// Runs `SELECT` with an aggregate and its `FROM` clause. The result is in the column `value`.
    async fn aggregate(&mut self, aggregate: &str) -> Result<BoincRow> {
        let statement = format!("SELECT {}", aggregate.replacen(" FROM ", " AS value FROM ", 1));
        self.query(&statement).await?.pop().ok_or_else(|| Error::Boinc(format!("{statement} returned no row")))
    }

    async fn query(&mut self, statement: &str) -> Result<Vec<BoincRow>> {
        let rows =
            sqlx::raw_sql(AssertSqlSafe(statement)).fetch_all(&mut self.connection).await.map_err(boinc_error)?;
        let columns = rows.first().map_or(&[][..], Row::columns);
        let indexes: HashMap<_, _> =
            columns.iter().map(|column| (column.name().to_lowercase(), column.ordinal())).collect();
        let indexes = Arc::new(indexes);
        let read = |row: sqlx::mysql::MySqlRow| {
            let value = |index| row.try_get_unchecked::<Option<Vec<u8>>, _>(index).map(Option::unwrap_or_default);
            let values = (0..row.len()).map(value).collect::<sqlx::Result<_>>().map_err(boinc_error)?;
            Ok(BoincRow { column_indexes: indexes.clone(), values })
        };
        rows.into_iter().map(read).collect()
    }
}

fn boinc_error(error: sqlx::Error) -> Error {
    Error::Boinc(match error {
        sqlx::Error::Database(error) => error.message().into(),
        sqlx::Error::Io(cause) => cause.to_string(),
        other => other.to_string(),
    })
}
