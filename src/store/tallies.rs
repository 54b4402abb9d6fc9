//! Running counts for charts and the console.

use std::collections::BTreeMap;

use super::db::{Db, Tx};
use crate::domain::error::Result;
use crate::domain::ids::{AppId, EndpointId};
use crate::domain::tally::Tally;
use crate::domain::time::{HOUR, Time};

pub(super) const ALL_ENDPOINTS: EndpointId = EndpointId(0);

#[derive(Debug)]
pub struct UnheardType {
    pub name: String,
    pub count: u64,
    pub last_app_id: AppId,
    pub last_at: Time,
}

impl Db {
    /// The last `hours` hours, oldest first, of one endpoint or of all.
    pub fn hourly(&self, endpoint_id: Option<EndpointId>, now: Time, hours: usize) -> Result<Vec<Tally>> {
        let sql = "SELECT events, succeeded, failed FROM tally WHERE hour = ? AND endpoint_id = ?";
        let of_hour = |ago: usize| {
            let key = (now.periods(HOUR) - ago as i64, endpoint_id.unwrap_or(ALL_ENDPOINTS));
            let tally = self
                .first(sql, key, |row| Ok(Tally { events: row.get(0)?, succeeded: row.get(1)?, failed: row.get(2)? }));
            tally.map(Option::unwrap_or_default)
        };
        (0..hours).rev().map(of_hour).collect()
    }

    /// Latest first.
    pub fn unheard_types(&self, since: Time, limit: usize) -> Result<Vec<UnheardType>> {
        let sql = "SELECT type, count, last_app_id, last_at_ms FROM unheard_type WHERE last_at_ms >= ?
                   ORDER BY last_at_ms DESC LIMIT ?";
        self.all(sql, (since, limit), |row| {
            Ok(UnheardType { name: row.get(0)?, count: row.get(1)?, last_app_id: row.get(2)?, last_at: row.get(3)? })
        })
    }

    pub(super) fn add_tallies(&self, tallies: &BTreeMap<(i64, EndpointId), Tally>) -> Result<()> {
        for ((hour, endpoint_id), tally) in tallies {
            self.run(
                "INSERT INTO tally (hour, endpoint_id, events, succeeded, failed) VALUES (?1, ?2, ?3, ?4, ?5)
                 ON CONFLICT DO UPDATE SET events = events + ?3, succeeded = succeeded + ?4, failed = failed + ?5",
                (hour, endpoint_id, tally.events, tally.succeeded, tally.failed),
            )?;
        }
        Ok(())
    }
}

impl Tx<'_> {
    /// Summed in memory, and written once for the whole commit.
    pub(super) fn tally(&mut self, endpoint_id: EndpointId) -> &mut Tally {
        self.effects.tallies.entry((self.now.periods(HOUR), endpoint_id)).or_default()
    }

    pub fn note_unheard(&self, app_id: AppId, event_type: &str) -> Result<()> {
        let sql = "INSERT INTO unheard_type (type, count, last_app_id, last_at_ms) VALUES (?1, 1, ?2, ?3)
                   ON CONFLICT DO UPDATE SET count = count + 1, last_app_id = ?2, last_at_ms = ?3";
        self.run(sql, (event_type, app_id, self.now)).map(drop)
    }
}
