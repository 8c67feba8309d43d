//! Headless Chromiums, which the tests take turns with: starting one takes longer than most tests.

use std::{
    io::{BufRead, BufReader},
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
    sync::Mutex,
};

use fantoccini::{Client, ClientBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::json;
use tokio::runtime::{Builder, Runtime};

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
    --disable-background-networking --disable-component-update --window-size=1100,1000 \
    --disable-features=InitialWebUI,WebUIOmniboxPopup,WebUIOmniboxAimPopup";

/// Runs the driver until its input closes, as it does however the tests end, and then cleans up.
const DRIVER: &str = r#"
    export TMPDIR=$(mktemp -d)
    exec 3<&0
    { read -r _ <&3; trap '' TERM; kill 0; sleep 1; rm -rf "$TMPDIR"; } >/dev/null &
    exec chromedriver --port=0"#;

static IDLE: Mutex<Vec<Chromium>> = Mutex::new(Vec::new());

pub struct Chromium {
    pub client: Client,
    pub runtime: Runtime,
    pub session_url: String,
    _driver: Child,
}

impl Chromium {
    pub fn take() -> Self {
        let idle = IDLE.lock().unwrap().pop();
        idle.unwrap_or_else(Self::start)
    }

    pub fn give_back(self) {
        IDLE.lock().unwrap().push(self);
    }

    fn start() -> Self {
        let mut command = Command::new("bash");
        command.args(["-c", DRIVER]).process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut driver = command.spawn().unwrap();
        let port = (BufReader::new(driver.stdout.as_mut().unwrap()).lines().map_while(Result::ok))
            .find_map(|line| Some(line.split_once("successfully on port ")?.1.to_owned()));
        let port = port.expect("chromedriver is on the PATH, and starts");
        let driver_url = format!("http://127.0.0.1:{}", port.trim_end_matches('.'));
        let is_root = whoami::username().is_ok_and(|user| user == "root");
        let flags: Vec<_> = FLAGS.split(' ').chain(is_root.then_some("--no-sandbox")).collect();
        let capabilities = json!({
            "goog:chromeOptions": { "args": flags, "prefs": { "intl.accept_languages": "en" } },
            "acceptInsecureCerts": true,
            "goog:loggingPrefs": { "browser": "SEVERE" },
        });
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let mut builder = ClientBuilder::new(HttpConnector::new());
        builder.capabilities(capabilities.as_object().unwrap().clone());
        let client = runtime.block_on(builder.connect(&driver_url)).unwrap();
        let session = runtime.block_on(client.session_id()).unwrap().unwrap();
        let session_url = format!("{driver_url}/session/{session}");
        Self { client, runtime, session_url, _driver: driver }
    }
}
