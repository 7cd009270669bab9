//! A round of scheduler requests: load, decide, store.

use crate::Project;
use crate::rounds::Round;
use crate::workers::Bells;
use muster_db::{CachedCatalog, Result, Session};
use muster_protocol::HostId;
use muster_protocol::reply::{Message, Reply};
use muster_protocol::request::Request;
use muster_scheduler::{Caller, Host, Marks, Page, Served, Setting, Stock, User, Visit};
use rand::rngs::StdRng;
use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

const BAD_KEY_DELAY: Duration = Duration::from_secs(3600);
const LARGEST_PAGE: usize = 1024;

pub(crate) struct Call {
    pub(crate) request: Request,
    pub(crate) key_digest: String,
}

pub(crate) struct Scheduling {
    project: Arc<Project>,
    bells: Arc<Bells>,
    catalog: CachedCatalog,
    random: StdRng,
}

enum Identity {
    Known(Box<Caller>),
    BadKey,
    /// An earlier request of this round is from the same host.
    Later,
}

impl Scheduling {
    pub(crate) fn new(project: Arc<Project>, bells: Arc<Bells>) -> Scheduling {
        Scheduling { project, bells, catalog: CachedCatalog::default(), random: rand::make_rng() }
    }
}

impl Round for Scheduling {
    const NAME: &str = "scheduler";
    type Input = Call;
    type Output = Reply;

    async fn run(&mut self, calls: &[Call]) -> Result<Vec<Option<Reply>>> {
        let mut session = self.project.database.write().await?;
        let (config, now) = (self.project.config(), crate::now());
        let catalog = self.catalog.refresh(&mut session).await?;
        let setting = Setting { config: &config, catalog, code_sign_key: &self.project.keys.code_sign_text, now };
        let identities = identify(&mut session, calls, setting).await?;
        let visitors: Vec<_> = (calls.iter().zip(&identities))
            .filter_map(|(call, identity)| match identity {
                Identity::Known(caller) => Some((&call.request, &**caller)),
                _ => None,
            })
            .collect();

        let (stock, served) = decide(&mut session, setting, &visitors, &mut self.random).await?;

        session.store_hosts(&visitors.iter().map(|(_, caller)| *caller).collect::<Vec<_>>(), now).await?;
        session.store_logs(&served.iter().flat_map(|served| &served.logs).collect::<Vec<_>>()).await?;
        session.store_stock(&stock).await?;
        session.commit().await?;
        self.bells.ring_for(stock.jobs());

        let mut replies = visitors.iter().zip(served).map(|(&(_, caller), served)| logged(caller, served));
        let reply = |identity: &Identity| match identity {
            Identity::Known(_) => replies.next(),
            Identity::BadKey => Some(bad_key()),
            Identity::Later => None,
        };
        Ok(identities.iter().map(reply).collect())
    }
}

/// Locks the host of each call, or numbers a new one.
async fn identify(session: &mut Session, calls: &[Call], setting: Setting<'_>) -> Result<Vec<Identity>> {
    let users = session.users_by_key(&distinct(calls.iter().map(|call| call.key_digest.as_str()))).await?;
    let user_of = |call: &Call| users.get(&call.key_digest);
    let admitted = || calls.iter().filter_map(|call| Some((&call.request, user_of(call)?)));
    let mut hosts = session.lock_hosts(&distinct(admitted().filter_map(|(request, _)| request.host_id))).await?;
    let by_id =
        |hosts: &[Host], request: &Request, user: &User| hosts.iter().position(|host| host.answers_to(request, user));
    let strangers = admitted().filter(|&(request, user)| by_id(&hosts, request, user).is_none());
    let marks: Vec<_> = strangers.map(|(request, user)| (user.id, Marks::of(request, user))).collect();
    hosts.extend(session.lock_hosts_marked(&marks).await?);

    let find = |request: &Request, user: &User| match by_id(&hosts, request, user) {
        Some(place) => hosts.get(place),
        None => Host::recognise(request, user, &hosts),
    };
    let new_hosts = admitted().filter(|&(request, user)| find(request, user).is_none()).count();
    let mut next_id = if new_hosts > 0 { session.reserve_host_ids(new_hosts as u64).await?.0 } else { 0 };
    let (mut served, mut newcomers) = (HashSet::new(), HashSet::new());
    let mut identities = Vec::with_capacity(calls.len());
    for call in calls {
        let request = &call.request;
        let known = |caller| Identity::Known(Box::new(caller));
        identities.push(match user_of(call).map(|user| (user, find(request, user))) {
            None => Identity::BadKey,
            Some((user, Some(host))) if served.insert(host.id) => {
                known(Caller::known(request, User::clone(user), host, setting.now))
            }
            Some((user, None)) if newcomers.insert((user.id, &request.host_cpid)) => {
                next_id += 1;
                known(Caller::new(request, User::clone(user), HostId(next_id - 1), setting.now))
            }
            Some(_) => Identity::Later,
        });
    }
    Ok(identities)
}

async fn decide(
    session: &mut Session,
    setting: Setting<'_>,
    visitors: &[(&Request, &Caller)],
    random: &mut StdRng,
) -> Result<(Stock, Vec<Served>)> {
    let held = session.held_by(&distinct(visitors.iter().map(|(_, caller)| caller.host.id))).await?;
    let held_by = |caller: &Caller| held.get(&caller.host.id).map_or(&[][..], Vec::as_slice);
    let needed = |&(request, caller)| Visit::jobs_needed(request, held_by(caller), setting.config);
    let names = distinct(visitors.iter().flat_map(needed));
    let jobs = session.lock_jobs_named(&names).await?;
    let with_outputs: Vec<_> = jobs.iter().filter(|job| !job.layout.outputs.is_empty()).map(|job| job.id).collect();
    let outputs = session.outputs_of(&with_outputs).await?;
    let owners = distinct(visitors.iter().filter_map(|(_, caller)| setting.owner(caller)));

    let mut stock = Stock::default();
    stock.add_jobs(jobs);
    stock.add_outputs(outputs.into_iter().filter(|(_, output)| output.sha256.is_some()).map(|(key, _)| key));
    stock.add_cursors(session.cursors_of(&owners).await?);
    let mut served = Vec::with_capacity(visitors.len());
    for &(request, caller) in visitors {
        let mut visit = Visit::begin(setting, request, caller, held_by(caller), &mut stock);
        while let Some(page) = visit.fill(&mut stock, random) {
            read_page(session, &mut stock, page, visitors.len() - served.len()).await?;
        }
        served.push(visit.finish());
    }
    Ok((stock, served))
}

/// Reads for the visitors still to come as well, guessing that they are like this one and that two of them
/// share each job. Every further page of a queue is twice as long.
async fn read_page(session: &mut Session, stock: &mut Stock, page: Page, visitors_left: usize) -> Result<()> {
    let guess = page.wanted * (visitors_left + 1) / 2 + 1;
    let length = (guess << stock.pages_read(page.queue).min(10)).min(LARGEST_PAGE);
    let entries = session.queue_entries(page, length).await?;
    let absent = distinct(entries.iter().map(|entry| entry.job).filter(|&job| !stock.holds(job)));
    stock.add_jobs(session.lock_free_jobs(&absent).await?);
    stock.add_page(page, &entries, entries.len() < length);
    Ok(())
}

fn distinct<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    items.collect::<BTreeSet<_>>().into_iter().collect()
}

fn bad_key() -> Reply {
    let text = "This project does not know the account key. Remove the project, then add it again with your email \
                and password or the right key.";
    Reply::turned_away(Message::notice(text), BAD_KEY_DELAY)
}

fn logged(caller: &Caller, served: Served) -> Reply {
    let (host, user, reply) = (caller.host.id, caller.user.id, served.reply);
    if caller.recognition == muster_scheduler::Recognition::New {
        tracing::info!("host {host} of user {user} joined");
    }
    tracing::debug!(
        "host {host} reported {} tasks and was sent {}{}",
        reply.acks.len(),
        reply.tasks.len(),
        served.refusals.first().map(|refusal| format!(": {refusal}")).unwrap_or_default()
    );
    reply
}
