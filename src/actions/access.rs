//! Keys, portal links and sign-ins.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::{Mutex, RwLock};

use super::Engine;
use crate::config::Config;
use crate::domain::access::{self, ApiKey, Caller, PortalGrant, Role, TokenDigest};
use crate::domain::error::{Error, Result};
use crate::domain::ids::{AppId, KeyId};
use crate::domain::names;
use crate::domain::time::HOUR;
use crate::store::{Store, Tx};

pub const MIN_LINK_LIFE: Duration = HOUR;
pub const MAX_LINK_LIFE: Duration = Duration::from_secs(7 * 24 * HOUR.as_secs());
pub const CONSOLE_SESSION_LIFE: Duration = Duration::from_secs(12 * HOUR.as_secs());

/// All API keys, in memory so that publishing reads nothing to check one.
#[derive(Default)]
pub struct Keys {
    by_digest: RwLock<HashMap<TokenDigest, ApiKey>>,
    /// Keeps an older snapshot from overwriting a newer one.
    reloading: Mutex<()>,
}

impl Keys {
    /// Call it after every change to the keys, before answering.
    pub fn reload(&self, store: &Store) -> Result<()> {
        let _turn = self.reloading.lock();
        let keys = store.read(|db| db.api_keys())?;
        *self.by_digest.write() = keys.into_iter().map(|key| (key.digest, key)).collect();
        Ok(())
    }

    pub fn find(&self, token: &str) -> Option<ApiKey> {
        self.by_digest.read().get(&access::digest(token)).cloned()
    }

    pub fn by_id(&self, id: KeyId) -> Option<ApiKey> {
        self.by_digest.read().values().find(|key| key.id == id).cloned()
    }
}

pub fn authenticate(engine: &Engine, token: &str) -> Result<Option<Caller>> {
    if let Some(key) = engine.keys.find(token) {
        return Ok(Some(Caller::Operator(key)));
    }
    Ok(portal_grant(engine, token)?.map(Caller::Customer))
}

pub fn portal_grant(engine: &Engine, token: &str) -> Result<Option<PortalGrant>> {
    if !token.starts_with(access::PORTAL_TOKEN_PREFIX) {
        return Ok(None);
    }
    engine.store.read(|db| db.portal_grant(&access::digest(token), engine.clock.now()))
}

/// The key and its token, which is never seen again.
pub fn create_key(tx: &mut Tx, name: &str, role: Role) -> Result<(ApiKey, String)> {
    if name.trim().is_empty() {
        return Err(Error::invalid("name", "Give the key a name."));
    }
    names::check_length("name", name, 100)?;
    let token = access::new_token(access::KEY_PREFIX);
    let key = ApiKey {
        id: KeyId(tx.mint_rowid()),
        name: name.trim().into(),
        role,
        digest: access::digest(&token),
        from_file: false,
    };
    tx.insert_key(&key)?;
    Ok((key, token))
}

pub fn revoke_key(tx: &mut Tx, id: &str) -> Result<()> {
    let key = tx.api_keys()?.into_iter().find(|key| id.parse() == Ok(key.id)).ok_or_else(|| Error::not_found("key"))?;
    if key.from_file {
        return Err(Error::conflict(
            "This is the key in admin.key. To replace it, delete that file and restart Redial.",
        ));
    }
    tx.delete_key(key.id)
}

/// Makes the token in `admin.key` an admin key, in place of whichever that file held before.
pub fn adopt_file_key(tx: &mut Tx, digest: TokenDigest) -> Result<()> {
    for key in tx.api_keys()?.into_iter().filter(|key| key.from_file || key.digest == digest) {
        tx.delete_key(key.id)?;
    }
    let id = KeyId(tx.mint_rowid());
    tx.insert_key(&ApiKey { id, name: "admin.key".into(), role: Role::Admin, digest, from_file: true })
}

/// The link's token.
pub fn grant_portal(tx: &mut Tx, grant: &PortalGrant) -> Result<String> {
    let token = access::new_token(access::PORTAL_TOKEN_PREFIX);
    tx.insert_portal_grant(&access::digest(&token), grant)?;
    Ok(token)
}

pub fn portal_path(app_id: AppId, token: &str) -> String {
    format!("/portal/{app_id}/enter?token={token}")
}

pub fn portal_url(config: &Config, app_id: AppId, token: &str) -> String {
    config.link_base() + &portal_path(app_id, token)
}

/// The token for the console's cookie, if `key` is an admin key.
pub fn sign_in(engine: &Engine, key: &str) -> Result<Option<String>> {
    let Some(key) = engine.keys.find(key.trim()).filter(|key| key.role == Role::Admin) else { return Ok(None) };
    let token = access::new_token(access::CONSOLE_TOKEN_PREFIX);
    let digest = access::digest(&token);
    engine.store.write(move |tx| tx.insert_console_session(&digest, key.id, tx.now + CONSOLE_SESSION_LIFE))?;
    Ok(Some(token))
}

pub fn console_key(engine: &Engine, token: &str) -> Result<Option<ApiKey>> {
    let key_id = engine.store.read(|db| db.console_key(&access::digest(token), engine.clock.now()))?;
    Ok(key_id.and_then(|id| engine.keys.by_id(id)))
}
