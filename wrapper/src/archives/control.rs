//! Lets the supervisor pause or cancel the thread that unpacks archives.

use crate::requests::{Requests, Stop, Wish};
use std::io;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// A thread that takes longer to stop is in a step that does not touch the slot, and ends with the process.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Running,
    Paused,
    Cancelled,
}

#[derive(Default)]
pub(super) struct Control {
    state: Mutex<State>,
    changed: Condvar,
}

impl Control {
    /// Waits while the task is suspended, and fails if it has been stopped. Long work calls this between its steps.
    pub(super) fn proceed(&self) -> io::Result<()> {
        drop(self.changed.wait_while(self.state(), |state| *state == State::Paused));
        self.check_stop()
    }

    pub(super) fn check_stop(&self) -> io::Result<()> {
        match *self.state() {
            State::Cancelled => Err(io::Error::other("the task was stopped")),
            _ => Ok(()),
        }
    }

    pub(super) fn is_paused(&self) -> bool {
        *self.state() == State::Paused
    }

    fn set(&self, state: State) {
        *self.state() = state;
        self.changed.notify_all();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Runs `work` on a thread of its own, and meanwhile does as the client wants. Returns the reason if the task is stopped. The
/// work's result is returned only while the task is not suspended.
pub(super) fn supervise<T: Send + 'static>(
    work: impl FnOnce(&Control) -> io::Result<T> + Send + 'static,
    requests: &Requests,
) -> io::Result<Result<T, Stop>> {
    let control = Arc::new(Control::default());
    let (sender, receiver) = mpsc::channel();
    let workers_control = control.clone();
    thread::Builder::new().spawn(move || drop(sender.send(work(&workers_control))))?;
    loop {
        match requests.poll() {
            Wish::Run => {
                control.set(State::Running);
                match receiver.recv_timeout(POLL_INTERVAL) {
                    Ok(outcome) => return outcome.map(Ok),
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(error) => return Err(io::Error::other(error)),
                }
            }
            Wish::Suspend => {
                control.set(State::Paused);
                thread::sleep(POLL_INTERVAL);
            }
            Wish::Stop(reason) => {
                control.set(State::Cancelled);
                let _ = receiver.recv_timeout(CANCEL_TIMEOUT);
                return Ok(Err(reason));
            }
        }
    }
}
