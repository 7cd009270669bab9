//! BOINC's input and output templates, which say what files a job has and what it asks of a host.

mod input;
mod output;
mod parameters;
#[cfg(test)]
mod tests;

pub use input::{InputFile, InputTemplate, RemoteInput};
pub use output::{OutputFile, OutputTemplate};
pub use parameters::JobParameters;

use crate::options::OptionReader;
use crate::{ConfigElement, Diagnostics};
use muster_protocol::names::check_open_name;

/// The maximum number of inputs of one job, and also of its outputs.
const MAX_FILES: usize = 1000;

/// Checks the address of an input that another server holds.
pub fn check_input_url(url: &str) -> Result<(), String> {
    let is_web = ["http://", "https://", "ftp://"].iter().any(|scheme| url.starts_with(scheme));
    let is_clean = !url.contains(|c: char| c.is_control() || "<>".contains(c));
    match is_web && is_clean && url.len() <= 1000 {
        true => Ok(()),
        false => {
            Err(format!("{url:?} is not a file's address; write up to 1000 bytes, starting with http:// or https://"))
        }
    }
}

pub fn is_md5(text: &str) -> bool {
    text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Returns the element that holds a template's parts: the optional `wrapper` element, or else the file itself.
fn template_root<'a>(file: &'a ConfigElement, wrapper: &str, diagnostics: &mut Diagnostics) -> &'a ConfigElement {
    let Some(top) = file.child(wrapper) else { return file };
    for outside in file.children.iter().filter(|child| !std::ptr::eq(*child, top)) {
        let problem = format!("<{}> is outside <{wrapper}>", outside.name);
        diagnostics.error(outside.line, problem, "move it inside, or remove it");
    }
    top
}

/// Returns the element `name`, which a template of this `kind` must have exactly once.
fn exactly_one<'a>(top: &mut OptionReader<'a, '_>, name: &'static str, kind: &str) -> Option<&'a ConfigElement> {
    match top.all(name)[..] {
        [only] => return Some(only),
        [_, second, ..] => {
            top.diagnostics.error(second.line, format!("the template has a second <{name}>"), "keep one")
        }
        [] => top.diagnostics.error(
            0,
            format!("the file has no <{name}>, so it is not an {kind} template, or is only a fragment of one"),
            "add one after the <file_info>s, with a <file_ref> for each",
        ),
    }
    None
}

/// Returns the `<open_name>` of a file reference, or `None` if it has none. An invalid name is reported.
fn open_name(reference: &mut OptionReader<'_, '_>) -> Option<String> {
    let element = reference.take("open_name")?;
    let name = element.text();
    if let Some(child) = element.children.first() {
        let problem = format!("<open_name> contains <{}>, which muster does not replace", child.name);
        reference.diagnostics.error(element.line, problem, "write the name as plain text");
    } else if let Err(reason) = check_open_name(name) {
        reference.diagnostics.error(element.line, reason, "rename it");
    } else {
        element.check_value(reference.diagnostics);
    }
    Some(name.to_owned())
}

/// Reports each open name that repeats an earlier file's. `names` gives each name with its line.
fn check_distinct<'a>(names: impl Iterator<Item = (usize, &'a str)>, diagnostics: &mut Diagnostics) {
    let mut seen = std::collections::HashMap::new();
    for (line, name) in names {
        if let Some(earlier) = seen.insert(name, line) {
            let problem = format!("the <file_ref> on line {earlier} has the open name {name:?} too");
            diagnostics.error(line, problem, "rename one");
        }
    }
}

/// Warns of elements that stand where BOINC ignores them.
fn warn_of_misplaced(options: &mut OptionReader<'_, '_>, names: &[&'static str], proper_parent: &str) {
    for &name in names {
        for element in options.all(name) {
            let problem = format!("<{name}> has no effect in a <{}>, as in BOINC", options.section.name);
            let fix = format!("move it to the <{proper_parent}>, or remove it");
            options.diagnostics.warning(element.line, problem, fix);
        }
    }
}
