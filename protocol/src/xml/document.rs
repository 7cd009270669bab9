//! A tolerant parser that builds a tree from a client's message.

use super::tags::{Kind, Tag, tags};
use super::text::{decode_bytes, decode_entities, shorten};
use std::borrow::Cow;
use std::ops::Range;

/// Real messages nest five deep. An element below this depth is read as empty.
const MAX_DEPTH: usize = 32;
const MAX_ELEMENTS: usize = 1_000_000;
const MAX_LABEL_BYTES: usize = 255;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReadError {
    #[error("it has no <{0}>, so it is not from a BOINC client")]
    NoRoot(&'static str),
    #[error("it was cut off before </{0}>")]
    CutOff(&'static str),
    #[error("it has more than {MAX_ELEMENTS} elements")]
    TooManyElements,
}

pub struct Document<'a> {
    source: Cow<'a, str>,
    nodes: Vec<Node>,
}

/// Nodes are stored in document order, so a node's descendants are the nodes after it and before `end`.
struct Node {
    name: Range<usize>,
    content: Range<usize>,
    end: usize,
}

impl<'a> Document<'a> {
    /// Reads what lies between the first `<root>` and the last `</root>`.
    pub fn read(bytes: &'a [u8], root: &'static str) -> Result<Document<'a>, ReadError> {
        let rest = after_start_tag(bytes, root)?;
        let end = memchr::memmem::rfind(rest, format!("</{root}>").as_bytes()).ok_or(ReadError::CutOff(root))?;
        Document::read_fragment(&rest[..end])
    }

    /// Reads a run of elements, which become the root's children.
    pub fn read_fragment(bytes: &'a [u8]) -> Result<Document<'a>, ReadError> {
        let source = decode_bytes(bytes);
        let nodes = build(&source);
        if nodes.len() > MAX_ELEMENTS + 1 { Err(ReadError::TooManyElements) } else { Ok(Document { nodes, source }) }
    }

    /// Reads the start of a message that is too large: the root's children, up to the last that is surely whole.
    pub(crate) fn read_truncated(bytes: &'a [u8], root: &'static str) -> Result<Document<'a>, ReadError> {
        let source = decode_bytes(after_start_tag(bytes, root)?);
        let mut document = Document { nodes: build(&source), source };
        let complete_nodes = document.root().children().last().map_or(1, |last| last.index);
        document.nodes.truncate(complete_nodes);
        document.nodes[0].end = complete_nodes;
        Ok(document)
    }

    pub fn root(&self) -> XmlElement<'_> {
        XmlElement { document: self, index: 0 }
    }
}

fn after_start_tag<'a>(bytes: &'a [u8], root: &'static str) -> Result<&'a [u8], ReadError> {
    let start_tag = format!("<{root}>");
    let start = memchr::memmem::find(bytes, start_tag.as_bytes()).ok_or(ReadError::NoRoot(root))?;
    Ok(&bytes[start + start_tag.len()..])
}

/// Builds the nodes, and stops once there are more than `MAX_ELEMENTS` elements.
fn build(text: &str) -> Vec<Node> {
    let mut nodes = Vec::with_capacity((text.len() / 32).min(4096));
    nodes.push(Node { name: 0..0, content: 0..0, end: 1 });
    let mut open = vec![0];
    let bytes = text.as_bytes();
    for Tag { span, name, kind } in tags(text) {
        if kind == Kind::End {
            // An end tag also ends whatever was left open inside its element. One that matches nothing is text.
            let name = &bytes[name];
            if let Some(depth) = open.iter().rposition(|&index| bytes[nodes[index].name.clone()] == *name) {
                close(&mut nodes, open.drain(depth..), span.start);
            }
            continue;
        }
        if nodes.len() > MAX_ELEMENTS + 1 {
            break;
        }
        if kind == Kind::Start && open.len() < MAX_DEPTH {
            open.push(nodes.len());
        }
        nodes.push(Node { name, content: span.end..span.end, end: nodes.len() + 1 });
    }
    close(&mut nodes, open.into_iter(), text.len());
    nodes
}

fn close(nodes: &mut [Node], indices: impl Iterator<Item = usize>, position: usize) {
    for index in indices {
        nodes[index].end = nodes.len();
        nodes[index].content.end = position;
    }
}

/// One element. The getters take a child's name, and give zero or empty for one that is absent or unreadable.
#[derive(Clone, Copy)]
pub struct XmlElement<'a> {
    document: &'a Document<'a>,
    index: usize,
}

impl<'a> XmlElement<'a> {
    fn node(self) -> &'a Node {
        &self.document.nodes[self.index]
    }

    pub fn name(self) -> &'a str {
        &self.document.source[self.node().name.clone()]
    }

    /// The content as it was sent.
    pub fn raw(self) -> &'a str {
        &self.document.source[self.node().content.clone()]
    }

    /// The whole element, with its tags.
    pub fn markup(self) -> String {
        let attributes = self.document.source[self.node().name.end..].split('>').next().unwrap_or_default();
        match attributes.ends_with('/') {
            true => format!("<{}{attributes}>", self.name()),
            false => format!("<{0}{attributes}>{1}</{0}>", self.name(), self.raw()),
        }
    }

    pub fn text(self) -> Cow<'a, str> {
        decode_entities(self.raw().trim())
    }

    pub fn children(self) -> impl Iterator<Item = XmlElement<'a>> {
        let end = self.node().end;
        let at = move |index: usize| (index < end).then_some(XmlElement { index, ..self });
        std::iter::successors(at(self.index + 1), move |child| at(child.node().end))
    }

    /// Returns the elements inside this one, at any depth.
    pub fn descendants(self) -> impl Iterator<Item = XmlElement<'a>> {
        (self.index + 1..self.node().end).map(move |index| XmlElement { index, ..self })
    }

    pub(crate) fn attribute(self, name: &str) -> Option<&'a str> {
        let (tag, _) = self.document.source[self.node().name.end..].split_once('>')?;
        tag.split_once(&format!(" {name}=\""))?.1.split('"').next()
    }

    pub fn all(self, name: &str) -> impl Iterator<Item = XmlElement<'a>> {
        self.children().filter(move |child| child.node().name.len() == name.len() && child.name() == name)
    }

    pub fn child(self, name: &str) -> Option<XmlElement<'a>> {
        self.all(name).next()
    }

    pub fn string(self, name: &str) -> String {
        self.child(name).map(|child| child.text().into_owned()).unwrap_or_default()
    }

    /// Returns a child's text for storing and showing: one line of at most 255 bytes.
    pub fn label(self, name: &str) -> String {
        let text = self.child(name).map(XmlElement::text).unwrap_or_default();
        shorten(&text, MAX_LABEL_BYTES).replace(char::is_control, " ")
    }

    /// Returns a child's value as a finite number. `nan`, `inf` and Windows' spellings of them read as zero.
    pub fn number(self, name: &str) -> f64 {
        let number = self.child(name).and_then(|child| child.raw().trim().parse::<f64>().ok());
        number.filter(|number| number.is_finite()).unwrap_or(0.0)
    }

    pub fn integer(self, name: &str) -> i64 {
        let Some(text) = self.child(name).map(|child| child.raw().trim()) else { return 0 };
        text.parse().unwrap_or_else(|_| self.number(name) as i64)
    }

    /// Returns a count or a version number. A negative value reads as zero.
    pub(crate) fn unsigned(self, name: &str) -> u32 {
        self.integer(name).clamp(0, u32::MAX.into()) as u32
    }

    /// A count of bytes, which clients write as `6.000000`, limited to what a database column holds.
    pub fn size(self, name: &str) -> u64 {
        self.integer(name).max(0).unsigned_abs()
    }

    pub fn flag(self, name: &str) -> bool {
        self.child(name).is_some_and(|child| child.raw().trim().is_empty() || self.integer(name) != 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(fragment: &[u8], name: &str) -> String {
        Document::read_fragment(fragment).unwrap().root().string(name)
    }

    #[test]
    fn unescaped_text_stays_text() {
        assert_eq!(check(b"<a>R&D caf\xE9</a>", "a"), "R&D café");
        assert_eq!(check(b"<a>1 < 2 <b> <!-- <![CDATA[ <?</a><c>3</c>", "a"), "1 < 2 <b> <!-- <![CDATA[ <?");
        assert_eq!(check(b"<a><b x='></a><c>3</c>", "c"), "3");
        assert_eq!(check(b"</z><a>x</q></a>", "a"), "x</q>");
    }

    #[test]
    fn references_are_bytes() {
        assert_eq!(check(b"<a>&#195;&#169; &#233; &lt;&amp;lt; &#0; &#999;</a>", "a"), "é é <&lt; \u{fffd} &#999;");
    }

    #[test]
    fn verbatim_content_hides_its_tags() {
        let message = b"<msg_from_host><open></a><b>no</b></msg_from_host><b>yes</b>";
        assert_eq!(check(message, "b"), "yes");
        assert_eq!(check(message, "msg_from_host"), "<open></a><b>no</b>");
    }

    #[test]
    fn numbers_are_finite() {
        for odd in ["nan", "-nan", "inf", "-nan(ind)", "1.#INF00", "1e999", "x"] {
            let text = format!("<n>{odd}</n>");
            assert_eq!(Document::read_fragment(text.as_bytes()).unwrap().root().number("n"), 0.0, "{odd}");
        }
    }

    #[test]
    fn a_message_needs_both_ends_of_its_root() {
        assert_eq!(Document::read(b"GET /", "r").err(), Some(ReadError::NoRoot("r")));
        assert_eq!(Document::read(b"<r><a>1</a>", "r").err(), Some(ReadError::CutOff("r")));
    }
}
