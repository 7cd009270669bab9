//! Tests uploading and keeping the input files of remote submissions.

use super::{RemoteSubmitter, input, part, project};
use crate::support::host::Host;
use crate::support::http::{all, first, get};
use crate::support::project::Backend;
use crate::support::{assert_mentions, wait_until};
use muster_protocol::md5_hex;

on_both_databases!(
    files_are_uploaded_once_and_all_together,
    a_file_is_kept_until_its_delete_time_or_the_end_of_its_batch
);

fn phys_names_xml(names: &[&str]) -> String {
    names.iter().map(|name| format!("<phys_name>{name}</phys_name>")).collect()
}

fn query_absent_files(submitter: &RemoteSubmitter, names: &[&str]) -> String {
    all(&submitter.call("query_files", &phys_names_xml(names)), "file").join(" ")
}

fn files_are_uploaded_once_and_all_together(backend: Backend) {
    let project = project(backend);
    let _server = project.serve();
    let ada = RemoteSubmitter::of(&project, "ada");
    let large = b"\r\n--cu\0\xff".repeat(1 << 20);
    let by_md5 = format!("jf_{}", md5_hex(&large));
    assert_eq!(query_absent_files(&ada, &[&by_md5, "empty one", "empty one"]), "0 1 2");
    for _ in 0..2 {
        assert_mentions(&ada.upload(&phys_names_xml(&[&by_md5, "empty one"]), &[&large, b""]), &["<success/>"]);
    }
    assert_mentions(&ada.upload("", &[]), &["<success/>"]);

    let stranger = RemoteSubmitter { key: "wrong".into(), ..ada.clone() };
    assert_mentions(&stranger.upload(&phys_names_xml(&["new"]), &[&large]), &["no account has that key"]);
    for (names, message) in [
        (&["new", "empty one"][..], "staged with other content"),
        (&["new", &format!("jf_{}", md5_hex("other"))], "call it jf_"),
        (&["new", &format!("gzip_{}", "0".repeat(64))], "reserved for the project"),
        (&["new", "../é"], "../&#233;\" cannot name"),
        (&["new"], "names 1 files, but more were sent"),
        (&["new", "b", "c"], "names 3 files, but 2 were sent"),
    ] {
        assert_mentions(&ada.upload(&phys_names_xml(names), &[b"a", b"b"]), &["<upload_files>\n<error>", message]);
    }
    let request = part("name=\"request\"", ada.request("upload_files", &phys_names_xml(&["new"])).as_bytes());
    for (form, message) in [
        ([request.clone(), part("name=\"file\"", b"cut off")].concat(), "the form cannot be read"),
        ([part("name=\"file\"", b"a"), request].concat(), "before any file"),
        (vec![b'x'; 8 << 20], "check its boundary"),
    ] {
        assert_mentions(&ada.post_parts(&form), &[message]);
    }
    assert_eq!(
        (query_absent_files(&ada, &[&by_md5, "new", "empty one"]), project.files("project/tmp")),
        ("1".into(), vec![])
    );

    ada.submit(&format!("<job>{}</job>", input("local_staged", &by_md5)));
    let reply = Host::of_user(&project.url, "user").call(1);
    assert!(get(first(reply.split(&by_md5).nth(1).unwrap(), "url")).body == large);
}

fn a_file_is_kept_until_its_delete_time_or_the_end_of_its_batch(backend: Backend) {
    let project = project(backend);
    let _server = project.serve();
    let ada = RemoteSubmitter::of(&project, "ada");
    let names = ["bare", "timed", "open", "ended", "shared"];
    let open = ada.create("open");
    let ended = ada.create("ended");
    for (name, retention) in names.iter().zip(["", "<delete_time>9000000000</delete_time>", &open, &ended, &ended]) {
        assert_mentions(&ada.upload(&(phys_names_xml(&[name]) + retention), &[name.as_bytes()]), &["<success/>"]);
    }
    ada.call("query_files", &(phys_names_xml(&["shared"]) + &open));
    ada.call("abort_batch", &ended);
    project.sql("UPDATE named_downloads SET held_until = held_until - 2 * 86400000");
    // A server looks for expired files when it starts, and then only once an hour.
    let _second = project.serve_another();
    let is_there = |name: &str| get(&format!("{}download/{name}", project.url)).status == 200;
    wait_until("two files to go", || !is_there("bare") && !is_there("ended"));
    assert_eq!(query_absent_files(&ada, &names), "0 3");
    project.run("audit");
}

#[test]
fn uploaded_files_count_against_the_quota_and_leave_the_reserve_free() {
    let project = project(Backend::Sqlite);
    let _server = project.serve();
    let ada = RemoteSubmitter::of(&project, "ada");
    project.run("submitter set ada --max-storage 10K");
    assert_mentions(&ada.upload(&phys_names_xml(&["first"]), &[&[1; 6 << 10]]), &["<success/>"]);
    assert_mentions(&ada.upload(&phys_names_xml(&["second"]), &[&[2; 6 << 10]]), &["storage quota of 10.0 KiB"]);
    project.configure("<disk_reserve>1000T</disk_reserve>");
    wait_until("the reserve to count", || ada.upload(&phys_names_xml(&["small"]), &[b"small"]).contains("is too full"));
}
