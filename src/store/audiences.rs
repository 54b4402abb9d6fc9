//! What publishing needs to know of an app, kept in memory. The writer fills it, and anyone may look.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::RwLock;

use super::Store;
use super::db::{Db, Tx};
use crate::domain::app::App;
use crate::domain::endpoint::Subscriber;
use crate::domain::error::Result;
use crate::domain::event::Labels;
use crate::domain::ids::AppId;

const MAX_KEPT_APPS: usize = 20_000;

pub struct Audience {
    pub app_id: AppId,
    pub api_access: bool,
    pub subscribers: Vec<Subscriber>,
}

impl Audience {
    pub fn wanting<'a>(&'a self, labels: &Labels) -> impl Iterator<Item = &'a Subscriber> {
        self.subscribers.iter().filter(|each| each.subscription.wants(&labels.event_type, labels.channels.as_deref()))
    }
}

#[derive(Default)]
pub struct Audiences {
    /// By the id or uid that a publisher used.
    by_name: RwLock<HashMap<String, Arc<Audience>>>,
    /// The open transaction has changed an app or an endpoint. It may yet be rolled back, so nothing it reads is kept.
    is_changing: AtomicBool,
}

impl Audiences {
    fn known(&self, name: &str) -> Option<Arc<Audience>> {
        self.by_name.read().get(name).cloned()
    }

    pub(super) fn begin_transaction(&self) {
        self.is_changing.store(false, Relaxed);
    }

    pub(super) fn forget(&self, app_id: AppId) {
        self.is_changing.store(true, Relaxed);
        self.by_name.write().retain(|_, audience| audience.app_id != app_id);
    }

    fn keep(&self, name: &str, audience: &Arc<Audience>) {
        if !self.is_changing.load(Relaxed) {
            let mut by_name = self.by_name.write();
            if by_name.len() >= MAX_KEPT_APPS {
                by_name.clear();
            }
            by_name.insert(name.into(), audience.clone());
        }
    }
}

impl Store {
    /// Of the app with this name, as it is just now.
    pub fn audience(&self, name: &str) -> Result<Option<Arc<Audience>>> {
        match self.writer.audiences().known(name) {
            None => self.read(|db| db.find_app(name)?.map(|app| db.audience_of(&app).map(Arc::new)).transpose()),
            known => Ok(known),
        }
    }
}

impl Db {
    pub fn audience_of(&self, app: &App) -> Result<Audience> {
        Ok(Audience { app_id: app.id, api_access: app.profile.api_access, subscribers: self.subscribers(app.id)? })
    }
}

impl Tx<'_> {
    /// Of the app with this name. `find` is asked for the app unless it is known.
    pub fn audience(
        &mut self,
        name: &str,
        find: impl FnOnce(&mut Self) -> Result<Option<App>>,
    ) -> Result<Option<Arc<Audience>>> {
        if let Some(known) = self.audiences.known(name) {
            return Ok(Some(known));
        }
        let Some(app) = find(self)? else { return Ok(None) };
        let audience = Arc::new(self.audience_of(&app)?);
        self.audiences.keep(name, &audience);
        Ok(Some(audience))
    }
}
