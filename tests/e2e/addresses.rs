//! Tests the master URL: other spellings of it, moving a project to another URL, and turning on HTTPS.

use crate::support::host::{Host, password_hash};
use crate::support::http::{self, first};
use crate::support::project::{Backend, Project, Server};
use crate::support::stock_client::StockClient;
use crate::support::{assert_mentions, free_port, wait_until};

on_both_databases!(a_moved_project_lets_each_host_finish_its_tasks_before_it_follows);

fn serve_at(project: &Project, url: &str) -> Server {
    Server::start(project.command("serve"), url, &project.path(""))
}

fn other_url() -> String {
    format!("http://127.0.0.1:{}/moved/", free_port())
}

fn edit_url(project: &Project, url: &str) {
    project.write("project/config.xml", project.read("project/config.xml").replace(&project.url, url));
}

#[test]
fn repeated_slashes_count_as_one_on_every_route() {
    for path in ["", "deep/path/"] {
        let site = format!("http://127.0.0.1:{}/", free_port());
        let project = Project::uninitialized(format!("{site}{path}"), None);
        project.run(&format!("init project --url {}", project.url));
        project.add_app("app", "true");
        project.run("submit --app app --output out");
        let _server = project.serve();
        let doubled = format!("{site}/{}", path.replace('/', "///"));

        let hash = password_hash("secret", "ann@example.org");
        let query = format!("email_addr=ann@example.org&passwd_hash={hash}&user_name=a//b");
        let made = http::get(&format!("{doubled}create_account.php?{query}")).text();
        let mut host = Host::with_key(&doubled, first(&made, "authenticator"), "pc");
        let reply = host.call(1);
        assert_eq!(first(&reply, "user_name"), "a//b");
        host.compute(&host.held[0].clone(), "answer");
        let download = http::all(&reply, "url").into_iter().find(|url| url.contains("/download/")).unwrap();
        let download = download.strip_prefix(&project.url).unwrap().replace('/', "//");
        for route in ["", "healthz", "leaders//teams", "stats//", "api//v1//openapi.json", &download] {
            assert_eq!(http::get(&format!("{doubled}{route}")).status, 200, "{doubled}{route}");
        }
    }
}

#[test]
fn a_server_refuses_another_url_than_the_one_that_clients_have() {
    let project = Project::with_app(Backend::Sqlite);
    project.serve().terminate();
    project.run("backup copy.tar");
    let url = other_url();
    edit_url(&project, &url);
    assert_mentions(&project.refusal("serve"), &[&project.url, &format!("muster set-url {url}")]);
    assert_mentions(&project.run("check"), &["muster set-url"]);

    project.run("restore copy.tar --into copy");
    project.write("copy/config.xml", project.read("copy/config.xml").replace(&project.url, &url));
    assert_mentions(&project.refusal("-C copy serve"), &["muster set-url"]);
    project.run(&format!("-C copy set-url {url} --forget"));
    let _copy = Server::start(project.command("-C copy serve"), &url, &project.path(""));
    assert!(http::try_send(&project.url, "", None).is_err(), "the copy took the original's port");
}

fn a_moved_project_lets_each_host_finish_its_tasks_before_it_follows(backend: Backend) {
    let project = Project::with_app(backend);
    project.run("submit --app app -n 20 --output out");
    let mut server = project.serve();
    let [mut new_client, mut old_client] = Host::of_new_users(&project.url);
    old_client.extra = "<core_client_major_version>7</core_client_major_version>".into();
    let tasks = [new_client.take(), new_client.take()];
    old_client.take();

    let url = other_url();
    project.run(&format!("set-url {url}"));
    assert_eq!(server.await_exit().code(), Some(1));
    assert_mentions(&server.log(), &[&format!("has moved to {url}")]);
    let _server = serve_at(&project, &url);
    assert_eq!(first(&http::get(&project.url).text(), "scheduler"), format!("{url}scheduler"));

    // Both clients go on calling and uploading at the old port and path.
    new_client.compute(&tasks[0], "answer");
    let reply = new_client.call(1);
    assert_eq!((first(&reply, "master_url"), new_client.held.len(), new_client.reports.len()), ("", 1, 0));
    new_client.compute(&tasks[1], "answer");
    let reply = new_client.call(1);
    assert_eq!((first(&reply, "master_url"), new_client.held.len(), new_client.reports.len()), (&*url, 1, 0));
    new_client.url.clone_from(&url);
    new_client.take();

    let reply = old_client.call(1);
    assert_eq!((first(&reply, "master_url"), old_client.held.len()), ("", 2));
    assert_mentions(&reply, &["No new tasks", &format!("add {url}")]);
    (old_client.id, old_client.held) = (0, Vec::new());
    old_client.take();
    assert!(!old_client.call(0).contains("has moved"));
}

/// This happens when a project with no stored URL is started under another URL, or a host reaches a copy of a project.
#[test]
fn a_client_that_would_reset_is_not_told_the_url_while_it_holds_tasks() {
    let project = Project::with_app(Backend::Sqlite);
    project.run("submit --app app");
    let server = project.serve();
    let mut host = Host::of_user(&project.url, "ann");
    assert_eq!(first(&host.call(1), "master_url"), project.url);
    assert_eq!(first(&host.call(1), "master_url"), "");

    // A reply that acknowledges nothing must not make the client drop a finished task either.
    host.finish(&host.held[0].clone(), 0, "");
    project.forbid("UPDATE", "hosts");
    let reply = host.call(0);
    assert!(reply.contains("<project_is_down/>") && !reply.contains("<master_url>"), "{reply}\n{}", server.log());
}

#[test]
fn a_stock_client_keeps_its_running_task_through_a_move() {
    let project = Project::init(Backend::Sqlite, "--trusted");
    project
        .add_app("app", &format!("until [ -e {} ]; do sleep 0.2; done; echo done > out", project.path("go").display()));
    project.run("submit --app app --output out");
    let mut server = project.serve();
    let mut clients = [StockClient::start(&project.url)];
    clients[0].attach(project.json("user add lab@example.org")["key"].as_str().unwrap());
    wait_until("the task to start", || clients[0].log().contains("Starting task"));

    let url = other_url();
    project.run(&format!("set-url {url}"));
    server.await_exit();
    let _server = serve_at(&project, &url);
    clients[0].call("project_update", &[("project_url", &project.url)]);
    wait_until("the client to hear of the move", || clients[0].log().contains("has moved"));
    project.write("go", "");
    wait_until("the task to be valid", || {
        clients[0].call("project_update", &[("project_url", &project.url)]);
        project.states() == "valid"
    });
}

#[test]
fn clients_are_still_answered_in_http_after_https_is_turned_on() {
    for keeps_port in [true, false] {
        let port = free_port();
        let project = Project::uninitialized(format!("http://127.0.0.1:{port}/"), None);
        project.run(&format!("init project --url {}", project.url));
        project.add_app("app", "true");
        project.run("submit --app app -n 3 --output out");
        let mut server = project.serve();
        let mut host = Host::of_user(&project.url, "ann");
        let tasks = [host.take(), host.take()];
        server.terminate();

        let certified = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        project.write("project/chain.pem", certified.cert.pem());
        project.write("project/keys/tls.pem", certified.signing_key.serialize_pem());
        project.configure("<tls_certificate>chain.pem</tls_certificate><tls_key>keys/tls.pem</tls_key>");
        let url = format!("https://127.0.0.1:{}/", if keeps_port { port } else { free_port() });
        if keeps_port {
            edit_url(&project, &url);
        } else {
            project.run(&format!("set-url {url}"));
        }
        let _server = project.serve();

        host.compute(&tasks[0], "answer");
        let reply = host.call(0);
        assert!(host.reports.is_empty());
        // While a client holds a task, it is told the new URL only if nothing but the scheme has changed.
        assert_eq!(first(&reply, "master_url"), if keeps_port { &url } else { "" });
        assert_eq!(first(&http::get(&project.url).text(), "scheduler"), format!("{url}scheduler"));
        let log_in = http::get(&format!("{}login?next=home", project.url));
        assert_eq!((log_in.status, log_in.header("location")), (308, &*format!("{url}login?next=home")));
    }
}
