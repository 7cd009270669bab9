//! The unmodified BOINC client computes real programs.

use crate::support::project::{Backend, Project, Server, Workplace, expect};
use crate::support::stock_client::StockClient;
use crate::support::{assert_mentions, free_port};

on_both_databases!(two_volunteers_compute_a_wrapped_program);

fn two_volunteers_compute_a_wrapped_program(backend: Backend) {
    let project = Project::init(backend, "--name R&D<lab>");
    project.add_app("shout", r#"tr a-z A-Z < "my words.txt" > loud.txt; printf '[%s]' "$@""#);
    // Large enough that the client asks for the size first and announces its upload with Expect.
    let words = "some words, é\n".repeat(150_000);
    project.write("words.txt", &words);
    let mut submit = project.command("submit --app shout -n 3 --output loud.txt --stdout arguments --input");
    expect(submit.args(["my words.txt=words.txt", "--", "task={}", "two words", "", "'\"<&amp;>$é\n"]), 0);
    let _server = project.serve();

    let mut clients = ["ann", "bob"].map(|user| {
        let mut client = StockClient::start(&project.url);
        client.sign_up_and_attach(user);
        client
    });
    StockClient::work_until(&mut clients, "the batch to end", || project.json("batch show 1")["state"] != "running");

    project.run("batch wait 1");
    project.run("batch fetch 1 --to out");
    for task in 0..3 {
        assert!(project.read(&format!("out/{task}/loud.txt")) == words.to_ascii_uppercase());
        assert_eq!(
            project.read(&format!("out/{task}/arguments")),
            format!("[task={task}][two words][]['\"<&amp;>$é\n]")
        );
    }
    assert_eq!(project.states(), ["valid"; 6].join(" "));
    let credit: Vec<_> = project.list("user list").iter().map(|user| user["total_credit"].as_f64().unwrap()).collect();
    assert!(credit[0] > 0.0 && (credit[0] - credit[1]).abs() < 1e-9, "{credit:?}");
    project.run("audit");
}

#[test]
fn a_lab_machine_computes_alone_and_its_failures_are_explained() {
    let project = Project::init(Backend::Sqlite, "--trusted");
    let script =
        r#"case $1 in 0) echo fine > out;; 1) echo 'no <luck> é' >&2; exit 3;; 2) ;; 3) seq 1000 > out;; esac"#;
    project.add_app("mixed", script);
    project.run("submit --app mixed -n 4 --output out --max-output 100B -- {}");
    project.write("native.sh", "#!/bin/sh\nprintf '[%s]' \"$@\" > out; cat table >> out; : > boinc_finish_called\n");
    project.write("table-v2", "rows");
    project.run("app add native");
    project.run("version add native native.sh table=table-v2");
    expect(project.command("submit --app native --output out --").args(["-x", "two words", "it's"]), 0);
    let _server = project.serve();

    let mut client = [StockClient::start(&project.url)];
    client[0].attach(project.json("user add lab@example.org")["key"].as_str().unwrap());
    StockClient::work_until(&mut client, "every task to be reported", || {
        let results = &project.json("status")["results"];
        results["valid"] == 2 && results["error"] == 3
    });

    let explained = ["exited with status 3", "| no <luck> é", "did not write a file", "raise --max-output"];
    assert_mentions(&project.run("batch show 1"), &explained);
    project.run("batch fetch 2 --to out");
    assert_eq!(project.read("out/0/out"), "[-x][two words][it's]rows");
    assert!(!client[0].log().contains("parse"), "the client could not read all of a reply");
}

#[test]
fn the_demo_outvotes_its_liar_and_then_pays_a_stock_client() {
    let (place, address) = (Workplace::empty(), format!("127.0.0.1:{}", free_port()));
    let url = format!("http://{address}/");
    let mut demo = Server::start(place.command(&format!("demo project --listen {address}")), &url, &place.path(""));
    demo.await_log("Ctrl-C");
    let printed = demo.log();
    assert_mentions(&printed, &["There are 50,847,534 primes below 1,000,000,000"]);
    let line_with =
        |word| printed.lines().find(|line| line.contains(word)).unwrap().split_whitespace().collect::<Vec<_>>();
    assert!(matches!(line_with("pinocchio")[..], [_, "0", outvoted, "0.00"] if outvoted != "0"), "{printed}");

    let mut client = [StockClient::start(&url)];
    client[0].attach(line_with("--project_attach")[3]);
    StockClient::work_until(&mut client, "the guest to be paid", || place.list("user list")[4]["total_credit"] != 0.0);
    assert!(demo.terminate().success());
    place.run("audit");
}
