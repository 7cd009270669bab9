//! A file of a volunteer's preferences. They are stored and sent as XML, so reading one only checks it.

use crate::{Diagnostics, Element, nearest};

const LONGEST: usize = 60_000;
const FLAGS: &[&str] = &[
    "allow_beta_work",
    "allow_non_preferred_apps",
    "no_apple_gpu",
    "no_ati",
    "no_cpu",
    "no_cuda",
    "no_gpus",
    "no_intel_gpu",
];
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

#[derive(Clone, Copy)]
pub enum PreferencesFile {
    Project,
    Computing,
}

impl PreferencesFile {
    /// Returns what lies inside the root element.
    pub fn read(self, text: &str, found: &mut Diagnostics) -> Option<String> {
        let root = match self {
            PreferencesFile::Project => "project_preferences",
            PreferencesFile::Computing => "global_preferences",
        };
        check(&Element::read(text, found)?, found);
        let inside =
            text.split_once(&format!("<{root}>")).and_then(|(_, rest)| rest.rsplit_once(&format!("</{root}>")));
        let inside =
            inside.map(|(inside, _)| inside.trim()).filter(|inside| !inside.contains(root) && inside.len() < LONGEST);
        if inside.is_none() {
            found.error(
                0,
                format!("it is not one <{root}> of under 60 KB"),
                format!("put the preferences inside <{root}>"),
            );
        }
        inside.map(String::from)
    }
}

/// Elements that muster does not know may be the client's or a plan class's, so only near misses are remarked on.
fn check(element: &Element, found: &mut Diagnostics) {
    let (name, text) = (element.name.as_str(), element.text());
    let is_number = |text: &str| text.parse::<f64>().is_ok_and(|number| number.is_finite() && number >= 0.0);
    let fix = match () {
        () if FLAGS.contains(&name) => (!matches!(text, "" | "0" | "1")).then_some("write 1 for on or 0 for off"),
        () if COUNTS.contains(&name) => text.parse::<u32>().is_err().then_some("write a whole number"),
        () if NUMBERS.contains(&name) => (!is_number(text)).then_some("write a number, with a point for decimals"),
        () => {
            if let Some(known) =
                nearest(name, [FLAGS, COUNTS, NUMBERS].concat()).filter(|_| name.len() > 4 && name != "no_rsc")
            {
                found.warning(
                    element.line,
                    format!("muster does not act on <{name}>"),
                    format!("did you mean <{known}>?"),
                );
            } else if !is_number(text) && is_number(&text.replace(',', ".")) {
                found.warning(
                    element.line,
                    format!("<{name}> is not a number"),
                    "if it should be, write a point for the comma",
                );
            }
            None
        }
    };
    if let Some(fix) = fix {
        found.error(element.line, format!("<{name}> cannot be {text:?}"), fix);
    }
    element.children.iter().for_each(|child| check(child, found));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(inside: &str) -> String {
        let mut found = Diagnostics::new("p".into());
        let read = PreferencesFile::Project
            .read(&format!("<project_preferences>\n{inside}</project_preferences>"), &mut found);
        assert_eq!(read.as_deref(), Some(inside));
        found.iter().map(ToString::to_string).collect()
    }

    #[test]
    fn a_value_that_would_be_misread_is_named() {
        assert_eq!(check("<no_cpu>1</no_cpu><no_rsc>fpga</no_rsc><colour>red</colour>"), "");
        assert_eq!(check("<no_cpu>false</no_cpu>"), "p:2: <no_cpu> cannot be \"false\"; write 1 for on or 0 for off");
        assert!(check("<venue><max_jobs>2.0</max_jobs></venue>").ends_with("write a whole number"));
        assert!(check("<max_job>2</max_job>").ends_with("did you mean <max_jobs>?"));
        assert!(check("<share>0,5</share>").ends_with("write a point for the comma"));
    }
}
