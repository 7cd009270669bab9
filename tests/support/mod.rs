//! Real parts for tests and benchmarks: the `muster` binary, throw-away databases, and the stock client.

pub mod boinc_project;
pub mod browser;
pub mod bucket;
pub mod cluster;
pub mod executables;
mod fake_gpus;
pub mod fault_run;
mod full_disk;
pub mod host;
pub mod http;
pub mod load;
pub mod mail;
pub mod mariadb;
pub mod played_task;
pub mod postgres;
pub mod project;
pub mod python;
pub mod relay;
pub mod stock_client;
pub mod tools;
pub mod visitor;
pub mod wine;
pub mod xml;

use std::net::TcpListener;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

/// This timeout only bounds a hang. No test depends on how fast anything is.
const HANG_TIMEOUT: Duration = Duration::from_secs(240);

/// Polls until `probe` gives a value.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    let mut pause = Duration::from_millis(10);
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(started.elapsed() < HANG_TIMEOUT, "gave up waiting for {what}");
        std::thread::sleep(pause);
        pause = (2 * pause).min(Duration::from_millis(250));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut test: impl FnMut() -> bool) {
    eventually(what, || test().then_some(()));
}

/// Returns the root of the source tree.
pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Returns a free loopback port. It is below the range for outgoing connections, so that it stays free.
pub fn free_port() -> u16 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    eventually("a free port", || {
        let port = 12_000 + (std::process::id() % 40 * 500 + NEXT.fetch_add(1, Ordering::Relaxed)) % 20_000;
        let port = u16::try_from(port).unwrap();
        // Connecting, unlike binding, leaves no socket that a child forked meanwhile could inherit.
        std::net::TcpStream::connect(("127.0.0.1", port)).is_err().then_some(port)
    })
}

/// A port that stays taken while the listener lives.
pub fn taken_port() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

#[track_caller]
pub fn assert_mentions(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "{word:?} is not in:\n{text}");
    }
}

/// Removes the last six columns of an `index.csv`, which say how each task ran and so vary.
pub fn without_runs(index: &str) -> String {
    index.lines().flat_map(|line| [line.rsplitn(7, ',').last().unwrap(), "\n"]).collect()
}

/// Compiles C into a shared library, with every warning an error.
fn build_library(source: &str, library: &std::path::Path) {
    std::fs::write(library.with_extension("c"), source).unwrap();
    let mut cc = std::process::Command::new("cc");
    cc.args(["-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-o"]).args([library, &library.with_extension("c")]);
    let built = cc.output().expect("the tests need a C compiler called cc");
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
}

/// Packs files as the archive of a folder or a pattern, in the order given. The names are not checked.
pub fn packed_output(files: &[(&str, &str)]) -> Vec<u8> {
    let mut tar = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    for (name, content) in files {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_mode(0o644);
        header.set_size(content.len() as u64);
        header.set_cksum();
        tar.append(&header, content.as_bytes()).unwrap();
    }
    tar.into_inner().unwrap().finish().unwrap()
}
