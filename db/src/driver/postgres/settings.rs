//! The settings of PostgreSQL connections, by which a statement's plan follows from its text, as it does on SQLite.

use std::time::Duration;

/// Every join is a loop that finds its rows by key, the tables are joined in the order written, and a statement has one
/// plan for all values of its parameters. Compiling is off because a scan that cannot be avoided gets a huge cost.
pub(super) const PLAN_SETTINGS: &str = "SET enable_seqscan = off; SET enable_bitmapscan = off; \
    SET enable_hashjoin = off; SET enable_mergejoin = off; SET enable_material = off; SET join_collapse_limit = 1; \
    SET plan_cache_mode = force_generic_plan; SET jit = off";

/// These keep a stalled server from blocking the others.
pub(super) const WRITER_TIMEOUTS: &str = "SET lock_timeout = '10s'; SET idle_in_transaction_session_timeout = '30s'";

/// A plan may read the whole of a table that had only a few rows, so plans are made again when they are this old.
pub(super) const MAX_PLAN_AGE: Duration = Duration::from_secs(10);
