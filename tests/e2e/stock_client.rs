//! Tests that the unmodified BOINC client runs real programs.

use crate::support::project::{Backend, Project, Server, TestDir, expect};
use crate::support::stock_client::StockClient;
use crate::support::visitor::Visitor;
use crate::support::xml::read_decompressed;
use crate::support::{assert_mentions, free_port, wait_until};
use muster_protocol::md5_hex;
use std::collections::BTreeSet;
use std::process::Command;

on_both_databases!(two_volunteers_compute_a_wrapped_program, a_boinc_work_generator_runs_unchanged);

fn two_volunteers_compute_a_wrapped_program(backend: Backend) {
    let project = Project::init(backend, "--name R&D<lab>");
    project.add_app("shout", r#"tr a-z A-Z < "my words.txt" > loud.txt; printf '[%s]' "$@""#);
    // The file is so large that the client asks for its size first, and sends an `Expect` header with the upload.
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

fn a_boinc_work_generator_runs_unchanged(backend: Backend) {
    let project = Project::init(backend, "--trusted");
    let elsewhere = Project::init(Backend::Sqlite, "");
    elsewhere.write("far", "far ");
    elsewhere.run("stage-file far");
    // The program follows BOINC's soft links as BOINC's library does.
    let program = r#"follow() { sed 's/.*<soft_link>\(.*\)<.soft_link>.*/\1/' "$1"; }
        { cat "$(follow table)" shared/seed far; wc -c < packed; printf '[%s]' "$@"; } > "$(follow out)"
        echo logged > log; : > boinc_finish_called"#;
    project.write_script("native", program);
    project.run("app add native");
    project.run("version add native native");
    let inputs = [
        ("<physical_name>table_v1</physical_name><sticky/><no_delete/>", "<open_name>table</open_name>"),
        ("", "<open_name>shared/seed</open_name><copy_file/>"),
        ("", "<open_name>far</open_name><copy_file/>"),
        ("<gzip/>", "<open_name>packed</open_name><copy_file/>"),
    ];
    let outputs = [
        ("", "<open_name>out</open_name>"),
        ("<gzip_when_done/>", "<open_name>log</open_name><copy_file/>"),
        ("", "<open_name>absent</open_name><copy_file/><optional/>"),
    ];
    project.write_templates("native", &inputs, "", &outputs);
    let generator = r#"set -e; cd project
        printf 'rows ' > table_v1; bin/stage_file table_v1
        head -c 100000 /dev/zero > zeros; bin/stage_file --gzip --copy zeros
        for n in 0 1; do printf "seed$n " > "$(bin/dir_hier_path seed_$n)"; done
        bin/create_work -appname native -wu_name first -command_line "-n 'a b' &" seed_0 --remote_file "$@" zeros
        echo "seed_1 --remote_file $* zeros --command_line '-n 1'" | bin/create_work --appname native --stdin"#;
    project.write_script("generate", generator);
    let far = [format!("{}download/far", elsewhere.url), "4".into(), md5_hex("far ")];
    assert_eq!(expect(Command::new(project.path("generate")).args(far).current_dir(project.path("")), 0).0, "");
    let _servers = [project.serve(), elsewhere.serve_without_workers()];

    let mut client = [StockClient::start(&project.url)];
    client[0].attach(project.json("user add lab@example.org")["key"].as_str().unwrap());
    StockClient::work_until(&mut client, "the batch to end", || project.json("batch show 1")["state"] != "running");

    project.run("batch wait 1");
    project.run("batch fetch 1 --to out");
    assert_eq!(project.read("out/0/out"), "rows seed0 far 100000\n[-n][a b][&]");
    assert_eq!(project.read("out/1/out"), "rows seed1 far 100000\n[-n][1]");
    std::fs::rename(project.path("out/0/log"), project.path("log.gz")).unwrap();
    assert_eq!(read_decompressed(&project.path("log.gz")), "logged\n");
    wait_until("the host to keep only the sticky input", || {
        let state = client[0].state();
        state.contains("<name>table_v1</name>") && !state.contains("<name>zeros</name>")
    });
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

    let explained =
        ["exited with status 3", "| no <luck> é", "did not write the output out", "the output out was too large"];
    assert_mentions(&project.run("batch show 1"), &explained);
    project.run("batch fetch 2 --to out");
    assert_eq!(project.read("out/0/out"), "[-x][two words][it's]rows");
    assert!(!client[0].log().contains("parse"), "the client could not read all of a reply");
}

#[test]
fn the_demo_outvotes_its_liar_and_then_pays_a_stock_client() {
    let dir = TestDir::empty();
    let address = format!("127.0.0.1:{}", free_port());
    let url = format!("http://{address}/");
    let mut demo = Server::start(dir.command(&format!("demo project --listen {address}")), &url, &dir.path(""));
    demo.await_log("reset?code=");
    let printed = demo.log();
    assert_mentions(&printed, &["There are 50,847,534 primes below 1,000,000,000"]);
    let line_with =
        |word| printed.lines().find(|line| line.contains(word)).unwrap().split_whitespace().collect::<Vec<_>>();
    assert!(matches!(line_with("pinocchio")[..], [_, "0", outvoted, "0.00"] if outvoted != "0"), "{printed}");

    let link = printed.lines().last().unwrap().trim().strip_prefix(&url).unwrap();
    let mut guest = Visitor::new(&url);
    assert_eq!(guest.submit(link, "reset", &[("new_password", "secret")]).header("location"), "/admin?done=password");
    assert_mentions(&guest.page("admin"), &["Dashboard", "Invalid: "]);

    let mut client = [StockClient::start(&url)];
    client[0].attach(line_with("--project_attach")[3]);
    StockClient::work_until(&mut client, "the guest to be paid", || dir.list("user list")[4]["total_credit"] != 0.0);
    assert!(demo.terminate().success());
    dir.run("audit");
}

#[test]
fn every_device_of_a_stock_client_gets_runs_and_reports_its_own_version() {
    let project = Project::init(Backend::Sqlite, "--trusted");
    let asic = "<plan_class><name>asic</name><gpu_type>miner_asic</gpu_type></plan_class></plan_classes>";
    project.write(
        "project/plan_class_spec.xml",
        project.read("project/plan_class_spec.xml").replace("</plan_classes>", asic),
    );
    project.configure("<max_wus_in_progress_gpu>1</max_wus_in_progress_gpu>");
    project.run("app add which");
    let devices =
        [("cuda", "NVIDIA"), ("opencl_amd", "ATI"), ("opencl_intel_gpu", "intel_gpu"), ("asic", "miner_asic")];
    for (class, _) in devices {
        // The client says in init_data.xml which device it has given the task.
        project.write("which.sh", format!("#!/bin/sh\necho {class} $(grep -o '<gpu_type>[^<]*' init_data.xml)\n"));
        project.run(&format!("version add which which.sh --wrap --plan-class {class}"));
    }
    project.run("submit --app which -n 8 --stdout device");
    let _server = project.serve();

    let mut client = [StockClient::start_with_devices(&project.url)];
    client[0].attach(project.json("user add lab@example.org")["key"].as_str().unwrap());
    StockClient::work_until(&mut client, "the batch to end", || project.json("batch show 1")["state"] != "running");

    project.run("batch wait 1");
    project.run("batch fetch 1 --to out");
    let answers: BTreeSet<_> = (0..8).map(|task| project.read(&format!("out/{task}/device"))).collect();
    assert_eq!(answers, devices.map(|(class, device)| format!("{class} <gpu_type>{device}\n")).into());
    assert_eq!(project.states(), ["valid"; 8].join(" "));
    project.run("audit");
}

#[test]
fn a_stock_client_obeys_preferences_and_exchanges_trickles_with_a_task() {
    let project = Project::init(Backend::Sqlite, "--trusted");
    project.configure("<next_rpc_delay>1</next_rpc_delay>");
    // The client sends the `trickle_up_*` files that it finds in the project's folder. It puts the replies in the slot,
    // which is two levels above the script's working directory.
    let script = r#"name=$(sed -n 's|.*<result_name>\(.*\)</result_name>.*|\1|p' init_data.xml)
        cd ../..
        printf '<variety>progress</variety>\nhalf & more\n' > "$(echo ../../projects/*)/trickle_up_${name}_1700000000.xml"
        until cat trickle_down_* 2>/dev/null; do sleep 1; done"#;
    project.add_app("talk", script);
    project.run("submit --app talk --stdout heard");
    let key = project.json("user add lab@example.org")["key"].as_str().unwrap().to_owned();
    project.write(
        "prefs.xml",
        r#"<project_preferences><venue name="work"><resource_share>42</resource_share></venue></project_preferences>"#,
    );
    project.run("user set lab@example.org --project-prefs prefs.xml --venue work");
    let _server = project.serve();

    let mut client = [StockClient::start(&project.url)];
    client[0].attach(&key);
    StockClient::work_until(&mut client, "a message from the task", || !project.list("trickle list").is_empty());
    let trickle = &project.list("trickle list")[0];
    assert_eq!([&trickle["result"], &trickle["variety"], &trickle["text"]], ["talk_1_0_0", "progress", "half & more"]);
    assert_mentions(&client[0].call("get_project_status", &[]), &["<resource_share>42.0"]);

    project.run("trickle send talk_1_0_0 <stop/>");
    StockClient::work_until(&mut client, "the batch to end", || project.json("batch show 1")["state"] != "running");
    project.run("batch fetch 1 --to out");
    assert_eq!((project.read("out/0/heard").trim(), project.list("trickle list").len()), ("<stop/>", 2));
}

/// A script that writes its cores and GPUs to `NAME.runs`, and runs until the test creates `NAME.end`.
const WAITING_SCRIPT: &str = r#"echo "$OMP_NUM_THREADS/$CUDA_VISIBLE_DEVICES" > "$1/$2.new"; mv "$1/$2.new" "$1/$2.runs"
    echo 0.25 > "$MUSTER_PROGRESS"; until [ -e "$1/$2.end" ]; do sleep 0.2; done; rm "$1/$2.runs""#;

#[test]
fn tasks_of_two_shapes_run_side_by_side_and_a_whole_host_task_alone() {
    let project = Project::init(Backend::Sqlite, "--trusted");
    project.configure("<next_rpc_delay>1</next_rpc_delay>");
    project.add_app("app", WAITING_SCRIPT);
    project.run("version add app app.sh --wrap --plan-class cuda");
    let submit = |options: &str, name: &str| {
        project.run(&format!("submit --app app {options} -- {} {name}", project.path("").display()))
    };
    let running = || {
        let listed = |name: &str| {
            Some(format!("{name} {}", std::fs::read_to_string(project.path(&format!("{name}.runs"))).ok()?.trim()))
        };
        ["four", "one", "whole", "gpu"].into_iter().filter_map(listed).collect::<Vec<_>>().join(", ")
    };
    submit("-c 4", "four");
    submit("-c 1", "one");
    let _server = project.serve();
    let mut client = [StockClient::start_with_devices(&project.url)];
    client[0].set_cores(6);
    client[0].attach(project.json("user add lab@example.org")["key"].as_str().unwrap());
    StockClient::work_until(&mut client, "both to run", || running() == "four 4/, one 1/");
    let tasks = crate::support::eventually("the progress", || {
        Some(client[0].call("get_results", &[])).filter(|it| it.contains("<fraction_done>0.25"))
    });
    assert_mentions(&tasks, &["<resources>4 CPUs"]);

    submit("-N 1", "whole");
    project.write("four.end", "");
    StockClient::work_until(&mut client, "the host to be reserved", || project.sql("SELECT 1 FROM reservations") == 1);
    submit("-c 2 -g 1", "gpu");
    project.write("one.end", "");
    StockClient::work_until(&mut client, "the whole-host task to run", || running() == "whole 6/");
    assert_mentions(&project.run("explain --host 1"), &["needs the whole computer"]);
    assert!(project.states().ends_with("in_progress unsent"));
    project.write("whole.end", "");
    StockClient::work_until(&mut client, "the GPU task to run", || running() == "gpu 2/0");
    project.run("audit");
}
