//! Parses a trickle message from a running instance.

use crate::Time;
use crate::xml::{Document, shorten};

const MAX_TEXT_BYTES: usize = 256 << 10;
const MAX_VARIETY_BYTES: usize = 255;

#[derive(Clone, Debug, PartialEq)]
pub struct Trickle {
    pub instance_name: String,
    /// When the message was written, by the host's clock.
    pub written_at: Time,
    pub variety: String,
    pub text: String,
}

impl Trickle {
    /// Parses a message. The client's two elements come first, then the app's text, which by convention starts with its
    /// variety.
    pub fn parse(raw: &str) -> Trickle {
        let (head, rest) = raw.split_at(raw.find("</time>").map_or(0, |at| at + "</time>".len()));
        let named = rest.trim_start().strip_prefix("<variety>").and_then(|rest| rest.split_once("</variety>"));
        let (variety, text) = named.unwrap_or(("", rest));
        let head = Document::read_fragment(head.as_bytes()).ok();
        let head = head.as_ref().map(Document::root);
        Trickle {
            instance_name: head.map(|head| head.label("result_name")).unwrap_or_default(),
            written_at: Time::from_unix_seconds(head.map_or(0, |head| head.integer("time"))),
            variety: shorten(variety.trim(), MAX_VARIETY_BYTES).into(),
            text: shorten(text.trim(), MAX_TEXT_BYTES).into(),
        }
    }
}
