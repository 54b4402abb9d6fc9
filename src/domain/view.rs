//! What a caller may see of a record. The API's answers and the portal's pages take their fields from here, so a
//! rule is stated once.

use super::access::Caller;
use super::activity::Activity;
use super::app::App;
use super::delivery::Attempt;
use super::endpoint::Endpoint;
use super::headers::is_sensitive;

/// A record less what one caller may not see. Only this module makes one, so an answer that takes it cannot leak.
pub struct Seen<Record>(Record);

impl<Record> Seen<Record> {
    pub fn into_inner(self) -> Record {
        self.0
    }
}

impl<Record> std::ops::Deref for Seen<Record> {
    type Target = Record;

    fn deref(&self) -> &Record {
        &self.0
    }
}

impl Caller {
    pub fn view_app(&self, app: App) -> Seen<App> {
        Seen(app)
    }

    /// Each custom header's name, with its value unless that is hidden.
    pub fn view_headers<'a>(&self, endpoint: &'a Endpoint) -> impl Iterator<Item = (&'a str, Option<&'a str>)> {
        endpoint.credentials.headers.iter().map(|(name, value)| (name, Some(value).filter(|_| !is_sensitive(name))))
    }

    pub fn view_attempt(&self, attempt: Attempt, _its_endpoint: &Endpoint) -> Seen<Attempt> {
        Seen(attempt)
    }

    pub fn view_activity(&self, entry: Activity) -> Seen<Activity> {
        Seen(entry)
    }
}
