//! The output files of instances, and the requests that upload them.

use crate::http::Url;
use crate::xml::child;
use std::fmt::Write;

/// The length of the job's own ending in an output of a given size, and so the smallest such output.
pub const ENDING_BYTES: usize = 32;

/// The bytes with which every output begins. They are hashed once, and sent without being copied.
pub struct CommonStart {
    pub bytes: Vec<u8>,
    md5: md5::Context,
    has_fixed_size: bool,
}

impl CommonStart {
    /// Makes the start of outputs of `output_bytes` each, which does not compress. Without a size, the start is empty.
    pub fn new(output_bytes: Option<usize>) -> CommonStart {
        let noise = (0u64..).flat_map(|number| md5::compute(number.to_le_bytes()).0);
        let bytes: Vec<_> = noise.take(output_bytes.map_or(0, |size| size - ENDING_BYTES)).collect();
        let mut md5 = md5::Context::new();
        md5.consume(&bytes);
        CommonStart { bytes, md5, has_fixed_size: output_bytes.is_some() }
    }
}

pub struct Output {
    pub url: Url,
    pub uploaded: bool,
    /// What follows the common start. It depends only on the job, so replicas match bit for bit.
    pub ending: String,
    name: String,
    max_nbytes: String,
    signature: String,
    size: usize,
    md5: String,
}

impl Output {
    pub fn new(start: &CommonStart, job: &str, name: &str, info: &str) -> Result<Output, String> {
        let url = child(info, "upload_url").or_else(|| child(info, "url")).ok_or("output file without a URL")?;
        let ending = if start.has_fixed_size { hex(md5::compute(job)) } else { format!("output of {job}\n") };
        let mut md5 = start.md5.clone();
        md5.consume(&ending);
        Ok(Output {
            url: Url::parse(url)?,
            uploaded: false,
            name: name.into(),
            max_nbytes: child(info, "max_nbytes").unwrap_or("0").into(),
            signature: child(info, "xml_signature").map_or(String::new(), |text| format!("{text}\n")),
            size: start.bytes.len() + ending.len(),
            md5: hex(md5.compute()),
            ending,
        })
    }

    /// Writes the part of an upload that comes before the file's bytes.
    pub fn write_upload_head(&self, out: &mut String) {
        let Output { name, max_nbytes, signature, size, md5, .. } = self;
        out.clear();
        let _ = write!(
            out,
            "<data_server_request>\n    <core_client_major_version>8</core_client_major_version>\n    \
             <core_client_minor_version>0</core_client_minor_version>\n    \
             <core_client_release>2</core_client_release>\n<file_upload>\n<file_info>\n<name>{name}</name>\n\
             <xml_signature>\n{signature}</xml_signature>\n<max_nbytes>{max_nbytes}</max_nbytes>\n</file_info>\n\
             <nbytes>{size}</nbytes>\n<md5_cksum>{md5}</md5_cksum>\n<offset>0</offset>\n<data>\n"
        );
    }

    pub fn format_report(&self, out: &mut String) -> std::fmt::Result {
        let Output { name, max_nbytes, size, md5, .. } = self;
        writeln!(
            out,
            "<file_info>\n    <name>{name}</name>\n    <nbytes>{size}.000000</nbytes>\n    \
             <max_nbytes>{max_nbytes}</max_nbytes>\n    <md5_cksum>{md5}</md5_cksum>\n</file_info>"
        )
    }
}

fn hex(digest: md5::Digest) -> String {
    format!("{:032x}", u128::from_be_bytes(digest.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_output_has_its_size_and_a_true_digest_and_depends_only_on_its_job() {
        let start = CommonStart::new(Some(1000));
        let output = |job, name| Output::new(&start, job, name, "<url>http://127.0.0.1/</url>").unwrap();
        let first = output("a", "a_0");
        let content = [&start.bytes, first.ending.as_bytes()].concat();
        assert_eq!((content.len(), first.size), (1000, 1000));
        assert_eq!(first.md5, format!("{:x}", md5::compute(content)));
        assert_eq!(first.md5, output("a", "a_1").md5);
        assert_ne!(first.md5, output("b", "b_0").md5);
    }
}
