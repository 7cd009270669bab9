//! Computes each submitter's fair-share factor from the shares and usage in the tree of banks and submitters.
//! A bank is a group of submitters and other banks, and an association is one submitter within one bank.

use muster_config::FairShareConfig;
use muster_model::{Association, Bank};
use muster_protocol::{AssociationId, BankId, Time};
use std::collections::BTreeMap;

/// Two weights tie if their relative difference is within this tolerance.
const TIE_TOLERANCE: f64 = 1e-9;

#[derive(Clone, Debug, Default)]
pub struct ShareTree {
    pub banks: BTreeMap<BankId, Bank>,
    pub associations: BTreeMap<AssociationId, Association>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ShareNode {
    Association(AssociationId),
    Bank(BankId),
}

/// A node of the tree, with its shares, its usage and its weight relative to its siblings.
#[derive(Clone, Copy)]
pub struct WeightedNode {
    pub node: ShareNode,
    pub shares: u64,
    pub usage: f64,
    pub weight: f64,
}

impl ShareTree {
    /// The children of each bank that has any.
    pub fn weighted_children(&self, now: Time, sharing: &FairShareConfig) -> BTreeMap<BankId, Vec<WeightedNode>> {
        let mut children = BTreeMap::<_, Vec<_>>::new();
        let mut bank_usage = BTreeMap::<_, f64>::new();
        for (&id, association) in &self.associations {
            let node = ShareNode::Association(id);
            let shares = association.shares;
            let usage = association.used.usage_at(now, sharing);
            children.entry(association.bank).or_default().push(WeightedNode { node, shares, usage, weight: 0.0 });
            let above = std::iter::successors(Some(association.bank), |bank| self.banks.get(bank)?.parent);
            for bank in above.take(self.banks.len()) {
                *bank_usage.entry(bank).or_default() += usage;
            }
        }
        for (&id, bank) in &self.banks {
            let Some(parent) = bank.parent else { continue };
            let node = ShareNode::Bank(id);
            let usage = bank_usage.get(&id).copied().unwrap_or(0.0);
            children.entry(parent).or_default().push(WeightedNode { node, shares: bank.shares, usage, weight: 0.0 });
        }
        for siblings in children.values_mut() {
            let (shares, usage) = siblings
                .iter()
                .fold((0.0, 0.0), |(shares, usage), child| (shares + child.shares as f64, usage + child.usage));
            for child in siblings.iter_mut().filter(|child| child.shares > 0) {
                child.weight = if child.usage > 0.0 {
                    child.shares as f64 / shares / (child.usage / usage)
                } else {
                    f64::INFINITY
                };
            }
        }
        children
    }

    /// Returns each association's fair-share factor: its rank in a walk that takes the heaviest child first, divided by
    /// the number of associations. The first association gets 1.
    pub fn factors(&self, now: Time, sharing: &FairShareConfig) -> BTreeMap<AssociationId, f64> {
        let children = self.weighted_children(now, sharing);
        let count = self.associations.len();
        let mut factors = BTreeMap::new();
        // The stack of nodes still to be walked. Each entry is a set of nodes that tie.
        let mut ahead = vec![vec![ShareNode::Bank(BankId::ROOT)]];
        while let Some(tied) = ahead.pop() {
            let factor = (count - factors.len()) as f64 / count as f64;
            let mut pooled = Vec::<WeightedNode>::new();
            for node in tied {
                match node {
                    ShareNode::Association(id) => _ = factors.insert(id, factor),
                    ShareNode::Bank(id) => pooled.extend(children.get(&id).into_iter().flatten()),
                }
            }
            pooled.sort_by(|one, other| one.weight.total_cmp(&other.weight));
            let ties = |one: &WeightedNode, other: &WeightedNode| one.weight >= other.weight * (1.0 - TIE_TOLERANCE);
            ahead.extend(pooled.chunk_by(ties).map(|tied| tied.iter().map(|child| child.node).collect()));
        }
        factors
    }
}
