//! Account changes made by a scheduler request: the cross-project id, and that the volunteer has been told that they
//! are not listed in public statistics.

use muster_config::Config;
use muster_db::{Result, Session};
use muster_protocol::reply::Message;
use muster_protocol::request::SchedulerRequest;
use muster_scheduler::{RequestOutcome, SchedulerCaller};
use std::collections::HashMap;

/// Most rounds have nothing to change, and run no statement here.
pub(super) async fn update(
    session: &mut Session,
    config: &Config,
    requests: &[(&SchedulerRequest, &SchedulerCaller)],
) -> Result<AccountUpdates> {
    let has_change = |(request, caller): &&(&SchedulerRequest, &SchedulerCaller)| {
        let has_new_id = offered_id(request).is_some_and(|id| id != caller.user.cross_project_id);
        has_new_id || caller.user.settings.needs_listing_notice(&config.export)
    };
    let ids = muster_project::distinct(requests.iter().filter(has_change).map(|(_, caller)| caller.user.id));
    let mut changes = AccountUpdates::default();
    if ids.is_empty() {
        return Ok(changes);
    }
    // Reread the users under the lock, because the owner or another server may have changed them meanwhile.
    let locked = session.lock_users(&ids).await?;
    let mut users: HashMap<_, _> = locked.into_iter().map(|user| (user.id, user)).collect();
    for (index, (request, caller)) in requests.iter().enumerate() {
        let Some(user) = users.get_mut(&caller.user.id) else { continue };
        if let Some(id) = offered_id(request) {
            id.clone_into(&mut user.cross_project_id);
            changes.cross_project_ids.push((index, id.to_owned()));
        }
        if user.settings.needs_listing_notice(&config.export) {
            user.settings.listing_notice_sent = true;
            changes.notices.push(index);
        }
    }
    session.store_user_details(&Vec::from_iter(users.into_values())).await?;
    Ok(changes)
}

/// Returns the request's cross-project id, unless it came with a weak key, which may not change the account. Weak keys
/// contain an underscore.
fn offered_id(request: &SchedulerRequest) -> Option<&str> {
    request.cross_project_id.as_deref().filter(|_| !request.account_key.contains('_'))
}

/// What to add to the replies, by index into the round's requests.
#[derive(Default)]
pub(super) struct AccountUpdates {
    cross_project_ids: Vec<(usize, String)>,
    notices: Vec<usize>,
}

impl AccountUpdates {
    pub(super) fn add_to(self, outcomes: &mut [RequestOutcome], config: &Config) {
        for (index, id) in self.cross_project_ids {
            if let Some(account) = &mut outcomes[index].reply.account {
                account.cross_project_id = id;
            }
        }
        for index in self.notices {
            outcomes[index].reply.messages.push(Message::notice(format!(
                "Your name and credit are not shown on this project's leaderboards or on statistics sites. To be \
                 listed, change your settings at {}",
                config.master_url.join("account")
            )));
        }
    }
}
