use super::*;
use muster_config::Diagnostics;
use muster_validator::TrickleHandler;

/// A command that starts with `#` is disabled.
fn daemons(commands: &[&str]) -> Vec<Daemon> {
    let entry = |command: &&str| match command.strip_prefix('#') {
        Some(command) => format!("<daemon><cmd>{command}</cmd><disabled/></daemon>"),
        None => format!("<daemon><cmd>{command}</cmd></daemon>"),
    };
    let dump = "<tasks><task><cmd>db_dump --dump_spec ../db_dump_spec.xml</cmd><period>6 hours</period></task></tasks>";
    let text = format!("<boinc><daemons>{}</daemons>{dump}</boinc>", commands.iter().map(entry).collect::<String>());
    Daemon::read_all(&text, &mut Diagnostics::new(String::new())).unwrap()
}

fn fold_config(commands: &[&str]) -> ProcessingConfig {
    processing_config(&daemons(commands), "fold", &mut Vec::new())
}

fn script_of(text: &str) -> Option<ScriptCommand> {
    Some(text.split(' ').map(String::from).collect())
}

#[test]
fn scripts_keep_their_tokens_and_lose_what_boinc_never_passed() {
    let validator = r#"script_validator -app fold --init_script sub/check.py --compare_script "same.py -v result_id files2" --credit_from_wu"#;
    let commands = [
        &format!("{validator} --mod 2 0"),
        &format!("{validator} --mod 2 1"),
        r#"script_assimilator --app fold --script "store.sh wu_name files2""#,
        "other_validator --app other",
    ];
    let mut notes = Vec::new();
    let expected = ProcessingConfig {
        validator: Validator::Script,
        init_script: script_of("../bin/sub/check.py"),
        compare_script: script_of("same.py result_id files2"),
        assimilator: script_of("store.sh wu_name files2"),
        script_seconds: 3600,
        script_jobs: 2,
        credit: CreditSettings { policy: Policy::Fixed, ..CreditSettings::default() },
        ..ProcessingConfig::default()
    };
    assert_eq!(processing_config(&daemons(&commands), "fold", &mut notes), expected);
    assert_eq!(notes, ["fold: as on BOINC, the compare script same.py is not given -v"]);
}

#[test]
fn stock_validators_bring_their_flags() {
    let processing =
        fold_config(&["sample_bitwise_validator --app fold --is_gzip --credit_from_runtime --max_granted_credit 50"]);
    assert_eq!(
        (processing.gzip, processing.credit.policy, processing.credit.ceiling, processing.held),
        (true, Policy::RunTime, Some(50.0), None)
    );
    let processing = fold_config(&[
        r#"sample_substr_validator --app fold --stderr_string "a b" --stderr_string c --reject_if_present"#,
    ]);
    assert_eq!(
        (processing.validator, processing.stderr_strings, processing.reject_if_present),
        (Validator::Substr, vec!["a b".into(), "c".into()], true)
    );
    let command =
        ["sample_trivial_validator --app fold --credit_from_wu --no_credit --max_granted_credit 0 --check_punitive"];
    let processing = fold_config(&command);
    assert_eq!(
        (processing.validator, processing.credit.policy, processing.credit.ceiling),
        (Validator::Trivial, Policy::None, None)
    );
    assert!(is_punitive(&daemons(&command), "fold") && !is_punitive(&daemons(&command), "other"));
}

#[test]
fn an_app_is_held_if_muster_cannot_do_what_its_daemons_did() {
    let stock = "sample_trivial_validator --app fold";
    for (commands, reason) in [
        (&["fold_validator --app fold"][..], "its validator fold_validator is compiled"),
        (&[stock, "fold_assimilator.py -app fold"], "its assimilator fold_assimilator.py is compiled"),
        (&[stock, "my_assimilator"], "may be my_assimilator"),
        (&[stock, "#sample_assimilator --app fold"], "sample_assimilator is disabled"),
        (&[stock, "sample_bitwise_validator --app fold"], "treat it differently"),
        (&["sample_trivial_validator --app folding"], "no daemon validates it"),
        (&["sample_trivial_validator --app fold --dry_run"], "dry run"),
        (&["sample_trivial_validator --app fold --post_assigned_credit"], "--post_assigned_credit"),
        (&["script_validator --app fold"], "has no --init_script"),
    ] {
        let held = fold_config(commands).held.unwrap_or_default();
        assert!(held.contains(reason), "{commands:?}: {held}");
    }
    assert_eq!(fold_config(&[stock, "#fold_validator --app fold", "sample_dummy_assimilator --app fold"]).held, None);
    assert_eq!(fold_config(&["fold_validator --app fold --credit_from_wu"]).credit.policy, Policy::Fixed);
}

#[test]
fn nothing_is_deleted_or_purged_sooner_than_it_was() {
    let check = |commands: &[&str], expected: &str| {
        let options = options(&daemons(commands), &mut Vec::new());
        let options: String = options.iter().map(|(name, value)| format!("{name}={value} ")).collect();
        assert_eq!(options, format!("{expected} dump_period_hours=6 "));
    };
    check(&["file_deleter", "db_purge --min_age_days 7", "db_purge --min_age_days 0.5"], "keep_finished_days=7");
    check(
        &["file_deleter --input_files_only", "file_deleter --output_files_only", "db_purge --no_archive"],
        "keep_finished_days=0 purge_without_archive=1",
    );
    for deleter in ["#file_deleter", "file_deleter --preserve_result_files", "file_deleter --input_files_only"] {
        check(&[deleter], "delete_delay_hours=876000 keep_finished_days=36500");
    }
}

#[test]
fn stock_trickle_handlers_carry_over_and_others_are_named() {
    let commands = [
        "trickle_echo --variety a",
        "trickle_credit --variety b --max_runtime 3600",
        "trickle_deadline --variety c --extension_period 60 --extension_timeframe 30",
        "own_handler --variety d",
    ];
    let mut notes = Vec::new();
    let expected = [
        ("a".into(), TrickleHandler::Echo),
        ("b".into(), TrickleHandler::Credit { max_seconds: 3600 }),
        ("c".into(), TrickleHandler::Deadline { by_seconds: 60, within_seconds: 30 }),
    ];
    assert_eq!(trickle_handlers(&daemons(&commands), &mut notes), expected.into());
    assert!(notes[1].contains("own_handler"));
}
