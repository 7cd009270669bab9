//! Imports the trickle messages that have not been handled or delivered yet.

use crate::accounts::{ROWS_PER_PAGE, single_line};
use crate::importer::Importer;
use anyhow::Result;
use muster_db::import::BoincRow;
use muster_protocol::HostId;
use muster_protocol::names::is_portable;
use muster_protocol::reply::TrickleDown;
use muster_protocol::request::Trickle;

impl Importer<'_> {
    pub(super) async fn import_messages(&mut self) -> Result<()> {
        let host = |row: &BoincRow| HostId(row.integer("hostid"));
        while let Some(rows) = self.next_page("msg_from_host", ROWS_PER_PAGE).await? {
            let mut session = self.project.database.write().await?;
            for row in rows.iter().filter(|row| !row.flag("handled")) {
                let trickle = Trickle { variety: single_line(row, "variety"), ..Trickle::parse(&row.text("xml")) };
                session.add_trickles_up(&[(host(row), &trickle)], row.time("create_time")).await?;
            }
            self.commit(session).await?;
        }
        while let Some(rows) = self.next_page("msg_to_host", ROWS_PER_PAGE).await? {
            let mut session = self.project.database.write().await?;
            for row in rows.iter().filter(|row| !row.flag("handled")) {
                if let Some(trickle) = read_trickle_down(row) {
                    session.add_trickle_down(host(row), &trickle).await?;
                } else {
                    let case = format!("message {}", row.id());
                    self.journal.skip_reasons.add("messages to hosts that are not trickles", case);
                }
            }
            self.commit(session).await?;
        }
        Ok(())
    }
}

fn read_trickle_down(row: &BoincRow) -> Option<TrickleDown> {
    let xml = row.text("xml");
    let inside = xml.trim().strip_prefix("<trickle_down>")?.strip_suffix("</trickle_down>")?;
    let (name, rest) = inside.trim_start().strip_prefix("<result_name>")?.split_once("</result_name>")?;
    let timed = rest.trim_start().strip_prefix("<time>").and_then(|timed| timed.split_once("</time>"));
    let text = timed.map_or(rest, |(_time, text)| text);
    let instance_name = Some(name.trim()).filter(|name| is_portable(name))?.into();
    Some(TrickleDown { instance_name, sent_at: row.time("create_time"), text: text.trim().into() })
}
