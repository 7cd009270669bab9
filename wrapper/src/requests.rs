//! Keeps what the client wants of the instance, through all the steps of one start, and the time not spent suspended.

use crate::channel::{Channel, ControlRequest};
use crate::system::{Client, POLL_INTERVAL};
use std::cell::Cell;
use std::time::{Duration, Instant};
use std::{io, thread};

/// Reports are infrequent because each lists the computer's processes, and only the final one must be exact.
const REPORT_INTERVAL: Duration = Duration::from_secs(5);
/// A longer gap between two looks at the clock means that the computer slept.
const MAX_CLOCK_STEP: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Wish {
    Run,
    Suspend,
    Stop(Stop),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stop {
    /// The client has asked the instance to quit, or is gone. It will start the instance again, however the wrapper exits.
    Quit,
    Abort,
}

pub(crate) struct Requests {
    channel: Option<Channel>,
    client: Client,
    wish: Cell<Wish>,
    running_time: Cell<Duration>,
    clock_read: Cell<Instant>,
    reported: Cell<Instant>,
}

impl Requests {
    pub(crate) fn new(channel: Option<Channel>, client: Client) -> Requests {
        Requests {
            channel,
            client,
            wish: Wish::Run.into(),
            running_time: Cell::default(),
            clock_read: Instant::now().into(),
            reported: Instant::now().into(),
        }
    }

    /// Takes the client's next request, and returns what it now wants. A stop is final.
    pub(crate) fn poll(&self) -> Wish {
        self.advance_clock();
        if self.stop().is_none() {
            self.wish.set(match self.channel.as_ref().and_then(Channel::take_request) {
                _ if self.client.is_gone() => Wish::Stop(Stop::Quit),
                Some(ControlRequest::Quit) => Wish::Stop(Stop::Quit),
                Some(ControlRequest::Abort) => Wish::Stop(Stop::Abort),
                Some(ControlRequest::Suspend) => Wish::Suspend,
                Some(ControlRequest::Resume) => Wish::Run,
                None => self.wish.get(),
            });
        }
        self.wish.get()
    }

    /// Returns the stop that an earlier poll has found.
    pub(crate) fn stop(&self) -> Option<Stop> {
        if let Wish::Stop(stop) = self.wish.get() { Some(stop) } else { None }
    }

    /// Waits while the instance is suspended, and fails if it has been stopped. Long work calls this between its steps.
    pub(crate) fn proceed(&self) -> io::Result<()> {
        loop {
            match self.poll() {
                Wish::Run => return Ok(()),
                Wish::Suspend => thread::sleep(POLL_INTERVAL),
                Wish::Stop(_) => return Err(io::Error::other("the task was stopped")),
            }
        }
    }

    /// Returns the time since the wrapper started, less the time for which it was suspended.
    pub(crate) fn running_seconds(&self) -> f64 {
        self.advance_clock();
        self.running_time.get().as_secs_f64()
    }

    fn advance_clock(&self) {
        let now = Instant::now();
        let step = now - self.clock_read.replace(now);
        if self.wish.get() != Wish::Suspend && step < MAX_CLOCK_STEP {
            self.running_time.set(self.running_time.get() + step);
        }
    }

    pub(crate) fn is_report_due(&self) -> bool {
        self.reported.get().elapsed() >= REPORT_INTERVAL
    }

    /// See [`Channel::report`].
    pub(crate) fn report(&self, cpu_seconds: f64, checkpoint_cpu_seconds: f64, fraction_done: Option<f64>) {
        self.reported.set(Instant::now());
        if let Some(channel) = &self.channel {
            channel.report(cpu_seconds, checkpoint_cpu_seconds, fraction_done);
        }
    }
}
