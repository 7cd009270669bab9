//! Reads a text file as editors and spreadsheets save it.

use anyhow::{Context, Result, anyhow};
use std::path::Path;

/// UTF-8 or UTF-16, with its line ends made `\n`. The many one-byte encodings cannot be told apart, and are refused.
pub(super) fn read(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    decode(&bytes).map_err(|why| anyhow!("{}: {why}", path.display()))
}

pub(super) fn decode(bytes: &[u8]) -> Result<String, String> {
    let wide = |unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = bytes.as_chunks();
        let text =
            String::from_utf16(&pairs.iter().copied().map(unit).collect::<Vec<_>>()).ok().filter(|_| odd.is_empty());
        text.ok_or_else(|| "its UTF-16 is broken; save it again, as UTF-8".to_owned())
    };
    let text = match bytes {
        [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            return Err("this is a workbook, not text; save the sheet as CSV UTF-8".into());
        }
        [0xff, 0xfe, ..] | [_, 0, ..] => wide(u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, _, ..] => wide(u16::from_be_bytes)?,
        _ => std::str::from_utf8(bytes).map(String::from).map_err(|why| {
            let line = 1 + bytes[..why.valid_up_to()].iter().filter(|&&byte| byte == b'\n').count();
            format!("line {line} has a character in an encoding that cannot be told; save the file as UTF-8")
        })?,
    };
    // The second is DOS's mark for the end of a file.
    let text = text.trim_start_matches('\u{feff}').trim_end_matches('\u{1a}').replace("\r\n", "\n").replace('\r', "\n");
    if text.contains('\0') { Err("it holds a NUL, so it is not text; save it as UTF-8".into()) } else { Ok(text) }
}

/// From 1.
pub(super) fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}
