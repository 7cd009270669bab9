//! The news as RSS, which clients show among their notices.

use super::xml;
use crate::http::site::request::WebRequest;
use crate::http::site::response::PageResult;
use crate::http::site::view::prose;
use muster_project::utc;
use muster_protocol::text::without_markup;
use muster_protocol::xml::XmlWriter;

const MAX_FEED_ITEMS: usize = 10;

pub(crate) async fn notices(web: WebRequest) -> PageResult {
    let news = web.read().await?.news(i64::MAX, MAX_FEED_ITEMS).await?;
    let url = &web.config.master_url;
    let name = without_markup(&web.config.name);
    let channel = |xml: &mut XmlWriter| {
        xml.leaf("title", &name).leaf("link", url).leaf("description", format_args!("News of {name}"));
        for item in &news {
            let link = url.join(&format!("news?after={}", item.id + 1));
            xml.element("item", |xml| {
                xml.leaf("title", without_markup(&item.title))
                    .leaf("link", &link)
                    .leaf("guid", &link)
                    .leaf("description", prose(&item.body).0)
                    .leaf("pubDate", utc(item.posted_at, "%a, %d %b %Y %H:%M:%S GMT"));
            });
        }
    };
    xml(XmlWriter::fragment(|xml| {
        xml.markup(r#"<?xml version="1.0" encoding="UTF-8" ?>"#).markup(r#"<rss version="2.0">"#);
        xml.element("channel", channel).markup("</rss>");
    }))
}
