use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use russet_archive::Time;
use serde_json::Value;
use tempfile::TempDir;
use testkit::{Process, REDIS, S3_KEY, S3_SECRET, eventually, free_port};

use super::{Contents, RUSSET, Server, contents};

pub struct Archive {
    pub location: String,
    pub scratch: TempDir,
    pub endpoint: String,
    pub key_file: Option<PathBuf>,
}

impl Archive {
    pub fn in_directory() -> Self {
        let scratch = TempDir::new().unwrap();
        let location = scratch.path().join("archive").display().to_string();
        Self { location, scratch, endpoint: format!("http://127.0.0.1:{}", free_port()), key_file: None }
    }

    /// `russet` with these words, of which `ARCHIVE` stands for this archive.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(RUSSET);
        command.args(line.split_whitespace().map(|word| word.replace("ARCHIVE", &self.location)));
        command.current_dir(&self.scratch).env_clear().env("TMPDIR", self.scratch.path()).envs([
            ("AWS_ENDPOINT_URL", &*self.endpoint),
            ("AWS_ACCESS_KEY_ID", S3_KEY),
            ("AWS_SECRET_ACCESS_KEY", S3_SECRET),
            ("AWS_EC2_METADATA_DISABLED", "true"),
        ]);
        command.envs(self.key_file.iter().map(|file| ("RUSSET_ENCRYPTION_KEY_FILE", file)));
        command
    }

    pub fn spawn(&self, line: &str) -> Process {
        self.spawn_command(&mut self.command(line))
    }

    pub fn spawn_command(&self, command: &mut Command) -> Process {
        Process::start(command.stderr(fs::File::options().create(true).append(true).open(self.path("log")).unwrap()))
    }

    /// What the spawned commands have logged.
    pub fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap_or_default()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> Value {
        let output = self.command(line).args(["-o", "json"]).output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice(&output.stdout).unwrap()
    }

    /// What `russet log` finds.
    #[track_caller]
    pub fn writes(&self, options: &str) -> Vec<Value> {
        let output = self.command(&format!("log ARCHIVE -o json {options}")).output().unwrap();
        assert!(output.status.success(), "{options}: {}", String::from_utf8_lossy(&output.stderr));
        serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap).collect()
    }

    /// Runs a command that must fail with these words in its error, which it returns.
    #[track_caller]
    pub fn refuses(&self, line: &str, words: &str) -> String {
        let output = self.command(line).output().unwrap();
        let error = String::from_utf8_lossy(&output.stderr).into_owned();
        assert!(!output.status.success() && error.contains(words), "{line}: {error}");
        error
    }

    /// Starts `russet archive`, and waits until it has stored some log. Until then a FLUSHALL can break a stock sync.
    pub fn follow(&self, server: &Server, options: &str) -> Process {
        let process = self.spawn(&format!("archive {} --to ARCHIVE {options}", server.url()));
        let began = Time::now();
        let has_log = |(from, to): &(Time, Time)| from < to && *to >= began;
        eventually("the log is stored", || self.windows().last().is_some_and(has_log));
        process
    }

    /// Starts `russet serve`, and gives its port once it has printed that.
    pub fn serve(&self, options: &str) -> (Process, u16) {
        let printed = self.path("served");
        let mut command = self.command(&format!("serve ARCHIVE {options}"));
        let mut process = self.spawn_command(command.stdout(fs::File::create(&printed).unwrap()));
        let read = || fs::read_to_string(&printed).unwrap();
        eventually("it serves", || process.has_exited() || read().ends_with('\n'));
        (process, read().trim().strip_prefix("redis://127.0.0.1:").unwrap().parse().unwrap())
    }

    /// What a command prints for people.
    #[track_caller]
    pub fn text(&self, line: &str) -> String {
        let output = self.command(line).output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn windows(&self) -> Vec<(Time, Time)> {
        let time = |value: &Value| serde_json::from_value(value.clone()).unwrap();
        let windows = self.run("backup list ARCHIVE")["histories"][0]["windows"].as_array().cloned();
        windows.unwrap_or_default().iter().map(|window| (time(&window["from"]), time(&window["to"]))).collect()
    }

    #[track_caller]
    pub fn await_time(&self, time: Time) {
        eventually("the archive catches up", || self.windows().last().is_some_and(|(_, to)| *to >= time));
    }

    /// What stock Redis finds in the RDB files of a restore.
    #[track_caller]
    pub fn restore(&self, options: &str) -> Contents {
        let directory = TempDir::new().unwrap();
        let report = self.run(&format!("restore ARCHIVE {options} --to-rdb {}", directory.path().display()));
        let files = report["files"].as_array().unwrap().iter().map(|file| file.as_str().unwrap());
        contents(&files.map(|file| Server::load(REDIS, file.as_ref())).collect::<Vec<_>>())
    }

    #[track_caller]
    pub fn check(&self, moments: &[(Time, Contents)]) {
        for (index, (time, expected)) in moments.iter().enumerate() {
            assert_eq!(self.restore(&format!("--time {time}")), *expected, "moment {index}, at {time}");
        }
    }
}

/// At any depth, less the hidden ones.
pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().map(Result::unwrap);
    let paths = entries.filter(|entry| !entry.file_name().to_string_lossy().starts_with('.')).map(|entry| entry.path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

impl Drop for Archive {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.log());
        }
    }
}
