//! The encodings in which users may save each kind of file.

use crate::support::assert_mentions;
use crate::support::http;
use crate::support::project::{Backend, Project, TestDir, expect};
use crate::support::visitor::Visitor;
use serde_json::json;

const REQUEST: &str = include_str!("../../plan_classes/vectors/hosts/linux_rx6800.xml");

/// Returns `text` in every encoding that works for all files.
fn in_unicode(text: &str) -> [Vec<u8>; 4] {
    let from_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = |unit: fn(u16) -> [u8; 2]| from_windows.encode_utf16().flat_map(unit).collect();
    [text.into(), from_windows.clone().into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]
}

fn in_latin1(text: &str) -> Vec<u8> {
    text.chars().map(|character| u8::try_from(character).unwrap()).collect()
}

#[test]
fn every_kind_of_file_is_read_in_unicode_or_its_declared_encoding() {
    let mut files = vec![
        ("file", "workflow".to_owned(), "# café\n[[action]]\nname = 'relax'\napp = 'app'\n".to_owned()),
        ("file.csv", "table".into(), "café,heat\na,1\n".into()),
        ("file", "sched_request".into(), format!("<!-- café -->\n{REQUEST}")),
    ];
    for path in glob::glob(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/data/kinds/*")).unwrap().map(Result::unwrap) {
        let text = format!("<!-- café -->\n{}", std::fs::read_to_string(&path).unwrap());
        files.push(("file", path.file_name().unwrap().display().to_string(), text));
    }
    let dir = TestDir::empty();
    for (name, kind, text) in files {
        let declared = format!("<?xml version='1.0' encoding='ISO-8859-1'?>\n{text}");
        let mut readable = in_unicode(&text).to_vec();
        if text.starts_with('<') {
            readable.extend([in_latin1(&declared), declared.into()]);
        }
        // Clients write Latin-1 into their requests without declaring it.
        if kind == "sched_request" {
            readable.push(in_latin1(&text));
        } else {
            dir.write(name, in_latin1(&text));
            let (stdout, stderr) = expect(&mut dir.command(&format!("check {name}")), 1);
            assert_mentions(&(stdout + &stderr), &[&format!("{name}:1: "), "save it as UTF-8", "iconv"]);
        }
        for bytes in readable {
            dir.write(name, bytes);
            assert_eq!(dir.json(&format!("check {name}"))["files"], json!([{"file": name, "kind": kind}]));
        }
    }
}

#[test]
fn the_terms_of_use_are_the_same_in_every_unicode_encoding() {
    let project = Project::init(Backend::Sqlite, "");
    let server = project.serve();
    for bytes in in_unicode("Be kind\nin the café.\n") {
        project.write("project/terms_of_use.txt", bytes);
        let config = Visitor::new(&project.url).page("get_project_config.php");
        assert_eq!(http::first(&config, "terms_of_use"), "Be kind\nin the café.");
    }
    project.write("project/terms_of_use.txt", in_latin1("Be kind\nin the café.\n"));
    assert_mentions(&project.json("check").to_string(), &["terms_of_use.txt:2: ", "save it as UTF-8"]);
    drop(server);
    assert_mentions(&project.refusal("serve"), &["terms_of_use.txt:2: ", "save it as UTF-8"]);
}

#[test]
fn a_workbook_given_as_a_table_is_named_as_the_cause() {
    let project = Project::with_app(Backend::Sqlite);
    project.write("runs.xlsx", b"PK\x03\x04\x14\0\x06\0\xe9");
    assert_mentions(&project.refusal("submit --app app --table runs.xlsx -- {a}"), &["runs.xlsx: this is a workbook"]);
}
