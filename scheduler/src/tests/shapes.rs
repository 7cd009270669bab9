//! Tests what a resource request is granted on each host, and which members of a scale comparison run there.

use super::*;
use crate::resources::{MemberOutcome, ResourceOptions, ResourceRequest, plan_comparison};
use rand::SeedableRng;

const HOSTS: [(u32, u32); 7] = [(2, 1), (8, 1), (16, 2), (32, 3), (72, 4), (12, 5), (128, 8)];

fn resolve(options: &[(&str, &str)]) -> Vec<ResourceRequest> {
    ResourceOptions::read(options.iter().copied()).unwrap().resolve(&[]).unwrap()
}

fn world_for(request: &ResourceRequest, options: &str) -> World {
    let attributes = JobAttributes {
        shape: request.shape.clone(),
        memory: request.memory,
        time_limit: request.time_limit,
        ..JobAttributes::default()
    };
    World::new(options, &["", "gpu"]).submit(TestSubmission { attributes, ..jobs(9) })
}

fn with_gpus((cores, gpus): (u32, u32)) -> TestRequest {
    host(10).info("p_ncpus", cores).cpu(0.0, cores).device("nvidia", gpus, 0.0, gpus)
}

/// Returns the cores and GPUs that the client is told to use, as `cores/gpus`, or `-` if nothing is sent.
fn granted(options: &[(&str, &str)], config: &str, size: (u32, u32)) -> String {
    let instances = world_for(&resolve(options)[0], config).serve(&with_gpus(size)).reply.instances;
    instances.first().map_or("-".into(), |instance| {
        format!("{}/{}", instance.version.cores, instance.version.coprocessor.as_ref().map_or(0.0, |&(_, count)| count))
    })
}

#[test]
fn each_scale_has_its_grant_on_each_host() {
    for (scale, grants) in [
        ("4_cores", "- 4/1 4/1 4/1 4/1 4/1 4/1"),
        ("1_8_node", "1/1 1/1 2/1 4/1 9/1 1/1 16/1"),
        ("1_4_node", "1/1 2/1 4/1 8/1 18/1 3/2 32/2"),
        ("1_2_node", "1/1 4/1 8/1 16/2 36/2 6/3 64/4"),
        ("1_node", "2/1 8/1 16/2 32/3 72/4 12/5 128/8"),
        ("1_gpu", "2/1 8/1 8/1 10/1 18/1 2/1 16/1"),
        ("2_gpus", "- - 16/2 20/2 36/2 4/2 32/2"),
        ("4_gpus", "- - - - 72/4 8/4 64/4"),
    ] {
        assert_eq!(
            HOSTS.map(|size| granted(&[("scale", scale), ("gpu_type", "any")], "", size)).join(" "),
            grants,
            "{scale}"
        );
        if !scale.contains("gpu") {
            let cores = grants
                .split(' ')
                .map(|grant| grant.split_once('/').map_or("-".into(), |(cores, _)| format!("{cores}/0")));
            assert_eq!(
                Vec::from(HOSTS.map(|size| granted(&[("scale", scale)], "", size))),
                cores.collect::<Vec<_>>(),
                "{scale}"
            );
        }
    }
    assert_eq!(granted(&[("scale", "2_gpus")], "<cores_per_gpu>4</cores_per_gpu>", (72, 4)), "8/2");
}

#[test]
fn a_scale_comparison_runs_nothing_twice_on_one_class() {
    let members = resolve(&[("scale", "1_gpu,2_gpus,1_8_node,1_4_node,1_2_node,1_node")]);
    let outcomes = |size| {
        let mut class = None;
        let request = with_gpus(size).request();
        let survey = |member: &ResourceRequest| {
            let world = world_for(member, "");
            let catalog = world.catalog();
            let caller = world.caller(&request);
            let mut survey = HostSurvey::new(1, 1);
            let round = RoundContext {
                project_config: &world.project_config,
                catalog: &catalog,
                code_sign_key: "",
                now: world.now,
            };
            let mut context = RequestContext::new(
                round,
                &request,
                &caller,
                HostHistory { held: &[], records: &[] },
                &mut rand::rngs::StdRng::seed_from_u64(1),
            );
            class = context.class_for(&world.apps[&AppId(1)], &world.queues[0]);
            survey.add_host(caller.user.id, context.evaluate_fit(&world.apps[&AppId(1)], &world.queues[0]));
            survey
        };
        let surveys = members.iter().map(survey).collect();
        let word = |outcome| match outcome {
            MemberOutcome::Run => "run".into(),
            MemberOutcome::Duplicate(of) => members[of].scale.unwrap().to_string(),
            MemberOutcome::Skipped(_) => "-".to_owned(),
        };
        plan_comparison(&members, &[(class.unwrap(), surveys)].into(), 8)
            .into_iter()
            .map(|planned| word(planned.outcome))
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(outcomes((72, 4)), "run run run 1_gpu 2_gpus run");
    assert_eq!(outcomes((128, 8)), "run run 1_gpu 2_gpus run run");
    assert_eq!(outcomes((32, 3)), "run run run run run run");
    assert_eq!(outcomes((8, 1)), "run - run run run run");
}

#[test]
fn memory_that_was_asked_for_never_adds_up_to_more_than_the_host_allows() {
    let check = |options: &[(&str, &str)], config| {
        let instances =
            world_for(&resolve(options)[0], config).serve(&host(10).info("p_ncpus", 8).cpu(0.0, 8)).reply.instances;
        (instances.len(), instances[0].memory >> 20)
    };
    let by_project = "<memory_per_cpu>1500M</memory_per_cpu>";
    assert_eq!(check(&[("cores_per_task", "2"), ("memory_per_cpu", "1500M")], ""), (2, 3000));
    assert_eq!(check(&[("cores_per_task", "2")], by_project), (4, 3000));
    assert_eq!(check(&[("cores_per_task", "2"), ("memory", "1M")], by_project), (4, 1));
}

#[test]
fn a_shape_scales_the_estimate_and_a_time_limit_becomes_the_bound() {
    let check = |limit| {
        let instance = world_for(&resolve(&[("cores_per_task", "4"), ("time_limit", limit)])[0], "")
            .first_instance(&idle_host(4, 0));
        format!(
            "{} {:.0} {:.0}",
            instance.version.plan_class,
            instance.fpops_estimate / instance.version.flops,
            instance.fpops_bound / instance.version.flops
        )
    };
    assert_eq!([check("1h"), check("10s")], ["plain.c4 750 3600", "plain.c4 10 121"]);
}
