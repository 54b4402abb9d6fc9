//! Name look-ups that keep a deadline. The system's resolver cannot be interrupted, so each look-up has a thread, and
//! callers of one name share it: a name that hangs costs one thread however often it is asked for.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, ToSocketAddrs};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Condvar, Mutex};
use url::{Host, Url};

const MAX_PENDING_NAMES: usize = 1024;

pub trait Dns: Send + Sync {
    /// May block for any length of time.
    fn look_up(&self, name: &str) -> io::Result<Vec<IpAddr>>;
}

pub struct SystemDns;

impl Dns for SystemDns {
    fn look_up(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        Ok((name, 0).to_socket_addrs()?.map(|address| address.ip()).collect())
    }
}

#[derive(Clone, Debug)]
pub enum LookUpError {
    NotFound,
    TimedOut,
    /// We lack a thread or a descriptor.
    Ours(String),
}

type Answer = Result<Vec<IpAddr>, LookUpError>;

#[derive(Default)]
struct Pending {
    answer: Mutex<Option<Answer>>,
    answered: Condvar,
}

#[derive(Clone)]
pub struct Resolver {
    dns: Arc<dyn Dns>,
    pending: Arc<Mutex<HashMap<String, Arc<Pending>>>>,
}

impl Resolver {
    pub fn new(dns: Arc<dyn Dns>) -> Resolver {
        Resolver { dns, pending: Arc::default() }
    }

    /// At least one address.
    pub fn addresses(&self, url: &Url, deadline: Instant) -> Answer {
        let pending = match url.host().ok_or(LookUpError::NotFound)? {
            Host::Ipv4(address) => return Ok(vec![address.into()]),
            Host::Ipv6(address) => return Ok(vec![address.into()]),
            Host::Domain(name) => self.join_or_start(name)?,
        };
        let mut answer = pending.answer.lock();
        pending.answered.wait_while_until(&mut answer, |answer| answer.is_none(), deadline);
        answer.clone().unwrap_or(Err(LookUpError::TimedOut))
    }

    fn join_or_start(&self, name: &str) -> Result<Arc<Pending>, LookUpError> {
        let mut all = self.pending.lock();
        if let Some(pending) = all.get(name) {
            return Ok(pending.clone());
        }
        if all.len() >= MAX_PENDING_NAMES {
            return Err(LookUpError::Ours(format!("{MAX_PENDING_NAMES} DNS look-ups are hanging")));
        }
        let (resolver, its_name, pending) = (self.clone(), name.to_string(), Arc::<Pending>::default());
        let its_pending = pending.clone();
        let look_up = move || {
            let answer = resolver.look_up(&its_name);
            resolver.pending.lock().remove(&its_name);
            *its_pending.answer.lock() = Some(answer);
            its_pending.answered.notify_all();
        };
        let thread = std::thread::Builder::new().name("dns".into()).stack_size(512 << 10).spawn(look_up);
        thread.map_err(|error| LookUpError::Ours(format!("no thread can be started: {error}")))?;
        all.insert(name.into(), pending.clone());
        Ok(pending)
    }

    fn look_up(&self, name: &str) -> Answer {
        match catch_unwind(AssertUnwindSafe(|| self.dns.look_up(name))) {
            Ok(Ok(addresses)) if !addresses.is_empty() => Ok(addresses),
            Err(_) => Err(LookUpError::Ours("a DNS look-up panicked".into())),
            Ok(Err(error)) if is_our_shortage(&error) => Err(LookUpError::Ours(error.to_string())),
            // Without descriptors the C library may report a missing name, so see whether there are any.
            Ok(_) => match std::os::unix::net::UnixDatagram::pair() {
                Err(error) if is_our_shortage(&error) => Err(LookUpError::Ours(error.to_string())),
                _ => Err(LookUpError::NotFound),
            },
        }
    }
}

/// Whether this machine ran out of something, which is no fault of the endpoint's.
pub(super) fn is_our_shortage(error: &io::Error) -> bool {
    use rustix::io::Errno;
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE | Errno::NOMEM | Errno::NOBUFS))
}
