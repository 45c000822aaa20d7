//! Drives a headless Chromium over its DevTools pipe, which needs no port and no driver.

use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{DEADLINE, wait_for};

pub struct Browser {
    child: Child,
    pipe: BufReader<UnixStream>,
    session: Option<Value>,
    calls: u64,
    holds_shift: bool,
    events: Vec<Value>,
    _profile: TempDir,
}

impl Browser {
    pub fn start() -> Self {
        let profile = TempDir::new().unwrap();
        let (ours, theirs) = UnixStream::pair().unwrap();
        ours.set_read_timeout(Some(DEADLINE)).unwrap();
        let mut command = Command::new("sh");
        // Chromium reads descriptor 3 and writes 4.
        command.args(["-c", r#"exec chromium "$@" 3<&0 4>&0 </dev/null"#, "sh"]);
        command.args([
            "--headless",
            "--remote-debugging-pipe",
            "--disable-gpu",
            "--no-first-run",
        ]);
        command.args([
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
        ]);
        command.args([
            "--disable-quic",
            "--disable-dev-shm-usage",
            // Tests serve pages there. Nothing else, not even 127.0.0.1, can be reached.
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.2",
        ]);
        command.args(["--no-proxy-server", "--window-size=1400,1400"]);
        command.arg(format!("--user-data-dir={}", profile.path().display()));
        // SAFETY: no preconditions.
        if unsafe { libc::geteuid() } == 0 {
            command.arg("--no-sandbox");
        }
        let child = command
            .stdin(OwnedFd::from(theirs))
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        drop(command);
        let pipe = BufReader::new(ours);
        let mut browser = Self {
            child,
            pipe,
            session: None,
            calls: 0,
            holds_shift: false,
            events: Vec::new(),
            _profile: profile,
        };
        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let attach = json!({"targetId": target["targetId"], "flatten": true});
        browser.session = Some(browser.call("Target.attachToTarget", attach)["sessionId"].take());
        for domain in ["Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut request = json!({"id": self.calls, "method": method, "params": params});
        if let Some(session) = &self.session {
            request["sessionId"] = session.clone();
        }
        self.pipe
            .get_mut()
            .write_all(format!("{request}\0").as_bytes())
            .unwrap();
        loop {
            let mut bytes = Vec::new();
            _ = self.pipe.read_until(0, &mut bytes);
            assert_eq!(
                bytes.pop(),
                Some(0),
                "no answer from chromium: is it installed?"
            );
            let mut message: Value = serde_json::from_slice(&bytes).unwrap();
            if message["id"] == self.calls {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
            self.events.push(message);
        }
    }

    pub fn open(&mut self, page: &Path) {
        self.visit(&format!("file://{}", page.display()));
    }

    pub fn visit(&mut self, url: &str) {
        self.events.clear();
        self.call("Page.navigate", json!({"url": url}));
        let is_loaded = format!("location.href === {url:?} && document.readyState === 'complete'");
        wait_for("the page", || self.eval(&is_loaded) == true);
        self.settle();
    }

    pub fn eval(&mut self, expression: &str) -> Value {
        let params = json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        let mut answer = self.call("Runtime.evaluate", params);
        assert!(
            answer["exceptionDetails"].is_null(),
            "{answer}\n{:?}",
            self.complaints()
        );
        answer["result"]["value"].take()
    }

    pub fn text(&mut self, selector: &str) -> String {
        let text = self.eval(&format!("document.querySelector({selector:?}).innerText"));
        text.as_str().unwrap().into()
    }

    /// `kind` is `Moved`, `Pressed` or `Released`.
    pub fn mouse(&mut self, kind: &str, (x, y): (f64, f64), is_down: bool) {
        let modifiers = self.modifiers();
        let button = if is_down || kind == "Released" {
            "left"
        } else {
            "none"
        };
        let event = json!({"type": format!("mouse{kind}"), "x": x, "y": y, "button": button, "clickCount": 1, "modifiers": modifiers});
        self.call("Input.dispatchMouseEvent", event);
        self.settle();
    }

    /// Moves there, presses and releases.
    pub fn click_at(&mut self, place: (f64, f64)) {
        for (kind, is_down) in [("Moved", false), ("Pressed", true), ("Released", false)] {
            self.mouse(kind, place, is_down);
        }
    }

    /// `key` is a character, or a name such as `ArrowLeft`.
    pub fn press(&mut self, key: &str) {
        let (text, code) = match key {
            "Enter" => ("\r", 13),
            "Tab" => ("", 9),
            "ArrowDown" => ("", 40),
            _ if key.len() == 1 => (key, 0),
            _ => ("", 0),
        };
        for kind in ["keyDown", "keyUp"] {
            let modifiers = self.modifiers();
            let event = json!({"type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code, "modifiers": modifiers});
            self.call("Input.dispatchKeyEvent", event);
        }
        self.settle();
    }

    /// Types over whatever is selected in the element that has the focus.
    pub fn enter_text(&mut self, text: &str) {
        self.call("Input.insertText", json!({"text": text}));
        self.settle();
    }

    pub fn with_shift(&mut self, action: impl FnOnce(&mut Self)) {
        self.holds_shift = true;
        action(self);
        self.holds_shift = false;
    }

    fn modifiers(&self) -> u8 {
        const SHIFT: u8 = 8;
        if self.holds_shift { SHIFT } else { 0 }
    }

    pub fn resize(&mut self, width: u32, height: u32) {
        let metrics =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", metrics);
        self.settle();
    }

    fn settle(&mut self) {
        self.eval("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))");
    }

    /// Exceptions, console output, and requests for anything but the page.
    pub fn complaints(&self) -> Vec<&Value> {
        let is_complaint = |event: &&Value| match event["method"].as_str().unwrap_or_default() {
            "Runtime.exceptionThrown" | "Runtime.consoleAPICalled" | "Log.entryAdded" => true,
            "Network.requestWillBeSent" => event["params"]["type"] != "Document",
            _ => false,
        };
        self.events.iter().filter(is_complaint).collect()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Closing the pipe makes it quit, with its helper processes.
        _ = self.pipe.get_ref().shutdown(std::net::Shutdown::Both);
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
