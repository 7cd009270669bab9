//! Compares two outputs as an app's built-in validator does. A folder or a pattern is compared file by file. The
//! functions here block.

use crate::error::Result;
use crate::files::archive::read_output_files;
use muster_validator::{Difference, Likeness, NumericComparison, ProcessingConfig, RoundingComparison, Validator};
use muster_wrapper::listing::{Listing, join};
use muster_wrapper::output_names::archive_root;
use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

const GZIP_MAGIC: [u8; 3] = [0x1f, 0x8b, 0x08];
const GZIP_HEADER_BYTES: u64 = 10;
/// The files of a larger archive wait in a temporary file for those that they are compared with.
const MAX_SPOOL_MEMORY_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Comparison {
    Exact,
    AfterGzipHeader,
    Rounding,
    Numeric(NumericComparison),
}

pub(crate) struct PackedComparison {
    /// That of the least alike pair of files.
    pub(crate) likeness: Likeness,
    /// Where the outputs first disagree, in words that follow "the first difference is".
    pub(crate) difference: Option<String>,
}

impl Comparison {
    pub(crate) fn new(processing: &ProcessingConfig, allows_rounding: bool) -> Comparison {
        match processing.validator {
            Validator::Numeric => Comparison::Numeric(processing.numeric_comparison()),
            _ if processing.gzip => Comparison::AfterGzipHeader,
            _ if allows_rounding => Comparison::Rounding,
            _ => Comparison::Exact,
        }
    }

    pub(crate) fn of_files(self, one: &mut dyn BufRead, other: &mut dyn BufRead) -> io::Result<RoundingComparison> {
        let difference = match self {
            Comparison::Rounding => return RoundingComparison::of(one, other),
            Comparison::Numeric(numeric) => numeric.first_difference(one, other)?,
            Comparison::Exact => Difference::first(one, other)?,
            Comparison::AfterGzipHeader => {
                starts_as_gzip(one)?;
                starts_as_gzip(other)?;
                // A place in compressed data would tell the reader nothing.
                let likeness = Difference::first(one, other)?.is_none().into();
                return Ok(RoundingComparison { likeness, difference: None });
            }
        };
        Ok(RoundingComparison { likeness: difference.is_none().into(), difference })
    }

    /// Compares two archives of the output `name`, whose entries may come in any order. Fails if the files of either take
    /// more than `max_size`, which is also the most that is written to `spool_folder`.
    pub(crate) fn of_archives(
        self,
        name: &str,
        [one, other]: [&mut dyn Read; 2],
        max_size: u64,
        spool_folder: &Path,
    ) -> Result<PackedComparison> {
        std::fs::create_dir_all(spool_folder)?;
        let mut spool = tempfile::spooled_tempfile_in(MAX_SPOOL_MEMORY_BYTES, spool_folder);
        let mut places = HashMap::new();
        let mut end = 0;
        let first = read_output_files(one, max_size, |path, size, content| {
            places.insert(path.to_owned(), (end, size));
            end += io::copy(content, &mut spool)?;
            Ok(())
        })?;
        let shown = |path: &str| join(archive_root(name), path);
        let mut found = PackedComparison { likeness: Likeness::Same, difference: None };
        let second = read_output_files(other, max_size, |path, _, content| {
            let Some(&(start, size)) = places.get(path).filter(|_| found.likeness != Likeness::Different) else {
                return Ok(());
            };
            spool.seek(SeekFrom::Start(start))?;
            let pair = self.of_files(&mut BufReader::new((&mut spool).take(size)), &mut BufReader::new(content))?;
            if found.likeness.agrees() && !pair.likeness.agrees() {
                let place = pair.difference.map_or(String::new(), |difference| format!(" at {difference}"));
                found.difference = Some(format!("in {}{place}", shown(path)));
            }
            found.likeness = found.likeness.max(pair.likeness);
            Ok(())
        })?;
        if let Some(path) = first_unpaired(&first, &second).or_else(|| first_unpaired(&second, &first)) {
            found.likeness = Likeness::Different;
            found.difference = Some(format!("in {name}, where only one of them wrote {}", shown(path)));
        }
        Ok(found)
    }
}

/// Returns the first file or folder of `one` that `other` lacks, or has as the other kind.
fn first_unpaired<'a>(one: &'a Listing, other: &Listing) -> Option<&'a str> {
    let kind = std::mem::discriminant;
    one.iter().find(|&(path, entry)| other.get(path).map(kind) != Some(kind(entry))).map(|(path, _)| path)
}

/// Reads as many bytes as a gzip header has, and returns whether they are one.
pub(super) fn starts_as_gzip(file: &mut (impl Read + ?Sized)) -> io::Result<bool> {
    let mut header = Vec::new();
    file.take(GZIP_HEADER_BYTES).read_to_end(&mut header)?;
    Ok(header.len() as u64 == GZIP_HEADER_BYTES && header.starts_with(&GZIP_MAGIC))
}

#[cfg(test)]
mod tests {
    use super::*;
    use flate2::write::GzEncoder;
    use muster_validator::Tolerance;

    /// Packs `path=content` pairs in the order given.
    fn pack(files: &str) -> Vec<u8> {
        let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), flate2::Compression::fast()));
        for (path, content) in files.split(' ').filter_map(|file| file.split_once('=')) {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            header.set_mode(0o644);
            tar.append_data(&mut header, path, content.as_bytes()).unwrap();
        }
        tar.into_inner().unwrap().finish().unwrap()
    }

    #[track_caller]
    fn check(comparison: Comparison, one: &str, other: &str, likeness: Likeness, difference: &str) {
        let archives = [pack(one), pack(other)];
        let found = comparison
            .of_archives("out/", [&mut &archives[0][..], &mut &archives[1][..]], u64::MAX, &std::env::temp_dir())
            .unwrap();
        assert_eq!((found.likeness, found.difference.unwrap_or_default().as_str()), (likeness, difference));
    }

    #[test]
    fn files_are_paired_by_their_paths() {
        use Likeness::{Different, Same};
        let large = "x".repeat(2 * MAX_SPOOL_MEMORY_BYTES);
        check(Comparison::Exact, &format!("a=1 b={large} d/c=3"), &format!("d/c=3 a=1 b={large}"), Same, "");
        check(Comparison::Exact, "a=1 d/b=2", "a=1 d/b=3", Different, r#"in out/d/b at line 1: "2" against "3""#);
        check(Comparison::Exact, "a=1 b=", "a=1", Different, "in out/, where only one of them wrote out/b");
        check(Comparison::Exact, "a=1", "a=1 b=", Different, "in out/, where only one of them wrote out/b");
        check(Comparison::Exact, "a=", "a/b=", Different, "in out/, where only one of them wrote out/a");
    }

    #[test]
    fn each_validator_judges_each_pair() {
        use Likeness::{Close, Different, Rounded, Same};
        let numeric = Comparison::Numeric(NumericComparison { tolerance: Tolerance::DEFAULT, exact_integers: true });
        check(numeric, "a=1.0 b=2.0", "a=1.0000001 b=2.0", Same, "");
        check(numeric, "a=1.0 b=2.0", "a=1.0000001 b=2.1", Different, r#"in out/b at line 1: "2.0" against "2.1""#);
        check(Comparison::Rounding, "a=1e-05\r\n b=x", "a=1e-005\n b=x", Rounded, "");
        let place = r#"in out/a at line 1: "1.0000000001" against "1.0000000005""#;
        check(Comparison::Rounding, "a=1.0000000001 b=x\n", "a=1.0000000005 b=x\r\n", Close, place);
        check(Comparison::AfterGzipHeader, "a=0123456789x", "a=9876543210x", Same, "");
        check(Comparison::AfterGzipHeader, "a=0123456789x", "a=0123456789y", Different, "in out/a");
    }
}
