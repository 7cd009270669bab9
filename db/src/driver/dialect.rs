//! Writes the parts of a statement that depend on the database or on the kind of session.

/// The SQL that one session speaks. Only PostgreSQL's writers lock rows: readers take no locks, and SQLite has a single
/// writer.
#[derive(Clone, Copy)]
pub(crate) struct Dialect {
    pub(crate) is_postgres: bool,
    pub(crate) can_write: bool,
}

impl Dialect {
    /// Completes a `SELECT` so that it locks the rows that it finds in `table`.
    pub(crate) fn lock(self, select: impl Into<String>, table: &str) -> String {
        self.with_lock(select.into(), table, "")
    }

    /// Like [`Dialect::lock`], but omits the rows that another transaction has locked.
    pub(crate) fn lock_or_skip(self, select: impl Into<String>, table: &str) -> String {
        self.with_lock(select.into(), table, " SKIP LOCKED")
    }

    /// Like [`Dialect::lock`], but takes the locks in `order`, which prevents deadlocks. Callers must not rely on the
    /// order of the result, because SQLite's writer saves itself the sorting.
    pub(crate) fn lock_in_order(self, select: impl Into<String>, table: &str, order: &str) -> String {
        let mut sql = select.into();
        if self.is_postgres || !self.can_write {
            sql.extend([" ORDER BY ", order]);
        }
        self.lock(sql, table)
    }

    fn with_lock(self, mut sql: String, table: &str, wait_policy: &str) -> String {
        if self.is_postgres && self.can_write {
            sql.extend([" FOR UPDATE OF ", table, wait_policy]);
        }
        sql
    }

    /// Returns what follows the verb of an `INSERT` or `UPDATE` that reads a set. Without `OR FAIL`, SQLite would copy
    /// each changed page, to be able to undo that statement alone. A failed statement always ends its transaction, as
    /// PostgreSQL demands, so the copies would never be used.
    pub(crate) fn or_fail(self) -> &'static str {
        if self.is_postgres { "" } else { "OR FAIL" }
    }

    /// Returns the test that the column before it is among the set's ids. On PostgreSQL, `= ANY` always searches the
    /// index, whereas `IN` is planned as a join according to the statistics.
    pub(crate) fn in_given_ids(self) -> &'static str {
        if self.is_postgres { "= ANY (ARRAY(SELECT id FROM given))" } else { "IN (SELECT id FROM given)" }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_postgres_writer_locks_and_only_a_sqlite_writer_does_not_sort() {
        let sql = |is_postgres, can_write| Dialect { is_postgres, can_write }.lock_in_order("SELECT", "jobs", "id");
        assert_eq!(sql(true, true), "SELECT ORDER BY id FOR UPDATE OF jobs");
        assert_eq!(sql(true, false), "SELECT ORDER BY id");
        assert_eq!(sql(false, true), "SELECT");
        assert_eq!(sql(false, false), "SELECT ORDER BY id");
    }

    #[test]
    fn locked_rows_can_be_skipped() {
        let writer = Dialect { is_postgres: true, can_write: true };
        assert_eq!(writer.lock_or_skip("SELECT", "jobs"), "SELECT FOR UPDATE OF jobs SKIP LOCKED");
    }
}
