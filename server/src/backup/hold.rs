//! Keeps every process from deleting stored files, for as long as this one lives and renews its hold.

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

pub(super) struct Hold {
    over: CancellationToken,
    keeper: JoinHandle<bool>,
}

impl Hold {
    /// A database that cannot be written must still be backed up. Its hold counts as lapsed from the start.
    pub(super) async fn take(database: &Database) -> Result<Hold> {
        let (database, id, over) = (database.clone(), rand::random(), CancellationToken::new());
        let mut until = match renew(&database, id).await {
            Err(muster_db::Error::Unavailable(_)) => Time(0),
            renewed => renewed?,
        };
        let ended = over.clone();
        let keeper = tokio::spawn(async move {
            let mut is_unbroken = true;
            while ended.run_until_cancelled(tokio::time::sleep(RENEWAL)).await.is_some() {
                let renewed = renew(&database, id).await;
                is_unbroken &= crate::now() + SKEW < until;
                until = renewed.unwrap_or(until);
            }
            is_unbroken &= crate::now() + SKEW < until;
            // One that cannot be released lapses.
            let _ = release(&database, id).await;
            is_unbroken
        });
        Ok(Hold { over, keeper })
    }

    /// False if it may have lapsed for a time.
    pub(super) async fn release(self) -> bool {
        self.over.cancel();
        self.keeper.await.unwrap_or(false)
    }
}

async fn renew(database: &Database, id: i64) -> muster_db::Result<Time> {
    let (mut session, now) = (database.write().await?, crate::now());
    session.hold_files(id, now, now + LASTS).await?;
    session.commit().await.map(|()| now + LASTS)
}

async fn release(database: &Database, id: i64) -> muster_db::Result<()> {
    let mut session = database.write().await?;
    session.release_files(id).await?;
    session.commit().await
}
