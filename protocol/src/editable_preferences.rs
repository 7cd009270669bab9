//! The project preferences that a volunteer changes on the web site. Other elements in their XML are preserved.

use crate::preferences::{ProjectPreferences, markup_lines, venue_block, xml_for_venue};
use crate::resource::NEWEST_CLIENT;
use crate::xml::{Document, XmlElement, XmlWriter};
use crate::{AppId, Resource};

const PROJECT_SPECIFIC_ELEMENT: &str = "project_specific";
const MANAGED_ELEMENTS: [&str; 7] =
    ["resource_share", "allow_beta_work", "allow_non_preferred_apps", "app_id", "max_jobs", "max_cpus", "no_gpus"];
const DEFAULT_RESOURCE_SHARE: f64 = 100.0;

#[derive(Clone, Debug, PartialEq)]
pub struct EditablePreferences {
    pub resource_share: f64,
    /// The apps that the volunteer has selected. Empty means all apps.
    pub apps: Vec<AppId>,
    pub allow_other_apps: bool,
    pub beta: bool,
    /// Zero means no limit, as for `max_cores`.
    pub max_instances: u32,
    pub max_cores: u32,
    /// Each resource, and whether it may be used.
    pub devices: Vec<(Resource, bool)>,
}

impl EditablePreferences {
    /// Reads the preferences of a venue; an empty `venue` means the general preferences. Throughout this module, `xml`
    /// is the content of `<project_preferences>`.
    pub fn read(xml: &str, venue: &str, devices: &[Resource]) -> EditablePreferences {
        let preferences = ProjectPreferences::read(xml, venue);
        let share =
            with_root(&preferences.xml, |root| root.child("resource_share").map(|_| root.number("resource_share")));
        EditablePreferences {
            resource_share: share.unwrap_or(DEFAULT_RESOURCE_SHARE),
            devices: devices.iter().map(|device| (device.clone(), !preferences.declines(device))).collect(),
            apps: preferences.apps,
            allow_other_apps: preferences.allow_other_apps,
            beta: preferences.beta,
            max_instances: preferences.max_instances,
            max_cores: preferences.max_cores,
        }
    }

    /// Returns `xml` with these preferences written into it. `venue` must be a plain name.
    pub fn merge_into(&self, xml: &str, venue: &str) -> String {
        let block =
            with_root(&xml_for_venue(xml, venue), |existing| XmlWriter::fragment(|xml| self.write(xml, existing)));
        match venue {
            "" => block + &with_root(xml, |root| markup_lines(root.all("venue"))),
            _ => format!("{}<venue name=\"{venue}\">\n{block}</venue>\n", without_venue(xml, venue)),
        }
    }

    fn write(&self, xml: &mut XmlWriter, existing: XmlElement<'_>) {
        xml.leaf("resource_share", self.resource_share).leaf("allow_beta_work", u8::from(self.beta));
        for (device, is_allowed) in &self.devices {
            if let Some(flag) = device.preference_flag() {
                xml.leaf(flag, u8::from(!is_allowed));
            }
            // The client knows no preference flag for these resources.
            if !is_allowed && (device.is_generic() || *device == Resource::APPLE_GPU) {
                xml.leaf("no_rsc", device.wire_name(NEWEST_CLIENT));
            }
        }
        let keep = |xml: &mut XmlWriter, parent: XmlElement<'_>| {
            for child in parent.children().filter(|child| !self.replaces(*child)) {
                xml.markup(&child.markup());
            }
        };
        keep(xml, existing);
        xml.element(PROJECT_SPECIFIC_ELEMENT, |xml| {
            xml.leaves("app_id", &self.apps)
                .leaf("allow_non_preferred_apps", u8::from(self.allow_other_apps))
                .leaf("max_jobs", self.max_instances)
                .leaf("max_cpus", self.max_cores);
            for specific in existing.all(PROJECT_SPECIFIC_ELEMENT) {
                keep(xml, specific);
            }
        });
    }

    /// Whether `write` replaces this element. Descendants count too, because some projects wrap the list of apps in an
    /// element of their own.
    fn replaces(&self, element: XmlElement<'_>) -> bool {
        let is_about = |device: &Resource| match element.name() {
            "no_rsc" => Resource::from_wire(&element.text()) == *device,
            name => device.preference_flag() == Some(name),
        };
        element.name() == PROJECT_SPECIFIC_ELEMENT
            || element.descendants().chain([element]).any(|inner| MANAGED_ELEMENTS.contains(&inner.name()))
            || self.devices.iter().any(|(device, _)| is_about(device))
    }
}

/// Returns the venues that have preferences of their own.
pub fn venues(xml: &str) -> Vec<String> {
    with_root(xml, |root| root.all("venue").filter_map(|block| block.attribute("name")).map(String::from).collect())
}

pub fn without_venue(xml: &str, venue: &str) -> String {
    with_root(xml, |root| {
        let block = venue_block(root, venue).map(XmlElement::markup);
        markup_lines(root.children().filter(|child| Some(child.markup()) != block))
    })
}

fn with_root<T: Default>(xml: &str, read: impl FnOnce(XmlElement<'_>) -> T) -> T {
    Document::read_fragment(xml.as_bytes()).map(|document| read(document.root())).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn devices() -> [Resource; 3] {
        ["cpu", "nvidia", "fpga"].map(Resource::named)
    }

    #[test]
    fn what_is_written_is_read_back_for_that_venue_alone() {
        let defaults = EditablePreferences::read("", "", &devices());
        assert_eq!(
            (defaults.resource_share, defaults.devices.iter().all(|&(_, is_allowed)| is_allowed)),
            (100.0, true)
        );
        let changed = EditablePreferences {
            resource_share: 0.0,
            apps: vec![AppId(2), AppId(5)],
            allow_other_apps: true,
            beta: true,
            max_instances: 3,
            max_cores: 2,
            devices: devices().into_iter().zip([false, true, false]).collect(),
        };
        let xml = defaults.merge_into(&changed.merge_into(&defaults.merge_into("", "work"), "work"), "");
        assert_eq!(
            ["work", "home"].map(|venue| EditablePreferences::read(&xml, venue, &devices())),
            [changed, defaults.clone()]
        );
        assert_eq!(venues(&xml), ["work"]);
        assert_eq!(without_venue(&xml, "work"), defaults.merge_into("", ""));
    }

    #[test]
    fn other_elements_are_kept_and_earlier_choices_are_not() {
        let existing = "<no_gpus/><no_rsc>asic</no_rsc><project_specific><colour>a &amp; b</colour>\
                       <apps_selected><app_id>1</app_id></apps_selected></project_specific>";
        let defaults = EditablePreferences::read("", "", &devices());
        let xml = defaults.merge_into(existing, "");
        assert_eq!(EditablePreferences::read(&xml, "", &devices()), defaults);
        assert!(xml.contains("<no_rsc>asic</no_rsc>") && xml.contains("<colour>a &amp; b</colour>"), "{xml}");
    }

    #[test]
    fn a_kept_flag_stays_on_and_a_kept_attribute_stays() {
        let xml =
            EditablePreferences::read("", "", &devices()).merge_into("<own_flag/><skin name=\"dark\">1</skin>", "");
        assert!(xml.contains("<own_flag/>\n<skin name=\"dark\">1</skin>"), "{xml}");
    }
}
