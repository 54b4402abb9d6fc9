//! The requests that wait for a desk. One that would wait in vain is refused at once.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};

const MAX_WAITING: usize = 1024;

pub struct WaitingRoom {
    turns: Semaphore,
    waiting: AtomicUsize,
    served: AtomicUsize,
    /// How many may wait. A wait that ends in vain shows how many the desk can serve in that time, and that is the
    /// limit until the room has emptied.
    capacity: AtomicUsize,
}

impl WaitingRoom {
    pub fn new(turns: usize) -> WaitingRoom {
        WaitingRoom { turns: Semaphore::new(turns), waiting: 0.into(), served: 0.into(), capacity: MAX_WAITING.into() }
    }

    /// Not to be cancelled: the count of those waiting would stay too high.
    pub async fn turn(&self, patience: Duration) -> Option<SemaphorePermit<'_>> {
        match self.waiting.load(Relaxed) {
            0 => self.capacity.store(MAX_WAITING, Relaxed),
            waiting if waiting >= self.capacity.load(Relaxed) => return None,
            _ => {}
        }
        let served_before = self.served.load(Relaxed);
        self.waiting.fetch_add(1, Relaxed);
        let turn = tokio::time::timeout(patience, self.turns.acquire()).await;
        self.waiting.fetch_sub(1, Relaxed);
        match turn {
            Ok(_) => _ = self.served.fetch_add(1, Relaxed),
            Err(_) => self.capacity.store(self.served.load(Relaxed) - served_before, Relaxed),
        }
        turn.ok()?.ok()
    }
}

#[cfg(test)]
mod tests {
    use std::pin::Pin;
    use std::task::{Context, Poll, Waker};

    use super::*;

    const LONG: Duration = Duration::from_secs(3600);

    fn waits<'a>(turn: &mut Pin<Box<impl Future<Output = Option<SemaphorePermit<'a>>>>>) -> bool {
        match turn.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Pending => true,
            Poll::Ready(turn) => {
                assert!(turn.is_none(), "no turn was free");
                false
            }
        }
    }

    #[tokio::test]
    async fn after_a_wait_in_vain_only_as_many_may_wait_as_were_served_until_the_room_empties() {
        let room = WaitingRoom::new(1);
        let join = |patience| {
            let mut turn = Box::pin(room.turn(patience));
            waits(&mut turn).then_some(turn)
        };
        let running = room.turn(LONG).await;
        let [first, second, unlucky, last] = [LONG, LONG, Duration::from_millis(20), LONG].map(|p| join(p).unwrap());
        drop(running);
        drop(first.await.unwrap());
        let running = second.await.unwrap();
        assert!(unlucky.await.is_none());

        let admitted = join(LONG).expect("two were served, so two may wait");
        assert!(join(LONG).is_none());
        drop(running);
        drop(last.await.unwrap());
        let _running = admitted.await.unwrap();
        assert_eq!((0..2000).filter_map(|_| join(LONG)).collect::<Vec<_>>().len(), MAX_WAITING);
    }
}
