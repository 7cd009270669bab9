//! Mails submitters when their batches end or are paused. One mail tells of all that has happened since the last.

use super::{BatchSummary, Stalls};
use crate::Project;
use crate::error::Result;
use crate::mail::Mailer;
use crate::transactions::retry_on_conflict;
use muster_config::Config;
use muster_db::{Batch, MailState, Submitter, WatchedBatch};
use muster_protocol::{BatchId, SubmitterId, Time};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// A submitter gets `BURST_MAILS` mails without delay, and after those one in each `MAIL_INTERVAL`.
const BURST_MAILS: u32 = 3;
const MAIL_INTERVAL: Duration = Duration::from_secs(3600);
/// How long other servers leave a mail to the one that is sending it. A mail that failed is sent again after this.
const LEASE_DURATION: Duration = Duration::from_secs(300);
const MAX_BATCHES_LISTED: usize = 20;

/// A batch and its next state: `Nothing` once it has ended, `End` once it is paused, and `EndOrPause` once it resumes.
type Change<'a> = (&'a Batch, MailState);

struct Recipient {
    /// `None` if the submitter is not to be mailed.
    address: Option<String>,
    not_before: Time,
}

pub async fn set_wants_mail(project: &Project, submitter: &Submitter, is_wanted: bool) -> Result<()> {
    let mut session = project.database.write().await?;
    session.set_wants_mail(submitter.id, is_wanted).await?;
    Ok(session.commit().await?)
}

/// Sends the mails that are due.
pub async fn mail_submitters(project: &Project) -> Result<()> {
    let (watched, recipients) = read_watched(project).await?;
    let paused = find_paused(project, &watched).await?;
    let mut changes = BTreeMap::<SubmitterId, Vec<Change<'_>>>::new();
    for WatchedBatch { batch, state, has_pause } in &watched {
        let summary = BatchSummary::from(batch);
        let is_stopped = batch.suspended || summary.is_held();
        let next = match *state {
            _ if summary.state != "running" => MailState::Nothing,
            MailState::EndOrPause if is_stopped || paused.contains(&batch.id) => MailState::End,
            MailState::End if !is_stopped && !has_pause => MailState::EndOrPause,
            _ => continue,
        };
        changes.entry(batch.submitter_id).or_default().push((batch, next));
    }
    let mut outcome = Ok(());
    for (submitter, changes) in changes {
        outcome = outcome.and(tell(project, submitter, &recipients[&submitter], &changes).await);
    }
    outcome
}

/// Reads the watched batches of the submitters who may be mailed now. All is read from one snapshot, so a server that
/// then takes a submitter's lease knows that no other has mailed them since.
async fn read_watched(project: &Project) -> Result<(Vec<WatchedBatch>, BTreeMap<SubmitterId, Recipient>)> {
    let mut session = project.database.snapshot().await?;
    let mut watched = session.watched_batches().await?;
    let mut recipients = BTreeMap::new();
    for submitter in crate::distinct(watched.iter().map(|watched| watched.batch.submitter_id)) {
        let settings = session.mail_settings(submitter).await?;
        let address = match session.account_of(submitter).await? {
            Some(account) if settings.is_wanted && project.config().site.mail.is_some() => {
                session.credentials_by_id(account.user).await?.map(|account| account.user.email)
            }
            _ => None,
        };
        if address.is_none() || settings.not_before <= crate::now() {
            recipients.insert(submitter, Recipient { address, not_before: settings.not_before });
        }
    }
    watched.retain(|watched| recipients.contains_key(&watched.batch.submitter_id));
    Ok((watched, recipients))
}

/// Returns the batches that bad first results keep from every host. Hosts are surveyed only if such a batch would be news.
async fn find_paused(project: &Project, watched: &[WatchedBatch]) -> Result<BTreeSet<BatchId>> {
    if !watched.iter().any(|watched| watched.has_pause && watched.state == MailState::EndOrPause) {
        return Ok(BTreeSet::new());
    }
    let stalls = Stalls::find(project, None).await?.batches;
    Ok(stalls.iter().filter(|stall| stall.paused).map(|stall| stall.batch).collect())
}

/// Mails the changes that are news, and then stores them all.
async fn tell(project: &Project, submitter: SubmitterId, recipient: &Recipient, changes: &[Change<'_>]) -> Result<()> {
    let config = project.config();
    let is_news = |&(batch, next): &Change<'_>| next != MailState::EndOrPause && !batch.removed;
    let news = Vec::from_iter(changes.iter().copied().filter(is_news));
    let mut lease = None;
    if let (Some(mail), Some(address), false) = (&config.site.mail, &recipient.address, news.is_empty()) {
        let until = crate::now() + LEASE_DURATION;
        let mut session = project.database.write().await?;
        if !session.postpone_mail(submitter, recipient.not_before, until).await? {
            return Ok(());
        }
        session.commit().await?;
        Mailer::new(mail)?.send(address, &subject(&config, &news), text(&config, news)).await?;
        lease = Some(until);
    }
    retry_on_conflict(|| async {
        let mut session = project.database.write().await?;
        session.store_mail_states(changes).await?;
        if let Some(until) = lease {
            session.postpone_mail(submitter, until, next_mail_time(recipient.not_before, crate::now())).await?;
        }
        session.commit().await
    })
    .await
}

/// Returns the earliest time for the mail after one that is sent `now`, which was allowed from `not_before` on.
fn next_mail_time(not_before: Time, now: Time) -> Time {
    not_before.max(now - MAIL_INTERVAL * (BURST_MAILS - 1)) + MAIL_INTERVAL
}

fn subject(config: &Config, news: &[Change<'_>]) -> String {
    let paused = news.iter().filter(|&&(_, next)| next == MailState::End).count();
    let headline = match (news, paused) {
        ([(batch, _)], 0) => format!("Batch {} has ended", batch.id),
        ([(batch, _)], _) => format!("Batch {} is paused", batch.id),
        (_, 0) => format!("{} batches have ended", news.len()),
        _ => format!("{} batches have ended or are paused", news.len()),
    };
    format!("{}: {headline}", config.name)
}

/// Returns the mail's text, which holds nothing that a volunteer wrote. Batches that need attention come first.
fn text(config: &Config, mut news: Vec<Change<'_>>) -> String {
    news.sort_by_key(|&(batch, next)| (next != MailState::End, batch.validated == batch.jobs));
    let mut text = String::new();
    for &(batch, next) in news.iter().take(MAX_BATCHES_LISTED) {
        let summary = BatchSummary::from(batch);
        let cause = match next {
            MailState::End if summary.is_held() => {
                " Its other tasks are held, because the tasks that they need have no answer."
            }
            MailState::End if !batch.suspended => " It is paused, because the first results were all bad.",
            _ => "",
        };
        let link = config.master_url.join(&format!("portal/batches/{}", batch.id));
        text += &format!("{summary}{cause}\n{link}\n\n");
    }
    if news.len() > MAX_BATCHES_LISTED {
        text += &format!("And {} more: {}\n\n", news.len() - MAX_BATCHES_LISTED, config.master_url.join("portal"));
    }
    text + &format!("To stop these mails, go to {}\n", config.master_url.join("portal/settings"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn three_mails_go_at_once_and_then_one_an_hour() {
        let start = Time::from_unix_seconds(1_000_000);
        let mut not_before = Time(0);
        let mut sent = Vec::new();
        for minute in 0..150 {
            let now = start + Duration::from_secs(60 * minute);
            if not_before <= now {
                not_before = next_mail_time(not_before, now);
                sent.push(minute);
            }
        }
        assert_eq!(sent, [0, 1, 2, 60, 120]);
    }
}
