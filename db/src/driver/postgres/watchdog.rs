//! Tells a slow statement, which is waited for, from a connection that has stopped responding, as after a failover.

use super::address::Address;
use futures::FutureExt;
use std::pin::pin;
use std::time::Duration;
use tokio::time::timeout;

pub(super) const CONNECTION_TIMEOUT: Duration = Duration::from_secs(5);
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(15);
/// Finds any statement of muster's that has been running for most of `RESPONSE_TIMEOUT`. A match on another connection's
/// statement only delays the decision to give up.
const FIND_RUNNING_STATEMENT: &str =
    "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND application_name LIKE 'muster%'
    AND state NOT LIKE 'idle%' AND wait_event_type IS DISTINCT FROM 'Client' AND pid <> pg_backend_pid()
    AND coalesce(query_start < now() - interval '10 seconds', TRUE)";

/// Returns `None` if the response will never come.
pub(super) async fn await_response<T>(address: &Address, response: impl Future<Output = T>) -> Option<T> {
    let mut response = pin!(response);
    // Most rows have already arrived, and need no timer.
    if let Some(response) = response.as_mut().now_or_never() {
        return Some(response);
    }
    loop {
        if let Ok(response) = timeout(RESPONSE_TIMEOUT, &mut response).await {
            return Some(response);
        }
        if !Box::pin(may_be_running(address)).await {
            // The statement may have finished just now.
            return timeout(Duration::from_secs(1), response).await.ok();
        }
    }
}

async fn may_be_running(address: &Address) -> bool {
    let ask = async { address.connect().await?.0.query_typed(FIND_RUNNING_STATEMENT, &[]).await };
    match timeout(CONNECTION_TIMEOUT, ask).await {
        Ok(Ok(found)) => !found.is_empty(),
        // An error from the database, such as for too many connections, shows that the server is alive.
        Ok(Err(error)) => error.as_db_error().is_some(),
        Err(_) => false,
    }
}
