//! The rate at which the disk itself stores outputs, with no server in the way.

use std::fs::File;
use std::io::Write;
use std::time::{Duration, Instant};

const DURATION: Duration = Duration::from_secs(3);
const OUTPUTS_PER_TASK: f64 = 2.0;
const OUTPUTS_PER_SHARED_SYNC: usize = 128;
const FILE_WRITERS: usize = 32;

/// Appends outputs to one file, many to each sync. No server can store them faster.
pub fn with_shared_syncs(output_bytes: usize) -> String {
    let mut file = tempfile::tempfile().unwrap();
    let output = noise(output_bytes);
    let started = Instant::now();
    let mut outputs = 0;
    while started.elapsed() < DURATION {
        (0..OUTPUTS_PER_SHARED_SYNC).for_each(|_| file.write_all(&output).unwrap());
        file.sync_data().unwrap();
        outputs += OUTPUTS_PER_SHARED_SYNC;
    }
    describe(outputs, output_bytes, started)
}

/// Writes each output to a file of its own, and syncs that file and its folder.
pub fn with_a_file_each(output_bytes: usize) -> String {
    let folder = tempfile::tempdir().unwrap();
    let output = noise(output_bytes);
    let started = Instant::now();
    let write_file = |writer: usize, number: usize| {
        let mut file = File::create(folder.path().join(format!("{writer}-{number}"))).unwrap();
        file.write_all(&output).unwrap();
        file.sync_all().unwrap();
        File::open(&folder).unwrap().sync_all().unwrap();
    };
    let write_files = |writer| {
        let mut written = 0;
        while started.elapsed() < DURATION {
            write_file(writer, written);
            written += 1;
        }
        written
    };
    let outputs = std::thread::scope(|scope| {
        let writers: Vec<_> = (0..FILE_WRITERS).map(|writer| scope.spawn(move || write_files(writer))).collect();
        writers.into_iter().map(|writer| writer.join().unwrap()).sum()
    });
    describe(outputs, output_bytes, started)
}

fn noise(bytes: usize) -> Vec<u8> {
    (0..bytes).map(|_| rand::random()).collect()
}

fn describe(outputs: usize, output_bytes: usize, started: Instant) -> String {
    let rate = outputs as f64 / started.elapsed().as_secs_f64();
    format!("{:.0} tasks/s, which is {:.0} MB/s", rate / OUTPUTS_PER_TASK, rate * output_bytes as f64 / 1e6)
}
