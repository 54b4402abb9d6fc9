//! One write, and how its caller gets the answer.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;

use crate::domain::error::{Error, Result};
use crate::store::db::Tx;

pub trait Command: Send {
    /// After an error, what it wrote is not to be kept.
    fn run(&mut self, tx: &mut Tx) -> Result<()>;
    fn answer(self: Box<Self>, commit: Result<()>, others: CallersToWake);
}

/// Commands that are answered when this is dropped. Waking a thread is slow enough to matter, so the writer wakes
/// one caller and leaves the rest to it.
pub struct CallersToWake(pub Vec<Box<dyn Command>>, pub Result<()>);

impl Drop for CallersToWake {
    fn drop(&mut self) {
        self.0.drain(..).for_each(|command| command.answer(self.1.clone(), CallersToWake(Vec::new(), Ok(()))));
    }
}

pub type Answer<T> = (Result<T>, CallersToWake);

struct Call<F, T> {
    command: Option<F>,
    result: Option<Result<T>>,
    caller: mpsc::SyncSender<Answer<T>>,
}

impl<F: FnOnce(&mut Tx) -> Result<T> + Send, T: Send> Command for Call<F, T> {
    fn run(&mut self, tx: &mut Tx) -> Result<()> {
        let ran = self.command.take().and_then(|command| catch_unwind(AssertUnwindSafe(|| command(tx))).ok());
        let result = self.result.insert(ran.unwrap_or_else(|| Err(Error::internal("a write panicked"))));
        result.as_ref().map(drop).map_err(Error::clone)
    }

    fn answer(self: Box<Self>, commit: Result<()>, others: CallersToWake) {
        // Even a refusal waits for the commit, as it may rest on what an earlier command of the batch wrote.
        let result = self.result.unwrap_or_else(|| Err(Error::internal("a write was never run")));
        self.caller.send((commit.and(result), others)).ok();
    }
}

pub fn new<T: Send + 'static>(
    work: impl FnOnce(&mut Tx) -> Result<T> + Send + 'static,
) -> (Box<dyn Command>, mpsc::Receiver<Answer<T>>) {
    let (caller, answer) = mpsc::sync_channel(1);
    (Box::new(Call { command: Some(work), result: None, caller }), answer)
}
