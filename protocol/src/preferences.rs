//! A volunteer's preferences, read from the XML in which they are stored and sent.

use crate::xml::{Document, XmlElement};
use crate::{AppId, Resource};
use serde::{Deserialize, Serialize};

const MAX_KEYWORDS: usize = 1000;

/// How much of a computer BOINC may use, whatever the project. Zero means that a value is not set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ComputingPreferences {
    /// When the preferences were last changed, in Unix seconds.
    pub modified_at: f64,
    pub(crate) cores_percent: f64,
    pub(crate) memory_percent: f64,
    pub(crate) disk_percent: f64,
    pub(crate) disk_gigabytes: f64,
    pub(crate) free_gigabytes: f64,
    pub buffer_days: f64,
}

impl ComputingPreferences {
    /// Reads the preferences of a venue. `xml` is the content of `<global_preferences>`.
    pub fn read(xml: &str, venue: &str) -> Option<ComputingPreferences> {
        let document = Document::read_fragment(xml.as_bytes()).ok()?;
        let root = document.root();
        let chosen = venue_block(root, venue).unwrap_or(root);
        let number = |name| chosen.number(name).clamp(0.0, 1e12);
        let memory = [number("ram_max_used_busy_pct"), number("ram_max_used_idle_pct")];
        Some(ComputingPreferences {
            modified_at: root.number("mod_time"),
            cores_percent: number("max_ncpus_pct"),
            memory_percent: if memory.contains(&0.0) { 0.0 } else { memory[0].max(memory[1]) },
            disk_percent: number("disk_max_used_pct"),
            disk_gigabytes: number("disk_max_used_gb"),
            free_gigabytes: number("disk_min_free_gb"),
            buffer_days: number("work_buf_min_days").min(365.0),
        })
    }
}

/// The kinds of science that a volunteer wants and does not want.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Keywords {
    pub yes: Vec<u32>,
    pub no: Vec<u32>,
}

impl Keywords {
    pub(crate) fn read(element: XmlElement<'_>) -> Keywords {
        let ids = |name| element.all(name).filter_map(|id| id.text().parse().ok()).take(MAX_KEYWORDS).collect();
        Keywords { yes: ids("yes"), no: ids("no") }
    }
}

/// What a volunteer wants from this project, on a computer in one venue.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProjectPreferences {
    /// The apps that the volunteer has selected. Empty means all apps.
    pub apps: Vec<AppId>,
    pub allow_other_apps: bool,
    pub beta: bool,
    /// Zero means no limit, as for `max_instances`.
    pub max_cores: u32,
    pub max_instances: u32,
    pub keywords: Keywords,
    /// The XML that applies to the venue, in which plan classes look for elements of their own.
    pub xml: String,
    no_coprocessors: bool,
    /// Whether each resource is declined. An entry here overrides `no_coprocessors`.
    declined: Vec<(Resource, bool)>,
}

impl ProjectPreferences {
    /// Reads the preferences of a venue. `xml` is the content of `<project_preferences>`.
    pub fn read(xml: &str, venue: &str) -> ProjectPreferences {
        let xml = xml_for_venue(xml, venue);
        let Ok(document) = Document::read_fragment(xml.as_bytes()) else { return ProjectPreferences::default() };
        let root = document.root();
        let find_all = |name: &'static str| root.descendants().filter(move |element| element.name() == name);
        let flag = |name| find_all(name).next().map(|element| element.text() != "0");
        let count = |name| find_all(name).find_map(|element| element.text().parse().ok()).unwrap_or(0);
        let by_flag = |resource: Resource| Some((resource.clone(), flag(resource.preference_flag()?)?));
        let by_name = find_all("no_rsc").map(|element| (Resource::from_wire(&element.text()), true));
        ProjectPreferences {
            apps: find_all("app_id").filter_map(|id| id.text().parse().ok()).collect(),
            allow_other_apps: flag("allow_non_preferred_apps").unwrap_or(false),
            beta: flag("allow_beta_work").unwrap_or(false),
            max_cores: count("max_cpus"),
            max_instances: count("max_jobs"),
            keywords: find_all("user_keywords").next().map(Keywords::read).unwrap_or_default(),
            no_coprocessors: flag("no_gpus").unwrap_or(false),
            declined: Resource::VENDORS.into_iter().chain([Resource::CPU]).filter_map(by_flag).chain(by_name).collect(),
            xml: xml.clone(),
        }
    }

    pub fn declines(&self, resource: &Resource) -> bool {
        let specific = self.declined.iter().rfind(|(named, _)| named == resource);
        specific.map_or(self.no_coprocessors && !resource.is_cpu(), |&(_, declined)| declined)
    }

    pub fn prefers(&self, app: AppId) -> bool {
        self.apps.is_empty() || self.apps.contains(&app)
    }
}

pub(crate) fn venue_block<'a>(root: XmlElement<'a>, venue: &str) -> Option<XmlElement<'a>> {
    root.all("venue").find(|block| !venue.is_empty() && block.attribute("name") == Some(venue))
}

/// Returns the venue's block if there is one, and otherwise everything outside the venue blocks.
pub(crate) fn xml_for_venue(xml: &str, venue: &str) -> String {
    let Ok(document) = Document::read_fragment(xml.as_bytes()) else { return String::new() };
    if let Some(block) = venue_block(document.root(), venue) {
        return block.raw().into();
    }
    markup_lines(document.root().children().filter(|element| element.name() != "venue"))
}

pub(crate) fn markup_lines<'a>(elements: impl Iterator<Item = XmlElement<'a>>) -> String {
    elements.map(|element| element.markup() + "\n").collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_venues_block_replaces_the_general_preferences() {
        let xml = r#"<no_cpu/><project_specific><app_id>1</app_id><app_id>2</app_id></project_specific>
            <venue name="work"><max_jobs>3</max_jobs><app_id>7</app_id></venue>"#;
        let work = ProjectPreferences::read(xml, "work");
        let home = ProjectPreferences::read(xml, "home");
        assert_eq!((&work.apps[..], work.max_instances, work.declines(&Resource::CPU)), (&[AppId(7)][..], 3, false));
        assert_eq!(
            (&home.apps[..], home.max_instances, home.declines(&Resource::CPU)),
            (&[AppId(1), AppId(2)][..], 0, true)
        );

        let xml = r#"<mod_time>9</mod_time><max_ncpus_pct>50</max_ncpus_pct>
            <venue name="work"><max_ncpus_pct>25</max_ncpus_pct></venue>"#;
        let work = ComputingPreferences::read(xml, "work").unwrap();
        assert_eq!(
            (work.modified_at, work.cores_percent, ComputingPreferences::read(xml, "").unwrap().cores_percent),
            (9.0, 25.0, 50.0)
        );
    }

    #[test]
    fn a_flag_for_one_vendor_overrides_the_flag_for_all() {
        let preferences = ProjectPreferences::read("<no_gpus>1</no_gpus><no_cuda>0</no_cuda>", "");
        let declined = ["cpu", "nvidia", "amd", "fpga"].map(|name| preferences.declines(&Resource::named(name)));
        assert_eq!(declined, [false, false, true, true]);
    }
}
