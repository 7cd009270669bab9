//! `project.xml`: the platforms and apps that a project is to have.

use crate::number::parse_integer;
use crate::options::OptionReader;
use crate::{ConfigElement, Diagnostics};
use muster_protocol::VersionNumber;
use muster_protocol::names::{check_app_name, is_plain};
use muster_protocol::platforms::ANONYMOUS;
use std::collections::HashMap;

#[derive(Debug, Default, PartialEq)]
pub struct ProjectFile {
    pub platforms: Vec<ProjectFileEntry>,
    pub apps: Vec<ProjectFileEntry>,
}

/// A platform or an app in `project.xml`. A field that is `None` leaves the stored value unchanged.
#[derive(Debug, PartialEq)]
pub struct ProjectFileEntry {
    pub name: String,
    pub title: Option<String>,
    /// An app's minimum version. Zero removes the limit.
    pub min_version: Option<VersionNumber>,
}

impl ProjectFile {
    pub const ROOT: &str = "boinc";

    pub fn read(text: &str, diagnostics: &mut Diagnostics) -> Option<ProjectFile> {
        let top = ConfigElement::read_inside(text, ProjectFile::ROOT, diagnostics)?;
        let mut options = OptionReader::new(&top, diagnostics);
        let platforms = options.all("platform");
        let apps = options.all("app");
        options.warn_of_unknown(&[]);
        if platforms.is_empty() && apps.is_empty() {
            let problem = "the file lists no <platform> and no <app>";
            diagnostics.error(top.line, problem, "put them inside <boinc>, or remove the file");
        }
        let mut platforms = read_all(&platforms, diagnostics);
        platforms.retain(|platform| platform.name != ANONYMOUS);
        Some(ProjectFile { platforms, apps: read_all(&apps, diagnostics) })
    }
}

/// Reads a list of platforms or apps. As in BOINC, the later of two entries with the same name wins.
fn read_all(elements: &[&ConfigElement], diagnostics: &mut Diagnostics) -> Vec<ProjectFileEntry> {
    let mut all = Vec::new();
    let mut positions = HashMap::new();
    for element in elements {
        let Some(listed) = read_one(element, diagnostics) else { continue };
        let &mut (index, line) = positions.entry(listed.name.clone()).or_insert((all.len(), element.line));
        if index == all.len() {
            all.push(listed);
        } else {
            diagnostics.warning(element.line, format!("{} is on line {line} too", listed.name), "keep one");
            all[index] = listed;
        }
    }
    all
}

fn read_one(element: &ConfigElement, diagnostics: &mut Diagnostics) -> Option<ProjectFileEntry> {
    let is_app = element.name == "app";
    let mut options = OptionReader::new(element, diagnostics);
    if element.child("name").is_none() {
        options.diagnostics.error(element.line, format!("this <{}> has no name", element.name), "add <name>");
    }
    let is_name = |name: &str| match is_app {
        true => check_app_name(name).is_ok(),
        false => is_plain(name) && name.len() <= 254 && !name.contains("__"),
    };
    let fix = match is_app {
        true => "use up to 64 letters, digits and . _ -, starting with a letter or digit",
        false => "use letters, digits and . _ -, without __",
    };
    let name = options.parsed("name", fix, |name| is_name(name).then(|| name.to_owned()));
    let title = options.text("user_friendly_name").map(|it| it.split_whitespace().collect::<Vec<_>>().join(" "));
    let number =
        |text: &str| parse_integer(text)?.try_into().ok().filter(|&number| number < 10_000_000).map(VersionNumber);
    // Try the dotted form first, or 1.00 would be read as the whole number 1.
    let version = |text: &str| text.parse().ok().or_else(|| number(text));
    let fix = "write 105 or 1.05 for version 1.05";
    let min_version = if is_app { options.parsed("min_version", fix, version) } else { None };
    options.warn_of_unknown(&[]);
    Some(ProjectFileEntry { name: name?, title, min_version })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(inside: &str) -> (ProjectFile, String) {
        let mut diagnostics = Diagnostics::new("p".into());
        let file = ProjectFile::read(&format!("<boinc>\n{inside}\n</boinc>"), &mut diagnostics).unwrap();
        (file, diagnostics.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))
    }

    #[test]
    fn a_least_version_may_be_written_either_way() {
        for (text, number) in [("105", 105), ("1.05", 105), ("1.00", 100), ("7", 7), ("0", 0)] {
            let (file, diagnostics) = read(&format!("<app><name>a</name><min_version>{text}</min_version></app>"));
            assert_eq!((file.apps[0].min_version, diagnostics.as_str()), (Some(VersionNumber(number)), ""));
        }
    }

    #[test]
    fn mistakes_are_named_with_their_lines() {
        let check = |inside| read(inside).1;
        assert!(check("<app><name>a</name></app>\n<platfrom/>").ends_with("did you mean <platform>?"));
        assert!(check("<app><nme>a</nme></app>").starts_with("p:2: this <app> has no name"));
        assert!(check("<app><name>my app</name></app>").starts_with("p:2: <name> cannot be \"my app\""));
        assert_eq!(check("<app><name>a</name></app>\n<app><name>a</name></app>"), "p:3: a is on line 2 too; keep one");
        assert!(check("").contains("the file lists no <platform> and no <app>"));
    }
}
