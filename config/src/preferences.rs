//! Reads a file of a volunteer's preferences. Preferences are stored and sent as XML, so the file is rewritten in a
//! form that a client can read.

use crate::number::spelling_advice;
use crate::options::FLAG_FIX;
use crate::{ConfigElement, Diagnostics, closest_match};
use muster_protocol::Resource;
use quick_xml::escape::partial_escape;
use std::sync::LazyLock;

const MAX_PREFERENCES_BYTES: usize = 60_000;
const COUNTS: &[&str] = &["app_id", "max_cpus", "max_jobs", "no", "yes"];
const NUMBERS: &[&str] = &[
    "disk_max_used_gb",
    "disk_max_used_pct",
    "disk_min_free_gb",
    "max_ncpus_pct",
    "ram_max_used_busy_pct",
    "ram_max_used_idle_pct",
    "resource_share",
    "work_buf_min_days",
];
const OTHERS: &[&str] = &["apps_selected", "no_rsc", "project_specific", "user_keywords", "venue"];

static FLAGS: LazyLock<Vec<&str>> = LazyLock::new(|| {
    let of_resources = Resource::VENDORS.into_iter().chain([Resource::CPU]).filter_map(|it| it.preference_flag());
    ["allow_beta_work", "allow_non_preferred_apps", "no_gpus"].into_iter().chain(of_resources).collect()
});

#[derive(Clone, Copy)]
pub enum PreferencesFile {
    Project,
    Computing,
}

impl PreferencesFile {
    /// Returns the normalised XML inside the root element.
    pub fn read(self, text: &str, diagnostics: &mut Diagnostics) -> Option<String> {
        let root = match self {
            PreferencesFile::Project => "project_preferences",
            PreferencesFile::Computing => "global_preferences",
        };
        let file = ConfigElement::read(text, diagnostics)?;
        let mut inside = String::new();
        if let [only] = &file.children[..]
            && only.name == root
        {
            only.warn_of_stray_text(diagnostics);
            only.children.iter().for_each(|child| self.write(child, &mut inside, diagnostics));
            if !inside.contains(root) && inside.len() < MAX_PREFERENCES_BYTES {
                return Some(inside.trim_end().into());
            }
        }
        let problem = format!("the file must be a single <{root}> of under 60 KB");
        diagnostics.error(0, problem, format!("put the preferences inside <{root}>"));
        None
    }

    /// Appends an element in normalised form. The readers of the stored XML understand no comments, only one letter
    /// case and only one spelling of a number.
    fn write(self, element: &ConfigElement, xml: &mut String, diagnostics: &mut Diagnostics) {
        let (written, attributes) =
            element.tag.split_at(element.tag.find(char::is_whitespace).unwrap_or(element.tag.len()));
        let is_known = [&FLAGS[..], COUNTS, NUMBERS, OTHERS].iter().any(|names| names.contains(&element.name.as_str()));
        let name = if is_known || matches!(self, PreferencesFile::Computing) { &element.name } else { written };
        let value = element.children.is_empty().then(|| normalise_value(element, diagnostics));
        // An empty element is written as `<x/>`, because a client reads `<x></x>` as off.
        if value.as_deref() == Some("") && attributes.is_empty() {
            return xml.extend(["<", name, "/>\n"]);
        }
        xml.extend(["<", name, &normalise_attributes(name, attributes), ">"]);
        if let Some(value) = value {
            xml.push_str(&value);
        } else {
            element.warn_of_stray_text(diagnostics);
            xml.push('\n');
            element.children.iter().for_each(|child| self.write(child, xml, diagnostics));
        }
        xml.extend(["</", name, ">\n"]);
    }
}

/// Normalises attributes. A venue is recognised only in the exact form ` name="home"`.
fn normalise_attributes(element: &str, attributes: &str) -> String {
    match attributes.split_once('=') {
        Some((key, value)) if element == "venue" && key.trim().eq_ignore_ascii_case("name") => {
            let value = value.trim_start().trim_start_matches(['"', '\'']);
            format!(" name=\"{}\"", value.split(['"', '\'']).next().unwrap_or_default().trim())
        }
        _ => attributes.replace('\'', "\""),
    }
}

/// Returns an element's normalised value. An unknown element may be meant for the client or a plan class, so it gets a
/// warning only if its name or number looks misspelled.
fn normalise_value(element: &ConfigElement, diagnostics: &mut Diagnostics) -> String {
    let name = element.name.as_str();
    let text = element.text();
    element.check_value(diagnostics);
    let (number, fix) = match () {
        () if FLAGS.contains(&name) => (element.flag().map(f64::from), FLAG_FIX),
        () if COUNTS.contains(&name) => {
            (element.integer().and_then(|number| u32::try_from(number).ok()).map(f64::from), "write a whole number")
        }
        () if NUMBERS.contains(&name) => {
            element.warn_of_ambiguous_point(diagnostics);
            (element.number().filter(|&number| number >= 0.0), "write a number from 0 up")
        }
        () => {
            let near = closest_match(name, [&FLAGS[..], COUNTS, NUMBERS].concat())
                .filter(|_| name.len() > 4 && name != "no_rsc");
            if let Some(known) = near {
                let problem = format!("muster does not act on <{name}>");
                diagnostics.warning(element.line, problem, format!("did you mean <{known}>?"));
            } else if text.parse::<f64>().is_err() && (element.number().is_some() || spelling_advice(text).is_some()) {
                let problem = format!("<{name}> is not a number");
                diagnostics.warning(element.line, problem, "if it should be a number, write it like 1234.5");
            }
            return partial_escape(text).into();
        }
    };
    if number.is_none() {
        element.report_invalid(fix, diagnostics);
    }
    number.unwrap_or_default().to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(inside: &str) -> (Option<String>, String) {
        let mut diagnostics = Diagnostics::new("p".into());
        let text = format!("<project_preferences>\n{inside}</project_preferences>");
        (PreferencesFile::Project.read(&text, &mut diagnostics), diagnostics.iter().map(ToString::to_string).collect())
    }

    #[test]
    fn what_is_stored_is_what_a_client_can_read() {
        let typed = "<!-- <no_cpu/> --><Venue name='home'><MAX_JOBS>\n2.0\n</MAX_JOBS><No_ATI/></Venue><Own>a&b</Own>";
        let stored = "<venue name=\"home\">\n<max_jobs>2</max_jobs>\n<no_ati>1</no_ati>\n</venue>\n<Own>a&amp;b</Own>";
        assert_eq!(read(typed), (Some(stored.into()), String::new()));
    }

    #[test]
    fn a_venue_is_found_however_its_name_is_typed() {
        for typed in [" name = \"home\"", "\n\tNAME='home' ", " name=home"] {
            let stored = read(&format!("<venue{typed}><no_cpu/></venue>")).0.unwrap();
            assert_eq!(muster_protocol::editable_preferences::venues(&stored), ["home"], "{typed}");
        }
    }

    #[test]
    fn a_value_that_would_be_misread_is_named() {
        let check = |inside| read(inside).1;
        assert_eq!(check("<no_cpu>1</no_cpu><no_rsc>fpga</no_rsc><colour>red</colour>"), "");
        assert_eq!(check("<no_cpu>false</no_cpu>"), "p:2: <no_cpu> cannot be \"false\"; write 1 for on or 0 for off");
        assert!(check("<venue><max_jobs>2.5</max_jobs></venue>").ends_with("write a whole number"));
        assert!(check("<max_job>2</max_job>").ends_with("did you mean <max_jobs>?"));
        assert!(check("<share>0,5</share>").ends_with("write it like 1234.5"));
    }
}
