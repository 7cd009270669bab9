//! Tests the messages that a volunteer gets.

use super::*;

/// Serves the request and returns every message, with `!` before a notice, and the request delay in seconds.
fn messages_for(world: &mut World, request: &TestRequest) -> (Vec<String>, u64) {
    let reply = world.serve(request).reply;
    let line = |message: &reply::Message| format!("{}{}", if message.notice { "!" } else { "" }, message.text);
    (reply.messages.iter().map(line).collect(), reply.request_delay.as_secs())
}

#[test]
fn a_refusal_names_what_is_needed_and_what_the_host_has() {
    let mut world = World::new("", &["", "radeon", "new_driver"]).submit(jobs(9));
    let expected = "!No tasks for the NVIDIA GPU: a needs NVIDIA driver 570.00; this computer has 550.54.";
    assert_eq!(messages_for(&mut world, &idle_host(0, 1)), (vec![expected.into()], 0));
    assert_eq!(messages_for(&mut world, &idle_host(1, 1)).0, [expected], "also beside tasks for the CPU");
    assert_eq!(messages_for(&mut world, &idle_host(1, 0)).0, [""; 0]);
}

#[test]
fn the_deciding_reason_comes_first_and_nothing_is_said_of_what_was_not_asked_for() {
    let mut world =
        World::new("<max_wus_in_progress_gpu>1</max_wus_in_progress_gpu>", &["", "radeon", "new_driver", "gpu"]);
    world.add_version("b", 100, "new_driver");
    let mut world = world.submit(TestSubmission { app: "b", ..jobs(9) }).submit(jobs(9)).preferring("<no_cpu/>");
    world.serve(&idle_host(0, 1));
    let messages = messages_for(&mut world, &idle_host(0, 1)).0;
    assert_eq!(
        messages[0],
        "No tasks for the NVIDIA GPU: this computer has reached the limit of tasks in progress (1) set by the project."
    );
    assert!(messages.len() == 2 && !messages[1].contains("CPU") && !messages[1].contains("AMD"), "{messages:?}");
}

#[test]
fn a_platform_is_mentioned_only_if_no_app_serves_it() {
    let mut world = World::new("", &[""]).submit(jobs(1));
    world.add_version("b", 100, "");
    world.version(1).platform = "windows_x86_64".into();
    assert_eq!(
        messages_for(&mut world, &idle_host(1, 0)).0,
        ["No tasks: none of the waiting tasks is for this computer."]
    );
    world.version(2).platform = "windows_x86_64".into();
    assert_eq!(
        messages_for(&mut world, &idle_host(1, 1)),
        (vec![format!("!No tasks: the project has no program for the platform {LINUX}.")], 0)
    );
    assert_eq!(messages_for(&mut world, &idle_host(0, 0)).0, [""; 0]);
}

#[test]
fn a_host_that_is_shut_out_is_told_why_and_still_has_its_reports_taken() {
    for (options, request, cause, delay) in [
        (
            "<min_core_client_version>802</min_core_client_version>",
            idle_host(1, 0),
            "!No tasks: the project needs BOINC 8.2.0; this computer has 8.0.2",
            86_400,
        ),
        (
            "<ban_os>none</ban_os><ban_os>^Linux.2\\.6</ban_os>",
            idle_host(1, 0).info("os_version", "2.6"),
            "!No tasks: the project does not accept the operating system Linux 2.6",
            86_400,
        ),
        (
            "<ban_cpu>AMD.*Ryzen</ban_cpu>",
            idle_host(1, 0),
            "!No tasks: the project does not accept the processor",
            86_400,
        ),
        (
            "",
            idle_host(1, 0).set("platform_name", "vax"),
            "!No tasks: the project does not know the platform vax",
            86_400,
        ),
        ("", idle_host(1, 0).set("code_sign_key", "other"), "!No tasks: this computer holds a code signing key", 0),
        ("<dont_send_jobs/>", idle_host(1, 0), "No tasks: the project is not sending tasks at the moment", 0),
        ("<ended/>", idle_host(1, 0), "No tasks: the project has ended", 0),
    ] {
        let mut world = World::new("", &[""]).submit(jobs(9));
        world.serve(&idle_host(1, 0).set("code_sign_key", "\nkey\n"));
        world.project_config.config = World::config(options);
        let (messages, told_delay) = messages_for(&mut world, &request.reporting("j1_0", 0));
        assert!(
            messages.len() == 1 && messages[0].starts_with(cause) && told_delay == delay,
            "{messages:?} {told_delay}"
        );
        assert_eq!((world.job(1).instances[0].state, world.held_by(HostId(10)).len()), (InstanceState::Unchecked, 0));
    }
    let mut world = World::new("", &[""]).submit(jobs(1));
    world.host.banned = true;
    assert_eq!(
        messages_for(&mut world, &idle_host(1, 0)),
        (vec!["No tasks: the project's admin has blocked this computer.".into()], 86_400)
    );
}

#[test]
fn a_coming_minimum_is_announced_ever_louder_and_then_enforced() {
    let check = |days: i64| {
        let options = format!(
            "<min_core_client_version_announced>80200</min_core_client_version_announced>
            <min_core_client_upgrade_deadline>{}</min_core_client_upgrade_deadline>",
            (1000 + days) * 86_400
        );
        messages_for(&mut World::new(&options, &[""]).submit(jobs(1)), &idle_host(1, 0)).0.join("|")
    };
    assert_eq!(check(9), "In 9.0 days this project will need BOINC 8.2.0. Please upgrade.");
    assert!(check(2).starts_with("!In 2.0 days") && check(0).starts_with("!No tasks: the project needs BOINC 8.2.0"));
}

#[test]
fn a_request_that_comes_too_soon_is_told_how_long_to_wait() {
    let mut world = World::new("<min_sendwork_interval>30</min_sendwork_interval>", &[""]).submit(jobs(9));
    let request = idle_host(1, 0).request();
    let caller =
        SchedulerCaller { previous_contact: Some(world.now - Duration::from_secs(10)), ..world.caller(&request) };
    let outcome = world.round(&[(caller, request)]).remove(0);
    assert_eq!(summary(&outcome), "No tasks: the last request is too recent; wait 30 s.");
    assert_eq!(outcome.reply.request_delay.as_secs(), 31);
}

#[test]
fn a_host_whose_own_failure_made_the_only_retry_is_told_that_it_needs_another() {
    let mut world = World::new("<one_result_per_host_per_wu/>", &[""]).submit(jobs(1));
    world.serve(&idle_host(1, 0));
    assert_mentions(&world.check(&idle_host(1, 0).reporting("j1_0", 1)), &["they need another computer"]);
}

#[test]
fn a_device_that_the_others_left_no_room_for_is_told_so_without_a_notice() {
    let request = host(10).cpu(0.0, 1).device("nvidia", 1, 1e6, 0);
    for request in [request.clone(), request.info("d_free", 7u64 << 29)] {
        let expected = "No tasks for the CPU: the tasks just sent for other devices leave no room for more.";
        assert_eq!(messages_for(&mut World::new("", &["", "gpu"]).submit(jobs(99)), &request).0, [expected]);
    }
}
