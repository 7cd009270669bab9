//! Headless Chromium, driven over WebDriver, and kept from resolving any name.

use super::tools::CHROMEDRIVER;
use super::{eventually, free_port, http, wait_until};
use rustix::process::{Pid, Signal, geteuid, kill_process_group};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use tempfile::TempDir;

const ELEMENT_ID_KEY: &str = "element-6066-11e4-a52e-4f735466cecf";
pub const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";
const CHROMIUM_FLAGS: [&str; 9] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

pub struct Browser {
    /// The URL to which WebDriver commands are sent.
    url: String,
    driver: Child,
    _home: TempDir,
}

impl Browser {
    pub fn start() -> Browser {
        let port = free_port();
        let home = tempfile::tempdir().unwrap();
        let mut driver = Command::new(&CHROMEDRIVER.path);
        driver.arg(format!("--port={port}")).env_clear().env("PATH", "/usr/bin:/bin");
        driver.env("HOME", home.path()).env("TMPDIR", home.path()).env("LD_LIBRARY_PATH", &CHROMEDRIVER.libraries);
        let mut flags = Vec::from(CHROMIUM_FLAGS.map(String::from));
        flags.push(format!("--user-data-dir={}", home.path().join("profile").display()));
        // Chromium's sandbox does not work for root, nor from a package that was only unpacked.
        flags.extend((geteuid().is_root() || !CHROMEDRIVER.libraries.is_empty()).then(|| "--no-sandbox".into()));
        let mut options = json!({"args": flags});
        if let Ok(debians) = CHROMEDRIVER.path.with_file_name("../lib/chromium/chromium").canonicalize() {
            options["binary"] = debians.to_str().into();
        }
        let driver = driver.process_group(0).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let mut browser = Browser { url: format!("http://127.0.0.1:{port}/session"), driver, _home: home };
        wait_until("chromedriver to start", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
        let wanted = json!({"goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "WARNING"}});
        let session = browser.command("", json!({"capabilities": {"alwaysMatch": wanted}}));
        browser.url += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    pub fn open(&self, url: &str) {
        self.command("/url", json!({"url": url}));
    }

    /// Returns the page's text as it is rendered.
    pub fn text(&self) -> String {
        self.evaluate("document.body.innerText").as_str().unwrap().into()
    }

    #[track_caller]
    pub fn await_text(&self, text: &str) {
        let script =
            json!({"script": "return document.readyState == 'complete' ? document.body.innerText : ''", "args": []});
        let shows =
            || self.try_command("/execute/sync", &script).is_ok_and(|page| page.as_str().unwrap().contains(text));
        wait_until(&format!("the page to say {text:?}"), shows);
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.command("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// Clicks the first link, button or check box whose text begins with `text`.
    #[track_caller]
    pub fn click(&self, text: &str) {
        let begins = format!("[starts-with(normalize-space(), '{text}')]");
        let path = format!("(//a | //button | //summary){begins} | //label{begins}/input");
        self.command(&format!("/element/{}/click", self.find(&path)), json!({}));
    }

    /// Replaces the content of the field whose label begins with `label`.
    #[track_caller]
    pub fn fill(&self, label: &str, keys: &str) {
        let field = self.find(&format!("//*[@id = //label[starts-with(normalize-space(), '{label}')]/@for]"));
        self.command(&format!("/element/{field}/clear"), json!({}));
        self.command(&format!("/element/{field}/value"), json!({"text": keys}));
    }

    pub fn set_width(&self, width: u32) {
        let screen = json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        self.command("/goog/cdp/execute", json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": screen}));
    }

    /// Returns the console's warnings since the last call, such as that something was blocked.
    pub fn take_console_warnings(&self) -> Value {
        self.command("/se/log", json!({"type": "browser"}))
    }

    #[track_caller]
    fn find(&self, path: &str) -> String {
        let query = json!({"using": "xpath", "value": path});
        eventually(path, || self.try_command("/element", &query).ok())[ELEMENT_ID_KEY].as_str().unwrap().into()
    }

    #[track_caller]
    fn command(&self, route: &str, body: Value) -> Value {
        self.try_command(route, &body).unwrap()
    }

    fn try_command(&self, route: &str, body: &Value) -> Result<Value, Value> {
        let body = body.to_string();
        let mut stream = http::send_head(&format!("{}{route}", self.url), "", Some(body.len()))
            .map_err(|error| error.to_string())?;
        stream.write_all(body.as_bytes()).unwrap();
        // The driver may keep the connection open, so the length must be read.
        let mut stream = BufReader::new(stream);
        let head: Vec<_> = stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        let length =
            head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length:")?.trim().parse().ok());
        let value = serde_json::from_reader::<_, Value>(stream.take(length.unwrap())).unwrap()["value"].take();
        if head[0].contains(" 200") { Ok(value) } else { Err(value) }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let page =
                self.try_command("/execute/sync", &json!({"script": "return document.body.innerText", "args": []}));
            eprintln!("--- the browser's page\n{page:?}");
        }
        let _ = kill_process_group(Pid::from_child(&self.driver), Signal::KILL);
        let _ = self.driver.wait();
    }
}
