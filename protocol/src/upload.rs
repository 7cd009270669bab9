//! The upload protocol: a few lines of XML, then raw bytes with no closing tags.

use crate::names::is_portable;
use crate::xml::{Document, MAX_MESSAGE_BYTES, XmlWriter, shorten, shorten_escaped};
use memchr::memmem;

/// Real headers are under 1 KB.
pub const MAX_HEADER_BYTES: usize = 16 << 10;

#[derive(Debug, PartialEq, Eq)]
pub enum UploadCommand {
    /// How many bytes of this file does the server hold?
    Size {
        name: String,
    },
    Upload(Upload),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Upload {
    pub name: String,
    pub certificate: String,
    /// The size of the whole file. `md5` also covers the whole file.
    pub size: u64,
    pub md5: String,
    pub offset: u64,
}

/// Returns the command and the length of its header, or `None` until `bytes` holds all of the header.
pub fn read_command(bytes: &[u8]) -> Option<(UploadCommand, usize)> {
    let bytes = &bytes[..bytes.len().min(MAX_HEADER_BYTES)];
    let data = memmem::find(bytes, b"<data>");
    let length = match data {
        Some(at) => at + memchr::memchr(b'\n', &bytes[at..])? + 1,
        None => memmem::find(bytes, b"</get_file_size>")?,
    };
    let document = Document::read_fragment(&bytes[..length]).ok()?;
    let request = document.root().child("data_server_request")?;
    if data.is_none() {
        return Some((UploadCommand::Size { name: request.string("get_file_size") }, length));
    }
    let upload = request.child("file_upload")?;
    let file = upload.child("file_info")?;
    let upload = Upload {
        name: file.string("name"),
        certificate: file.string("xml_signature"),
        size: upload.size("nbytes"),
        md5: upload.label("md5_cksum").to_ascii_lowercase(),
        offset: upload.size("offset"),
    };
    Some((UploadCommand::Upload(upload), length))
}

#[derive(Debug, PartialEq, Eq)]
pub enum UploadReply {
    Stored,
    FileSize(u64),
    /// The client keeps the file and tries again.
    TryLater(String),
    /// The client gives the file up.
    Refused(String),
}

impl UploadReply {
    pub fn render(&self) -> String {
        let message = |reason| shorten_escaped(reason, MAX_MESSAGE_BYTES);
        XmlWriter::document("data_server_reply", |xml| {
            match self {
                UploadReply::Stored => xml.leaf("status", 0),
                UploadReply::FileSize(size) => xml.leaf("status", 0).leaf("file_size", size),
                UploadReply::TryLater(reason) => xml.leaf("status", 1).leaf("message", message(reason.as_str())),
                UploadReply::Refused(reason) => xml.leaf("status", -1).leaf("message", message(reason.as_str())),
            };
        })
    }
}

pub fn check_name(name: &str) -> Result<(), UploadReply> {
    let refusal = || format!("{:?} is not a plain file name; an upload cannot name a path", shorten(name, 255));
    if is_portable(name) { Ok(()) } else { Err(UploadReply::Refused(refusal())) }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEADER: &str = "<data_server_request>\n<file_upload>\n<file_info>\n<name>j_0_r1_0</name>\n\
        <xml_signature>\nabc\n.</xml_signature>\n<max_nbytes>100</max_nbytes>\n</file_info>\n\
        <nbytes>9</nbytes>\n<md5_cksum>AB</md5_cksum>\n<offset>2</offset>\n<data>\n";

    #[test]
    fn the_data_starts_after_the_line_that_announces_it() {
        let body = format!("{HEADER}\n<data>");
        let upload =
            Upload { name: "j_0_r1_0".into(), certificate: "abc\n.".into(), size: 9, md5: "ab".into(), offset: 2 };
        assert_eq!(read_command(body.as_bytes()), Some((UploadCommand::Upload(upload), HEADER.len())));
    }

    #[test]
    fn part_of_a_header_is_no_command() {
        for length in 0..HEADER.len() {
            assert_eq!(read_command(&HEADER.as_bytes()[..length]), None);
        }
    }

    #[test]
    fn a_refusal_fits_the_client_once_it_is_escaped() {
        let reply = check_name(&"&".repeat(255)).unwrap_err().render();
        let message = reply.lines().find(|line| line.starts_with("<message>")).unwrap();
        assert!(message.len() < 1023 && message.ends_with("&amp;</message>"), "{message}");
    }

    #[test]
    fn a_size_query_names_its_file() {
        let query = b"<data_server_request>\n<get_file_size>f</get_file_size>\n</data_server_request>\n";
        assert_eq!(read_command(query).unwrap().0, UploadCommand::Size { name: "f".into() });
    }
}
