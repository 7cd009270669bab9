//! Tests `muster check`, and reading files in the encodings and styles in which people save them.

use crate::support::assert_mentions;
use crate::support::project::{Backend, Project, TestDir, expect};
use serde_json::{Value, json};

const CONFIG: &str = "<boinc>\n<config>\n<master_url>http://a.example/</master_url>\n</config>\n</boinc>\n";
const CLASSES: &str = "<plan_classes>\n<plan_class>\n<name>mt</name>\n<min_ncpus>2</min_ncpus>\n\
    <max_threads>3</max_threads>\n<nthreads_cmdline/>\n</plan_class>\n</plan_classes>\n";
const WORKFLOW: &str = "[[action]]\nname = 'relax'\napp = 'app'\ninput = 'not-yet-there'\n";
const REQUEST: &str = include_str!("../../plan_classes/vectors/hosts/linux_rx6800.xml");

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect()
}

fn failed_check(dir: &TestDir, files: &str) -> Value {
    serde_json::from_str(&expect(&mut dir.command(&format!("--json check {files}")), 1).0).unwrap()
}

#[test]
fn a_file_as_people_type_it_gives_the_same_result() {
    let dir = TestDir::empty();
    let typed = "<!-- by José -->\n<Plan_Class>\n<NAME>\n\tmt\n</NAME><!-- <min_ncpus>999</min_ncpus> -->\n\
        <min_ncpus> +2.0 </min_ncpus>\n<max_threads >0x3</max_threads>\n<nthreads_cmdline>1</nthreads_cmdline></plan_class>";
    dir.write("request.xml", REQUEST);
    let evaluate = |bytes: Vec<u8>| {
        dir.write("spec.xml", bytes);
        dir.run("plan-class eval --spec spec.xml --request request.xml --class mt")
    };
    let clean = evaluate(CLASSES.into());
    assert_mentions(&clean, &["--nthreads 3"]);
    assert_eq!(evaluate(utf16(typed)), clean);
    assert_eq!(evaluate(format!("{typed}\u{1a}").into()), clean);
}

#[test]
fn a_fault_is_named_with_its_file_line_and_fix() {
    let dir = TestDir::empty();
    for (text, line, messages) in [
        (
            CONFIG.replace("http://a.example", "${url_base}"),
            3,
            ["unfilled placeholder ${url_base}", "replace it with its value"],
        ),
        (CONFIG.replace("config>", "confg>"), 1, ["has no element", "did you mean <config> for <confg>?"]),
        (CLASSES.replace(">2<", ">2,5<"), 4, ["<min_ncpus> cannot be", "use a point for decimals"]),
        (CLASSES.replace("max_threads", "max_thread"), 5, ["<max_thread>", "did you mean <max_threads>?"]),
        ("\n<max_threads>3</max_threads>".into(), 2, ["fragment", "give a whole file"]),
        (WORKFLOW.replace("'app'", "“app”"), 3, ["not TOML", "straight quotes"]),
        (WORKFLOW.replace("'app'", "'${APP}'"), 3, ["${APP} is an unfilled placeholder", "replace it with its value"]),
        (format!("```toml\n{WORKFLOW}```\n"), 1, ["not TOML", "remove the lines of backticks"]),
        (REQUEST[..1000].into(), 0, ["cut off", "sched_request_"]),
    ] {
        dir.write("file", text);
        let finding = &failed_check(&dir, "file")["findings"][0];
        assert_eq!((&finding["file"], &finding["line"]), (&json!("file"), &json!(line)), "{finding}");
        assert_mentions(&finding.to_string(), &messages);
    }
    assert_mentions(&failed_check(&dir, "/dev/zero").to_string(), &["larger than 2.0 MiB"]);
}

#[test]
fn every_file_of_a_project_is_checked_even_beside_a_broken_config() {
    let project = Project::init(Backend::Sqlite, "");
    assert_eq!(project.json("check")["findings"], json!([]));
    let broken =
        ["config.xml", "config_aux.xml", "db_dump_spec.xml", "plan_class_spec.xml"].map(|it| format!("project/{it}"));
    broken.iter().for_each(|path| project.write(path, "<open>"));
    for named in ["", "project"] {
        let found = failed_check(&project, named);
        let files: Vec<_> =
            found["findings"].as_array().unwrap().iter().map(|it| it["file"].as_str().unwrap()).collect();
        assert_eq!(files, broken);
    }
}
