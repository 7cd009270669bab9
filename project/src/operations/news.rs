//! Posts and removes the news that the front page and volunteers' clients show.

use crate::Project;
use crate::accounts::is_short_line;
use crate::error::{Result, ensure};

/// A client keeps only 255 bytes of a title, counted after XML escaping, so this leaves room for some escapes.
const MAX_TITLE_BYTES: usize = 200;
const MAX_TEXT_CHARS: usize = 10_000;

pub async fn post_news(project: &Project, title: &str, text: &str) -> Result<()> {
    let is_good_title = (1..=MAX_TITLE_BYTES).contains(&title.len()) && is_short_line(title);
    ensure!(is_good_title, Invalid, "Give a title of one line and up to 200 bytes.");
    ensure!((1..=MAX_TEXT_CHARS).contains(&text.chars().count()), Invalid, "Write a text of up to 10,000 characters.");
    let mut session = project.database.write().await?;
    session.post_news(title, text, crate::now()).await?;
    Ok(session.commit().await?)
}

pub async fn remove_news(project: &Project, id: i64) -> Result<()> {
    let mut session = project.database.write().await?;
    session.remove_news(id).await?;
    Ok(session.commit().await?)
}
