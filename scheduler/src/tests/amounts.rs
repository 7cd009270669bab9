//! Tests how much work is sent, and which jobs fit on a host.

use super::*;
use muster_protocol::files::{Archive, ArchiveRole, Download, SignedFile};
use std::sync::Arc;

#[test]
fn work_is_sent_until_both_seconds_and_idle_cores_are_met() {
    let mut world = World::new("", &[""]).submit(jobs(100));
    let mut sent = |seconds, idle| world.count(&host(10).cpu(seconds, idle));
    assert_eq!([sent(5000.0, 4), sent(6500.0, 1), sent(180.0, 0), sent(0.0, 0)], [4, 3, 1, 0]);
    assert_eq!(world.count(&idle_host(4, 1).set("dont_send_work", 1)), 0);
}

#[test]
fn a_reply_holds_so_many_tasks_for_each_core_and_weighted_gpu() {
    let check = |options: &str| {
        let options = format!("<max_wus_to_send>2</max_wus_to_send>{options}");
        World::new(&options, &[""]).submit(jobs(99)).count(&idle_host(0, 0).cpu(1e6, 0))
    };
    assert_eq!([check(""), check("<gpu_multiplier>3</gpu_multiplier>"), check("<max_ncpus>1</max_ncpus>")], [8, 14, 2]);
}

#[test]
fn no_absurd_number_draws_more_than_an_honest_fast_host_gets() {
    let sent = |request: &TestRequest| {
        World::new("<max_wus_to_send>0</max_wus_to_send>", &[""]).submit(jobs(600)).count(request)
    };
    let asking = host(10).cpu(30_000.0, 4);
    let honest = sent(&asking.clone().cpu(30_000.0, 64).info("p_ncpus", 64).info("p_fpops", 2e10));
    for value in ["-5e9", "nan", "inf", "1e300", "1e-300"] {
        let mut liars =
            ["p_fpops", "p_ncpus", "m_nbytes", "d_free"].map(|name| asking.clone().info(name, value)).to_vec();
        liars.push(asking.clone().set("cpu_req_instances", value).info("p_ncpus", value));
        liars.push(asking.clone().set("estimated_delay", value));
        liars.push(
            asking.clone().set("time_stats", format!("<on_frac>{value}</on_frac><active_frac>{value}</active_frac>")),
        );
        liars.push(asking.clone().anonymous(&format!("<flops>{value}</flops><avg_ncpus>{value}</avg_ncpus>")));
        liars.iter().for_each(|liar| assert!(sent(liar) <= honest, "{} > {honest}: {liar:?}", sent(liar)));
    }
}

#[test]
fn memory_disk_and_bandwidth_are_refused_with_their_figures() {
    let check = |work, request: &TestRequest| World::new("", &[""]).submit(work).check(request);
    let half = "<global_preferences><ram_max_used_busy_pct>25</ram_max_used_busy_pct><ram_max_used_idle_pct>50</ram_max_used_idle_pct></global_preferences>";
    assert_eq!(
        check(
            TestSubmission { cost: Cost { memory: 5 << 30, ..COST }, ..jobs(1) },
            &idle_host(1, 0).set("working_global_preferences", half)
        ),
        "No tasks for the CPU: a needs 5.0 GiB of memory; this computer and its preferences allow 4.0 GiB."
    );
    assert_eq!(check(jobs(9), &idle_host(4, 0).info("d_free", 7u64 << 29)), "j1_0 j2_0");
    assert_mentions(
        &check(jobs(9), &idle_host(4, 0).info("d_free", 3u64 << 29)),
        &["1.0 GiB of disk", "allow 512.0 MiB"],
    );
    let broadband =
        || TestSubmission { attributes: JobAttributes { bandwidth: 2 << 20, ..JobAttributes::default() }, ..jobs(1) };
    assert_mentions(
        &check(broadband(), &idle_host(1, 0).set("net_stats", "<bwdown>1024</bwdown>")),
        &["2.0 MiB/s", "1.0 KiB/s"],
    );
    assert_eq!(check(broadband(), &idle_host(1, 0)), "j1_0");
}

#[test]
fn a_versions_archive_needs_disk_space_once_for_each_host() {
    let mut world = World::new("", &[""]).submit(jobs(20));
    let archive = Archive { role: ArchiveRole::Environment, unpacked_size: 2 << 30, recipe: None };
    let file = Download { size: 1 << 30, archive: Some(archive.into()), ..file("environment") };
    let package = Arc::make_mut(&mut world.version(1).package);
    package.extras.push(SignedFile { file, signature: String::new(), executable: false });
    // One GiB is kept free.
    let with_room = |gibibytes: u64| idle_host(4, 0).info("d_free", (gibibytes + 1) << 30);
    assert_mentions(&world.check(&with_room(3)), &["4.0 GiB of disk"]);
    assert_eq!(world.count(&with_room(5)), 2);
    assert_eq!(world.count(&with_room(2)), 2);
}

#[test]
fn computing_preferences_are_the_working_ones_or_else_the_newest() {
    let preferences = |time, percent| format!("<mod_time>{time}</mod_time><max_ncpus_pct>{percent}</max_ncpus_pct>");
    let check = |request: TestRequest| {
        let mut world = World::new("", &["threads"]).submit(jobs(1));
        world.user.computing_preferences = Some(preferences(20, 50));
        let reply = world.serve(&request).reply;
        (reply.instances[0].version.cores, reply.account.unwrap().computing_preferences.is_some())
    };
    assert_eq!(check(idle_host(1, 0).set("global_preferences", preferences(10, 75))), (2.0, true));
    assert_eq!(check(idle_host(1, 0).set("global_preferences", preferences(30, 75))), (3.0, false));
    let working = format!("<global_preferences>{}</global_preferences>", preferences(0, 25));
    assert_eq!(check(idle_host(1, 0).set("working_global_preferences", working)), (1.0, true));
    let mut capped = World::new("", &["threads"]).submit(jobs(1)).preferring("<max_cpus>3</max_cpus>");
    assert_eq!(capped.first_instance(&idle_host(1, 0)).version.arguments, " --nthreads 3");
}

#[test]
fn a_busy_device_gets_no_task_that_it_would_return_late() {
    let work = || TestSubmission { cost: Cost { fpops_estimate: 7000.0 * 4e9, ..COST }, ..jobs(9) };
    let busy = |delay| idle_host(1, 0).set("estimated_delay", delay);
    assert_mentions(
        &World::new("", &[""]).submit(work()).check(&busy(80_000)),
        &["due in 24.0 h", "would need 24.2 h"],
    );
    assert_eq!(World::new("", &[""]).submit(work()).count(&busy(79_000)), 1);
    assert_eq!(World::new("<ignore_delay_bound/>", &[""]).submit(work()).count(&busy(80_000)), 1);
}

#[test]
fn an_idle_device_always_gets_one_task_unless_the_app_is_hard() {
    let mut world = World::new("", &[""])
        .submit(TestSubmission { cost: Cost { time_allowed: Duration::from_secs(3800), ..COST }, ..jobs(9) });
    let slow = idle_host(4, 0).info("p_fpops", 2e9);
    assert_eq!(world.check(&slow), "j1_0");
    world.app("a").settings.hard = true;
    assert_mentions(&world.check(&idle_host(1, 0)), &["computers that have earned credit"]);
    let request = idle_host(1, 0).request();
    let mut caller = world.caller(&request);
    caller.host.credit.total = 1.0;
    assert_mentions(&summary(&world.round(&[(caller, request)])[0]), &["would need 65.0 min"]);
}

#[test]
fn a_simulated_workload_counts_queued_work_under_either_name() {
    for name in ["time_remaining", "cpu_time_remaining"] {
        let check = |due_in: u32, seconds: u32| {
            let mut world = World::new("<workload_sim/>", &[""]).submit(jobs(1));
            let deadline = world.now.unix_seconds() + i64::from(due_in);
            let queued = format!(
                "<ip_result><report_deadline>{deadline}</report_deadline><{name}>{seconds}</{name}></ip_result>"
            );
            let xml = world.xml(&idle_host(1, 0).set("in_progress_results", queued.repeat(4)));
            assert!(xml.contains("<send_full_workload/>"));
            xml.contains("<result>")
        };
        assert_eq!([check(85_000, 80_000), check(85_000, 84_000)], [true, false], "it would be late itself");
        assert_eq!([check(90_000, 87_000), check(90_000, 88_000)], [true, false], "it would make another late");
    }
}
