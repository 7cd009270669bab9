//! A list of many short texts, such as a table's cells. Each takes little more than one byte beside its own, where a
//! `String` takes 32.

use serde::de::{self, DeserializeSeed};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::fmt;

/// Follows each text. No UTF-8 has this byte.
const TERMINATOR: u8 = 0xff;
const TEXTS_PER_BLOCK: usize = 16;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct TextList {
    joined: Vec<u8>,
    /// The offset in `joined` at which each block of texts starts.
    block_starts: Vec<u32>,
    len: usize,
}

impl TextList {
    /// Makes room for texts that take `bytes` with a separator after each.
    pub(super) fn with_capacity(bytes: usize) -> TextList {
        TextList { joined: Vec::with_capacity(bytes), ..TextList::default() }
    }

    pub(super) fn push(&mut self, text: &str) {
        if self.len.is_multiple_of(TEXTS_PER_BLOCK) {
            let start = self.joined.len().try_into().expect("files and requests are limited to far less than 4 GB");
            self.block_starts.push(start);
        }
        self.joined.extend_from_slice(text.as_bytes());
        self.joined.push(TERMINATOR);
        self.len += 1;
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn get(&self, index: usize) -> &str {
        self.iter_from(index).next().expect("the index is within the list")
    }

    /// Returns the texts from position `first` on.
    pub(super) fn iter_from(&self, first: usize) -> impl Iterator<Item = &str> {
        let start = self.block_starts.get(first / TEXTS_PER_BLOCK).map_or(self.joined.len(), |&start| start as usize);
        let texts = self.joined[start..].split(|&byte| byte == TERMINATOR).skip(first % TEXTS_PER_BLOCK);
        texts.take(self.len.saturating_sub(first)).map(|text| str::from_utf8(text).expect("only texts are added"))
    }
}

impl<T: AsRef<str>> FromIterator<T> for TextList {
    fn from_iter<I: IntoIterator<Item = T>>(texts: I) -> TextList {
        let mut list = TextList::default();
        texts.into_iter().for_each(|text| list.push(text.as_ref()));
        list
    }
}

impl Serialize for TextList {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter_from(0))
    }
}

impl<'de> Deserialize<'de> for TextList {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<TextList, D::Error> {
        let mut list = TextList::default();
        AppendTo(&mut list).deserialize(deserializer)?;
        Ok(list)
    }
}

/// Deserializes a list of strings onto the end of a [`TextList`].
pub(super) struct AppendTo<'a>(pub(super) &'a mut TextList);

impl<'de> DeserializeSeed<'de> for AppendTo<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'de> de::Visitor<'de> for AppendTo<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of strings")
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut texts: A) -> Result<(), A::Error> {
        while let Some(text) = texts.next_element::<String>()? {
            self.0.push(&text);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_text_is_found_from_any_position() {
        for count in [0, 1, TEXTS_PER_BLOCK, 2 * TEXTS_PER_BLOCK + 1] {
            let texts = Vec::from_iter((0..count).map(|index| "ÿ\0".repeat(index % 5)));
            let list = TextList::from_iter(&texts);
            for first in 0..=count {
                assert_eq!(Vec::from_iter(list.iter_from(first)), texts[first..]);
            }
        }
    }
}
