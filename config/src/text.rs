//! Decodes the bytes of a file, as an editor or a spreadsheet saved it, into text. No encoding is ever guessed.

use crate::Diagnostics;
use encoding_rs::{Encoding, UTF_8};
use quick_xml::Reader;
use quick_xml::encoding::DecodingReader;
use quick_xml::events::Event;
use std::borrow::Cow;

const RESAVE_FIX: &str = "save it as UTF-8";
const CONVERT_FIX: &str =
    "save it as UTF-8: if it is in Latin-1, replace it with the output of `iconv -f cp1252 -t utf-8 FILE`";
/// The first bytes of the files of current and older office programs.
const WORKBOOK_SIGNATURES: [&[u8]; 2] = [b"PK\x03\x04", b"\xd0\xcf\x11\xe0"];

/// Decodes UTF-8, or UTF-16 with a byte order mark, and normalises the line endings to `\n`.
pub fn decode(bytes: &[u8], diagnostics: &mut Diagnostics) -> Option<String> {
    let (text, encoding, is_malformed) = UTF_8.decode(bytes);
    let mut text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    // The test spares a large table another copy.
    if text.contains('\r') {
        text = text.replace('\r', "\n");
    }
    let line_of = |character| text.find(character).map(|offset| line_at(&text, offset));
    if WORKBOOK_SIGNATURES.iter().any(|signature| bytes.starts_with(signature)) {
        diagnostics.error(0, "this is a workbook, a document or an archive", "save it as plain text, or as CSV UTF-8");
    } else if let Some(line) = line_of('\0') {
        diagnostics.error(line, "the file contains a NUL byte, so it is not plain text", RESAVE_FIX);
    } else if is_malformed {
        let line = line_of(char::REPLACEMENT_CHARACTER).unwrap_or_default();
        let fix = if encoding == UTF_8 { CONVERT_FIX } else { RESAVE_FIX };
        diagnostics.error(line, format!("the file is not valid {}", encoding.name()), fix);
    } else {
        return Some(text);
    }
    None
}

/// Like [`decode`], but also accepts the encoding that the file's `<?xml ... ?>` declaration names.
pub fn decode_xml(bytes: &[u8], diagnostics: &mut Diagnostics) -> Option<String> {
    // The declaration comes second, because editors convert a file to UTF-8 without updating it.
    decode(bytes, &mut Diagnostics::new(String::new()))
        .or_else(|| decode(from_declared_encoding(bytes).as_ref().map_or(bytes, String::as_bytes), diagnostics))
}

/// Decodes a sample of a file, which may end in the middle of a character.
pub fn decode_lossy(bytes: &[u8]) -> Cow<'_, str> {
    UTF_8.decode(bytes).0
}

fn from_declared_encoding(bytes: &[u8]) -> Option<String> {
    let mut decoder = DecodingReader::new(bytes);
    if let Ok(Event::Decl(declaration)) = Reader::from_reader(bytes.trim_ascii_start()).read_event()
        && Encoding::for_bom(bytes).is_none()
    {
        decoder.set_encoding(declaration.encoder().filter(|encoding| encoding.is_ascii_compatible())?);
    }
    std::io::read_to_string(decoder).ok()
}

/// Returns the number of the line that contains `offset`, counted from 1.
pub fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(bytes: &[u8]) -> Result<String, String> {
        let mut diagnostics = Diagnostics::new("f".into());
        decode_xml(bytes, &mut diagnostics).ok_or(diagnostics.to_string())
    }

    fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
        text.encode_utf16().flat_map(unit).collect()
    }

    #[test]
    fn every_way_of_saving_gives_the_same_text() {
        for saved in [
            "\u{feff}<é>\r\n".into(),
            "<é>\r".into(),
            utf16("\u{feff}<é>\r\n", u16::to_le_bytes),
            utf16("\u{feff}<é>\n", u16::to_be_bytes),
        ] {
            assert_eq!(check(&saved).as_deref(), Ok("<é>\n"));
        }
    }

    #[test]
    fn a_declaration_counts_unless_the_file_is_valid_utf8() {
        for saved in [
            b"<?xml version='1.0' encoding='windows-1251'?>\xc4\xe0".into(),
            b"\r\n<?xml version='1.0' encoding='KOI8-R'?>\r\n\xe4\xc1".into(),
            b"<?xml version='1.0' encoding='Shift_JIS'?>\x84\x44\x84\x70".into(),
            utf16("<?xml version='1.0' encoding='UTF-16BE'?>Да", u16::to_be_bytes),
            utf16("<?xml version='1.0' encoding='UTF-16LE'?>Да", u16::to_le_bytes),
            "<?xml version='1.0' encoding='ISO-8859-1'?>Да".into(),
        ] {
            assert!(check(&saved).unwrap().ends_with("Да"), "{saved:?}");
        }
    }

    #[test]
    fn what_does_not_decode_is_an_error() {
        for (saved, message) in [
            (&b"<a>\r\xe9</a>"[..], "f:2: the file is not valid UTF-8; save it as UTF-8: if it is in Latin-1"),
            (b"<?xml encoding='UTF-8'?>\n\xe9", "f:2: the file is not valid UTF-8"),
            (b"<?xml encoding='UTF-16'?>\n\xe9\xe9", "f:2: the file is not valid UTF-8"),
            (b"<?xml encoding='unknown'?>\n\xe9", "f:2: the file is not valid UTF-8"),
            (b"\xef\xbb\xbf<?xml encoding='latin1'?>\n\xe9", "f:2: the file is not valid UTF-8"),
            (b"\xff\xfea", "f:1: the file is not valid UTF-16LE; save it as UTF-8"),
            (b"<\0a\0>\0", "f:1: the file contains a NUL byte, so it is not plain text; save it as UTF-8"),
            (b"PK\x03\x04\0", "f: this is a workbook"),
            (b"\xd0\xcf\x11\xe0\0", "f: this is a workbook"),
        ] {
            let error = check(saved).unwrap_err();
            assert!(error.starts_with(message), "{error}");
        }
    }
}
