//! The page for a volunteer's project preferences, both general and for each venue.

use crate::http::site::answer;
use crate::http::site::answer::{Outcome, Stop, go, refused, require};
use crate::http::site::request::WebRequest;
use crate::http::site::view::form::Form;
use crate::http::site::view::tabs;
use maud::html;
use muster_db::Credentials;
use muster_model::{App, User};
use muster_protocol::Resource;
use muster_protocol::choices::{Choices, venues, without_venue};
use muster_scheduler::Catalog;

const USUAL_VENUES: [&str; 3] = ["home", "work", "school"];
const LARGEST_SHARE: f64 = 1e6;

/// The apps and devices that a volunteer can choose from. Each device has a flag for whether any version uses it.
struct Offer {
    apps: Vec<App>,
    deprecated: Vec<App>,
    devices: Vec<(Resource, bool)>,
}

impl Offer {
    async fn read(web: &WebRequest) -> Result<Offer, Stop> {
        let catalog = Catalog { apps: web.read().await?.apps().await?.into(), ..Catalog::default() };
        let (deprecated, apps) = catalog.apps.values().cloned().partition(|app| app.settings.deprecated);
        Ok(Offer { apps, deprecated, devices: catalog.resources(&web.project().rules().classes) })
    }

    fn choices(&self, xml: &str, venue: &str) -> Choices {
        Choices::read(xml, venue, &Vec::from_iter(self.devices.iter().map(|(device, _)| device.clone())))
    }

    fn shows(&self, device: &Resource) -> bool {
        device.is_cpu() || self.devices.contains(&(device.clone(), true))
    }
}

fn stored(user: &User) -> &str {
    user.settings.project_preferences.as_deref().unwrap_or_default()
}

/// Returns the venue choices as values and labels. The first is "no venue", labelled `none`. `current` is included even
/// if the user has no preferences for it.
pub(super) fn venue_options(user: &User, none: &str, current: &str) -> Vec<(String, String)> {
    let mut options = vec![(String::new(), none.into())];
    for venue in USUAL_VENUES.map(String::from).into_iter().chain(venues(stored(user))).chain([current.into()]) {
        if muster_project::accounts::is_venue(&venue) && options.iter().all(|(value, _)| *value != venue) {
            options.push((venue.clone(), venue));
        }
    }
    options
}

fn venue(web: &WebRequest) -> Result<&str, Stop> {
    let venue = web.query.text("venue");
    venue_options(web.user()?, "", "").iter().any(|(value, _)| value == venue).then_some(venue).ok_or(Stop::NotFound)
}

pub(in crate::http::site) async fn page(web: WebRequest) -> Outcome {
    let user = web.user()?;
    let venue = venue(&web)?;
    let available = Offer::read(&web).await?;
    let choices = available.choices(stored(user), venue);
    let has_own_preferences = venues(stored(user)).iter().any(|name| name == venue);
    let [form, default_venue_form] = ["preferences", "usual"].map(|name| Form::new(&web, name));
    let fields = html! {
        (form.number("resource_share", "Resource share, relative to your other projects (0: run only when they have no work)", choices.resource_share))
        fieldset {
            legend { "Devices to use" }
            @for (device, is_allowed) in choices.devices.iter().filter(|(device, _)| available.shows(device)) {
                (form.one_of_several("device", device.name(), device.to_string(), *is_allowed))
            }
        }
        fieldset {
            legend { "Applications to run" }
            @for app in &available.apps { (form.one_of_several("app", &app.id.to_string(), &app.name, choices.apps.is_empty() || choices.apps.contains(&app.id))) }
            small { "If all are ticked, applications that are added later also run." }
        }
        fieldset {
            legend { "Also" }
            (form.check("other_apps_too", "Run other applications when the selected ones have no work", choices.other_apps_too))
            (form.check("beta", "Run test versions, which may fail", choices.beta))
        }
        (form.number("max_tasks", "Maximum tasks on a computer at once (0: no limit)", choices.max_tasks))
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
            (form.around("Save", fields))
            @if has_own_preferences { div.actions { (Form::new(&web, "remove").button("Follow the general preferences again", venue)) } }
        }
        h2 { "Venues" }
        p { "A venue is a group of computers with preferences of its own. Choose a computer's venue on that computer's page." }
        div.card { (default_venue_form.around("Save", default_venue_form.select("venue", "The venue of all other computers", &default_venue_options, &user.settings.venue))) }
    };
    answer::page("Preferences", body)
}

pub(in crate::http::site) async fn save(web: WebRequest) -> Outcome {
    let project = web.project();
    let user = web.user()?;
    let venue = venue(&web)?;
    let edit = async |change: &(dyn Fn(&str) -> String + Sync)| {
        let change =
            |Credentials { user, .. }: &mut Credentials| user.settings.project_preferences = Some(change(stored(user)));
        project.change_account(user.id, change).await
    };
    match web.posted() {
        "remove" => edit(&|xml| without_venue(xml, venue)).await?,
        "usual" => {
            require(muster_project::accounts::is_venue(web.form.text("venue")), "Choose a venue from the list.")?;
            project
                .change_account(user.id, |account| account.user.settings.venue = web.form.text("venue").into())
                .await?;
        }
        _ => {
            let choices = posted_choices(&web, &Offer::read(&web).await?, venue)?;
            edit(&|xml| choices.written_into(xml, venue)).await?;
        }
    }
    go(format!("preferences?venue={venue}&done=preferences"))
}

fn posted_choices(web: &WebRequest, available: &Offer, venue: &str) -> Result<Choices, Stop> {
    let form = &web.form;
    let Choices { mut devices, apps: earlier, .. } = available.choices(stored(web.user()?), venue);
    for (device, is_allowed) in devices.iter_mut().filter(|(device, _)| available.shows(device)) {
        *is_allowed = form.all("device").any(|name| name == device.name());
    }
    let mut apps: Vec<_> = available
        .apps
        .iter()
        .map(|app| app.id)
        .filter(|id| form.all("app").any(|value| value.parse() == Ok(*id)))
        .collect();
    // The scheduler reads an empty list of apps as allowing every app.
    require(
        !apps.is_empty() || available.apps.is_empty(),
        "Tick at least one application. To pause, untick the devices.",
    )?;
    apps.extend(available.deprecated.iter().map(|app| app.id).filter(|id| earlier.is_empty() || earlier.contains(id)));
    let share = form.parsed("resource_share").filter(|share| (0.0..=LARGEST_SHARE).contains(share));
    let limit = |field| {
        form.parsed(field)
            .ok_or_else(|| refused("Give the maximum tasks and cores as whole numbers, with 0 for no limit."))
    };
    Ok(Choices {
        resource_share: share.ok_or_else(|| refused("Give a resource share from 0 to 1000000. The default is 100."))?,
        apps: if apps.len() == available.apps.len() + available.deprecated.len() { Vec::new() } else { apps },
        other_apps_too: form.has("other_apps_too"),
        beta: form.has("beta"),
        max_tasks: limit("max_tasks")?,
        max_cores: limit("max_cores")?,
        devices,
    })
}
