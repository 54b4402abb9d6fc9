//! The real binary, as a child process.

use std::fs::{self, File};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Output, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::{Api, wait_for};

pub const BINARY: &str = env!("CARGO_BIN_EXE_redial");

/// A directory with a settings file, for a server that need not be running.
pub struct Home(TempDir);

impl Home {
    pub fn new(settings: &str) -> Home {
        let home = Home(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
        home.configure(settings);
        home
    }

    pub fn configure(&self, settings: &str) {
        fs::write(self.path("redial.toml"), settings).unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// The binary with this home's settings, after the words of `wrapper`.
    pub fn command(&self, wrapper: &[&str]) -> Command {
        let words = [wrapper, &[BINARY, "--config", "redial.toml", "--data-dir", "data"]].concat();
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).current_dir(self.0.path()).stdin(Stdio::null());
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("REDIAL_LISTEN", "127.0.0.1:0");
        command
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        self.command(&[]).args(args).output().unwrap().into()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap()
    }

    pub fn database(&self) -> rusqlite::Connection {
        open_database(&self.path("data"))
    }
}

pub fn open_database(data_dir: &Path) -> rusqlite::Connection {
    rusqlite::Connection::open(data_dir.join("redial.db")).unwrap()
}

pub fn count(database: &rusqlite::Connection, from: &str) -> usize {
    database.query_row(&format!("SELECT count(*) FROM {from}"), [], |row| row.get(0)).unwrap()
}

pub fn assert_intact(database: &rusqlite::Connection) {
    assert_eq!(database.query_row("PRAGMA integrity_check", [], |row| row.get::<_, String>(0)).unwrap(), "ok");
    assert_eq!(count(database, "pragma_foreign_key_check"), 0);
}

pub struct Ran {
    pub status: ExitStatus,
    pub out: String,
    pub err: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Ran {
        Ran {
            status: output.status,
            out: String::from_utf8(output.stdout).unwrap(),
            err: String::from_utf8(output.stderr).unwrap(),
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn ok(self) -> String {
        assert!(self.status.success(), "{}{}", self.out, self.err);
        self.out.trim_end().into()
    }

    #[track_caller]
    pub fn json(self) -> serde_json::Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    #[track_caller]
    pub fn fails_with(self, words: &str) -> Ran {
        assert!(!self.status.success() && self.err.contains(words), "expected {words:?} in: {}{}", self.out, self.err);
        self
    }
}

/// Killed when dropped.
pub struct Process(pub Child);

impl Process {
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    pub fn await_exit(&mut self) -> ExitStatus {
        wait_for("the process to exit", || self.0.try_wait().unwrap())
    }

    /// A number from /proc/PID/status, such as VmRSS in KiB.
    pub fn status(&self, name: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.id())).unwrap();
        status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().nth(1)?.parse().ok()).unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

pub struct Redial {
    pub process: Process,
    pub api: Api,
    pub home: Home,
}

impl Redial {
    /// With `--dev`.
    pub fn start(settings: &str) -> Redial {
        Redial::start_in(Home::new(settings))
    }

    pub fn start_in(home: Home) -> Redial {
        let mut command = home.command(&[]);
        Redial::launch(home, command.args(["serve", "--dev"]))
    }

    pub fn launch(home: Home, command: &mut Command) -> Redial {
        Redial::try_launch(home, command).unwrap_or_else(|home| panic!("it exited: {}", home.log()))
    }

    /// Gives the home back if the server exits before it listens.
    pub fn try_launch(home: Home, command: &mut Command) -> Result<Redial, Home> {
        let log = File::create(home.path("log")).unwrap();
        let mut process = Process(command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap());
        // Through /proc, because the server may have mounts of its own.
        let key_path = format!("/proc/{}/cwd/data/admin.key", process.0.id());
        let api = wait_for("the server to listen", || {
            if process.0.try_wait().unwrap().is_some() {
                return Some(None);
            }
            let address = home.log().split_once("http://")?.1.split_once(['\n', '"'])?.0.parse().ok()?;
            Some(Some(Api { address, token: fs::read_to_string(&key_path).ok()?.trim().into() }))
        });
        match api {
            Some(api) => Ok(Redial { process, api, home }),
            None => Err(home),
        }
    }

    /// `kill -9`
    pub fn kill(self) -> Home {
        self.home
    }

    pub fn stop(mut self) -> Home {
        self.process.signal(Signal::TERM);
        assert!(self.process.await_exit().success(), "{}", self.log());
        self.home
    }

    pub fn log(&self) -> String {
        self.home.log()
    }

    /// A client command, which must find this server from the settings.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.home.command(&[]);
        command.env("REDIAL_LISTEN", self.api.address.to_string()).args(args);
        command
    }

    pub fn cli(&self, args: &[&str]) -> Ran {
        self.command(args).output().unwrap().into()
    }
}

impl Deref for Redial {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}
