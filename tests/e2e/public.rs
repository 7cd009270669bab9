//! Tests what protects a public server: HTTPS, trusted proxies, rate limits, access to metrics, and secrets on disk.

use crate::support::host::Host;
use crate::support::http::first;
use crate::support::project::{Backend, Project, Server, TestDir, expect};
use crate::support::visitor::{PASSWORD, Visitor};
use crate::support::{assert_mentions, eventually, free_port, wait_until};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

#[test]
fn https_is_served_from_files_and_follows_their_renewal() {
    let dir = TestDir::empty();
    let url = format!("https://127.0.0.1:{}/", free_port());
    dir.run(&format!("init project --url {url}"));
    assert_mentions(&dir.refusal("serve"), &["<tls_certificate>", "--listen"]);
    let options = "<tls_certificate>chain.pem</tls_certificate><tls_key>keys/tls.pem</tls_key></config>";
    dir.write("project/config.xml", dir.read("project/config.xml").replace("</config>", options));
    let [old, new] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap());
    dir.write("project/chain.pem", old.cert.pem());
    dir.write("project/keys/tls.pem", new.signing_key.serialize_pem());
    assert_mentions(&dir.refusal("serve"), &["keys/tls.pem is not the key of chain.pem"]);
    dir.write("project/keys/tls.pem", old.signing_key.serialize_pem());
    let server = Server::start(dir.command("serve"), &url, &dir.path(""));

    muster_project::certificate::install_tls();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let fetch = |trusted: &rcgen::Certificate| {
        let root = reqwest::Certificate::from_der(trusted.der()).unwrap();
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([root]).build().unwrap();
        runtime.block_on(async {
            client.get(format!("{url}login")).send().await.ok().map(|it| format!("{:?}", it.headers()))
        })
    };
    let wanted = ["__Host-muster=", "HttpOnly", "SameSite=Lax", "Secure", "strict-transport-security"];
    assert_mentions(&fetch(&old.cert).unwrap(), &wanted);
    dir.write("project/chain.pem", new.cert.pem());
    server.await_log("keeping the last good certificate");
    assert!(fetch(&old.cert).is_some() && fetch(&new.cert).is_none());
    dir.write("project/keys/tls.pem", new.signing_key.serialize_pem());
    eventually("the new certificate", || fetch(&new.cert));
}

#[test]
fn attempts_are_limited_by_account_and_by_the_address_that_a_trusted_proxy_gives() {
    let project = Project::init(Backend::Sqlite, "");
    let server = project.serve();
    let from = |hops: &str| Visitor { headers: format!("X-Forwarded-For: {hops}\r\n"), ..Visitor::new(&project.url) };
    // Rate limits refill over time, so the number of allowed attempts can only be checked against a range.
    let allowed = |attempt: &dyn Fn(usize) -> bool| (0..200).take_while(|&number| attempt(number)).count();
    let log_in = |hops: &str, user: usize| from(hops).log_in(&format!("{user}@example.org"), "guess").status == 422;
    assert_eq!(allowed(&|number| log_in("192.0.2.1", number)), 200, "a header that nobody vouches for counted");

    project.configure("<trusted_proxy>127.0.0.1</trusted_proxy><trusted_proxy>10.0.0.0/8</trusted_proxy>");
    server.await_log("reread the configuration file=config.xml");
    assert!(
        (30..100)
            .contains(&allowed(&|number| log_in(&format!("198.51.100.{number}, 192.0.2.1, 10.0.0.{number}"), number)))
    );
    assert!(log_in("192.0.2.2", 0));
    assert!((30..100).contains(&allowed(&|number| log_in(&format!("2001:db8::{number}"), number))));
    assert!((20..30).contains(&allowed(&|_| log_in("192.0.2.5", 999))));
    assert!((39..150).contains(&allowed(&|number| log_in(&format!("203.0.113.{number}"), 999))));
    let by_client =
        || from("192.0.2.3").page(&format!("lookup_account.php?email_addr=999@example.org&passwd_hash={:032}", 0));
    wait_until("clients to be held to the same limit", || {
        first(&by_client(), "error_msg").contains("too many attempts")
    });
    let join = |number| {
        let fields = [("name", "x"), ("email", &format!("new{number}@example.org")), ("new_password", PASSWORD)];
        from("192.0.2.4").submit("signup", "signup", &fields).status
    };
    assert_eq!((allowed(&|number| join(number) == 303), join(99)), (10, 429));
}

#[test]
fn metrics_are_for_an_admins_token_or_a_named_network() {
    let project = Project::with_app(Backend::Sqlite);
    project.run("submit --app app -n 2");
    let server = project.serve();
    let mut scraper = Visitor::new(&project.url);
    Host::of_user(&project.url, "ann").take();
    scraper.headers = format!("Authorization: Bearer {}\r\n", project.run("token create --admin").trim());
    let expected = [
        "muster_instances_total{event=\"sent\"} 1\n",
        "muster_instances{app=\"app\",state=\"unsent\"} 3\n",
        "muster_known{kind=\"hosts\"} 1\n",
        "muster_request_seconds_count{route=\"scheduler\",status=\"200\"} 1\n",
        "muster_database_up 1\n",
    ];
    assert_mentions(&scraper.page("metrics"), &expected);
    project.configure("<metrics_from>192.0.2.0/24</metrics_from>");
    server.await_log("reread the configuration file=config.xml");
    scraper.headers = "X-Forwarded-For: 192.0.2.1\r\n".into();
    assert_eq!(scraper.get("metrics").status, 401);
    project.configure("<trusted_proxy>127.0.0.1</trusted_proxy>");
    wait_until("the proxy to be believed", || scraper.get("metrics").status == 200);
}

#[test]
fn only_the_owner_can_read_secrets_and_the_signing_key_can_stay_offline() {
    let project = Project::with_app(Backend::Sqlite);
    let _server = project.serve();
    for file in ["config.xml", "muster.db", "muster.db-wal", "keys/secret", "keys/code_sign_private"] {
        assert_eq!(
            project.path(&format!("project/{file}")).metadata().unwrap().permissions().mode() & 0o077,
            0,
            "{file}"
        );
    }
    fs::set_permissions(project.path("project/keys/secret"), Permissions::from_mode(0o644)).unwrap();
    assert_mentions(&project.run("check"), &["keys/secret", "chmod 600", "1 warning"]);

    fs::rename(project.path("project/keys/code_sign_private"), project.path("key")).unwrap();
    let add = "version add app app.sh --wrap";
    assert_mentions(&project.refusal(add), &["`muster sign --key code_sign_private app.sh app.sh.wrapper`"]);
    expect(project.command("sign --key key app.sh app.sh.wrapper").env("MUSTER_PROJECT", "nowhere"), 0);
    project.run(add);
    let signatures = project.column("SELECT package FROM versions");
    assert_eq!(signatures[0], signatures[1]);
    project.write("app.sh", "#!/bin/sh\necho changed\n");
    assert_mentions(&project.refusal(add), &["code_sign_private app.sh`"]);
}
