//! A backup's hold, which stops every process from deleting stored files while this process keeps renewing it.

use anyhow::Result;
use muster_db::Database;
use muster_protocol::Time;
use std::time::Duration;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

const LASTS: Duration = Duration::from_secs(60);
const RENEWAL: Duration = Duration::from_secs(10);
/// How far ahead another machine's clock may be.
const SKEW: Duration = Duration::from_secs(10);

pub(crate) struct Hold {
    over: CancellationToken,
    keeper: JoinHandle<bool>,
}

impl Hold {
    /// Takes the hold. An unwritable database must still be backed up, so there the hold starts out as expired.
    pub(crate) async fn take(database: &Database) -> Result<Hold> {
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
            while stopped.run_until_cancelled(tokio::time::sleep(RENEWAL)).await.is_some() {
                let renewed = renew(&database, id).await;
                is_unbroken &= crate::now() + SKEW < until;
                until = renewed.unwrap_or(until);
            }
            is_unbroken &= crate::now() + SKEW < until;
            // A hold that cannot be released expires by itself.
            let _ = release(&database, id).await;
            is_unbroken
        });
        Ok(Hold { over: stop, keeper: renewer })
    }

    /// Releases the hold. Returns false if it may have expired at some point.
    pub(crate) async fn release(self) -> bool {
        self.over.cancel();
        self.keeper.await.unwrap_or(false)
    }
}

async fn renew(database: &Database, id: i64) -> muster_db::Result<Time> {
    let mut session = database.write().await?;
    let now = crate::now();
    session.hold_files(id, now, now + LASTS).await?;
    session.commit().await.map(|()| now + LASTS)
}

async fn release(database: &Database, id: i64) -> muster_db::Result<()> {
    let mut session = database.write().await?;
    session.release_files(id).await?;
    session.commit().await
}
