//! Tests how clients download app files and inputs.

use crate::support::assert_mentions;
use crate::support::host::Host;
use crate::support::http::{all, first, get, try_send};
use crate::support::project::{Backend, Project};
use muster_protocol::md5_hex;
use muster_protocol::signing::PublicKey;

#[test]
fn files_match_their_description_and_resume_from_any_offset() {
    let project = Project::with_app(Backend::Sqlite);
    project.write("input", "0123456789");
    project.write("empty", "");
    project.run("submit --app app --input input --input empty");
    let _server = project.serve();
    let reply = Host::of_user(&project.url, "ann").call(1);

    let key = PublicKey::parse(first(&reply, "code_sign_key")).unwrap();
    let files = all(&reply, "file_info");
    for file in &files {
        let body = get(first(file, "url")).body;
        assert_eq!((first(file, "nbytes"), first(file, "md5_cksum")), (&*body.len().to_string(), &*md5_hex(&body)));
    }
    let signed = |file: &&&str| key.verify(first(file, "file_signature"), first(file, "md5_cksum"));
    assert_eq!((files.len(), files.iter().filter(signed).count()), (4, 2));

    let url = first(files[2], "url");
    let check = |range: &str| try_send(url, &format!("Range: {range}\r\n"), None).unwrap();
    assert_mentions(&check("bytes=4-").headers, &["206", "content-range: bytes 4-9/10"]);
    for (range, part) in [("bytes=4-", "456789"), ("bytes=1-2", "12"), ("bytes=-3", "789"), ("bytes=8-99", "89")] {
        assert_eq!(check(range).text(), part, "{range}");
    }
    assert_eq!([check("bytes=10-").status, check("lines=1").status], [416, 200]);

    for outside in
        ["download/../config.xml", "download/00/..%2F..%2Fmuster-project", &format!("download/00/{}", "0".repeat(64))]
    {
        assert_eq!(get(&format!("{}{outside}", project.url)).status, 404, "{outside}");
    }
}

#[test]
fn a_store_that_is_gone_fails_no_task() {
    let project = Project::with_app(Backend::Sqlite);
    project.run("submit --app app");
    let _server = project.serve();
    let reply = Host::of_user(&project.url, "ann").call(1);
    let statuses =
        || [first(first(&reply, "file_info"), "url"), &format!("{}readyz", project.url)].map(|url| get(url).status);
    std::fs::rename(project.path("project/files"), project.path("unmounted")).unwrap();
    assert_eq!(statuses(), [503, 503]);
    std::fs::rename(project.path("unmounted"), project.path("project/files")).unwrap();
    assert_eq!(statuses(), [200, 200]);
}
