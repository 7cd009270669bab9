//! The tree of banks and submitters, what each has used, and the factor that this gives each.

use muster_config::Sharing;
use muster_protocol::{AssociationId, BankId, Time};
use muster_validator::Charge;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Weights that are this near, relatively, tie.
const TIE: f64 = 1e-9;

#[derive(Clone, Debug, Default)]
pub struct Tree {
    pub banks: BTreeMap<BankId, Bank>,
    pub associations: BTreeMap<AssociationId, Association>,
}

#[derive(Clone, Debug)]
pub struct Bank {
    pub name: String,
    /// Absent for the root.
    pub parent: Option<BankId>,
    pub shares: u64,
    pub priority: f64,
}

/// A submitter within a bank.
#[derive(Clone, Debug)]
pub struct Association {
    pub submitter: String,
    pub bank: BankId,
    pub shares: u64,
    pub limits: ShareLimits,
    pub used: Used,
}

/// Stored as JSON, as [`Used`] is, so its keys are part of the stored format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ShareLimits {
    pub queued_jobs: Option<u64>,
    pub running_jobs: Option<u64>,
    pub cores: Option<u64>,
    pub gpus: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Used {
    /// Core-hours and weighted GPU-hours, decayed up to the time `decayed_to`, in milliseconds.
    pub usage: f64,
    pub decayed_to: i64,
    pub core_hours: f64,
    pub gpu_hours: f64,
    pub running_jobs: i64,
    pub running_cores: f64,
    pub running_gpus: f64,
}

impl Used {
    pub fn usage_at(&self, now: Time, sharing: &Sharing) -> f64 {
        self.usage * kept(Time(self.decayed_to), now, sharing)
    }

    /// Takes back what an instance was charged before, and charges what it is now.
    pub fn replace(&mut self, before: Option<Charge>, after: Option<Charge>, sharing: &Sharing) {
        for (charge, sign) in
            [(after, 1.0), (before, -1.0)].into_iter().filter_map(|(charge, sign)| Some((charge?, sign)))
        {
            let now = Time(self.decayed_to).max(charge.at);
            let amount = (charge.core_hours + sharing.gpu_weight * charge.gpu_hours) * kept(charge.at, now, sharing);
            (self.usage, self.decayed_to) = (less_dust(self.usage_at(now, sharing) + sign * amount), now.0);
            self.core_hours = less_dust(self.core_hours + sign * charge.core_hours);
            self.gpu_hours = less_dust(self.gpu_hours + sign * charge.gpu_hours);
            if let Some((cores, gpus)) = charge.running {
                self.running_jobs += sign as i64;
                self.running_cores = less_dust(self.running_cores + sign * cores);
                self.running_gpus = less_dust(self.running_gpus + sign * gpus);
            }
        }
    }
}

fn kept(from: Time, to: Time, sharing: &Sharing) -> f64 {
    (-to.since(from).as_secs_f64() / sharing.half_life.as_secs_f64()).exp2()
}

/// A refund must leave nothing, and not what rounding does.
fn less_dust(value: f64) -> f64 {
    if value < 1e-9 { 0.0 } else { value }
}

/// How many more tasks of one size a limit allows.
pub(crate) struct Room {
    pub(crate) tasks: u64,
    limit: (&'static str, u64),
}

impl Association {
    /// The limit that one more task would pass, with its value.
    pub fn limit_reached(&self, cores: f64, gpus: f64) -> Option<(&'static str, u64)> {
        self.room_for(cores, gpus).filter(|room| room.tasks == 0).map(|room| room.limit)
    }

    /// Under the tightest limit, if any applies.
    pub(crate) fn room_for(&self, cores: f64, gpus: f64) -> Option<Room> {
        let (limits, used) = (&self.limits, &self.used);
        let room = |(name, limit, taken, each): (_, Option<u64>, f64, f64)| {
            let limit = limit.filter(|_| each > 0.0)?;
            Some(Room { tasks: ((limit as f64 + 1e-6 - taken) / each) as u64, limit: (name, limit) })
        };
        let all = [
            ("max_running_jobs", limits.running_jobs, used.running_jobs as f64, 1.0),
            ("max_cores", limits.cores, used.running_cores, cores),
            ("max_gpus", limits.gpus, used.running_gpus, gpus),
        ];
        all.into_iter().filter_map(room).min_by_key(|room| room.tasks)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Node {
    Association(AssociationId),
    Bank(BankId),
}

/// A node among its siblings.
#[derive(Clone, Copy)]
pub struct Branch {
    pub node: Node,
    pub shares: u64,
    pub usage: f64,
    pub weight: f64,
}

impl Tree {
    /// The children of each bank that has any.
    pub fn branches(&self, now: Time, sharing: &Sharing) -> BTreeMap<BankId, Vec<Branch>> {
        let (mut children, mut bank_usage) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, f64>::new());
        for (&id, association) in &self.associations {
            let (node, shares, usage) =
                (Node::Association(id), association.shares, association.used.usage_at(now, sharing));
            children.entry(association.bank).or_default().push(Branch { node, shares, usage, weight: 0.0 });
            let above = std::iter::successors(Some(association.bank), |bank| self.banks.get(bank)?.parent);
            above.take(self.banks.len()).for_each(|bank| *bank_usage.entry(bank).or_default() += usage);
        }
        for (&id, bank) in &self.banks {
            let branch = Branch {
                node: Node::Bank(id),
                shares: bank.shares,
                usage: bank_usage.get(&id).copied().unwrap_or(0.0),
                weight: 0.0,
            };
            bank.parent.into_iter().for_each(|parent| children.entry(parent).or_default().push(branch));
        }
        for siblings in children.values_mut() {
            let (shares, usage) =
                siblings.iter().fold((0.0, 0.0), |sum, it| (sum.0 + it.shares as f64, sum.1 + it.usage));
            for branch in siblings.iter_mut().filter(|branch| branch.shares > 0) {
                branch.weight = if branch.usage > 0.0 {
                    branch.shares as f64 / shares / (branch.usage / usage)
                } else {
                    f64::INFINITY
                };
            }
        }
        children
    }

    /// Each association's rank in a walk that takes the heaviest child first, over how many there are.
    pub fn factors(&self, now: Time, sharing: &Sharing) -> BTreeMap<AssociationId, f64> {
        let (children, count) = (self.branches(now, sharing), self.associations.len());
        let mut factors = BTreeMap::new();
        // What is still to be walked, last first: each entry is a set of nodes that tie.
        let mut ahead = vec![vec![Node::Bank(BankId::ROOT)]];
        while let Some(tied) = ahead.pop() {
            let (factor, mut pooled) = ((count - factors.len()) as f64 / count as f64, Vec::<Branch>::new());
            for node in tied {
                match node {
                    Node::Association(id) => _ = factors.insert(id, factor),
                    Node::Bank(id) => pooled.extend(children.get(&id).into_iter().flatten()),
                }
            }
            pooled.sort_by(|one, other| one.weight.total_cmp(&other.weight));
            let ties = |one: &Branch, other: &Branch| one.weight >= other.weight * (1.0 - TIE);
            ahead.extend(pooled.chunk_by(ties).map(|tied| tied.iter().map(|branch| branch.node).collect()));
        }
        factors
    }
}
