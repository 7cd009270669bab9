//! Loads the data that a round's requests need, and decides the requests one after another.

use super::alternatives::find_alternatives;
use crate::distinct;
use muster_db::{Result, Session};
use muster_protocol::JobId;
use muster_protocol::files::Particulars;
use muster_protocol::request::Request;
use muster_scheduler::{Caller, History, Need, Page, Queue, Reservation, Served, Setting, Standing, Stock, Visit};
use muster_validator::{Effects, Instance, Job, Limits, Progress};
use rand::rngs::StdRng;

const LARGEST_PAGE: usize = 1024;

/// Decides what to send each host. On a read-only session this only shows what would happen. `inspect` is called for
/// each request after its reports are processed and before any new instance is chosen.
pub(crate) async fn decide(
    session: &mut Session,
    setting: Setting<'_>,
    visitors: &[(&Request, &Caller)],
    random: &mut StdRng,
    mut inspect: impl FnMut(&mut Visit<'_>),
) -> Result<(Stock, Vec<Served>)> {
    let hosts = distinct(visitors.iter().map(|(_, caller)| caller.host.id));
    let held = session.held_by(&hosts).await?;
    let held_by = |caller: &Caller| held.get(&caller.host.id).map_or(&[][..], Vec::as_slice);
    let needed = |&(request, caller)| Visit::jobs_needed(request, held_by(caller), &setting.rules.config);
    let names = distinct(visitors.iter().flat_map(needed));
    let jobs = session.lock_jobs_named(&names).await?;
    let outputs = session.whole_outputs_of(&jobs).await?;
    let records = session.lock_records_of(&hosts).await?;
    let owners = distinct(visitors.iter().flat_map(|(_, caller)| setting.owners(caller)));

    let mut stock = Stock::new(standing(session, setting).await?);
    if setting.catalog.queues.has_exclusive {
        stock.reservations = session.reservations_of(&hosts).await?;
    }
    if setting.rules.config.new_account_tasks().is_some() {
        let users = distinct(visitors.iter().map(|(_, caller)| caller.user.id));
        stock.accounts = session.account_records(&users, setting.now).await?;
    }
    stock.separation.add_origins(visitors.iter().map(|(_, caller)| (caller.host.id, caller.host.marks.origin)));
    stock.add_jobs(jobs);
    stock.add_outputs(outputs);
    stock.add_cursors(session.cursors_of(&owners).await?);
    let mut served = Vec::with_capacity(visitors.len());
    for &(request, caller) in visitors {
        let history =
            History { held: held_by(caller), records: records.get(&caller.host.id).map_or(&[], Vec::as_slice) };
        let mut visit = Visit::new(setting, request, caller, history, random);
        visit.begin(history.held, &mut stock);
        inspect(&mut visit);
        let host = caller.host.id;
        let mut wanted = None;
        while let Some(need) = visit.fill(&mut stock) {
            match need {
                Need::Page(page) => read_page(session, &mut stock, page, visitors.len() - served.len()).await?,
                Need::Job(queue) => stock.add_made(broadcast_job(session, setting, &queue).await?),
                Need::Spread(submission) => {
                    _ = stock.spreads.insert(submission, session.lock_spread(submission, &hosts).await?)
                }
                Need::Vacancy(reservation, room) => {
                    let is_vacant = session.has_vacancy(host, reservation, room, setting.now).await?;
                    stock.vacancies.insert((host, reservation.submission), is_vacant);
                    wanted = Some(reservation);
                }
                Need::Origins(hosts) => stock.separation.add_origins(session.origins_of(&hosts).await?),
                Need::Alternatives(queue, group) => {
                    let hosts = find_alternatives(session, setting, &queue, group, random).await?;
                    let bookmark = session.bookmark(queue.id, group).await?;
                    stock.separation.add_alternatives(queue.id, group, hosts, bookmark);
                }
                Need::Boundary(entry, boundary) => {
                    let position = session.last_position_before(entry, boundary).await?;
                    stock.boundaries.insert((entry.queue, boundary), position);
                }
            }
        }
        let outcome = visit.finish();
        let earlier = stock.reservations.get(&host).copied();
        // An expired reservation is kept, which prevents the host from being reserved again at once.
        let lapsed = earlier.filter(|it| setting.now.since(it.since) >= Reservation::LASTS);
        let reservation = wanted.filter(|_| outcome.reserved).or(lapsed);
        if outcome.was_considered && reservation != earlier && session.can_write() {
            session.store_reservation(host, reservation).await?;
        }
        served.push(outcome);
    }
    Ok((stock, served))
}

pub(crate) async fn standing(session: &mut Session, setting: Setting<'_>) -> Result<Standing> {
    Ok(match setting.catalog.needs_tree() {
        true => Standing::new(session.tree(setting.catalog.has_share_limits).await?, setting),
        false => Standing::default(),
    })
}

/// Reads a page of a queue, with enough for the round's remaining requests. It assumes that they are like this one and
/// that two of them share each job. Each further page of a queue is twice as long.
async fn read_page(session: &mut Session, stock: &mut Stock, page: Page, visitors_left: usize) -> Result<()> {
    let guess = page.wanted * (visitors_left + 1) / 2 + 1;
    let length = (guess << stock.pages_read(page.queue).min(10)).min(LARGEST_PAGE);
    let entries = session.queue_entries(page, length).await?;
    let absent = distinct(entries.iter().map(|entry| entry.job).filter(|&job| !stock.holds(job)));
    stock.add_jobs(session.lock_free_jobs(&absent).await?);
    stock.add_page(page, &entries, entries.len() < length);
    let purged = session.purged_among(&Vec::from_iter(absent.into_iter().filter(|&job| !stock.holds(job)))).await?;
    entries.iter().filter(|entry| purged.contains(&entry.job)).for_each(|&entry| stock.spend(entry));
    Ok(())
}

async fn broadcast_job(session: &mut Session, setting: Setting<'_>, queue: &Queue) -> Result<Job> {
    let app = setting.catalog.apps.get(&queue.app).map_or("", |app| &app.name);
    let particulars = |task| Particulars::numbered(queue.traits.broadcast.as_deref().unwrap_or_default(), task);
    if session.can_write() {
        return session.add_broadcast_job(queue, app, particulars).await;
    }
    Ok(Job {
        id: JobId(-queue.id.0),
        name: format!("{app}_{}_new", queue.batch),
        app: queue.app,
        batch: queue.batch,
        submission: queue.submission,
        cost: queue.cost,
        limits: Limits::NO_RETRY,
        traits: queue.traits.clone(),
        layout: queue.layout.clone(),
        particulars: particulars(0).into(),
        progress: Progress { quorum: 1, replicas: 1, ..Progress::default() },
        keeping: Default::default(),
        instances: vec![Instance::unsent(0)],
        effects: Effects::default(),
    })
}
