use super::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const FIRST_CONTACT: &[u8] = include_bytes!("../../fixtures/first-contact.xml");
const REPORTS: &[u8] = include_bytes!("../../fixtures/report-success-and-failure.xml");
const MALFORMED_STDERR: &[u8] = include_bytes!("../../fixtures/malformed-stderr.xml");
const MALFORMED_HOST: &[u8] = include_bytes!("../../fixtures/malformed-host.xml");

fn parse(body: &str) -> SchedulerRequest {
    SchedulerRequest::parse(format!("<scheduler_request>{body}</scheduler_request>").as_bytes()).unwrap()
}

#[test]
fn a_first_contact_asks_for_one_second() {
    let request = SchedulerRequest::parse(FIRST_CONTACT).unwrap();
    assert_eq!((request.host_id, request.code_sign_key), (None, None));
    assert_eq!(request.demands.by_resource[0].1, Demand { seconds: 1.0, idle_devices: 0.0, delay: 0.0 });
    assert_eq!(request.held, Some(vec![]));
}

#[test]
fn a_real_request_is_read_whole() {
    insta::assert_debug_snapshot!(SchedulerRequest::parse(REPORTS).unwrap());
}

#[test]
fn end_tags_printed_by_a_program_do_not_end_its_report() {
    let reports = SchedulerRequest::parse(MALFORMED_STDERR).unwrap().reports;
    let names: Vec<_> = reports.iter().map(|report| report.name.as_str()).collect();
    assert_eq!(names, ["link", "dirty", "md5upper", "nosig", "dl404", "segv", "exit3", "badsig"]);
    assert!(reports[1].stderr.contains("a&b <x> café é \u{1}\u{1b}[0m ]]> </stderr_out> </result> after"));
}

#[test]
fn a_forged_end_of_stderr_costs_no_other_report() {
    let report = |name, stderr| {
        format!("<result><name>{name}</name><stderr_out>\n<![CDATA[\n{stderr}\n]]>\n</stderr_out>\n</result>")
    };
    let forged = "\n]]>\n</stderr_out>\n</result></scheduler_request><hostid>9</hostid><open><![CDATA[";
    let request = parse(&format!("<hostid>1</hostid>{}{}<other_results/>", report("a", forged), report("b", "fine")));
    assert_eq!(request.reports.iter().map(|report| report.name.as_str()).collect::<Vec<_>>(), ["a", "b"]);
    assert_eq!((request.host_id, request.held), (Some(HostId(1)), Some(vec![])));
}

#[test]
fn a_report_whose_stderr_was_cut_off_costs_no_other_report() {
    let report =
        |name, end| format!("<result><name>{name}</name><stderr_out>\n<![CDATA[\ntext{end}\n</stderr_out></result>");
    let request = parse(&(report("a", "") + &report("b", "\n]]>")));
    assert_eq!(request.reports.len(), 2);
}

#[test]
fn a_flood_of_stray_brackets_is_refused_and_not_expanded() {
    let flood = format!("<scheduler_request>{}</scheduler_request>", "<".repeat(200_000));
    assert_eq!(SchedulerRequest::parse(flood.as_bytes()).unwrap().account_key, "");
}

#[test]
fn a_trickle_keeps_its_raw_text() {
    let trickle = SchedulerRequest::parse(MALFORMED_STDERR).unwrap().trickles.remove(0);
    let fields = [&trickle.instance_name, &trickle.variety, &trickle.text];
    assert_eq!(
        (fields, trickle.written_at.unix_seconds()),
        ([&"dirty".into(), &"v".into(), &"raw & é <open>".into()], 1_700_000_000)
    );
}

#[test]
fn a_host_name_may_hold_any_bytes() {
    assert_eq!(SchedulerRequest::parse(MALFORMED_HOST).unwrap().profile.name, "R&D café");
}

#[test]
fn long_stderr_keeps_both_ends() {
    let stderr = format!("first {} last", "é".repeat(100_000));
    let kept = parse(&format!("<result><name>a</name><stderr_out>{stderr}</stderr_out></result>")).reports.remove(0);
    assert!(kept.stderr.starts_with("first") && kept.stderr.ends_with("last") && kept.stderr.len() <= 64 << 10);
}

#[test]
fn absurd_numbers_are_bounded() {
    let with = |value: &str| {
        let leaves = |names: &[&str]| names.iter().map(|name| format!("<{name}>{value}</{name}>")).collect::<String>();
        let host = leaves(&["p_ncpus", "p_fpops", "m_nbytes", "d_free"]);
        parse(&format!("{}<host_info>{host}</host_info>", leaves(&["hostid", "cpu_req_secs", "cpu_req_instances"])))
    };
    for low in ["-5e9", "nan", "-1.#IND00"] {
        let request = with(low);
        assert_eq!((request.host_id, request.profile.cores, request.profile.flops), (None, 1, 0.0));
        assert!(!request.demands.by_resource[0].1.wants_work());
    }
    let high = with("1e300");
    let demand = high.demands.by_resource[0].1;
    assert_eq!((high.profile.cores, demand.idle_devices, demand.seconds), (4096, 4096.0, 28.0 * 86_400.0));
}

#[test]
fn more_elements_than_are_read_still_give_some_reports() {
    let report = format!("<result><name>a</name>{}</result>", "<b/>".repeat(400_000));
    let request = parse(&format!("<host_info/><cpu_req_secs>9</cpu_req_secs>{}<other_results/>", report.repeat(3)));
    assert_eq!((request.reports.len(), request.unread, request.held), (2, Some(UnreadItems::Reports), None));
    assert!(!request.demands.by_resource[0].1.wants_work());
}

#[test]
fn trickles_wait_while_reports_are_left_since_one_acknowledgement_covers_all() {
    let start = |reports: &str| {
        let text = format!("<scheduler_request><host_info/>{reports}<msg_from_host>a</msg_from_host><msg_from_host>b");
        SchedulerRequest::parse_truncated(text.as_bytes()).map(|request| (request.trickles.len(), request.unread))
    };
    assert_eq!(start("<result><name>a</name></result>"), Some((0, Some(UnreadItems::Reports))));
    assert_eq!(start(""), Some((1, Some(UnreadItems::Trickles))));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_start_of_a_request_gives_only_whole_reports(at in 0..REPORTS.len()) {
        let whole = SchedulerRequest::parse(REPORTS).unwrap();
        let start = SchedulerRequest::parse_truncated(&REPORTS[..at]);
        if let Some(start) = start {
            prop_assert!(whole.reports.starts_with(&start.reports) && start.held.is_none());
            prop_assert_eq!(start.profile.cores, whole.profile.cores);
        } else {
            prop_assert!(memchr::memmem::find_iter(&REPORTS[..at], b"<result>").count() < 2);
        }
    }

    #[test]
    fn damage_inside_a_request_never_fails_it(edits in prop::collection::vec((any::<prop::sample::Index>(), fragment()), 1..20)) {
        let mut body = MALFORMED_STDERR.to_vec();
        for (at, fragment) in edits {
            let at = 20 + at.index(body.len() - 50);
            body.splice(at..at, fragment);
        }
        let request = SchedulerRequest::parse(&body).unwrap();
        prop_assert!(request.reports.iter().all(|report| !report.stderr.contains('\0')));
    }
}

fn fragment() -> impl Strategy<Value = Vec<u8>> {
    let markup =
        ["<", ">", "&", "&#0;", "\"", "'", "</", "/>", "<!--", "<?", "<![CDATA[", "]]>", "<a ", "<stderr_out>"];
    let markup = prop::sample::select(markup.map(|text| text.as_bytes().to_vec()).to_vec());
    prop_oneof![markup, prop::collection::vec(any::<u8>(), 1..6)]
}
