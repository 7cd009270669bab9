//! Serves many requests with one transaction. Those that arrive while a round commits form the next round.

pub(crate) mod bisect;
pub(crate) mod concurrent;
pub(crate) mod scheduling;
pub(crate) mod uploads;
pub(crate) mod wakeups;

use crate::logged_error::LoggedError;
use backon::RetryableWithContext;
use bisect::Bisect;
use futures::FutureExt;
use muster_db::Error;
use muster_project::error::ProjectError;
use muster_project::transactions::conflict_backoff;
use std::panic::AssertUnwindSafe;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, debug_span};

/// Larger rounds would save few syncs, and take more memory.
const MAX_REQUESTS_PER_ROUND: usize = 64;
/// A round that still conflicts after this many retries is split, so that its requests do not wait long.
const MAX_CONFLICT_RETRIES: usize = 5;

/// One kind of round: a transaction that serves all the waiting requests of that kind.
pub(crate) trait Round: Send + 'static {
    const NAME: &str;
    type Input: Send + Sync + 'static;
    type Output: Send + 'static;

    /// Serves the inputs in at most one transaction, committed before it returns. Returns one output for each input, in
    /// order. `None` defers that input to the next round, and must never be the first output.
    fn run(&mut self, inputs: &[Self::Input]) -> impl Future<Output = Result<Vec<Option<Self::Output>>, Error>> + Send;
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum RoundError {
    /// Too many requests are already waiting.
    Busy,
    /// The request's round failed, and the cause is in the log. If the database connection broke during the commit, the
    /// request may have been stored anyway.
    Failed(LoggedError),
}

type ReplySender<R> = oneshot::Sender<Result<<R as Round>::Output, LoggedError>>;
type PendingRequest<R> = (<R as Round>::Input, ReplySender<R>);

/// The queue through which a request joins the next round.
pub(crate) struct Rounds<R: Round>(mpsc::Sender<PendingRequest<R>>);

impl<R: Round> Rounds<R> {
    /// The returned future runs the rounds. Once `stop` is cancelled, it serves the waiting requests and ends.
    pub(crate) fn new(round: R, max_waiting: u32, stop: CancellationToken) -> (Rounds<R>, impl Future<Output = ()>) {
        let (sender, receiver) = mpsc::channel(max_waiting as usize);
        (Rounds(sender), run_rounds(round, receiver, stop))
    }

    fn waiting(&self) -> usize {
        self.0.max_capacity() - self.0.capacity()
    }

    pub(crate) async fn join(&self, input: R::Input) -> Result<R::Output, RoundError> {
        let (reply_sender, reply_receiver) = oneshot::channel();
        self.0.try_send((input, reply_sender)).map_err(|_| RoundError::Busy)?;
        reply_receiver
            .await
            .unwrap_or_else(|error| Err(log_failure::<R>(ProjectError::Internal(error.into()))))
            .map_err(RoundError::Failed)
    }
}

async fn run_rounds<R: Round>(mut round: R, mut arrivals: mpsc::Receiver<PendingRequest<R>>, stop: CancellationToken) {
    let mut waiting = Vec::new();
    loop {
        if waiting.is_empty() {
            tokio::select! {
                arrival = arrivals.recv() => match arrival {
                    Some(arrival) => waiting.push(arrival),
                    None => return,
                },
                () = stop.cancelled(), if !arrivals.is_closed() => arrivals.close(),
            }
        }
        // Even a round full of deferred requests takes one new request, so one host cannot shut the others out.
        let room = MAX_REQUESTS_PER_ROUND.saturating_sub(waiting.len()).max(1);
        waiting.extend(std::iter::from_fn(|| arrivals.try_recv().ok()).take(room));
        // Instances sent to a client that has hung up would be lost.
        waiting.retain(|(_, reply_sender)| !reply_sender.is_closed());
        waiting = serve(&mut round, waiting).await.unwrap_or_else(|fault| {
            // Requests that arrived meanwhile fail too, since they would wait just as long for the same error.
            fail::<R>(std::iter::from_fn(|| arrivals.try_recv().ok()).map(|(_, reply_sender)| reply_sender), fault);
            Vec::new()
        });
    }
}

fn log_failure<R: Round>(error: ProjectError) -> LoggedError {
    LoggedError::log("cannot serve a round of requests", &error.context(R::NAME))
}

fn fail<R: Round>(waiting: impl IntoIterator<Item = ReplySender<R>>, fault: LoggedError) {
    for reply_sender in waiting {
        let _ = reply_sender.send(Err(fault));
    }
}

/// Serves the requests and returns the deferred ones. If the database is unavailable, it fails all the unanswered
/// requests and returns the fault.
async fn serve<R: Round>(round: &mut R, all: Vec<PendingRequest<R>>) -> Result<Vec<PendingRequest<R>>, LoggedError> {
    if all.is_empty() {
        return Ok(all);
    }
    let (inputs, mut unanswered): (Vec<_>, Vec<_>) =
        all.into_iter().map(|(input, reply_sender)| (input, Some(reply_sender))).unzip();
    let mut bisect = Bisect::new(inputs.len());
    while let Some(part) = bisect.next_part() {
        let span = debug_span!("round", kind = %R::NAME, requests = part.len());
        match run_with_retries(round, &inputs[part.clone()]).instrument(span).await {
            Ok(outputs) => {
                for (slot, output) in unanswered[part].iter_mut().zip(outputs) {
                    if let Some(output) = output
                        && let Some(reply_sender) = slot.take()
                    {
                        let _ = reply_sender.send(Ok(output));
                    }
                }
            }
            Err(error @ Error::Unavailable(_)) => {
                let fault = log_failure::<R>(error.into());
                fail::<R>(unanswered.into_iter().flatten(), fault);
                return Err(fault);
            }
            Err(error) if part.len() == 1 => {
                let fault = LoggedError::log("cannot serve one request", &ProjectError::from(error).context(R::NAME));
                fail::<R>(unanswered[part.start].take(), fault);
            }
            Err(_) => bisect.split(part),
        }
    }
    let mut deferred = Vec::new();
    let mut answered = Vec::with_capacity(inputs.len());
    for (input, reply_sender) in inputs.into_iter().zip(unanswered) {
        match reply_sender {
            Some(reply_sender) => deferred.push((input, reply_sender)),
            None => answered.push(input),
        }
    }
    drop_in_background(answered);
    Ok(deferred)
}

/// Frees a round's data on another thread, so that the next round need not wait for that.
fn drop_in_background(data: impl Send + 'static) {
    tokio::spawn(async move { drop(data) });
}

async fn run_with_retries<'a, R: Round>(
    round: &'a mut R,
    inputs: &[R::Input],
) -> Result<Vec<Option<R::Output>>, Error> {
    let attempt = |round: &'a mut R| async move {
        let outcome = AssertUnwindSafe(round.run(inputs)).catch_unwind().await;
        (round, outcome.unwrap_or_else(|_| Err(Error::Statement("the round panicked".into()))))
    };
    let retrying = attempt.retry(conflict_backoff().with_max_times(MAX_CONFLICT_RETRIES)).context(round);
    retrying.when(|error| matches!(error, Error::Conflict(_))).await.1
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures::future::join_all;

    /// A test round that answers each number with the size of its round. 13 makes it fail, 14 makes it panic, 15 causes
    /// one conflict, and a number repeated within a round is deferred.
    struct Sizes {
        conflicted: bool,
    }

    impl Round for Sizes {
        const NAME: &str = "test";
        type Input = u32;
        type Output = usize;

        async fn run(&mut self, inputs: &[u32]) -> Result<Vec<Option<usize>>, Error> {
            assert!(!inputs.contains(&14));
            if inputs.contains(&13) {
                return Err(Error::Statement(String::new()));
            }
            if inputs.contains(&15) && !std::mem::replace(&mut self.conflicted, true) {
                return Err(Error::Conflict(String::new()));
            }
            let first = |(index, input)| (!inputs[..index].contains(input)).then_some(inputs.len());
            Ok(inputs.iter().enumerate().map(first).collect())
        }
    }

    async fn check(inputs: &[u32]) -> Vec<Option<usize>> {
        let stop = CancellationToken::new();
        let (rounds, running) = Rounds::new(Sizes { conflicted: false }, 4, stop.clone());
        // All requests join before the first round starts, and are served although the server is stopping.
        stop.cancel();
        let (outputs, ()) = tokio::join!(biased; join_all(inputs.iter().map(|&input| rounds.join(input))), running);
        outputs.into_iter().map(Result::ok).collect()
    }

    #[tokio::test]
    async fn requests_that_wait_together_share_a_round_even_after_a_conflict() {
        assert_eq!(check(&[1, 2, 15]).await, [Some(3); 3]);
    }

    #[tokio::test]
    async fn a_request_that_fails_or_panics_fails_alone() {
        assert_eq!(check(&[1, 2, 13, 4]).await, [Some(2), Some(2), None, Some(1)]);
        assert_eq!(check(&[14, 2]).await, [None, Some(1)]);
    }

    #[tokio::test]
    async fn a_request_for_which_there_is_no_room_is_turned_away() {
        assert_eq!(check(&[1, 2, 3, 4, 5]).await, [Some(4), Some(4), Some(4), Some(4), None]);
    }

    #[tokio::test]
    async fn a_request_that_is_put_off_goes_in_the_next_round() {
        assert_eq!(check(&[1, 1, 2]).await, [Some(3), Some(1), Some(3)]);
    }
}
