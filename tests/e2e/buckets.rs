//! Tests S3 buckets as the file store, also when several servers share a bucket.

use crate::support::bucket::Bucket;
use crate::support::cluster::Cluster;
use crate::support::host::Host;
use crate::support::http::{all, post_cut_off, try_send};
use crate::support::project::{Backend, Project, TestDir, expect};
use crate::support::{assert_mentions, wait_until};

#[test]
fn an_upload_begun_on_one_server_resumes_on_another_and_scripts_get_copies() {
    let bucket = Bucket::new();
    let project = Project::init(Backend::Postgres, &format!("--storage {}", bucket.url()));
    project.add_app("app", "true");
    let content: Vec<u8> = (0..12_000_000u32).map(|n| (n % 251) as u8).collect();
    project.write("in", &content);
    project.write_script("same.sh", r#"cmp "$1" "$(dirname "$MUSTER_JOB")/inputs/in""#);
    project.run(&format!("app set app --validator script --init-script {}", project.path("same.sh").display()));
    project.run("submit --app app --quorum 1 --input in --output out");
    let mut cluster = Cluster::start(&project, 3);
    let mut host = Host::of_user(&project.url, "ann");
    let reply = host.call(1);
    let input = all(&reply, "file_info").into_iter().find(|file| file.contains("<nbytes>12000000")).unwrap();
    let rest = try_send(all(input, "url")[0], "Range: bytes=7000000-\r\n", None).unwrap();
    assert!(rest.status == 206 && rest.body == content[7_000_000..]);

    let task = host.held[0].clone();
    let output = host.held[0].outputs[0].clone();
    host.url.clone_from(&cluster.servers[0].url);
    post_cut_off(&host.upload_url(), &output.upload(&content, 0), 7_000_000);
    wait_until("the first part to be held", || host.query_uploaded_bytes(&output) == 5_000_000);
    cluster.servers[0].kill();
    host.url.clone_from(&cluster.servers[1].url);
    assert_eq!(host.upload(&output.upload(&content, 5_000_000)).0, 0);
    host.url.clone_from(&cluster.servers[2].url);
    host.finish(&task, 0, "");
    host.call(0);
    for line in ["batch wait 1", "audit --contents", "batch fetch 1 --to out", "batch retire 1"] {
        project.run(line);
    }
    assert!(std::fs::read(project.path("out/0/out")).unwrap() == content);
    wait_until("the files to be deleted", || bucket.objects("upload").is_empty());
    project.run("delete-files --orphans");
    assert_eq!((bucket.objects("download").len(), project.path("project/files").exists()), (2, false));
}

#[test]
fn a_bucket_that_cannot_be_used_is_explained_and_nothing_is_made() {
    let dir = TestDir::empty();
    let mut bucket = Bucket::new();
    let url = bucket.url();
    let init = |storage: &str| format!("init project --url http://127.0.0.1/ --storage {storage}");
    for (storage, said) in [
        ("ftp://bucket", "s3://BUCKET/PREFIX"),
        (&url.replace("//bucket", "//me:hush@bucket"), "AWS_SECRET_ACCESS_KEY"),
        (&url.replace("//bucket", "//:hush@bucket"), "AWS_SECRET_ACCESS_KEY"),
        (&format!("{url}&regoin=x"), "region=NAME"),
    ] {
        let refusal = dir.refusal(&init(storage));
        assert!(refusal.contains(said) && !refusal.contains("hush"), "{refusal}");
    }
    let with_secret = |secret| expect(dir.command(&init(&url)).env("AWS_SECRET_ACCESS_KEY", secret), 1).1;
    assert_mentions(&with_secret("wrong"), &["check its endpoint, bucket and key"]);
    assert_mentions(&dir.refusal(&format!("{} --database postgres://127.0.0.1:1/x", init(&url))), &["PostgreSQL"]);
    assert_eq!((dir.files("").len(), bucket.objects("").len()), (0, 0));

    dir.run(&init(&url));
    assert_mentions(&dir.refusal(&init(&url).replace("init project", "init other")), &["holds a project already"]);
    bucket.stop();
    assert_mentions(&dir.refusal("status"), &["s3://bucket/our/project is not available"]);
}
