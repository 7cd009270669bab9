//! Parses a hand-written XML file into a tree, tolerating mistakes whose meaning is unambiguous.

use crate::disk::too_large;
use crate::{ConfigElement, Diagnostics, MAX_CONFIG_FILE_BYTES, placeholder_in};
use quick_xml::errors::SyntaxError;
use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::Event;
use quick_xml::{Error, Reader};

const MAX_DEPTH: usize = 32;
const MAX_ELEMENTS: usize = 50_000;
const MAX_NAME_BYTES: usize = 128;
const WELL_FORMED_FIX: &str = "make the file well-formed XML";
const WRONG_FILE_FIX: &str = "check that it is the right file";
const STRAY_BRACKET: &str = "a < here does not start a complete tag";
const STRAY_BRACKET_FIX: &str = "complete the tag, or write &lt; for text";

struct TreeBuilder<'f> {
    current: ConfigElement,
    parents: Vec<ConfigElement>,
    elements: usize,
    /// The line on which the current XML event starts.
    line: usize,
    diagnostics: &'f mut Diagnostics,
}

/// Returns a reader that accepts a bare `&`, and leaves the matching of tags to its caller.
pub(crate) fn lenient_reader(source: &str) -> Reader<&[u8]> {
    let mut reader = Reader::from_str(source);
    let config = reader.config_mut();
    config.allow_dangling_amp = true;
    config.allow_unmatched_ends = true;
    config.check_end_names = false;
    config.trim_markup_names_in_closing_tags = false;
    reader
}

pub(crate) fn read(source: &str, diagnostics: &mut Diagnostics) -> Option<ConfigElement> {
    let source = source.trim_start_matches('\u{feff}');
    let mut tree =
        TreeBuilder { current: ConfigElement::default(), parents: Vec::new(), elements: 0, line: 1, diagnostics };
    if source.len() > MAX_CONFIG_FILE_BYTES {
        return tree.fail(0, too_large(MAX_CONFIG_FILE_BYTES), WRONG_FILE_FIX);
    }
    let mut reader = lenient_reader(source);
    let mut counted = 0;
    loop {
        let position = (reader.buffer_position() as usize).clamp(counted, source.len());
        tree.line += source.as_bytes()[counted..position].iter().filter(|&&byte| byte == b'\n').count();
        counted = position;
        match reader.read_event() {
            Ok(Event::Start(tag)) => tree.tag(&tag)?,
            Ok(Event::Empty(tag)) => tree.tag(&format!("{}/", &*tag))?,
            Ok(Event::End(tag)) => tree.end(&tag)?,
            Ok(Event::Text(text)) => tree.text(&text),
            Ok(Event::CData(text)) => tree.current.text.push_str(&text),
            Ok(Event::GeneralRef(name)) => match (name.resolve_char_ref(), resolve_predefined_entity(&name)) {
                (Ok(Some(character)), _) => tree.current.text.push(character),
                (_, Some(text)) => tree.current.text.push_str(text),
                _ => tree.text(&format!("&{};", &*name)),
            },
            Ok(Event::Eof) => return tree.finish(),
            Ok(_) => {}
            Err(Error::Syntax(SyntaxError::UnclosedComment)) => {
                return tree.fail(tree.line, "this comment is never ended", "end it with -->");
            }
            Err(Error::Syntax(
                SyntaxError::UnclosedTag
                | SyntaxError::UnclosedSingleQuotedAttributeValue
                | SyntaxError::UnclosedDoubleQuotedAttributeValue,
            )) => return tree.fail(tree.line, STRAY_BRACKET, STRAY_BRACKET_FIX),
            Err(error) => return tree.fail(tree.line, error.to_string(), WELL_FORMED_FIX),
        }
    }
}

impl TreeBuilder<'_> {
    fn fail<T>(&mut self, line: usize, problem: impl Into<String>, fix: &str) -> Option<T> {
        self.diagnostics.forget_placeholders();
        self.diagnostics.error(line, problem, fix);
        None
    }

    /// Handles a tag. `inside` is the text between the angle brackets, which may have extra spaces anywhere.
    fn tag(&mut self, inside: &str) -> Option<()> {
        let inside = inside.trim();
        if let Some(name) = inside.strip_prefix('/') {
            return self.end(name);
        }
        let tag = inside.trim_end_matches('/').trim_end();
        let (name, attributes) = tag.split_once(char::is_whitespace).unwrap_or((tag, ""));
        let is_name = name.starts_with(|c: char| c.is_alphabetic() || c == '_')
            && name.chars().all(|c| c.is_alphanumeric() || "_-.:".contains(c));
        if tag.starts_with('%') || (!is_name && placeholder_in(name).is_some()) {
            return self.fail(self.line, format!("<{tag}> is an unfilled placeholder"), "replace it with its value");
        } else if !is_name || attributes.contains('<') {
            return self.fail(self.line, STRAY_BRACKET, STRAY_BRACKET_FIX);
        } else if name.len() > MAX_NAME_BYTES {
            let problem = format!("an element's name is over {MAX_NAME_BYTES} bytes long");
            return self.fail(self.line, problem, WRONG_FILE_FIX);
        } else if self.parents.len() == MAX_DEPTH {
            let problem = format!("elements nest more than {MAX_DEPTH} deep");
            return self.fail(self.line, problem, "end those that are open");
        } else if self.elements == MAX_ELEMENTS {
            return self.fail(self.line, format!("the file has more than {MAX_ELEMENTS} elements"), WRONG_FILE_FIX);
        }
        self.elements += 1;
        let child =
            ConfigElement { name: name.to_lowercase(), line: self.line, tag: tag.into(), ..ConfigElement::default() };
        if !attributes.is_empty() && child.name != "venue" && !attributes.trim_start().starts_with("xmlns") {
            let fix = format!("write a value as <{0}>VALUE</{0}>, and a name with _ for its spaces", child.name);
            self.diagnostics.warning(self.line, format!("in <{tag}>, everything after the name is ignored"), fix);
        }
        self.parents.push(std::mem::replace(&mut self.current, child));
        if inside.ends_with('/') { self.end(name) } else { Some(()) }
    }

    fn end(&mut self, name: &str) -> Option<()> {
        let name = name.trim().to_lowercase();
        let line = self.line;
        let Some(parent) = self.parents.pop() else {
            let problem = format!("</{name}> has no start tag, so this may be a fragment of a file");
            return self.fail(line, problem, "add what is missing before it, or remove it");
        };
        if name != self.current.name {
            let problem = format!("<{}> is ended by </{name}> on line {line}", self.current.name);
            return self.fail(self.current.line, problem, WELL_FORMED_FIX);
        }
        let child = std::mem::replace(&mut self.current, parent);
        self.current.children.push(child);
        Some(())
    }

    fn text(&mut self, text: &str) {
        let element = &mut self.current;
        element.text.push_str(text);
        if element.placeholder.is_none()
            && let Some(placeholder) = placeholder_in(text)
        {
            let holder = if element.name.is_empty() { "the file".into() } else { format!("<{}>", element.name) };
            self.diagnostics
                .placeholder(element.line, format!("{holder} holds the unfilled placeholder {placeholder}"));
            element.placeholder = Some(placeholder.into());
        }
    }

    fn finish(mut self) -> Option<ConfigElement> {
        if !self.parents.is_empty() {
            let problem = format!("<{}> is never ended, so the file may be cut off", self.current.name);
            return self.fail(self.current.line, problem, WELL_FORMED_FIX);
        }
        if self.current.children.is_empty() && !self.current.text().is_empty() {
            return self.fail(0, "the file has no element, so it is not XML", WRONG_FILE_FIX);
        }
        self.current.warn_of_stray_text(self.diagnostics);
        self.current.text.clear();
        Some(self.current)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outline(element: &ConfigElement) -> String {
        format!("{}({}{})", element.name, element.text(), element.children.iter().map(outline).collect::<String>())
    }

    fn check(source: &str) -> (Option<String>, String) {
        let mut diagnostics = Diagnostics::new("f".into());
        (read(source, &mut diagnostics).as_ref().map(outline), diagnostics.iter().map(ToString::to_string).collect())
    }

    #[test]
    fn every_way_of_typing_gives_the_same_tree() {
        for source in [
            "<a>R&D; 2>&1</a><b/>",
            "\n<?xml version='1.0'?><!-- it's -- <c> -->\n<A>\n\tR&amp;D;<!-- x --> 2&gt;&#38;1\u{a0}\u{200b}\n</a><B></B>",
            "< a ><![CDATA[R&D; 2>&1]]>< / a ><b / >",
            "<a>R&D; 2>&1</ a>\u{feff}<b\n/>",
        ] {
            assert_eq!(check(source), (Some("(a(R&D; 2>&1)b())".into()), String::new()), "{source}");
        }
    }

    #[test]
    fn what_is_ignored_or_unfilled_is_named() {
        for (source, message) in [
            ("# <a/>", "f: the file contains stray text, \"#\""),
            ("<a on=\"0\"/>", "f:1: in <a on=\"0\">, everything after the name is ignored"),
            ("\n<a>\n${b}/c</a>", "f:2: <a> holds the unfilled placeholder ${b}"),
        ] {
            assert!(matches!(check(source), (Some(_), diagnostics) if diagnostics.starts_with(message)), "{source}");
        }
        assert_eq!(check("<a><![CDATA[${b}]]></a>").1, "");
    }

    #[test]
    fn what_cannot_be_read_names_its_cause() {
        for (source, message) in [
            ("<a>1 < 2</a>".into(), "f:1: a < here does not start a complete tag"),
            ("<a>\nx <it's</a>".into(), "f:2: a < here does not start a complete tag"),
            ("<a/>\n<!-- <b/>".into(), "f:2: this comment is never ended"),
            ("<a/>\n</b>".into(), "f:2: </b> has no start tag, so this may be a fragment"),
            ("<a>${b}".into(), "<a> is never ended"),
            ("<a><%= b %></a>".into(), "unfilled placeholder"),
            ("a = 1".into(), "it is not XML"),
            ("<a>".repeat(MAX_DEPTH + 1), "more than 32 deep"),
            ("<a/>".repeat(MAX_ELEMENTS + 1), "more than 50000 elements"),
            (" ".repeat(MAX_CONFIG_FILE_BYTES + 1), "larger than 2.0 MiB"),
        ] {
            assert!(matches!(check(&source), (None, diagnostics) if diagnostics.contains(message)), "{message}");
        }
    }
}
