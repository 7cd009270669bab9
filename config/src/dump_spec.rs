//! `db_dump_spec.xml`: which tables the statistics export has, and in which files.

use crate::options::OptionReader;
use crate::{ConfigElement, Diagnostics};
use muster_protocol::names::is_plain;

/// The names, without compression suffixes, of the files that an export has regardless of its spec.
const RESERVED_NAMES: [&str; 4] = ["tables.xml", "db_dump.xml", "user_work", "team_work"];
const MAX_OUTPUTS: usize = 100;

#[derive(Clone, Debug, PartialEq)]
pub struct DumpSpec {
    /// The spec's original text, since the export includes a copy.
    pub text: String,
    /// Where the previous export is moved, relative to the project's folder. If `None`, the previous export is removed.
    pub archive_folder: Option<String>,
    /// Whether each byte above 127 is written as its own character reference, which some sites expect and undo.
    pub escape_bytes: bool,
    pub files: Vec<DumpFile>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DumpFile {
    pub table: DumpTable,
    pub name: String,
    pub order: DumpOrder,
    pub compression: Compression,
    /// Whether hosts are written with their owners and hardware, and teams with their members.
    pub detail: bool,
    /// If set, the records are split over files that are numbered from 0.
    pub records_per_file: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DumpTable {
    Users,
    Teams,
    Hosts,
    DeletedUsers,
    DeletedHosts,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DumpOrder {
    Id,
    TotalCredit,
    RecentCredit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    None,
    Gzip,
    Zip,
}

const TABLES: &[(&str, DumpTable)] = &[
    ("user", DumpTable::Users),
    ("team", DumpTable::Teams),
    ("host", DumpTable::Hosts),
    ("user_deleted", DumpTable::DeletedUsers),
    ("host_deleted", DumpTable::DeletedHosts),
];
const ORDERS: &[(&str, DumpOrder)] =
    &[("id", DumpOrder::Id), ("total_credit", DumpOrder::TotalCredit), ("expavg_credit", DumpOrder::RecentCredit)];
const COMPRESSIONS: &[(&str, Compression)] =
    &[("gzip", Compression::Gzip), ("zip", Compression::Zip), ("none", Compression::None)];

impl DumpSpec {
    pub const ROOT: &str = "boinc_db_dump_spec";
    pub const DEFAULT_XML: &str = include_str!("../starter/db_dump_spec.xml");

    pub fn read(text: &str, diagnostics: &mut Diagnostics) -> Option<DumpSpec> {
        let root = &ConfigElement::read_inside(text, DumpSpec::ROOT, diagnostics)?;
        let mut options = OptionReader::new(root, diagnostics);
        if let Some(folder) = options
            .take("final_output_dir")
            .filter(|folder| !folder.text().trim_end_matches('/').ends_with("html/stats"))
        {
            let fix = "the export goes to the folder stats, or to `muster dump --out DIR`";
            options.diagnostics.warning(folder.line, "muster does not act on <final_output_dir>", fix);
        }
        // BOINC runs the export in a folder just below the project's.
        let archive_folder =
            options.text("archive_dir").map(|folder| folder.strip_prefix("../").unwrap_or(&folder).to_owned());
        let mut spec = DumpSpec {
            text: text.into(),
            archive_folder,
            escape_bytes: options.flag("escape_bytes"),
            files: Vec::new(),
        };
        let enumerations = options.all("enumeration");
        options.warn_of_unknown(&["output_dir"]);
        if enumerations.is_empty() {
            diagnostics.error(root.line, "the file has no <enumeration>", "add one for each table to export");
        }
        for enumeration in enumerations {
            spec.read_enumeration(enumeration, diagnostics);
        }
        Some(spec)
    }

    /// Whether an export by this spec may have written a file of this name.
    pub fn may_write(&self, name: &str) -> bool {
        let stem = name.strip_suffix(".gz").or(name.strip_suffix(".zip")).unwrap_or(name);
        RESERVED_NAMES.contains(&stem) || self.files.iter().any(|file| file.has_stem(stem))
    }

    fn read_enumeration(&mut self, enumeration: &ConfigElement, diagnostics: &mut Diagnostics) -> Option<()> {
        let mut options = OptionReader::new(enumeration, diagnostics);
        for needed in ["table", "filename", "output"].into_iter().filter(|name| enumeration.child(name).is_none()) {
            options.diagnostics.error(enumeration.line, format!("this <enumeration> has no <{needed}>"), "add one");
        }
        let table = options.choice("table", TABLES);
        let order = options.choice("sort", ORDERS).unwrap_or(DumpOrder::Id);
        let is_free = |name: &str| is_plain(name) && !name.starts_with('.') && !RESERVED_NAMES.contains(&name);
        let fix = "use letters, digits and . _ -, and a name that the export does not have already";
        let name = options.parsed("filename", fix, |name| is_free(name).then(|| name.to_owned()));
        let outputs = options.all("output");
        options.warn_of_unknown(&[]);
        for output in outputs {
            if self.files.len() == MAX_OUTPUTS {
                let problem = format!("there are more than {MAX_OUTPUTS} <output> elements");
                diagnostics.error(output.line, problem, "remove some");
                return None;
            }
            let mut options = OptionReader::new(output, diagnostics);
            let file = DumpFile {
                table: table?,
                name: name.clone()?,
                order,
                compression: options.choice("compression", COMPRESSIONS).unwrap_or(Compression::None),
                detail: options.flag("detail"),
                records_per_file: options.count("recs_per_file", 0..=u32::MAX).filter(|&count| count > 0),
            };
            options.warn_of_unknown(&[]);
            let clashes = |other: &DumpFile| other.has_stem(&file.stem(0)) || file.has_stem(&other.stem(0));
            if self.files.iter().any(|other| other.compression == file.compression && clashes(other)) {
                let problem = format!("{} would be written twice", file.stem(0));
                diagnostics.error(output.line, problem, "give it another <filename>");
            }
            self.files.push(file);
        }
        Some(())
    }
}

impl DumpFile {
    /// Returns the name of file number `part`, without its compression suffix.
    pub fn stem(&self, part: u64) -> String {
        if self.records_per_file.is_some() { format!("{}_{part}", self.name) } else { self.name.clone() }
    }

    fn has_stem(&self, stem: &str) -> bool {
        stem == self.stem(stem.rsplit('_').next().and_then(|part| part.parse().ok()).unwrap_or(0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(inside: &str) -> (Option<DumpSpec>, String) {
        let mut diagnostics = Diagnostics::new("spec".into());
        let spec = DumpSpec::read(&format!("<boinc_db_dump_spec>\n{inside}</boinc_db_dump_spec>"), &mut diagnostics);
        (spec, diagnostics.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))
    }

    fn users(name: &str, output: &str) -> String {
        format!("<enumeration><table>user</table><filename>{name}</filename><output>{output}</output></enumeration>")
    }

    #[test]
    fn a_table_may_go_to_several_files() {
        let (spec, diagnostics) = read(
            "<output_dir>../html/stats_tmp</output_dir><final_output_dir>../html/stats</final_output_dir>
             <archive_dir>../old</archive_dir>
             <enumeration><table> Host </table><filename>top</filename><sort>expavg_credit</sort>
                 <output><compression>zip</compression><detail/></output><output><recs_per_file>2</recs_per_file></output>
             </enumeration>",
        );
        let spec = spec.unwrap();
        let table = DumpTable::Hosts;
        let name = "top".into();
        let order = DumpOrder::RecentCredit;
        let first =
            DumpFile { table, name, order, compression: Compression::Zip, detail: true, records_per_file: None };
        let second =
            DumpFile { compression: Compression::None, detail: false, records_per_file: Some(2), ..first.clone() };
        assert_eq!(
            (diagnostics.as_str(), spec.archive_folder.as_deref(), &spec.files),
            ("", Some("old"), &vec![first, second])
        );
        assert_eq!(
            ["top.zip", "top_12", "tables.xml", "top_ten"].map(|name| spec.may_write(name)),
            [true, true, true, false]
        );
    }

    #[test]
    fn what_would_write_the_wrong_file_is_refused() {
        let check = |inside: &str| read(inside).1;
        assert!(check(&users("../keys/secret", "")).starts_with("spec:2: <filename> cannot be \"../keys/secret\""));
        assert!(check(&users("tables.xml", "")).contains("<filename> cannot be"));
        assert!(check(&(users("u_1", "") + &users("u", "<recs_per_file>9</recs_per_file>"))).contains("written twice"));
        assert!(check(&users("u", "<compression>bzip2</compression>")).ends_with("write one of gzip, zip, none"));
        assert!(check(&users("u", "<detial/>")).ends_with("did you mean <detail>?"));
        assert_eq!(
            check("<enumeration><table>user</table><output/></enumeration>"),
            "spec:2: this <enumeration> has no <filename>; add one"
        );
        assert!(check("").contains("no <enumeration>"));
    }
}
