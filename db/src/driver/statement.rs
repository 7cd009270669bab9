//! Describes a statement and its input.

use super::{Columns, Value};

pub(crate) enum StatementInput {
    Parameters(Vec<Value>),
    Set(Columns),
}

/// Strips the `FOR UPDATE` clause, which must end the statement. SQLite's single writer needs no row locks, and readers
/// take none.
pub(super) fn without_locks(statement: &str) -> &str {
    statement.split(" FOR UPDATE").next().unwrap_or(statement)
}
