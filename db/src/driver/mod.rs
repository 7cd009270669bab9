//! The database drivers, which hold all that differs between SQLite and PostgreSQL: connecting, taking turns to write,
//! passing sets of rows, and locking.

mod connection;
mod dialect;
mod input;
mod location;
mod mode;
mod plans;
mod postgres;
mod row;
mod row_set;
mod sqlite;
mod value;

pub(crate) use connection::{Connection, Pools};
pub(crate) use dialect::Dialect;
pub(crate) use input::StatementInput;
pub use location::Location;
pub(crate) use mode::SessionMode;
pub(crate) use row::{FromColumn, Row, collect_into, from_column};
pub(crate) use row_set::{Columns, RowSet};
pub(crate) use sqlite::scratch_database;
pub(crate) use value::{Json, ToValue, Value};

/// The parameters `$1`, `$2` and so on of a statement.
macro_rules! params {
    ($($value:expr),* $(,)?) => { vec![$($crate::driver::ToValue::to_value($value)),*] };
}
pub(crate) use params;
