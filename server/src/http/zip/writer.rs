//! Writes the zip format without seeking. The `zip` crate keeps a record of every file in memory until the end, and a
//! batch may have millions of files, so this keeps the central directory in a file instead.

use flate2::write::DeflateEncoder;
use flate2::{Compression, CrcReader};
use muster_project::utc;
use muster_protocol::Time;
use std::io::{self, BufWriter, Read, Seek, Write};

/// Files above this size use ZIP64. It is below 4 GiB because deflating may make a file larger.
const ZIP64_THRESHOLD_BYTES: u64 = 3 << 30;
/// The versions of the format that deflating and ZIP64 need.
const DEFLATE_VERSION: u16 = 20;
const ZIP64_VERSION: u16 = 45;
const MADE_ON_UNIX: u16 = 3 << 8 | ZIP64_VERSION;
/// The sizes and the checksum follow the content, and names are in UTF-8.
const FLAGS: u16 = 1 << 3 | 1 << 11;
const DEFLATED: u16 = 8;
const ZIP64_FIELD: u16 = 1;
const PLAIN_FILE_MODE: u32 = 0o100_644;
const FOLDER_MODE: u32 = 0o040_755;

/// Joins the little-endian bytes of numbers.
macro_rules! record {
    ($($number:expr),* $(,)?) => { [$(&$number.to_le_bytes()[..]),*].concat() };
}

pub(in crate::http) struct ZipWriter<W: Write, D: Write> {
    output: W,
    written_bytes: u64,
    directory: BufWriter<D>,
    files: u64,
    deflater: DeflateEncoder<Vec<u8>>,
    buffer: Vec<u8>,
    /// The date and time that every file gets, in the form of MS-DOS.
    modified: u32,
}

impl<W: Write, D: Read + Write + Seek> ZipWriter<W, D> {
    /// `directory` is an empty file for the writer's own use.
    pub(super) fn new(output: W, directory: D, now: Time) -> ZipWriter<W, D> {
        let [year, month, day, hour, minute] =
            ["%Y", "%m", "%d", "%H", "%M"].map(|part| utc(now, part).parse::<u32>().unwrap_or(0));
        ZipWriter {
            output,
            written_bytes: 0,
            directory: BufWriter::new(directory),
            files: 0,
            deflater: DeflateEncoder::new(Vec::new(), Compression::fast()),
            buffer: vec![0; 64 << 10],
            modified: year.saturating_sub(1980) << 25 | month << 21 | day << 16 | hour << 11 | minute << 5,
        }
    }

    /// Adds a file, or a folder if `name` ends with a slash. It is an error if `content` does not have `size` bytes.
    pub(in crate::http) fn add(&mut self, name: &str, size: u64, content: impl Read) -> io::Result<()> {
        let name_length = u16::try_from(name.len()).map_err(io::Error::other)?;
        let offset = self.written_bytes;
        let is_large = size > ZIP64_THRESHOLD_BYTES;
        let version = if is_large { ZIP64_VERSION } else { DEFLATE_VERSION };
        let unknown = if is_large { u32::MAX } else { 0 };
        let extra = if is_large { record![ZIP64_FIELD, 16u16, 0u64, 0u64] } else { Vec::new() };
        self.put(&record![0x0403_4b50u32, version, FLAGS, DEFLATED, self.modified, 0u32, unknown, unknown])?;
        self.put(&[&record![name_length, extra.len() as u16], name.as_bytes(), &extra].concat())?;

        let start = self.written_bytes;
        let crc = self.deflate(content, size)?;
        let deflated = self.written_bytes - start;
        let sizes = if is_large { record![deflated, size] } else { record![deflated as u32, size as u32] };
        self.put(&[record![0x0807_4b50u32, crc], sizes].concat())?;

        // A number whose field holds the largest value is found in the ZIP64 field instead.
        let is_far = offset >= u32::MAX.into();
        let wide = [(size, is_large), (deflated, is_large), (offset, is_far)];
        let [size, deflated, offset] = wide.map(|(number, is_wide)| if is_wide { u32::MAX } else { number as u32 });
        let wide = Vec::from_iter(wide.iter().filter(|(_, is_wide)| *is_wide).flat_map(|(n, _)| n.to_le_bytes()));
        let extra = if wide.is_empty() { wide } else { [record![ZIP64_FIELD, wide.len() as u16], wide].concat() };
        let version = if is_far { ZIP64_VERSION } else { version };
        let mode = if name.ends_with('/') { FOLDER_MODE } else { PLAIN_FILE_MODE };
        let head = record![0x0201_4b50u32, MADE_ON_UNIX, version, FLAGS, DEFLATED, self.modified, crc, deflated, size];
        let tail = record![name_length, extra.len() as u16, 0u16, 0u16, 0u16, mode << 16, offset];
        self.files += 1;
        self.directory.write_all(&[&head, &tail, name.as_bytes(), &extra].concat())
    }

    /// Writes the deflated content, and returns its checksum.
    fn deflate(&mut self, content: impl Read, size: u64) -> io::Result<u32> {
        let mut content = CrcReader::new(content);
        let mut read_bytes = 0;
        while let count @ 1.. = content.read(&mut self.buffer)? {
            read_bytes += count as u64;
            self.deflater.write_all(&self.buffer[..count])?;
            let piece = std::mem::take(self.deflater.get_mut());
            self.put(&piece)?;
        }
        if read_bytes != size {
            return Err(io::Error::other(format!("a file has {read_bytes} bytes, not {size}")));
        }
        let rest = self.deflater.reset(Vec::new())?;
        self.put(&rest).map(|()| content.crc().sum())
    }

    fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.written_bytes += bytes.len() as u64;
        self.output.write_all(bytes)
    }

    /// Writes the central directory and the records that end the archive.
    pub(super) fn finish(mut self) -> io::Result<()> {
        let mut directory = self.directory.into_inner()?;
        directory.rewind()?;
        let start = self.written_bytes;
        let size = io::copy(&mut directory, &mut self.output)?;
        let files = u16::try_from(self.files).unwrap_or(u16::MAX);
        let [short_size, short_start] = [size, start].map(|number| u32::try_from(number).unwrap_or(u32::MAX));
        if files == u16::MAX || short_size == u32::MAX || short_start == u32::MAX {
            let head = record![0x0606_4b50u32, 44u64, MADE_ON_UNIX, ZIP64_VERSION, 0u32, 0u32];
            let locator = record![0x0706_4b50u32, 0u32, start + size, 1u32];
            self.output.write_all(&[head, record![self.files, self.files, size, start], locator].concat())?;
        }
        self.output.write_all(&record![0x0605_4b50u32, 0u16, 0u16, files, files, short_size, short_start, 0u16])?;
        self.output.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::{Cursor, SeekFrom};
    use zip::ZipArchive;

    fn read(archive: &mut ZipArchive<impl Read + Seek>, name: &str) -> String {
        io::read_to_string(archive.by_name(name).unwrap()).unwrap()
    }

    #[test]
    fn an_archive_holds_more_files_than_sixteen_bits_count() {
        let mut bytes = Vec::new();
        let mut zip = ZipWriter::new(&mut bytes, Cursor::new(Vec::new()), Time(0));
        for name in (0..66_000).map(|number| format!("{number}/é")) {
            zip.add(&name, name.len() as u64, name.as_bytes()).unwrap();
        }
        zip.finish().unwrap();
        let mut archive = ZipArchive::new(Cursor::new(bytes)).unwrap();
        assert_eq!(archive.len(), 66_000);
        assert_eq!(read(&mut archive, "65999/é"), "65999/é");
    }

    #[test]
    fn a_file_may_begin_past_four_gibibytes() {
        // The file is sparse, so the gap before the archive takes no space.
        let mut file = tempfile::tempfile().unwrap();
        let gap = file.seek(SeekFrom::Start(5 << 30)).unwrap();
        let mut zip = ZipWriter::new(&file, Cursor::new(Vec::new()), Time(0));
        zip.written_bytes = gap;
        zip.add("far", 4, &b"away"[..]).unwrap();
        zip.finish().unwrap();
        assert_eq!(read(&mut ZipArchive::new(file).unwrap(), "far"), "away");
    }
}
