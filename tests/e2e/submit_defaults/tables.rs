//! Tests how `submit --table` reads tables and fills in placeholders.

use super::arguments;
use crate::support::assert_mentions;
use crate::support::project::{Backend, Project, expect};
use serde_json::json;

#[test]
fn a_point_that_may_separate_thousands_is_refused() {
    let project = Project::with_app(Backend::Sqlite);
    let submit = |options| format!("submit --app app --table t.csv {options} -- {{N}}");
    for (table, options) in [
        ("Name;N;x\nA;1.000;1,5\nB;10.000;2,5\n", "--commas decimal"),
        ("Name;N\nA;1.000\n", ""),
        ("N;version\n1.000;1.2\n", ""),
    ] {
        project.write("t.csv", table);
        assert_mentions(&project.refusal(&submit(options)), &["t.csv:2: ", "\"1.000\" is ambiguous"]);
    }
    for (table, options) in [("N;x\n1.000;a\n", "--commas text"), ("N;x\n1.000;a\n0.5;b\n", ""), ("N,x\n1.000,a\n", "")]
    {
        project.write("t.csv", table);
        assert_eq!(arguments(&project, &format!("--table t.csv {options} -- {{N}}")), json!(["1.000"]));
    }
}

#[test]
fn a_mistyped_placeholder_is_refused_and_other_braces_reach_the_program() {
    let project = Project::with_app(Backend::Sqlite);
    project.write("t.csv", "Kelvin,K\n300,1\n");
    for (options, message) in [
        ("--table t.csv -- {K} {Kelvn}", "did you mean {Kelvin}"),
        ("--table t.csv -- {K} {Kelvin:.2f}", "has a format"),
        ("--table t.csv -- {K} {pressure}", "write {{pressure}}"),
        ("-- {seed}", "need a --table"),
        ("-- {input}", "needs --each"),
        ("--scale 1_core -- {scale}", "nothing fills in {scale}"),
        ("--table t.csv --output out_{K}.txt -- {K}", "not filled in"),
        ("--table t.csv --stdout {Kelvn}.log -- {K}", "not filled in"),
        ("--each t.csv --output {input}.out", "not filled in"),
        ("--each {input}.in=t.csv", "not filled in"),
        ("--input in_{}=t.csv", "not filled in"),
    ] {
        assert_mentions(&project.refusal(&format!("submit --app app {options}")), &[message]);
    }
    assert_eq!(project.states(), "");
    assert_eq!(
        arguments(&project, r#"--table t.csv -- {{K}} {{}} '{print $1}' '{"a":{"t":{Kelvin}}}' '${HOME}'"#),
        json!(["{K}", "{}", "{print $1}", r#"{"a":{"t":300}}"#, "${HOME}"])
    );
}

#[test]
fn an_empty_cell_in_a_used_column_is_refused_with_its_row() {
    let project = Project::with_app(Backend::Sqlite);
    project.write("t.csv", "name,heat,note\nA,1,\nB,,\nC,,x\n");
    let refusal = project.refusal("submit --app app --table t.csv -- {name} {heat}");
    assert_mentions(&refusal, &["row 2", "B |", "{heat}", "1 more"]);
    project.run("submit --app app --table t.csv -- {name}");
    assert_eq!(project.json("submit --app app --table t.csv --allow-empty-cells -- {heat}")["tasks"], 3);
}

#[test]
fn titles_above_the_header_are_skipped_and_a_second_header_line_is_named() {
    let project = Project::with_app(Backend::Sqlite);
    let submit = "--json submit --app app --dry-run --table t.csv -- {name} {heat}";
    for top in
        ["Heat sweep;;\n", "Heat sweep, March\n\nby Ada\n", "sep=;\n\"The \"\"hot\"\" runs\"\n", "Run;Settings;\n"]
    {
        project.write("t.csv", format!("{top}name;heat;x\nA;1;2\nB;3;4\n"));
        let (printed, warnings) = expect(&mut project.command(submit), 0);
        assert_mentions(&printed, &[r#""tasks":2"#, r#""arguments":["A","1"]"#]);
        assert_mentions(&warnings, &["the lines above it are skipped"]);
    }
    for top in ["name;heat;x\n;K;m\n", "name;Settings;\n;heat;x\n", "Run;Input;Other\nname;heat;x\n"] {
        project.write("t.csv", format!("{top}A;1;2\nB;3;4\n"));
        assert_mentions(&project.refusal(submit), &["t.csv:2: ", "in line 1", "header"]);
    }
}

#[test]
fn the_case_of_a_header_counts_only_where_columns_differ_in_it() {
    let project = Project::with_app(Backend::Sqlite);
    project.write("t.csv", "NAME,T,t,Ab,AB\nA,300,5,1,2\n");
    assert_eq!(arguments(&project, "--table t.csv -- {name} {T} {t}"), json!(["A", "300", "5"]));
    assert_mentions(&project.refusal("submit --app app --table t.csv -- {ab}"), &["could be {Ab} or {AB}"]);
}

#[test]
fn grouped_digits_totals_and_code_fences_are_refused_with_their_line() {
    let project = Project::with_app(Backend::Sqlite);
    for (table, message) in [
        ("name;n\na;12\u{a0}000\n", "t.csv:2: \"12\\u{a0}000\" looks like a number with thousands"),
        ("name;n\na;1 234,5\n", "t.csv:2: \"1 234,5\" looks like a number with thousands"),
        ("name;n\na;1'000\n", "thousands separators"),
        ("name;n\na;1\nb;2,5\nTotal;3,5\n", "t.csv:4: \"Total\" starts a row that adds up"),
        ("```csv\nname;n\na;1\n```\n", "backticks"),
    ] {
        project.write("t.csv", table);
        assert_mentions(&project.refusal("submit --app app --table t.csv --commas decimal -- {n}"), &[message]);
    }
    project.write("t.csv", "name;n\nmin;5\nmax;5\nsum;5\n");
    assert_eq!(project.json("submit --app app --table t.csv -- {name} {n}")["tasks"], 3);
}
