//! Upgrades a database of an older format. Each format has a file of steps, written in Rust.
//!
//! A snapshot comes first, and all steps then share one transaction. So wherever the process is killed, the database
//! is still of its old format and whole, and the next start begins again.

mod format_2;
mod report;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;

use self::report::Reporter;
use super::backup::{self, Progress};
use super::db::Db;
use super::format::FORMAT;
use super::space::DiskUse;

/// What the log calls it, and what it does.
type Step = (&'static str, fn(&Db) -> Result<()>);

/// Item n leads from format n + 1 to n + 2. With each, `schema.sql` changes to match.
const UPGRADES: [&[Step]; FORMAT - 1] = [format_2::STEPS];
const SQL_STEPS_PER_REPORT: i32 = 100_000;

pub(super) fn run(db: &mut Db, path: &Path, from: usize) -> Result<()> {
    let snapshot = path.with_file_name(format!("before-format-{FORMAT}.db"));
    tracing::info!(from, to = FORMAT, snapshot = %snapshot.display(), "upgrading the database");
    let reporter = Reporter::start();
    take_snapshot(path, &snapshot, &reporter).context("cannot take the snapshot that precedes an upgrade")?;

    db.0.execute_batch("BEGIN IMMEDIATE")?;
    for &(name, step) in UPGRADES[from - 1..].iter().copied().flatten() {
        reporter.at(name, None);
        let its_reporter = reporter.clone();
        let go_on = move || {
            its_reporter.at(name, None);
            false
        };
        db.0.progress_handler(SQL_STEPS_PER_REPORT, Some(go_on))?;
        step(db).with_context(|| format!("the upgrade failed while {name}, and has changed nothing"))?;
    }
    db.0.progress_handler(0, None::<fn() -> bool>)?;
    db.0.execute_batch(&format!("PRAGMA user_version = {FORMAT}; COMMIT"))?;
    tracing::info!(seconds = reporter.elapsed().as_secs(), "the database is upgraded");
    Ok(())
}

fn take_snapshot(path: &Path, snapshot: &Path, reporter: &Reporter) -> Result<()> {
    let dir = backup::directory_of(path);
    backup::remove_partial_copies(dir)?;
    let disk = DiskUse::of(dir)?;
    ensure!(
        disk.free_bytes >= disk.database_bytes,
        "it takes {}, and {} has {} free; make room, or go back to the version that ran before",
        ByteSize(disk.database_bytes),
        dir.display(),
        ByteSize(disk.free_bytes),
    );
    backup::copy_verified(path, snapshot, &mut |progress| {
        match progress {
            Progress::Copying { done_pages, total_pages } => {
                reporter.at("taking the snapshot", (100 * done_pages).checked_div(total_pages));
            }
            Progress::Verifying => reporter.at("verifying the snapshot", None),
        }
        true
    })
}
