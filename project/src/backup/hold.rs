//! A backup's hold, which stops every process from deleting stored files while this process keeps renewing it.

use anyhow::Result;
use muster_db::Database;
use muster_protocol::Time;
use std::time::Duration;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

const HOLD_DURATION: Duration = Duration::from_secs(60);
const RENEWAL_INTERVAL: Duration = Duration::from_secs(10);
/// How far ahead another machine's clock may be.
const MAX_CLOCK_SKEW: Duration = Duration::from_secs(10);

pub(crate) struct DeletionHold {
    stop: CancellationToken,
    renewer: JoinHandle<bool>,
}

impl DeletionHold {
    /// Takes the hold. An unwritable database must still be backed up, so there the hold starts out as expired.
    pub(crate) async fn take(database: &Database) -> Result<DeletionHold> {
        let database = database.clone();
        let id = rand::random();
        let stop = CancellationToken::new();
        let mut until = match renew(&database, id).await {
            Err(muster_db::Error::Unavailable(_)) => Time(0),
            renewed => renewed?,
        };
        let stopped = stop.clone();
        let renewer = tokio::spawn(async move {
            let mut is_unbroken = true;
            while stopped.run_until_cancelled(tokio::time::sleep(RENEWAL_INTERVAL)).await.is_some() {
                let renewed = renew(&database, id).await;
                is_unbroken &= crate::now() + MAX_CLOCK_SKEW < until;
                until = renewed.unwrap_or(until);
            }
            is_unbroken &= crate::now() + MAX_CLOCK_SKEW < until;
            // A hold that cannot be released expires by itself.
            let _ = release(&database, id).await;
            is_unbroken
        });
        Ok(DeletionHold { stop, renewer })
    }

    /// Releases the hold. Returns false if it may have expired at some point.
    pub(crate) async fn release(self) -> bool {
        self.stop.cancel();
        self.renewer.await.unwrap_or(false)
    }
}

async fn renew(database: &Database, id: i64) -> muster_db::Result<Time> {
    let mut session = database.write().await?;
    let now = crate::now();
    session.hold_files(id, now, now + HOLD_DURATION).await?;
    session.commit().await.map(|()| now + HOLD_DURATION)
}

async fn release(database: &Database, id: i64) -> muster_db::Result<()> {
    let mut session = database.write().await?;
    session.release_files(id).await?;
    session.commit().await
}
