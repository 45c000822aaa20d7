//! Builds C programs against the library and runs them as a user would.

// Each test crate uses a different part of this.
#![allow(dead_code)]

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

pub mod process;
pub mod tracy;

/// Long enough for a loaded machine; reaching it means a hang.
pub const DEADLINE: Duration = Duration::from_secs(120);

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Where `scripts/setup` puts tools that Debian does not package.
pub fn tools_dir() -> PathBuf {
    let var = |name| std::env::var_os(name).map(PathBuf::from);
    var("ACCMON_TOOLS").unwrap_or_else(|| {
        let cache = var("XDG_CACHE_HOME").unwrap_or_else(|| var("HOME").unwrap().join(".cache"));
        cache.join("accelerate-monitor")
    })
}

/// Holds the `libaccmon.a` and `libaccmon.so` that cargo built for this test.
pub fn library_dir() -> PathBuf {
    std::env::current_exe().unwrap().parent().unwrap().into()
}

/// Builds the release libraries if they are not current, and returns their folder.
pub fn release_dir() -> PathBuf {
    static BUILT: std::sync::Once = std::sync::Once::new();
    BUILT.call_once(|| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo
            .current_dir(root())
            .args(["build", "--release", "--lib", "--quiet"]);
        // What cargo sets for a test would make it rebuild crates whose scripts watch those names.
        for (name, _) in std::env::vars().filter(|(name, _)| {
            name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")
        }) {
            cargo.env_remove(name);
        }
        assert!(cargo.status().unwrap().success());
    });
    library_dir().join("../../release")
}

pub fn static_link_flags(library_dir: &Path) -> Vec<String> {
    // scripts/tests/sanitizer.sh sets this.
    let mut flags = match std::env::var("ACCMON_SANITIZED_ARCHIVE") {
        Ok(archive) => vec![archive, "-fsanitize=address".into()],
        Err(_) => vec![library_dir.join("libaccmon.a").display().to_string()],
    };
    flags.extend(["-lstdc++", "-lpthread", "-ldl", "-lm"].map(String::from));
    flags
}

/// The README's link line.
pub fn lean_link_flags(library_dir: &Path) -> Vec<String> {
    let flags = static_link_flags(library_dir).into_iter();
    let flags = flags.map(|flag| flag.replace("-lstdc++", "-l:libstdc++.a"));
    flags.chain(["-Wl,--gc-sections".into()]).collect()
}

/// Compiles `tests/c/SOURCE` to a file called `name`, once in each test process.
pub fn compile(source: &str, name: &str, flags: &[String]) -> PathBuf {
    static BUILT: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join(env!("CARGO_CRATE_NAME"));
    let output = directory.join(name);
    let mut built = BUILT
        .lock()
        .unwrap_or_else(|poisoned| poisoned.into_inner());
    if !built.contains(&output) {
        fs::create_dir_all(&directory).unwrap();
        // Renamed into place, since another test process may be running the previous one.
        let fresh = directory.join(format!("{name}.{}", std::process::id()));
        let mut cc = Command::new("cc");
        cc.current_dir(root())
            .args(["-O1", "-g", "-Wall", "-Wextra", "-Werror", "-D_GNU_SOURCE"]);
        cc.args(["-Iinclude", "-Itests/c"])
            .arg(Path::new("tests/c").join(source));
        run(cc.arg("-o").arg(&fresh).args(flags)).ok();
        fs::rename(fresh, &output).unwrap();
        built.push(output.clone());
    }
    output
}

/// `tests/c/SOURCE`, linked to the static library as the README says.
pub fn program(source: &str) -> PathBuf {
    let name = source.trim_end_matches(".c").replace('/', "-");
    compile(source, &name, &static_link_flags(&library_dir()))
}

/// [`program`], with the release library.
pub fn release_program(source: &str) -> PathBuf {
    let name = source.replace(".c", "-release").replace('/', "-");
    compile(source, &name, &lean_link_flags(&release_dir()))
}

/// A command that inherits none of the developer's own settings.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("ACCMON_") || text.starts_with("TRACY_") {
            command.env_remove(&name);
        }
    }
    command
}

/// Runs one named case of a program that uses `tests/c/cases.h`.
pub fn case(source: &str, name: &str) -> Command {
    let mut command = command(program(source));
    command.arg(name);
    command
}

pub fn wait_for(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < DEADLINE, "timed out waiting for {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// A process whose output goes to files and whose stdin is a pipe. It is killed when dropped.
pub struct Running {
    pub child: Child,
    directory: TempDir,
}

pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

pub fn spawn(command: &mut Command) -> Running {
    let directory = TempDir::new().unwrap();
    let file = |name| File::create(directory.path().join(name)).unwrap();
    command
        .stdin(Stdio::piped())
        .stdout(file("stdout"))
        .stderr(file("stderr"));
    let child = (command.spawn()).unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    Running { child, directory }
}

pub fn run(command: &mut Command) -> Finished {
    spawn(command).finish()
}

impl Running {
    fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.directory.path().join(name)).unwrap()).into()
    }

    pub fn stdout(&self) -> String {
        self.read("stdout")
    }

    pub fn stderr(&self) -> String {
        self.read("stderr")
    }

    /// Waits until the program reaches `pause_at(name)`.
    pub fn wait_at(&mut self, name: &str) {
        wait_for(name, || {
            let exited = self.child.try_wait().unwrap();
            let reached = self.stdout().contains(&format!("at {name}\n"));
            assert!(
                reached || exited.is_none(),
                "{exited:?} before {name}: {}",
                self.stderr()
            );
            reached
        });
    }

    /// Lets the program go on from `pause_at`.
    pub fn resume(&mut self) {
        std::io::Write::write_all(self.child.stdin.as_mut().unwrap(), b"\n").unwrap();
    }

    /// Closes stdin, which ends every pause, and waits for the exit.
    pub fn finish(mut self) -> Finished {
        drop(self.child.stdin.take());
        wait_for("the program to exit", || {
            self.child.try_wait().unwrap().is_some()
        });
        Finished {
            status: self.child.wait().unwrap(),
            stdout: self.stdout(),
            stderr: self.stderr(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

impl Finished {
    #[track_caller]
    pub fn ok(self) -> Self {
        assert!(
            self.status.success(),
            "{}\n{}\n{}",
            self.status,
            self.stdout,
            self.stderr
        );
        self
    }
}

pub fn read_json(path: &Path) -> Value {
    let text = fs::read(path).unwrap_or_else(|error| panic!("{path:?}: {error}"));
    serde_json::from_slice(&text).unwrap()
}

/// Runs a program that must succeed, and returns its JSON snapshot too.
pub fn run_with_snapshot(command: &mut Command) -> (Finished, Value) {
    let directory = TempDir::new().unwrap();
    let path = directory.path().join("snapshot.json");
    let finished = run(command.env("ACCMON_JSON", &path)).ok();
    (finished, read_json(&path))
}

#[track_caller]
pub fn pool<'a>(snapshot: &'a Value, name: &str) -> &'a Value {
    let mut pools = snapshot["pools"].as_array().unwrap().iter();
    pools
        .find(|pool| pool["name"] == name)
        .unwrap_or_else(|| panic!("no pool {name:?}: {snapshot}"))
}
