//! `redial restore`

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::backup::{is_part_of, show_progress};
use super::options::Options;
use crate::clock::{Clock, SystemClock};
use crate::data_dir::DataDir;
use crate::store::{DATABASE_FILE, backup};

#[derive(clap::Args)]
pub struct Args {
    file: PathBuf,
    /// Go ahead although there is a database. It is moved aside, not deleted
    #[arg(long)]
    force: bool,
}

pub fn run(args: Args, options: &Options) -> Result<()> {
    let (dir, now) = (options.config()?.data_dir, SystemClock.now());
    let _lock = DataDir::lock(&dir)?;
    let database = dir.join(DATABASE_FILE);
    ensure!(!is_part_of(&args.file, &database), "{} is the live database, not a backup", args.file.display());
    ensure!(
        args.force || !database.exists(),
        "{} exists; add --force to move it aside and restore anyway",
        database.display()
    );
    let staged = backup::stage_restore(&args.file, &database, now, &mut show_progress())?;
    if rustix::process::geteuid().is_root() {
        let owner = dir.metadata()?;
        chown(staged.path(), Some(owner.uid()), Some(owner.gid()))?;
    }

    // A WAL that stayed behind would be applied to the restored file. The database goes first, so that an
    // interruption cannot leave it in use without its WAL.
    let old_files: Vec<_> = ["", "-wal", "-shm"]
        .iter()
        .map(|suffix| format!("{DATABASE_FILE}{suffix}"))
        .filter(|name| dir.join(name).exists())
        .collect();
    let aside = (!old_files.is_empty()).then(|| dir.join(format!("replaced-{}", now.format("%Y%m%dT%H%M%S%.3fZ"))));
    if let Some(aside) = &aside {
        let move_all = || {
            fs::create_dir(aside)
                .and_then(|()| old_files.iter().try_for_each(|name| fs::rename(dir.join(name), aside.join(name))))
        };
        move_all().with_context(|| format!("cannot move the old database to {}", aside.display()))?;
    }
    backup::put_in_place(staged, &database)?;

    let kept = aside.as_ref().map_or(String::new(), |aside| format!(" The old database is in {}.", aside.display()));
    let text = format!(
        "Restored.{kept}\nSending is on hold, because the backup may hold deliveries that have since gone out. \
         Start Redial, then run `redial resume`."
    );
    options.say(
        &json!({ "restored": true, "onHold": true, "oldDatabase": aside.map(|aside| aside.display().to_string()) }),
        text,
    )
}
