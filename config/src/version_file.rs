//! `version.xml`: what the files of an app version are for, and how a client is to run it.

use crate::options::{OptionReader, WEB_ADDRESS_FIX, web_address};
use crate::{ConfigElement, Diagnostics};
use muster_protocol::boinc_properties::VersionFlags;
use muster_protocol::names::check_open_name;
use std::collections::HashMap;

const PATH_FIX: &str = "write a relative path with / between its parts, without \"..\" or any of < > & % : * ? \" | \\";

#[derive(Debug, Default, PartialEq)]
pub struct VersionFile {
    pub files: Vec<ListedFile>,
    /// How a client is to run the version.
    pub conduct: VersionFlags,
    pub beta: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ListedFile {
    /// The file's line in `version.xml`, or 0 if it is not listed there.
    pub line: usize,
    /// The file's path in the version's folder, which is also its name on hosts.
    pub physical_name: String,
    pub logical_name: Option<String>,
    pub main_program: bool,
    pub copy_file: bool,
    pub gzip: bool,
    pub urls: Vec<String>,
}

impl VersionFile {
    pub const ROOT: &str = "version";

    pub fn read(text: &str, diagnostics: &mut Diagnostics) -> Option<VersionFile> {
        let top = ConfigElement::read_inside(text, VersionFile::ROOT, diagnostics)?;
        if top.children.is_empty() && top.line == 0 {
            diagnostics.error(0, "the file has no <version>", "check that it was saved, or remove it");
        }
        let mut options = OptionReader::new(&top, diagnostics);
        let is_dotted = |text: &str| text.len() <= 15 && text.split('.').all(|part| part.parse::<u16>().is_ok());
        let api_version = optional(&mut options, "api_version", "write numbers and dots, such as 7.16.5", is_dotted);
        let conduct = VersionFlags {
            api_version,
            file_prefix: path(&mut options, "file_prefix"),
            dont_throttle: options.flag("dont_throttle"),
            needs_network: options.flag("needs_network"),
            is_wrapper: options.flag("is_wrapper"),
        };
        let beta = options.flag("beta");
        let elements = options.all("file");
        options.warn_of_unknown(&[]);
        let files: Vec<_> = elements.iter().filter_map(|element| read_file(element, diagnostics)).collect();

        let mut lines = HashMap::new();
        for file in &files {
            let names = [("physical", &*file.physical_name), ("logical", file.open_name())];
            let clash = names
                .into_iter()
                .find_map(|(kind, name)| Some((name, lines.insert((kind, name.to_lowercase()), file.line)?)));
            if let Some((name, line)) = clash {
                let problem = format!("the <file> on line {line} is called {name:?} too");
                diagnostics.error(file.line, problem, "rename or remove one");
            }
        }
        if let [first, second, ..] = files.iter().filter(|file| file.main_program).collect::<Vec<_>>()[..] {
            let problem = format!("the <file> on line {} is the main program too", first.line);
            diagnostics.error(second.line, problem, "mark only one");
        }
        Some(VersionFile { files, conduct, beta })
    }
}

impl ListedFile {
    /// Returns the name by which the program opens the file.
    pub fn open_name(&self) -> &str {
        self.logical_name.as_deref().unwrap_or(&self.physical_name)
    }
}

fn read_file(element: &ConfigElement, diagnostics: &mut Diagnostics) -> Option<ListedFile> {
    let mut options = OptionReader::new(element, diagnostics);
    if element.child("physical_name").is_none_or(|name| name.text().is_empty()) {
        options.diagnostics.error(element.line, "this <file> has no name", "add <physical_name>");
    }
    if let Some(second) = element.children.iter().filter(|child| child.name == "physical_name").nth(1) {
        options.diagnostics.error(second.line, "this <file> has a second name", "give each file a <file> of its own");
        return None;
    }
    let physical_name = path(&mut options, "physical_name");
    let logical_name = path(&mut options, "logical_name");
    let [main_program, copy_file, gzip] = ["main_program", "copy_file", "gzip"].map(|name| options.flag(name));
    let mut urls = Vec::new();
    for url in options.values("url") {
        match web_address(url.text()) {
            Some(address) => urls.push(address),
            None => url.report_invalid(WEB_ADDRESS_FIX, options.diagnostics),
        }
    }
    options.warn_of_unknown(&[]);
    Some(ListedFile {
        line: element.line,
        physical_name: physical_name?,
        logical_name,
        main_program,
        copy_file,
        gzip,
        urls,
    })
}

fn path(options: &mut OptionReader<'_, '_>, name: &'static str) -> Option<String> {
    let is_path = |text: &str| check_open_name(text.trim_end_matches('/')).is_ok();
    optional(options, name, PATH_FIX, is_path).map(|path| path.trim_start_matches("./").trim_end_matches('/').into())
}

/// Reads a text option that must satisfy `fits`. An empty option counts as absent.
fn optional(
    options: &mut OptionReader<'_, '_>,
    name: &'static str,
    fix: &str,
    fits: impl Fn(&str) -> bool,
) -> Option<String> {
    options
        .parsed(name, fix, |text| (text.is_empty() || fits(text)).then(|| text.to_owned()))
        .filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(inside: &str) -> String {
        let mut diagnostics = Diagnostics::new("v".into());
        VersionFile::read(&format!("<version>\n{inside}\n</version>"), &mut diagnostics).unwrap();
        diagnostics.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n")
    }

    #[test]
    fn a_misspelled_root_is_an_error() {
        let mut diagnostics = Diagnostics::new("v".into());
        assert_eq!(VersionFile::read("<verison><beta/></verison>", &mut diagnostics), None);
        assert!(
            diagnostics
                .iter()
                .all(|it| it.to_string() == "v:1: <verison> is not a known root element; did you mean <version>?")
        );
    }

    #[test]
    fn mistakes_are_named_with_their_lines() {
        let file = |name: &str, more: &str| format!("<file><physical_name>{name}</physical_name>{more}</file>\n");
        assert_eq!(check(&file("lib/a.so", "<logical_name/><gzip>0</gzip>")), "");
        assert!(check(&file("a", "<main_progam/>")).ends_with("did you mean <main_program>?"));
        assert!(check(&file("../a", "")).starts_with("v:2: <physical_name> cannot be \"../a\""));
        assert!(check(&file("/etc/a", "")).starts_with("v:2: <physical_name> cannot be"));
        assert!(check(&file("a", "<url>example.org/a</url>")).starts_with("v:2: <url> cannot be"));
        assert!(check("<api_version>seven</api_version>").ends_with("such as 7.16.5"));
        assert!(check(&file("a", "\n<physical_name>b</physical_name>")).starts_with("v:3: this <file> has a second"));
        let twins = file("a", "<main_program/>") + &file("b", "<logical_name>A</logical_name><main_program/>");
        assert_eq!(
            check(&twins),
            "v:3: the <file> on line 2 is called \"A\" too; rename or remove one\n\
             v:3: the <file> on line 2 is the main program too; mark only one"
        );
    }
}
