//! Decodes the bytes of a file, as an editor or a spreadsheet saved it, into text.

use crate::Diagnostics;
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

const RESAVE_FIX: &str = "save it as UTF-8";

/// What to do with bytes that are not UTF-8, in a file that does not say what they are.
#[derive(Clone, Copy, PartialEq)]
pub enum UndeclaredEncoding {
    /// Read the file as Latin-1, with a warning.
    Latin1,
    /// Report an error. This is for text that reaches a program, where a wrong guess would spoil results.
    Refused,
}

/// Decodes a file to text, and normalises its line endings to `\n`.
pub fn decode(bytes: &[u8], undeclared: UndeclaredEncoding, diagnostics: &mut Diagnostics) -> Option<String> {
    let encoding = match (bytes, std::str::from_utf8(bytes)) {
        ([b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..], _) => {
            diagnostics.error(
                0,
                "this is a workbook, a document or an archive",
                "save it as plain text, or as CSV UTF-8",
            );
            return None;
        }
        ([0xff, 0xfe, ..] | [_, 0, ..], _) => UTF_16LE,
        ([0xfe, 0xff, ..] | [0, _, ..], _) => UTF_16BE,
        // Valid UTF-8 overrides the declaration. Editors change a file's encoding without updating its declaration, and
        // other encodings do not form valid UTF-8 by chance.
        (_, Ok(_)) => UTF_8,
        (_, Err(error)) => {
            declared_encoding(bytes).or_else(|| guess_encoding(bytes, error.valid_up_to(), undeclared, diagnostics))?
        }
    };
    let Some(text) = encoding.decode_without_bom_handling_and_without_replacement(bytes) else {
        diagnostics.error(0, format!("the file is not valid {}", encoding.name()), RESAVE_FIX);
        return None;
    };
    // U+FEFF is the byte order mark, and U+001A is DOS's end-of-file mark.
    let text = text.trim_start_matches('\u{feff}').trim_end_matches('\u{1a}').replace("\r\n", "\n").replace('\r', "\n");
    if let Some(at) = text.find('\0') {
        diagnostics.error(line_at(text.as_bytes(), at), "the file contains a NUL byte, so it is not text", RESAVE_FIX);
        return None;
    }
    Some(text)
}

/// Returns the encoding that `<?xml encoding="..."?>` declares, unless it is a Unicode encoding.
fn declared_encoding(bytes: &[u8]) -> Option<&'static Encoding> {
    let head = bytes.trim_ascii_start().split(|&byte| byte == b'>').next()?;
    let head = std::str::from_utf8(head).ok()?.to_ascii_lowercase();
    let label = head.strip_prefix("<?xml")?.split_once("encoding")?.1.split(['"', '\'']).nth(1)?;
    Encoding::for_label_no_replacement(label.as_bytes()).filter(|encoding| encoding.output_encoding() != UTF_8)
}

fn guess_encoding(
    bytes: &[u8],
    at: usize,
    undeclared: UndeclaredEncoding,
    diagnostics: &mut Diagnostics,
) -> Option<&'static Encoding> {
    let line = line_at(bytes, at);
    if undeclared == UndeclaredEncoding::Refused || bytes.starts_with(b"\xef\xbb\xbf") {
        diagnostics.error(line, "this line has a character in an unknown encoding", "save the file as UTF-8");
        return None;
    }
    let character = WINDOWS_1252.decode_without_bom_handling(&bytes[at..=at]).0;
    let problem =
        format!("the file is not UTF-8, and is read as Latin-1, which gives this line the character {character:?}");
    diagnostics.warning(
        line,
        problem,
        "save it as UTF-8, or name its encoding in <?xml version=\"1.0\" encoding=\"...\"?>",
    );
    Some(WINDOWS_1252)
}

/// Returns the number of the line that contains `offset`, counted from 1.
pub fn line_at(text: &[u8], offset: usize) -> usize {
    1 + text.iter().take(offset).filter(|&&byte| byte == b'\n').count()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(bytes: &[u8]) -> (Option<String>, String) {
        let mut diagnostics = Diagnostics::new("f".into());
        (
            decode(bytes, UndeclaredEncoding::Latin1, &mut diagnostics),
            diagnostics.iter().map(ToString::to_string).collect(),
        )
    }

    #[test]
    fn every_way_of_saving_gives_the_same_text() {
        let wide = |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect::<Vec<_>>();
        for saved in [
            "\u{feff}<é>\r\n".into(),
            "<é>\r\u{1a}".into(),
            wide("\u{feff}<é>\r\n", u16::to_le_bytes),
            wide("\u{feff}<é>\n", u16::to_be_bytes),
            wide("<é>\n", u16::to_le_bytes),
        ] {
            assert_eq!(check(&saved), (Some("<é>\n".into()), String::new()));
        }
    }

    #[test]
    fn a_declaration_is_believed_and_a_guess_is_told() {
        let (text, diagnostics) = check(b"<?xml version='1.0' encoding='windows-1251'?>\xc4\xe0");
        assert!(text.unwrap().ends_with("Да") && diagnostics.is_empty());
        assert!(check("<?xml encoding='ISO-8859-1'?>é".as_bytes()).0.unwrap().ends_with(">é"));
        let (text, diagnostics) = check(b"<?xml encoding='UTF-8'?>\n\xe9");
        assert!(
            text.unwrap().ends_with("\né") && diagnostics.starts_with("f:2: the file is not UTF-8"),
            "{diagnostics}"
        );
    }

    #[test]
    fn what_is_not_text_is_refused() {
        for (saved, cause) in
            [(&b"\xff\xfea"[..], "is not valid UTF-16LE"), (b"ab\n\0", "f:2: the file contains a NUL")]
        {
            assert!(matches!(check(saved), (None, diagnostics) if diagnostics.contains(cause)), "{cause}");
        }
    }
}
