//! Writes XML one element a line, which both the client's token scanner and its line readers accept.

use std::fmt::{self, Display, Write};

/// The client drops a message of over 1023 bytes, counted after escaping.
pub(crate) const MAX_MESSAGE_BYTES: usize = 900;

#[derive(Default)]
pub struct XmlWriter {
    text: String,
}

impl XmlWriter {
    pub fn element(&mut self, name: &str, content: impl FnOnce(&mut XmlWriter)) -> &mut XmlWriter {
        self.text.extend(["<", name, ">\n"]);
        content(self);
        self.text.extend(["</", name, ">\n"]);
        self
    }

    /// Writes an element whose content is `value`, escaped.
    pub fn leaf(&mut self, name: &str, value: impl Display) -> &mut XmlWriter {
        self.leaf_with(name, "", value)
    }

    /// Writes a leaf for each of `values`, which may be a list or an `Option`.
    pub fn leaves(&mut self, name: &str, values: impl IntoIterator<Item = impl Display>) -> &mut XmlWriter {
        for value in values {
            self.leaf(name, value);
        }
        self
    }

    /// Like `leaf`, with attributes. `attributes` is markup, including its leading space.
    pub(crate) fn leaf_with(&mut self, name: &str, attributes: &'static str, value: impl Display) -> &mut XmlWriter {
        self.text.extend(["<", name, attributes, ">"]);
        // Neither this sink nor any value written to it fails.
        let _ = write!(Escaping(&mut self.text), "{value}");
        self.text.extend(["</", name, ">\n"]);
        self
    }

    /// Writes a key or signature, which the client expects on lines of its own.
    pub fn block(&mut self, name: &str, lines: &str) -> &mut XmlWriter {
        self.leaf(name, format_args!("\n{}\n", lines.trim()))
    }

    /// Writes content unescaped, for elements that the client copies as they are up to the end tag.
    pub(crate) fn verbatim(&mut self, name: &str, content: &str) -> &mut XmlWriter {
        let content = content.trim().replace(&format!("</{name}>"), "");
        self.element(name, |xml| xml.text.extend([&content, "\n"]))
    }

    /// Writes text that is escaped although it is in CDATA, which is how BOINC gives stderr to a submitter.
    pub fn escaped_cdata(&mut self, name: &str, text: &str) -> &mut XmlWriter {
        self.text.extend(["<", name, "><![CDATA[\n"]);
        self.text(text).text.extend(["]]></", name, ">\n"]);
        self
    }

    /// Writes escaped text between elements.
    pub fn text(&mut self, text: &str) -> &mut XmlWriter {
        let _ = Escaping(&mut self.text).write_str(text);
        self
    }

    /// Writes a line that is already XML.
    pub fn markup(&mut self, line: &str) -> &mut XmlWriter {
        self.text.extend([line, "\n"]);
        self
    }

    pub fn flag(&mut self, name: &str, on: bool) -> &mut XmlWriter {
        if on {
            self.text.extend(["<", name, "/>\n"]);
        }
        self
    }

    /// Returns a whole message with the given root element.
    pub fn document(root: &str, content: impl FnOnce(&mut XmlWriter)) -> String {
        XmlWriter::fragment(|writer| _ = writer.element(root, content))
    }

    pub fn fragment(content: impl FnOnce(&mut XmlWriter)) -> String {
        let mut writer = XmlWriter::default();
        content(&mut writer);
        writer.text
    }
}

/// A start of `text` that fits in `limit` bytes once it is escaped, which is how the client counts.
pub(crate) fn shorten_escaped(text: &str, limit: usize) -> &str {
    let mut length = 0;
    let end = text.find(|c: char| {
        length += if matches!(c, '<' | '>' | '&') { "&amp;".len() } else { c.len_utf8() };
        length > limit
    });
    &text[..end.unwrap_or(text.len())]
}

struct Escaping<'a>(&'a mut String);

impl Write for Escaping<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        const NOT_XML: [char; 2] = ['\u{fffe}', '\u{ffff}'];
        if !text.is_ascii() && text.contains(NOT_XML) {
            return self.write_str(&text.replace(NOT_XML, " "));
        }
        let special = |byte: u8| matches!(byte, b'<' | b'>' | b'&') || (byte < b' ' && byte != b'\n');
        let mut rest = text;
        while let Some(at) = rest.bytes().position(special) {
            let replacement = match rest.as_bytes()[at] {
                b'<' => "&lt;",
                b'>' => "&gt;",
                b'&' => "&amp;",
                _ => " ",
            };
            self.0.extend([&rest[..at], replacement]);
            rest = &rest[at + 1..];
        }
        self.0.push_str(rest);
        Ok(())
    }
}
