//! The step of the migration to format 2 that moves small outputs from base64 in `chunks` to bytes in `content`.

use crate::driver::{Json, Row, RowSet, params};
use crate::{Result, Session};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value};

struct DecodedOutput {
    job_id: i64,
    number: i64,
    position: i64,
    chunks: Vec<Map<String, Value>>,
    content: Vec<u8>,
}

pub(super) async fn decode_small_outputs(session: &mut Session) -> Result<()> {
    let find = "SELECT job_id, number, position, chunks FROM outputs
        WHERE (job_id, number, position) > ($1, $2, $3) AND chunks LIKE '%\"base64\"%'
        ORDER BY job_id, number, position LIMIT 192";
    let mut after = params![0, 0, -1];
    loop {
        let outputs: Vec<_> = session.query(find, after).await?.iter().map(decode).collect::<Result<_>>()?;
        let Some(last) = outputs.last() else { return Ok(()) };
        after = params![last.job_id, last.number, last.position];
        let set = RowSet::of(&outputs)
            .key("job_id", |output| output.job_id)
            .key("number", |output| output.number)
            .key("position", |output| output.position)
            .column("chunks", |output| Json(&output.chunks))
            .column("content", |output| output.content.clone());
        session.update("outputs", set).await?;
    }
}

/// Text that cannot be decoded leaves the content short, so the output is still reported as damaged.
fn decode(row: &Row) -> Result<DecodedOutput> {
    let mut chunks: Vec<Map<String, Value>> = row.json("chunks")?;
    let texts = chunks.iter_mut().filter_map(|chunk| chunk.remove("base64"));
    let content = texts.filter_map(|text| BASE64_STANDARD.decode(text.as_str()?).ok()).flatten().collect();
    Ok(DecodedOutput {
        job_id: row.get("job_id")?,
        number: row.get("number")?,
        position: row.get("position")?,
        chunks,
        content,
    })
}
