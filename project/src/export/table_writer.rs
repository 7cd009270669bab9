//! Writes one table to a file, or to numbered files, compressing as it goes.

use flate2::write::GzEncoder;
use muster_config::{Compression, DumpFile};
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

pub(super) struct TableWriter<'a> {
    /// The folder to write into. With `None`, records are only counted.
    folder: Option<&'a Path>,
    spec: &'a DumpFile,
    declaration: &'a str,
    root: &'a str,
    records: u64,
    open: Option<BufWriter<Compressor>>,
}

enum Compressor {
    Plain(File),
    Gzip(Box<GzEncoder<File>>),
    Zip(Box<ZipWriter<File>>),
}

impl<'a> TableWriter<'a> {
    pub(super) fn new(
        folder: Option<&'a Path>,
        spec: &'a DumpFile,
        declaration: &'a str,
        root: &'a str,
    ) -> TableWriter<'a> {
        TableWriter { folder, spec, declaration, root, records: 0, open: None }
    }

    /// Writes `text`, which starts a new record if `starts_record` is set, and otherwise continues the last one.
    pub(super) fn write(&mut self, text: &str, starts_record: bool) -> io::Result<()> {
        let is_new = starts_record && !text.is_empty();
        let is_full = |per_file: u32| self.records > 0 && self.records.is_multiple_of(per_file.into());
        if is_new && self.spec.records_per_file.is_some_and(is_full) {
            self.close()?;
        }
        self.put(text)?;
        self.records += u64::from(is_new);
        Ok(())
    }

    /// Closes the file and returns the number of records.
    pub(super) fn finish(mut self) -> io::Result<u64> {
        self.close().map(|()| self.records)
    }

    fn put(&mut self, text: &str) -> io::Result<()> {
        let Some(folder) = self.folder else { return Ok(()) };
        if self.open.is_none() {
            let part = self.spec.records_per_file.map_or(0, |per_file| self.records / u64::from(per_file));
            let compressor = Compressor::create(folder, &self.spec.stem(part), self.spec.compression)?;
            let file = self.open.insert(BufWriter::with_capacity(64 << 10, compressor));
            writeln!(file, "{}<{}>", self.declaration, self.root)?;
        }
        self.open.as_mut().map_or(Ok(()), |file| file.write_all(text.as_bytes()))
    }

    fn close(&mut self) -> io::Result<()> {
        self.put(&format!("</{}>\n", self.root))?;
        let file = match self.open.take().map(BufWriter::into_inner).transpose()? {
            None => return Ok(()),
            Some(Compressor::Plain(file)) => file,
            Some(Compressor::Gzip(encoder)) => encoder.finish()?,
            Some(Compressor::Zip(archive)) => archive.finish()?,
        };
        file.sync_all()
    }
}

impl Compressor {
    fn create(folder: &Path, stem: &str, compression: Compression) -> io::Result<Compressor> {
        let create = |suffix| File::create_new(folder.join(format!("{stem}{suffix}")));
        Ok(match compression {
            Compression::None => Compressor::Plain(create("")?),
            Compression::Gzip => {
                Compressor::Gzip(GzEncoder::new(create(".gz")?, flate2::Compression::default()).into())
            }
            Compression::Zip => {
                let mut archive = ZipWriter::new(create(".zip")?);
                archive.start_file(stem, SimpleFileOptions::default().large_file(true))?;
                Compressor::Zip(archive.into())
            }
        })
    }

    fn inner(&mut self) -> &mut dyn Write {
        match self {
            Compressor::Plain(file) => file,
            Compressor::Gzip(encoder) => encoder,
            Compressor::Zip(archive) => archive,
        }
    }
}

impl Write for Compressor {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.inner().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner().flush()
    }
}
