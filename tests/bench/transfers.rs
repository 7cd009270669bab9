//! The memory that the server takes for a large download and a large upload.

use crate::peak_megabytes;
use crate::support::bucket::Bucket;
use crate::support::host::Host;
use crate::support::http::{all, first, send_head};
use crate::support::project::{Backend, Project};
use std::io::{self, Read, Write};
use std::time::Instant;

pub fn run() {
    println!("store   bytes       download s  upload s  peak MB");
    for store in ["folder", "bucket"] {
        for size in [20_000_000, 2_000_000_000] {
            let bucket = (store == "bucket").then(Bucket::new);
            let storage = bucket.as_ref().map(|it| format!("--storage {}", it.url())).unwrap_or_default();
            let [download, upload, peak] = measure(&Project::init(Backend::Sqlite, &storage), size);
            println!("{store}  {size:10}  {download:10.1}  {upload:8.1}  {peak:7.0}");
        }
    }
}

fn measure(project: &Project, size: u64) -> [f64; 3] {
    project.add_app("app", "true");
    std::fs::File::create(project.path("zeros")).unwrap().set_len(size).unwrap();
    project.run("submit --app app --quorum 1 --input zeros --output out --max-output 2G");
    let server = project.serve();
    let mut host = Host::of_user(&project.url, "ann");
    let reply = host.call(1);
    let input = all(&reply, "file_info").into_iter().find(|file| file.contains(&format!("<nbytes>{size}"))).unwrap();

    let started = Instant::now();
    assert!(io::copy(&mut send_head(first(input, "url"), "", None).unwrap(), &mut io::sink()).unwrap() > size);
    let download = started.elapsed();
    let started = Instant::now();
    let head = host.held[0].outputs[0].upload_head(size, first(input, "md5_cksum"), 0);
    let mut stream = send_head(&host.upload_url(), "", Some(head.len() + size as usize)).unwrap();
    stream.write_all(head.as_bytes()).unwrap();
    io::copy(&mut io::repeat(0).take(size), &mut io::BufWriter::with_capacity(1 << 20, &stream)).unwrap();
    assert_eq!(first(&io::read_to_string(stream).unwrap(), "status"), "0");
    [download.as_secs_f64(), started.elapsed().as_secs_f64(), peak_megabytes(server.id()).unwrap()]
}
