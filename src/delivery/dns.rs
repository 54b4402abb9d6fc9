//! Name look-ups that keep a deadline. The system's resolver cannot be interrupted, so each look-up has a thread, and
//! callers of one name share it: a name that hangs costs one thread however often it is asked for.

use std::collections::HashMap;
use std::io;
use std::net::IpAddr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Instant;

use dns_lookup::{AddrInfoHints, LookupErrorKind, SockType};
use parking_lot::{Condvar, Mutex};
use url::Host;

const MAX_PENDING_NAMES: usize = 1024;

pub trait Dns: Send + Sync {
    /// May block for any length of time. `WouldBlock` says that the resolver could not tell.
    fn look_up(&self, name: &str) -> io::Result<Vec<IpAddr>>;
}

pub struct SystemDns;

impl Dns for SystemDns {
    fn look_up(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        let hints = AddrInfoHints { socktype: SockType::Stream.into(), ..AddrInfoHints::default() };
        let found = dns_lookup::getaddrinfo(Some(name), None, Some(hints)).map_err(|error| {
            // The C library calls a name missing when it could not open a file. The thread is new, so errno is this call's.
            let last_error = io::Error::last_os_error();
            match error.kind() {
                _ if is_our_shortage(&last_error) => last_error,
                LookupErrorKind::NoName | LookupErrorKind::NoData => io::ErrorKind::NotFound.into(),
                _ => io::ErrorKind::WouldBlock.into(),
            }
        })?;
        found.map(|info| Ok(info?.sockaddr.ip())).collect()
    }
}

#[derive(Clone, Debug)]
pub enum LookUpError {
    NotFound,
    /// The resolver failed, which says nothing about the name.
    TryAgain,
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
    pub fn addresses_of(&self, host: &Host, deadline: Instant) -> Answer {
        let pending = match host {
            Host::Ipv4(address) => return Ok(vec![(*address).into()]),
            Host::Ipv6(address) => return Ok(vec![(*address).into()]),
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
        // Before and after, because a shortage that spoils the look-up can end before it returns.
        require_descriptors()?;
        match catch_unwind(AssertUnwindSafe(|| self.dns.look_up(name))) {
            Ok(Ok(addresses)) if !addresses.is_empty() => Ok(addresses),
            Err(_) => Err(LookUpError::Ours("a DNS look-up panicked".into())),
            Ok(Err(error)) if is_our_shortage(&error) => Err(LookUpError::Ours(error.to_string())),
            Ok(Err(error)) if error.kind() == io::ErrorKind::WouldBlock => {
                require_descriptors().and(Err(LookUpError::TryAgain))
            }
            Ok(_) => require_descriptors().and(Err(LookUpError::NotFound)),
        }
    }
}

fn require_descriptors() -> Result<(), LookUpError> {
    match std::os::unix::net::UnixDatagram::unbound() {
        Err(error) if is_our_shortage(&error) => Err(LookUpError::Ours(error.to_string())),
        _ => Ok(()),
    }
}

/// Whether this machine ran out of something, which is no fault of the endpoint's.
pub(super) fn is_our_shortage(error: &io::Error) -> bool {
    use rustix::io::Errno;
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE | Errno::NOMEM | Errno::NOBUFS))
}
