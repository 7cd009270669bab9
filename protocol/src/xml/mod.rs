//! Reading what BOINC calls XML, and writing what its parser can read.

mod document;
mod record;
mod tags;
mod text;
mod writer;

pub use document::{Document, ReadError, XmlElement};
pub use record::RecordWriter;
pub(crate) use text::decode_byte_references;
pub use text::{decode_bytes, shorten};
pub use writer::XmlWriter;
pub(crate) use writer::{MAX_MESSAGE_BYTES, shorten_escaped};
