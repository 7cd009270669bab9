//! Stores the news that the project's admins post.

use crate::driver::{Row, params};
use crate::{Result, Session};
use muster_protocol::Time;

pub struct News {
    pub id: i64,
    pub title: String,
    pub body: String,
    pub posted_at: Time,
}

impl Session {
    /// Returns news items with ids below `before`, newest first.
    pub async fn news(&mut self, before: i64, limit: usize) -> Result<Vec<News>> {
        let find = "SELECT id, title, body, posted_at FROM news WHERE id < $1 ORDER BY id DESC LIMIT $2";
        let read = |row: &Row| {
            Ok(News {
                id: row.get("id")?,
                title: row.get("title")?,
                body: row.get("body")?,
                posted_at: row.get("posted_at")?,
            })
        };
        self.query(find, params![before, limit]).await?.iter().map(read).collect()
    }

    pub async fn post_news(&mut self, title: &str, body: &str, now: Time) -> Result<()> {
        let id = self.reserve("news", 1).await?;
        let add = "INSERT INTO news (id, title, body, posted_at) VALUES ($1, $2, $3, $4)";
        self.execute(add, params![id, title, body, now]).await
    }

    pub async fn remove_news(&mut self, id: i64) -> Result<()> {
        self.execute("DELETE FROM news WHERE id = $1", params![id]).await
    }
}
