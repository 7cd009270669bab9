//! Tests fair share: the reference trees of flux-accounting, decay, priority, and how the hosts are shared out.

use super::*;
use crate::resources::ResourceOptions;

/// Builds a tree from each bank's shares and its associations' shares and usage. Associations are numbered from 1.
fn tree(banks: &[(u64, &[(u64, f64)])]) -> ShareTree {
    let bank = |parent, shares| Bank { name: String::new(), parent, shares, priority: 0.0 };
    let mut tree = ShareTree { banks: [(BankId::ROOT, bank(None, 1))].into(), ..ShareTree::default() };
    for (&(shares, members), id) in banks.iter().zip(2..) {
        tree.banks.insert(BankId(id), bank(Some(BankId::ROOT), shares));
        for &(shares, usage) in members {
            let used = AssociationUsage { usage, ..AssociationUsage::default() };
            let limits = ShareLimits::default();
            let association = Association { submitter: String::new(), bank: BankId(id), shares, limits, used };
            tree.associations.insert(AssociationId(tree.associations.len() as i64 + 1), association);
        }
    }
    tree
}

fn factors(tree: &ShareTree) -> String {
    tree.factors(Time(0), &World::config("").sharing)
        .values()
        .map(|factor| format!("{factor:.6}"))
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn the_reference_trees_give_their_published_factors() {
    let third = (10, &[(100, 0.0), (10, 1.0)][..]);
    let untied = tree(&[
        (1000, &[(10_000, 100.0), (1000, 11.0), (100_000, 10.0)]),
        (100, &[(100_000, 8.0), (10_000, 3.0)]),
        third,
    ]);
    assert_eq!(factors(&untied), "0.285714 0.142857 0.428571 0.714286 0.571429 1.000000 0.857143");
    let tied = tree(&[
        (1000, &[(10_000, 100.0), (1000, 10.0), (100_000, 10.0)]),
        (100, &[(10_000, 10.0), (1000, 1.0), (100_000, 1.0)]),
        third,
    ]);
    assert_eq!(factors(&tied), "0.500000 0.500000 0.750000 0.500000 0.500000 0.750000 1.000000 0.875000");
}

#[test]
fn usage_halves_each_week_and_a_refund_leaves_none() {
    let sharing = World::config("").sharing;
    let mut used = AssociationUsage::default();
    let charge = Some(Charge { at: Time(0), core_hours: 50.0, gpu_hours: 5.0, running: Some((1.0, 1.0)) });
    used.replace(None, charge, &sharing);
    assert_eq!([0, 7, 14].map(|days| used.usage_at(Time(0) + days * DAY, &sharing)), [100.0, 50.0, 25.0]);
    used.replace(charge, None, &sharing);
    assert_eq!(used, AssociationUsage::default());
}

#[test]
fn priority_is_the_weighted_sum_of_its_factors() {
    let tree = tree(&[(1, &[(1, 5.0), (1, 1.0)])]);
    let sharing = World::config("").sharing;
    let check = |urgency, days: u32| {
        let terms = BatchPriorityInputs { association: AssociationId(1), urgency, submitted_at: Time(0) };
        priority(&terms.factors(&tree, &tree.factors(Time(0), &sharing), &sharing, Time(0) + days * DAY))
    };
    assert_eq!([check(16, 0), check(10, 0), check(16, 70)], [50_000, 44_000, 51_000]);
}

/// Sends 2,000 instances and returns each association's percentage of the usage and of the instances. Each batch is
/// given as its association, its number of jobs and their relative length.
fn split(tree: ShareTree, batches: &[(i64, usize, f64)]) -> Vec<(f64, f64)> {
    let mut world = World::new("", &[""]);
    world.tree = tree;
    for &(association, count, length) in batches {
        let attributes = JobAttributes { association: Some(AssociationId(association)), ..JobAttributes::default() };
        world = world.submit(TestSubmission {
            attributes,
            cost: Cost { fpops_estimate: length * COST.fpops_estimate, ..COST },
            ..jobs(count)
        });
    }
    (1..=500).for_each(|id| assert_eq!(world.count(&host(10 * id).cpu(0.0, 4)), 4, "no host is left idle"));
    let used = || world.tree.associations.values().map(|association| association.used);
    let total: f64 = used().map(|used| used.core_hours).sum();
    used().map(|used| ((100.0 * used.core_hours / total).round(), (used.running_jobs as f64 / 20.0).round())).collect()
}

#[test]
fn shares_split_the_fleet_whoever_came_first_with_however_many_batches() {
    let batches = [(2, 700, 1.0), (2, 700, 1.0), (2, 700, 1.0), (1, 2000, 1.0)];
    assert_eq!(split(tree(&[(1, &[(3, 0.0), (1, 0.0)])]), &batches), [(75.0, 75.0), (25.0, 25.0)]);
    assert_eq!(
        split(tree(&[(1, &[(3, 0.0), (1, 0.0), (4, 0.0)])]), &batches),
        [(75.0, 75.0), (25.0, 25.0), (0.0, 0.0)]
    );
}

#[test]
fn a_page_is_read_with_the_first_unread_queue_of_each_other_association() {
    let competing = |associations: &[i64], max_competing| {
        let mut world = World::new("", &[""]);
        world.tree = tree(&[(1, &[(1, 0.0), (1, 0.0), (1, 0.0)])]);
        world.max_competing = max_competing;
        for &id in associations {
            let attributes = JobAttributes { association: Some(AssociationId(id)), ..JobAttributes::default() };
            world = world.submit(TestSubmission { attributes, ..jobs(5) });
        }
        assert_eq!(world.count(&host(10).cpu(0.0, 3)), 3);
        Vec::from_iter(world.competing.iter().map(|queues| Vec::from_iter(queues.iter().map(|queue| queue.0))))
    };
    assert_eq!(competing(&[1, 1, 2, 2, 3], 15), [vec![3, 5], vec![5], vec![]]);
    assert_eq!(competing(&[1, 1, 2, 2, 3], 1), [vec![3], vec![5], vec![]]);
    assert_eq!(competing(&[1, 1], 15), [Vec::<i64>::new()]);
}

#[test]
fn longer_tasks_get_no_more_of_the_fleet() {
    assert_eq!(
        split(tree(&[(1, &[(1, 0.0), (1, 0.0)])]), &[(1, 2000, 4.0), (2, 2000, 1.0)]),
        [(50.0, 20.0), (50.0, 80.0)]
    );
}

#[test]
fn wider_tasks_get_no_more_of_the_fleet() {
    let mut world = World::new("", &[""]);
    world.tree = tree(&[(1, &[(1, 0.0), (1, 0.0)])]);
    // A job with four times the work takes the same time on four cores.
    for (association, cores) in [(1, 4), (2, 1)] {
        let request =
            ResourceOptions::read([("cores_per_task", &*cores.to_string())]).unwrap().resolve(&[]).unwrap().remove(0);
        let attributes = JobAttributes {
            association: Some(AssociationId(association)),
            shape: request.shape,
            ..JobAttributes::default()
        };
        let cost = Cost { fpops_estimate: f64::from(cores) * COST.fpops_estimate, ..COST };
        world = world.submit(TestSubmission { attributes, cost, ..jobs(2500) });
    }
    let sent: usize = (1..=900).map(|id| world.count(&host(10 * id).cpu(0.0, 4))).sum();
    let [wide, narrow] = [1, 2].map(|id| world.tree.associations[&AssociationId(id)].used);
    let parts = [wide.core_hours / (wide.core_hours + narrow.core_hours), wide.running_jobs as f64 / sent as f64];
    assert_eq!((sent >= 2000, parts.map(|part| (100.0 * part).round())), (true, [50.0, 20.0]));
}

#[test]
fn a_task_that_is_said_to_be_tiny_is_charged_a_minute() {
    let mut world = World::new("", &[""]);
    world.tree = tree(&[(1, &[(1, 0.0)])]);
    let attributes = JobAttributes { time_limit: Some(1), ..JobAttributes::default() };
    let mut world = world.submit(TestSubmission { attributes, cost: Cost { fpops_estimate: 1.0, ..COST }, ..jobs(1) });
    world.serve(&host(10).cpu(0.0, 1));
    let job = world.job(1);
    assert_eq!(job.charge(&job.instances[0]).unwrap().core_hours, 1.0 / 60.0);
}

#[test]
fn a_lower_time_limit_does_not_lower_the_charge_of_a_task_that_was_sent_before() {
    let mut world = World::new("", &[""]);
    world.tree = tree(&[(1, &[(1, 0.0)])]);
    let mut world = world.submit(TestSubmission { cost: Cost { fpops_estimate: 1e13, ..COST }, ..jobs(1) });
    world.serve(&host(10).cpu(0.0, 1));
    let mut job = world.job(1).clone();
    let charged = job.charge(&job.instances[0]);
    let earlier_limits = vec![muster_validator::SentLimits::current(&job.cost, &job.attributes, &job.layout)];
    job.attributes = JobAttributes { time_limit: Some(1), ..JobAttributes::default() }.into();
    assert_ne!(job.charge(&job.instances[0]), charged);
    job.attributes = JobAttributes { time_limit: Some(1), earlier_limits, ..JobAttributes::default() }.into();
    assert_eq!(job.charge(&job.instances[0]), charged);
}

#[test]
fn a_banks_share_does_not_grow_with_its_members() {
    let found = split(tree(&[(1, &[(1, 0.0)]), (1, &[(1, 0.0); 3])]), &[4, 3, 2, 1].map(|id| (id, 1100, 1.0)));
    assert_eq!(found, [(50.0, 50.0), (17.0, 17.0), (17.0, 17.0), (17.0, 17.0)]);
}

#[test]
fn no_shares_get_only_what_nobody_else_wants() {
    let check = |first| split(tree(&[(1, &[(1, 0.0), (0, 0.0)])]), &[(2, 2000, 1.0), (1, first, 1.0)]);
    assert_eq!([check(2000), check(1800)], [[(100.0, 100.0), (0.0, 0.0)], [(90.0, 90.0), (10.0, 10.0)]]);
}
