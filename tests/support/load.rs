//! Runs the load generator of `tests/fleet` beside a test.

use super::project::Project;
use serde_json::Value;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, channel};
use std::thread::JoinHandle;

pub struct Load {
    thread: Option<JoinHandle<Result<fleet::LoadReport, String>>>,
    stop: Arc<AtomicBool>,
    phases: Receiver<String>,
}

impl Load {
    /// Starts the load. Returns once the accounts are made and the hosts begin to register.
    pub fn start(project: &Project, flags: &str) -> Load {
        let words = [project.url.as_str()].into_iter().chain(flags.split_whitespace());
        let options = fleet::FleetOptions::parse(words.map(String::from)).unwrap();
        let stop = options.stop.clone();
        let (begun, phases) = channel();
        let running = std::thread::spawn(move || fleet::run(options, |phase| _ = begun.send(phase.to_owned())));
        let load = Load { thread: Some(running), stop, phases };
        load.await_phase("register");
        load
    }

    pub fn await_phase(&self, name: &str) {
        assert!(self.phases.iter().any(|phase| phase == name), "the load ended before its phase {name}");
    }

    /// Stops the load early, and returns its figures.
    pub fn finish(self) -> Value {
        self.stop.store(true, Ordering::Relaxed);
        self.await_figures()
    }

    /// Waits for the load to end, and returns its figures. Panics if the load saw any violation.
    pub fn await_figures(mut self) -> Value {
        let outcome = self.thread.take().unwrap().join().unwrap().unwrap();
        assert_eq!(outcome.violations, 0, "{}", outcome.json);
        serde_json::from_str(&outcome.json).unwrap()
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
    }
}
