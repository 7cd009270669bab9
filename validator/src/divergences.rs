//! Remembers where an app's answers could not be checked: between which kinds of version, and for which accounts.
//!
//! A pair's count rises with a job on which its kinds differ, and an account's with an unverified instance. Each
//! agreement halves a count. The counts are stored as JSON, so their keys are part of the stored format.

use crate::{Assignment, VersionKind};
use muster_protocol::{Time, UserId};
use serde::{Deserialize, Serialize};

const JOBS_TO_DIVERGE: u32 = 4;
const INSTANCES_TO_DOUBT: u32 = 8;
const INSTANCES_TO_RATION: u32 = 64;
/// Bounds the stored counts. The account with the lowest count makes room for another.
const MAX_ACCOUNTS: usize = 256;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Divergences {
    pairs: Vec<PairCount>,
    accounts: Vec<AccountCount>,
}

/// The jobs for which two kinds gave different answers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct PairCount {
    kinds: [VersionKind; 2],
    jobs: u32,
}

/// An account's unverified instances of one kind. The count is not the host's, since host ids cost nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct AccountCount {
    user: UserId,
    kind: Option<VersionKind>,
    /// When the first of them was found unverified.
    since: Time,
    /// That one, and those that were sent after it. A full cache of earlier work does not count.
    unverified: u32,
    /// Those whose kind was not known to diverge from that of the job's answer.
    unexplained: u32,
}

/// How an account's recent answers of one kind have fared, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    Clear,
    /// Some of them were unverified.
    Unverified,
    /// They keep differing where others agree, so only an answer of the same kind can check them.
    Doubted,
    /// So many were unverified that the account no longer starts jobs freely.
    Rationed,
}

impl AccountCount {
    fn standing(&self) -> Standing {
        match self {
            AccountCount { unverified: INSTANCES_TO_RATION.., .. } => Standing::Rationed,
            AccountCount { unexplained: INSTANCES_TO_DOUBT.., .. } => Standing::Doubted,
            _ => Standing::Unverified,
        }
    }
}

/// Adds one, up to twice the threshold, so that two confirmations always bring a count below it.
fn raise(count: &mut u32, threshold: u32) {
    *count = (*count + 1).min(2 * threshold);
}

fn ordered(one: VersionKind, other: VersionKind) -> [VersionKind; 2] {
    [one.min(other), one.max(other)]
}

impl Divergences {
    pub fn is_empty(&self) -> bool {
        self.pairs.is_empty() && self.accounts.is_empty()
    }

    /// Returns the pairs of kinds whose answers are known to differ.
    pub fn diverging_pairs(&self) -> impl Iterator<Item = [VersionKind; 2]> {
        self.pairs.iter().filter(|pair| pair.jobs >= JOBS_TO_DIVERGE).map(|pair| pair.kinds)
    }

    pub fn diverge(&self, one: VersionKind, other: VersionKind) -> bool {
        self.diverging_pairs().any(|kinds| kinds == ordered(one, other))
    }

    pub fn diverges_from_any(&self, kind: VersionKind) -> bool {
        self.diverging_pairs().any(|kinds| kinds.contains(&kind))
    }

    pub fn standing(&self, user: UserId, kind: Option<VersionKind>) -> Standing {
        let count = self.accounts.iter().find(|count| (count.user, count.kind) == (user, kind));
        count.map_or(Standing::Clear, AccountCount::standing)
    }

    /// Whether both have the same diverging pairs and the same doubted and rationed accounts.
    pub fn restricts_like(&self, other: &Divergences) -> bool {
        self.diverging_pairs().eq(other.diverging_pairs()) && self.restricted().eq(other.restricted())
    }

    fn restricted(&self) -> impl Iterator<Item = (UserId, Option<VersionKind>, Standing)> {
        let standings = self.accounts.iter().map(|count| (count.user, count.kind, count.standing()));
        standings.filter(|&(.., standing)| standing >= Standing::Doubted)
    }

    /// Records whether two different kinds gave the same answer to a job.
    pub fn record_pair(&mut self, one: VersionKind, other: VersionKind, agree: bool) {
        let kinds = ordered(one, other);
        match (self.pairs.iter_mut().find(|pair| pair.kinds == kinds), agree) {
            (Some(pair), true) => pair.jobs /= 2,
            (Some(pair), false) => raise(&mut pair.jobs, JOBS_TO_DIVERGE),
            (None, true) => {}
            (None, false) => self.pairs.push(PairCount { kinds, jobs: 1 }),
        }
        self.pairs.retain(|pair| pair.jobs > 0);
    }

    pub fn record_unverified(&mut self, sent: &Assignment, kind: Option<VersionKind>, is_explained: bool, now: Time) {
        let user = sent.user;
        let Some(count) = self.accounts.iter_mut().find(|count| (count.user, count.kind) == (user, kind)) else {
            let lowest = (0..self.accounts.len()).min_by_key(|&index| self.accounts[index].unverified);
            if let Some(index) = lowest.filter(|_| self.accounts.len() >= MAX_ACCOUNTS) {
                self.accounts.remove(index);
            }
            let unexplained = u32::from(!is_explained);
            return self.accounts.push(AccountCount { user, kind, since: now, unverified: 1, unexplained });
        };
        if sent.sent_at > count.since {
            raise(&mut count.unverified, INSTANCES_TO_RATION);
        }
        if !is_explained {
            raise(&mut count.unexplained, INSTANCES_TO_DOUBT);
        }
    }

    pub(crate) fn record_confirmed(&mut self, user: UserId, kind: Option<VersionKind>) {
        for count in self.accounts.iter_mut().filter(|count| (count.user, count.kind) == (user, kind)) {
            count.unverified /= 2;
            count.unexplained /= 2;
        }
        self.accounts.retain(|count| count.unverified + count.unexplained > 0);
    }
}
