//! Parses a submitter's request into a tree. Unlike a client's request it is well-formed XML, and some of its text is
//! file content.

use muster_project::error::ProjectError::Invalid;
use muster_project::error::{Result, bail, ensure};
use muster_protocol::Time;
use muster_protocol::xml::shorten;
use quick_xml::Reader;
use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::Event;

const MAX_DEPTH: usize = 32;
const MAX_ELEMENTS: usize = 1_000_000;
/// The memory for one element: its slot in a `Vec` that may be half empty, plus the smallest allocation for its text.
const BYTES_PER_ELEMENT: usize = 2 * size_of::<Node>() + 16;
const MAX_UNIX_SECONDS: f64 = 1e11;

/// An element of a request.
#[derive(Debug, Default)]
pub(super) struct Node<'a> {
    pub(super) name: &'a str,
    /// The element exactly as it was sent, including its tags.
    pub(super) markup: &'a str,
    /// The element's text. Empty if the element has children.
    pub(super) content: String,
    children: Vec<Node<'a>>,
}

/// Returns an upper bound on the bytes that the request's tree takes.
pub(crate) fn max_tree_bytes(source: &str) -> usize {
    source.len() + BYTES_PER_ELEMENT * memchr::memchr_iter(b'<', source.as_bytes()).take(MAX_ELEMENTS).count()
}

impl<'a> Node<'a> {
    pub(super) fn read(source: &'a str) -> Result<Node<'a>> {
        let source = source.trim_start_matches('\u{feff}');
        let mut reader = Reader::from_str(source);
        read_root(source, &mut reader).map_err(|error| {
            let line = 1 + source.bytes().take(reader.buffer_position() as usize).filter(|&byte| byte == b'\n').count();
            Invalid(format!("the request cannot be read at line {line}: {error}"))
        })
    }

    pub(super) fn children_named(&self, name: &'static str) -> impl Iterator<Item = &Node<'a>> {
        self.children.iter().filter(move |child| child.name == name)
    }

    pub(super) fn child(&self, name: &'static str) -> Option<&Node<'a>> {
        self.children_named(name).next()
    }

    pub(super) fn has_children(&self) -> bool {
        !self.children.is_empty()
    }

    /// Returns a child's trimmed text, or an empty string if there is no such child.
    pub(super) fn text(&self, name: &'static str) -> &str {
        self.child(name).map_or("", |child| child.content.trim())
    }

    pub(super) fn texts(&self, name: &'static str) -> Vec<&str> {
        self.children_named(name).map(|child| child.content.trim()).collect()
    }

    pub(super) fn nonempty_text(&self, name: &'static str) -> Option<&str> {
        Some(self.text(name)).filter(|text| !text.is_empty())
    }

    pub(super) fn required(&self, name: &'static str) -> Result<&str> {
        self.nonempty_text(name).ok_or_else(|| Invalid(format!("<{}> has no <{name}>; add one", self.name)))
    }

    pub(super) fn number(&self, name: &'static str) -> Result<Option<f64>> {
        let Some(text) = self.nonempty_text(name) else { return Ok(None) };
        let number = text.parse().ok().filter(|number: &f64| number.is_finite());
        number.map(Some).ok_or_else(|| Invalid(format!("<{name}> cannot be {:?}; write a number", shorten(text, 40))))
    }

    /// Reads a number and treats 0 as absent, because BOINC's bindings write 0 for a value that is not given.
    pub(super) fn nonzero_number(&self, name: &'static str) -> Result<Option<f64>> {
        Ok(self.number(name)?.filter(|&number| number != 0.0))
    }

    pub(super) fn integer<T: TryFrom<i64>>(&self, name: &'static str) -> Result<Option<T>> {
        let Some(number) = self.number(name)? else { return Ok(None) };
        match T::try_from(number as i64) {
            Ok(integer) if number.fract() == 0.0 && number.abs() < 1e15 => Ok(Some(integer)),
            _ => bail!(Invalid, "<{name}> cannot be {number:?}; write a whole number in its range"),
        }
    }

    pub(super) fn id(&self, name: &'static str) -> Result<Option<i64>> {
        Ok(self.integer(name)?.filter(|&id| id != 0))
    }

    pub(super) fn flag(&self, name: &'static str) -> Result<bool> {
        Ok(self.nonzero_number(name)?.is_some())
    }

    pub(super) fn time(&self, name: &'static str) -> Result<Option<Time>> {
        let seconds = self.nonzero_number(name)?;
        let is_time = seconds.is_none_or(|seconds| (0.0..MAX_UNIX_SECONDS).contains(&seconds));
        ensure!(is_time, Invalid, "<{name}> is not a valid time; write the seconds since 1970, or 0 for none");
        Ok(seconds.map(|seconds| Time((seconds * 1000.0) as i64)))
    }
}

fn read_root<'a>(source: &'a str, reader: &mut Reader<&'a [u8]>) -> Result<Node<'a>> {
    let advice = "send well-formed XML, with &amp; and &lt; for & and < in text";
    reader.config_mut().expand_empty_elements = true;
    // The elements that have not ended yet, each with the offset of its start tag.
    let mut open = Vec::<(usize, Node)>::new();
    let mut elements = 0;
    loop {
        let start = reader.buffer_position() as usize;
        let event =
            reader.read_event().map_err(|error| Invalid(format!("{}; {advice}", shorten(&error.to_string(), 120))))?;
        let mut add = |text: &str| {
            if let Some((_, node)) = open.last_mut() {
                node.content.push_str(text);
            }
        };
        match event {
            Event::Start(_) => {
                elements += 1;
                if open.len() >= MAX_DEPTH {
                    bail!(Invalid, "elements nest more than {MAX_DEPTH} deep; close the open elements");
                }
                if elements > MAX_ELEMENTS {
                    bail!(Invalid, "it has more than {MAX_ELEMENTS} elements; send less at a time");
                }
                let tag = source.get(start + 1..).unwrap_or_default();
                let name = tag.split(|c: char| c.is_whitespace() || "/>".contains(c)).next().unwrap_or_default();
                open.push((start, Node { name, ..Node::default() }));
            }
            Event::End(_) => {
                let (start, mut node) = open.pop().ok_or_else(|| Invalid(advice.into()))?;
                node.markup = source.get(start..reader.buffer_position() as usize).unwrap_or_default();
                node.children.shrink_to_fit();
                if node.has_children() {
                    node.content = String::new();
                }
                match open.last_mut() {
                    Some((_, parent)) => parent.children.push(node),
                    None => return Ok(node),
                }
            }
            Event::Text(text) => add(&text),
            Event::CData(text) => add(&text),
            Event::GeneralRef(name) => match (name.resolve_char_ref(), resolve_predefined_entity(&name)) {
                (Ok(Some(character)), _) => add(character.encode_utf8(&mut [0; 4])),
                (_, Some(text)) => add(text),
                _ => bail!(Invalid, "&{}; is not a valid entity; {advice}", shorten(&name, 40)),
            },
            Event::Eof => bail!(Invalid, "it is empty or cut off; post the XML as the form field \"request\""),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    #[test]
    fn content_is_kept_exactly_and_markup_as_it_was_sent() {
        let source = "<?xml version='1.0'?>\n<r><a> é&#x21;&lt;<!-- <b> --><![CDATA[<&]]>\n</a>\n<t x='1'><b/></t></r>";
        let root = Node::read(source).unwrap();
        let text = root.child("a").unwrap();
        let template = root.child("t").unwrap();
        assert_eq!((root.name, &*text.content), ("r", " é!<<&\n"));
        assert_eq!((template.markup, template.child("b").unwrap().markup), ("<t x='1'><b/></t>", "<b/>"));
    }

    #[test]
    fn what_cannot_be_read_names_its_cause() {
        for (source, message) in [
            (String::new(), "line 1: it is empty or cut off"),
            ("<r>\n<a>1</r>".into(), "line 2: "),
            ("<r>2>&1</r>".into(), "with &amp; and &lt;"),
            ("<!DOCTYPE r [<!ENTITY e SYSTEM 'config.xml'>]><r>&e;</r>".into(), "&e; is not a valid entity"),
            ("<r>&#0;</r>".into(), "&#0; is not a valid entity"),
            ("<a>".repeat(MAX_DEPTH + 1), "more than 32 deep"),
            (format!("<r>{}</r>", "<a/>".repeat(MAX_ELEMENTS)), "more than 1000000 elements"),
        ] {
            let error = Node::read(&source).err().unwrap().to_string();
            assert!(error.contains(message), "{error}");
        }
    }

    #[test]
    fn a_number_is_never_guessed() {
        let root = Node::read("<r><id>7.000000</id><none>0</none><half>1.5</half><nan>nan</nan><ms>1.8e12</ms></r>");
        let root = root.unwrap();
        assert_eq!(["id", "none", "absent"].map(|name| root.id(name).unwrap()), [Some(7), None, None]);
        assert!(root.id("half").is_err() && root.number("nan").is_err() && root.time("ms").is_err());
    }

    #[test]
    fn any_jumble_is_refused_or_read_as_a_whole_element() {
        let pieces =
            ["<a>", "</a>", "<é", "/>", "<a/>", ">", "&", "amp;", "<![CDATA[", "]]>", "<!--", "-->", "\u{feff}"];
        let mut rng = StdRng::seed_from_u64(1);
        let mut read = 0;
        for _ in 0..20_000 {
            let source: String = (0..6).map(|_| pieces[rng.random_range(0..pieces.len())]).collect();
            if let Ok(root) = Node::read(&source) {
                assert!(root.markup.starts_with(&format!("<{}", root.name)) && root.markup.ends_with('>'), "{source}");
                read += 1;
            }
        }
        assert!(read > 1000);
    }
}
