use super::*;

fn read(lists: &str) -> (Vec<Daemon>, Vec<String>) {
    let mut diagnostics = Diagnostics::new("config.xml".into());
    let text = format!("<boinc><config><host>main.example.org</host></config>\n{lists}</boinc>");
    let daemons = Daemon::read_all(&text, &mut diagnostics).unwrap();
    (daemons, diagnostics.iter().map(|it| format!("{:?} {it}", it.severity)).collect())
}

fn daemon(inside: &str) -> (Vec<Daemon>, Vec<String>) {
    read(&format!("<daemons><daemon>{inside}</daemon></daemons>"))
}

#[test]
fn each_command_is_built_in_run_or_dropped() {
    for (command, expected) in [
        ("feeder -d 3", "BuiltIn"),
        ("feeder\u{a0}-d\u{a0}3", "BuiltIn"),
        ("nice -n 19 /home/boincadm/p/bin/db_purge --gzip", "purge worker"),
        ("\n  script_validator -app a \\\n --init_script 'x.py files'\n", "validate worker"),
        ("run_in_ops ./delete_expired_tokens.php", "BuiltIn"),
        ("run_in_ops notify.php", "forums"),
        ("run_in_ops ./own.php", "PHP pages"),
        ("sample_work_generator -d 3", "create_work"),
        ("fold_validator -app fold", "a validator that is compiled"),
        ("judge --app fold --credit_from_wu", "a validator that is compiled"),
        ("python3 ../bin/fold_assimilate.py -app fold", "an assimilator that"),
        ("progress --variety step", "trickle handler"),
        ("more.sh > log", "use_shell"),
        ("more_work --app fold --cushion 500", "Run"),
        ("/usr/bin/perl /srv/bin/archive_assimilated.pl", "Run"),
        ("sh -c 'cat log/feeder'", "Run"),
    ] {
        let fate = format!("{:?}", daemon(&format!("<cmd>{command}</cmd>")).0[0].action());
        assert!(fate.contains(expected), "{command}: {fate}");
    }
    assert_eq!(daemon("<cmd>more.sh</cmd><disabled/>").0[0].action(), DaemonAction::Dropped("it is disabled"));
    assert_eq!(
        daemon("<cmd>more.sh > log</cmd><use_shell>1</use_shell><disabled> 0 </disabled>").0[0].action(),
        DaemonAction::Run
    );
}

#[test]
fn the_main_host_stands_for_any_server() {
    let [main, other] = ["Main", "spare.example.org"].map(|it| daemon(&format!("<cmd>a</cmd><host>{it}</host>")).0);
    assert_eq!([main[0].host.as_deref(), other[0].host.as_deref()], [None, Some("spare")]);
}

#[test]
fn a_period_is_a_number_and_a_unit() {
    let task = |period| read(&format!("<tasks><task><cmd>a</cmd><period>{period}</period></task></tasks>"));
    for (period, seconds) in [
        ("24 hours", 86_400),
        ("1 Days", 86_400),
        ("2", 120),
        ("5min", 300),
        ("1.5 h", 5400),
        ("10 secs", 10),
        ("0", 300),
    ] {
        let (tasks, diagnostics) = task(period);
        assert_eq!((tasks[0].period, diagnostics), (Some(Duration::from_secs(seconds)), Vec::new()), "{period}");
    }
    for period in ["daily", "-1 hours", "5 ms", "1,5 hours", "1e99 days", ""] {
        assert!(task(period).1[0].starts_with("Error config.xml:2: <period> cannot be"), "{period}");
    }
    let (tasks, diagnostics) = task("1 month");
    assert!(tasks[0].period == Some(Duration::from_secs(30 * 86_400)) && diagnostics[0].contains("30 days"));
}

#[test]
fn faults_name_their_line_and_the_fix() {
    for (diagnostics, expected) in [
        (daemon("<output>x</output>").1, "Error config.xml:2: this <daemon> has no <cmd>"),
        (daemon("<cmd>a 'b</cmd>").1, "close its quotes"),
        (daemon("<cmd>a</cmd><disable/>").1, "did you mean <disabled>?"),
        (daemon("<cmd>a | b</cmd>").1, "add <use_shell/>"),
        (daemon("<cmd>cd .. &amp;&amp; db_dump; rsync a b</cmd><use_shell/>").1, "db_dump is built in, so the other"),
        (read("<daemons><deamon/></daemons>").1, "did you mean <daemon>?"),
        (
            read("<tasks><task><cmd>update_stats</cmd></task></tasks>").1,
            "Warning config.xml:2: this <task> has no <period>",
        ),
    ] {
        assert!(diagnostics.len() == 1 && diagnostics[0].contains(expected), "{diagnostics:?}");
    }
}
