//! All integration tests, in one binary. Those marked `ignore` need tools or rights that `.ci/run` provides.

#[path = "../support/mod.rs"]
mod support;

mod access;
mod addresses;
mod api;
mod backups;
mod base_path;
mod certificates;
mod chores;
mod cli;
mod clock_set_back;
mod crashes;
mod damage;
mod disk_faults;
mod edits;
mod failing;
mod faults;
mod filters;
mod front_door;
mod isolation;
mod leaks;
mod lost_files;
mod mail;
mod model;
mod oauth;
mod order;
mod pages;
mod pollers;
mod profiles;
mod properties;
mod proxies;
mod publishing;
mod readme;
mod receivers;
mod replays;
mod retention;
mod schedule;
mod scheduler;
mod sdks;
mod searches;
mod sending;
mod settings;
mod startup;
mod tags;
mod upgrades;
