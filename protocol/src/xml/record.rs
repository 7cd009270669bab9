//! Writes the records of exports and archives. Their readers go line by line, so a field's text holds no line end.

use std::fmt::{self, Display, Write};

#[derive(Default)]
pub struct RecordWriter {
    text: String,
    /// Write `é` as `&#195;&#169;`, as BOINC does.
    escape_bytes: bool,
}

impl RecordWriter {
    pub fn new(escape_bytes: bool) -> RecordWriter {
        RecordWriter { text: String::new(), escape_bytes }
    }

    /// Returns and clears the text written so far.
    pub fn take(&mut self) -> String {
        std::mem::take(&mut self.text)
    }

    /// Writes one line of markup, unescaped.
    pub fn line(&mut self, markup: impl Display) -> &mut RecordWriter {
        // Neither this sink nor any value written to it fails.
        let _ = writeln!(self.text, "{markup}");
        self
    }

    pub fn field(&mut self, name: &str, value: impl Display) -> &mut RecordWriter {
        self.text.extend(["  <", name, ">"]);
        let _ = write!(Escaping(self), "{value}");
        self.text.extend(["</", name, ">\n"]);
        self
    }

    pub fn field_if(&mut self, name: &str, value: Option<impl Display>) -> &mut RecordWriter {
        if let Some(value) = value { self.field(name, value) } else { self }
    }

    pub fn markup(&mut self, name: &str, markup: &str) -> &mut RecordWriter {
        self.line(format_args!("  <{name}>{markup}</{name}>"))
    }

    /// Writes a number with six decimals.
    pub fn real(&mut self, name: &str, value: f64) -> &mut RecordWriter {
        self.field(name, format_args!("{value:.6}"))
    }

    /// Writes a number as C's `%.15e` does, whose exponent has a sign and at least two digits.
    pub fn scientific(&mut self, name: &str, value: f64) -> &mut RecordWriter {
        let text = format!("{value:.15e}");
        let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
        self.field(name, format_args!("{digits}e{:+03}", exponent.parse::<i32>().unwrap_or(0)))
    }
}

struct Escaping<'a>(&'a mut RecordWriter);

impl Write for Escaping<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let RecordWriter { text: written, escape_bytes } = self.0;
        for character in text.chars() {
            match character {
                '<' => written.push_str("&lt;"),
                '&' => written.push_str("&amp;"),
                '>' if written.ends_with("]]") => written.push_str("&gt;"),
                '\t' | '\n' | '\r' => write!(written, "&#{};", u32::from(character))?,
                // XML cannot represent these characters.
                ..' ' | '\u{fffe}' | '\u{ffff}' => {}
                '\u{80}'.. if *escape_bytes => {
                    character.encode_utf8(&mut [0; 4]).bytes().try_for_each(|byte| write!(written, "&#{byte};"))?;
                }
                _ => written.push(character),
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text_on_one_line() {
        let check = |escape_bytes, text| RecordWriter::new(escape_bytes).field("a", text).take();
        assert_eq!(check(false, "é <b> & ]]\u{1}>\t\r\n\u{ffff}"), "  <a>é &lt;b> &amp; ]]&gt;&#9;&#13;&#10;</a>\n");
        assert_eq!(check(true, "é"), "  <a>&#195;&#169;</a>\n");
    }

    #[test]
    fn exponents_are_written_as_c_writes_them() {
        let check = |value| RecordWriter::default().scientific("a", value).take();
        let expected = ["3.600000000000000e+12", "0.000000000000000e+00", "1.250000000000000e-01"];
        assert_eq!([3.6e12, 0.0, 0.125].map(check), expected.map(|text| format!("  <a>{text}</a>\n")));
    }
}
