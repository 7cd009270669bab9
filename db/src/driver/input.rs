//! Holds the values that a statement is given.

use super::{Columns, Value};

pub(crate) enum StatementInput {
    /// The values of `$1`, `$2` and so on.
    Parameters(Vec<Value>),
    /// The rows of the table `given`.
    Set(Columns),
}
