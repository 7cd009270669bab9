//! With `MUSTER_LOG=plans=debug`, logs once how the database runs each statement.

use super::Row;
use crate::Result;
use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};
use tracing::Level;

static EXPLAINED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

pub(super) fn should_explain(statement: &str) -> bool {
    tracing::enabled!(target: "plans", Level::DEBUG)
        && EXPLAINED.lock().unwrap_or_else(PoisonError::into_inner).insert(statement.into())
}

pub(super) fn log(statement: &str, steps: &[Row], column: &'static str) -> Result<()> {
    let steps = steps.iter().map(|step| step.get(column)).collect::<Result<Vec<String>>>()?;
    let one_line = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    tracing::debug!(target: "plans", "{} => {}", one_line(statement), one_line(&steps.join(" | ")));
    Ok(())
}
