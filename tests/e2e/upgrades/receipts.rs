//! Tests how `submit` treats the receipts and versions of format 1.

use super::load_fixture;
use crate::support::project::{Backend, Project, expect};
use crate::support::{assert_mentions, wait_until};

on_both_databases!(a_receipt_of_format_1_still_matches_its_request);

fn a_receipt_of_format_1_still_matches_its_request(backend: Backend) {
    let project = load_fixture(1, backend);
    let batches = project.list("batch list");
    let made = format!("{}\n", batches.iter().find(|batch| batch["name"] == "heat").unwrap()["id"]);
    project.write("in", "an input");
    project.write("runs.csv", "heat,name\n1.5,é\n2,b\n");
    let submit = |input: &str| {
        let options = "--app fold --as grace --output out --table runs.csv --name heat --key once";
        format!("submit {options} --allow-infeasible --input {input} -- {{heat}} {{name}}")
    };
    project.sql("UPDATE receipts SET created_at = 0");
    let _server = project.serve_without_workers();
    wait_until("the receipt to get its period", || project.sql("SELECT 1 FROM receipts WHERE expires_at > 0") == 1);
    for input in ["in", "./in", project.path("in").to_str().unwrap()] {
        assert_eq!(project.run(&submit(input)), made);
    }
    project.write("in", "another input");
    assert_mentions(&project.refusal(&submit("in")), &["another submission", &format!("batch {}", made.trim())]);
    assert_eq!(project.list("batch list").len(), batches.len());
}

#[test]
fn a_version_with_an_earlier_wrapper_is_named_until_it_is_added_again() {
    let project = Project::with_app(Backend::Sqlite);
    let warnings = || expect(&mut project.command("submit --app app --dry-run"), 0).1;
    assert!(!warnings().contains("wrapper"));
    project.sql("UPDATE versions SET package = json_remove(package, '$.wrapper_revision')");
    assert_mentions(&warnings(), &["app 1.00 has the wrapper of an earlier muster", "version add --wrap"]);
    project.run("version add app app.sh --wrap");
    assert!(!warnings().contains("wrapper"));
}
