//! The database drivers, which hold all that differs between SQLite and PostgreSQL: connecting, taking turns to write,
//! passing sets of rows, and locking.

mod database;
mod location;
pub(crate) mod migrations;
mod plans;
mod postgres;
mod row;
mod row_set;
mod schema;
mod session;
mod sqlite;
mod upgrade;
mod value;

pub use database::Database;
pub use location::Location;
pub use migrations::{MIGRATIONS, Migration, MigrationStep};
pub(crate) use row::Row;
pub(crate) use row_set::RowSet;
pub use schema::SchemaTable;
pub(crate) use schema::{ColumnKind, tables_of};
pub use session::Session;
pub use upgrade::Upgrade;
pub(crate) use value::{Json, ToValue, Value};

/// The parameters `$1`, `$2` and so on of a statement.
macro_rules! params {
    ($($value:expr),* $(,)?) => { vec![$($crate::driver::ToValue::to_value($value)),*] };
}
pub(crate) use params;
