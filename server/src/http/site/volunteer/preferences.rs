//! The page for a volunteer's project preferences, both general and for each venue (a group of computers).

use crate::http::site::request::WebRequest;
use crate::http::site::response::{self, PageError, PageResult, redirect, refused, require};
use crate::http::site::view::form::Form;
use crate::http::site::view::tabs;
use maud::html;
use muster_db::Credentials;
use muster_model::{App, User};
use muster_protocol::Resource;
use muster_protocol::editable_preferences::{EditablePreferences, venues, without_venue};
use muster_scheduler::Catalog;

const DEFAULT_VENUES: [&str; 3] = ["home", "work", "school"];
const MAX_RESOURCE_SHARE: f64 = 1e6;

/// The apps and devices that a volunteer can choose from. Each device has a flag for whether any version uses it.
struct AvailableChoices {
    apps: Vec<App>,
    deprecated: Vec<App>,
    devices: Vec<(Resource, bool)>,
}

impl AvailableChoices {
    async fn read(web: &WebRequest) -> PageResult<AvailableChoices> {
        let catalog = Catalog { apps: web.read().await?.apps().await?.into(), ..Catalog::default() };
        let (deprecated, apps) = catalog.apps.values().cloned().partition(|app| app.settings.deprecated);
        Ok(AvailableChoices { apps, deprecated, devices: catalog.resources(&web.project().project_config().classes) })
    }

    fn choices(&self, xml: &str, venue: &str) -> EditablePreferences {
        EditablePreferences::read(xml, venue, &Vec::from_iter(self.devices.iter().map(|(device, _)| device.clone())))
    }

    fn shows(&self, device: &Resource) -> bool {
        device.is_cpu() || self.devices.contains(&(device.clone(), true))
    }
}

fn stored_preferences(user: &User) -> &str {
    user.settings.project_preferences.as_deref().unwrap_or_default()
}

/// Returns the venue choices as values and labels. The first is "no venue", labelled `none`. `current` is included even
/// if the user has no preferences for it.
pub(super) fn venue_options(user: &User, none: &str, current: &str) -> Vec<(String, String)> {
    let mut options = vec![(String::new(), none.into())];
    for venue in
        DEFAULT_VENUES.map(String::from).into_iter().chain(venues(stored_preferences(user))).chain([current.into()])
    {
        if muster_project::accounts::is_venue(&venue) && options.iter().all(|(value, _)| *value != venue) {
            options.push((venue.clone(), venue));
        }
    }
    options
}

/// Returns the venue that the query names, which is empty for the general preferences.
fn venue(web: &WebRequest) -> PageResult<&str> {
    let venue = web.query.text("venue");
    let is_known = venue_options(web.user()?, "", "").iter().any(|(value, _)| value == venue);
    if is_known { Ok(venue) } else { Err(PageError::NotFound) }
}

pub(crate) async fn page(web: WebRequest) -> PageResult {
    let user = web.user()?;
    let venue = venue(&web)?;
    let available = AvailableChoices::read(&web).await?;
    let choices = available.choices(stored_preferences(user), venue);
    let has_own_preferences = venues(stored_preferences(user)).iter().any(|name| name == venue);
    let [form, default_venue_form] = ["preferences", "usual"].map(|name| Form::new(&web, name));
    let fields = html! {
        (form.number("resource_share", "Resource share, relative to your other projects (0: run only when they have no work)", choices.resource_share))
        fieldset {
            legend { "Devices to use" }
            @for (device, is_allowed) in choices.devices.iter().filter(|(device, _)| available.shows(device)) {
                (form.checkbox_with_value("device", device.name(), device.to_string(), *is_allowed))
            }
        }
        fieldset {
            legend { "Applications to run" }
            @for app in &available.apps { (form.checkbox_with_value("app", &app.id.to_string(), &app.name, choices.apps.is_empty() || choices.apps.contains(&app.id))) }
            small { "If all are ticked, applications that are added later also run." }
        }
        fieldset {
            legend { "Also" }
            (form.checkbox("other_apps_too", "Run other applications when the selected ones have no work", choices.allow_other_apps))
            (form.checkbox("beta", "Run test versions, which may fail", choices.beta))
        }
        (form.number("max_tasks", "Maximum tasks on a computer at once (0: no limit)", choices.max_instances))
        (form.number("max_cores", "Maximum cores for one task (0: no limit)", choices.max_cores))
    };
    let venue_tabs = venue_options(user, "General", "")
        .into_iter()
        .map(|(value, label)| (format!("preferences?venue={value}"), label, value == venue));
    let default_venue_options = venue_options(user, "None: the general preferences", &user.settings.venue);
    let body = html! {
        (tabs(&web, "Venues", venue_tabs))
        div.card {
            @if !venue.is_empty() && !has_own_preferences { p.note.plain { "Computers at " (venue) " follow the general preferences until you save these." } }
            (form.render("Save", fields))
            @if has_own_preferences { div.actions { (Form::new(&web, "remove").button("Follow the general preferences again", venue)) } }
        }
        h2 { "Venues" }
        p { "A venue is a group of computers with preferences of its own. Choose a computer's venue on that computer's page." }
        div.card { (default_venue_form.render("Save", default_venue_form.select("venue", "The venue of all other computers", &default_venue_options, &user.settings.venue))) }
    };
    response::page("Preferences", body)
}

pub(crate) async fn save(web: WebRequest) -> PageResult {
    let project = web.project();
    let user = web.user()?;
    let venue = venue(&web)?;
    let edit = async |change: &(dyn Fn(&str) -> String + Sync)| {
        let change = |Credentials { user, .. }: &mut Credentials| {
            user.settings.project_preferences = Some(change(stored_preferences(user)))
        };
        project.change_account(user.id, change).await
    };
    match web.posted_form() {
        "remove" => edit(&|xml| without_venue(xml, venue)).await?,
        "usual" => {
            require(muster_project::accounts::is_venue(web.form.text("venue")), "Choose a venue from the list.")?;
            project
                .change_account(user.id, |account| account.user.settings.venue = web.form.text("venue").into())
                .await?;
        }
        _ => {
            let choices = posted_choices(&web, &AvailableChoices::read(&web).await?, venue)?;
            edit(&|xml| choices.merge_into(xml, venue)).await?;
        }
    }
    redirect(format!("preferences?venue={venue}&done=preferences"))
}

fn posted_choices(web: &WebRequest, available: &AvailableChoices, venue: &str) -> PageResult<EditablePreferences> {
    let form = &web.form;
    let EditablePreferences { mut devices, apps: earlier, .. } =
        available.choices(stored_preferences(web.user()?), venue);
    for (device, is_allowed) in devices.iter_mut().filter(|(device, _)| available.shows(device)) {
        *is_allowed = form.all("device").any(|name| name == device.name());
    }
    let mut apps = Vec::from_iter(available.apps.iter().map(|app| app.id));
    apps.retain(|id| form.all("app").any(|value| value.parse() == Ok(*id)));
    // The scheduler reads an empty list of apps as allowing every app.
    if apps.is_empty() && !available.apps.is_empty() {
        return Err(refused("Tick at least one application. To pause, untick the devices."));
    }
    // The form does not show deprecated apps, so they stay as they were.
    apps.extend(available.deprecated.iter().map(|app| app.id).filter(|id| earlier.is_empty() || earlier.contains(id)));
    let share = form.parsed("resource_share").filter(|share| (0.0..=MAX_RESOURCE_SHARE).contains(share));
    let limit = |field| {
        form.parsed(field)
            .ok_or_else(|| refused("Give the maximum tasks and cores as whole numbers, with 0 for no limit."))
    };
    Ok(EditablePreferences {
        resource_share: share.ok_or_else(|| refused("Give a resource share from 0 to 1000000. The default is 100."))?,
        apps: if apps.len() == available.apps.len() + available.deprecated.len() { Vec::new() } else { apps },
        allow_other_apps: form.has("other_apps_too"),
        beta: form.has("beta"),
        max_instances: limit("max_tasks")?,
        max_cores: limit("max_cores")?,
        devices,
    })
}
