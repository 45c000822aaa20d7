//! The capture tool as a child process.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use super::super::{DEADLINE, tools_dir};
use super::Capture;

/// A running capture tool. Dropping it kills the tool.
pub struct Viewer {
    child: Child,
    dir: TempDir,
}

impl Viewer {
    /// Starts a viewer that keeps trying `127.0.0.1:port` until a program answers.
    pub fn attach(port: u16) -> Viewer {
        let dir = TempDir::new().unwrap();
        let log = File::create(dir.path().join("log")).unwrap();
        let tool = capture_tool();
        let child = Command::new(&tool)
            .args(["-a", "127.0.0.1", "-p", &port.to_string(), "-f", "-o"])
            .arg(dir.path().join("capture.tracy"))
            .stdin(Stdio::null())
            .stderr(log.try_clone().unwrap())
            .stdout(log)
            .spawn()
            .unwrap_or_else(|error| {
                panic!(
                    "cannot run {}: {error}; scripts/setup/tracy.sh installs it",
                    tool.display()
                )
            });
        Viewer { child, dir }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Returns once the program has greeted the viewer, even if it has ended since.
    pub fn wait_connected(&self) {
        // The tool's output is buffered, but it starts to catch SIGINT as soon as it is connected.
        self.wait_until("connect", || {
            let caught = u64::from_str_radix(&self.status_field("SigCgt"), 16).unwrap();
            caught & (1 << (libc::SIGINT - 1)) != 0 || self.status_field("State").starts_with('Z')
        });
    }

    /// Stops the viewer, so that it keeps the connection but reads nothing.
    pub fn freeze(&self) {
        self.signal(libc::SIGSTOP);
        self.wait_until("stop", || {
            self.status_field("State").starts_with(['T', 'Z'])
        });
    }

    pub fn thaw(&self) {
        self.signal(libc::SIGCONT);
    }

    /// Disconnects from a running program. Events and names that are still in flight are missing.
    pub fn detach(self) -> Capture {
        self.wait_connected();
        self.signal(libc::SIGINT);
        self.finish()
    }

    /// Waits for the program to end the session. Fails the test if the viewer rejected an event or crashed.
    pub fn finish(mut self) -> Capture {
        let status = self.wait_for_exit();
        let log = self.log();
        assert!(status.success(), "the viewer ended with {status}:\n{log}");
        // The tool exits 0 after it has dropped a session.
        assert!(
            !log.contains("Instrumentation failure"),
            "the viewer dropped the session:\n{log}"
        );
        Capture::read(self.dir.path().join("capture.tracy"))
    }

    fn wait_for_exit(&mut self) -> ExitStatus {
        self.wait_until("end", || self.status_field("State").starts_with('Z'));
        self.child.wait().unwrap()
    }

    fn wait_until(&self, goal: &str, reached: impl Fn() -> bool) {
        let deadline = Instant::now() + DEADLINE;
        while !reached() {
            assert!(
                Instant::now() < deadline,
                "the viewer did not {goal}:\n{}",
                self.log()
            );
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    fn status_field(&self, name: &str) -> String {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let value = status
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        value.unwrap().trim().to_owned()
    }

    fn signal(&self, signal: i32) {
        // SAFETY: the child has not been reaped, so the id is still its own.
        assert_eq!(unsafe { libc::kill(self.pid() as libc::pid_t, signal) }, 0);
    }

    fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.dir.path().join("log")).unwrap()).into_owned()
    }
}

impl Drop for Viewer {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

fn capture_tool() -> PathBuf {
    std::env::var_os("ACCMON_TRACY_CAPTURE")
        .map(PathBuf::from)
        .unwrap_or_else(|| tools_dir().join("tracy/bin/tracy-capture"))
}
