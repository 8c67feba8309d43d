//! Headless Chromium, driven as a person would: by the words on the page.

use std::{
    fmt::Debug,
    process::Command,
    thread,
    time::{Duration, Instant},
};

use fantoccini::{
    Client, ClientBuilder, Locator,
    actions::{InputSource, KeyAction, KeyActions},
    elements::Element,
    error::CmdError,
    key::Key,
};
use hyper_util::client::legacy::connect::HttpConnector;
use rulecast_tests::PATIENCE;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};

use crate::{process::Process, stage::send};

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
    --disable-background-networking --disable-component-update --window-size=1100,1000 \
    --disable-features=InitialWebUI,WebUIOmniboxPopup,WebUIOmniboxAimPopup";

/// Between two looks at the page, each of which takes processor time from it.
const PAUSE: Duration = Duration::from_millis(50);

pub struct Browser {
    client: Client,
    runtime: Runtime,
    session_url: String,
    _driver: Process,
    /// For the profile, which the driver leaves behind.
    _temporary: TempDir,
}

impl Browser {
    pub fn open(url: &str) -> Self {
        let temporary = TempDir::new().unwrap();
        let mut command = Command::new("chromedriver");
        command.env("TMPDIR", temporary.path());
        let (driver, port) = Process::start(command.arg("--port=0"), "successfully on port ");
        let driver_url = format!("http://127.0.0.1:{}", port.trim_end_matches('.'));
        let is_root = whoami::username().is_ok_and(|user| user == "root");
        let flags: Vec<_> = FLAGS.split(' ').chain(is_root.then_some("--no-sandbox")).collect();
        let capabilities = json!({
            "goog:chromeOptions": { "args": flags, "prefs": { "intl.accept_languages": "en" } },
            "goog:loggingPrefs": { "browser": "SEVERE" },
        });
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let mut builder = ClientBuilder::new(HttpConnector::new());
        builder.capabilities(capabilities.as_object().unwrap().clone());
        let client = runtime.block_on(builder.connect(&driver_url)).unwrap();
        let session = runtime.block_on(client.session_id()).unwrap().unwrap();
        let session_url = format!("{driver_url}/session/{session}");
        let browser = Self { client, runtime, session_url, _driver: driver, _temporary: temporary };
        browser.go_to(url);
        browser
    }

    pub fn go_to(&self, url: &str) -> &Self {
        self.runtime.block_on(self.client.goto(url)).unwrap();
        self
    }

    pub fn reload(&self) -> &Self {
        self.runtime.block_on(self.client.refresh()).unwrap();
        self
    }

    /// The value of a JavaScript expression.
    pub fn value(&self, expression: &str) -> Value {
        let script = format!("return {expression}");
        self.runtime.block_on(self.client.execute(&script, Vec::new())).unwrap()
    }

    /// The text of the open dialog, or else of the page, with one space for each run of them.
    pub fn text(&self) -> String {
        let text = self.value("(document.querySelector('dialog') ?? document.body).innerText");
        text.as_str().unwrap().split_whitespace().collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    pub fn until(&self, what: impl Debug, mut holds: impl FnMut() -> bool) -> &Self {
        let deadline = Instant::now() + PATIENCE;
        while !holds() {
            assert!(Instant::now() < deadline, "waited for {what:?} in: {}", self.text());
            thread::sleep(PAUSE);
        }
        self
    }

    #[track_caller]
    pub fn see(&self, text: &str) -> &Self {
        self.until(text, || self.text().contains(text))
    }

    #[track_caller]
    pub fn see_no(&self, text: &str) -> &Self {
        self.until(("the end of", text), || !self.text().contains(text))
    }

    /// Clicks the first button, link or choice of this name that can be used.
    #[track_caller]
    pub fn click(&self, name: &str) -> &Self {
        let path = format!(
            "//*[self::button or self::a or self::option or self::b or self::bdi]\
             [ancestor::dialog or not(//dialog)][not(@disabled or @aria-disabled='true')]\
             [@aria-label='{name}' or text()='{name}']"
        );
        self.act(Locator::XPath(&path), async |element| element.click().await)
    }

    /// Types over what the field of this name holds.
    #[track_caller]
    pub fn fill(&self, name: &str, text: &str) -> &Self {
        self.type_over(&format!("[name='{name}'], [placeholder='{name}']"), text)
    }

    #[track_caller]
    pub fn write_document(&self, text: &str) -> &Self {
        self.click("Text").type_over("textarea", text)
    }

    pub fn document(&self) -> Value {
        self.value("document.querySelector('textarea')?.value")
    }

    /// Sets the threshold of the rule on this resource, in its form.
    #[track_caller]
    pub fn set_threshold(&self, resource: &str, count: u32) -> &Self {
        self.click(&format!("Edit {resource}")).fill("count", &count.to_string()).click("Done")
    }

    /// Reviews and publishes the edits, and waits for this many instances to apply them.
    #[track_caller]
    pub fn publish(&self, instances: usize) -> &Self {
        self.click("Review…").click("Publish").applied_by(instances).click("Close")
    }

    #[track_caller]
    pub fn applied_by(&self, instances: usize) -> &Self {
        self.see(&format!("{instances} of {instances} applied"))
    }

    /// Presses keys, wherever the focus is.
    pub fn press(&self, keys: &str) -> &Self {
        let strokes =
            keys.chars().flat_map(|value| [KeyAction::Down { value }, KeyAction::Up { value }]);
        let actions = strokes.fold(KeyActions::new("keyboard".into()), KeyActions::then);
        self.runtime.block_on(self.client.perform_actions(actions)).unwrap();
        self
    }

    /// The label, name or text of what has the focus.
    pub fn focused(&self) -> Value {
        self.value("(e => e.ariaLabel || e.name || e.firstChild?.data)(document.activeElement)")
    }

    #[track_caller]
    pub fn tab_to(&self, name: &str) -> &Self {
        self.until(name, || self.focused() == name || self.press(&Key::Tab).focused() == name)
    }

    #[track_caller]
    fn type_over(&self, selector: &str, text: &str) -> &Self {
        let keys = format!("{}a{}{}{text}", Key::Control, Key::Null, Key::Backspace);
        self.act(Locator::Css(selector), async |element| element.send_keys(&keys).await)
    }

    #[track_caller]
    fn act(&self, at: Locator<'_>, act: impl AsyncFn(Element) -> Result<(), CmdError>) -> &Self {
        let attempt = async || act(self.client.find(at).await?).await;
        self.until(at, || self.runtime.block_on(attempt()).is_ok())
    }
}

/// Every test also fails if the page threw an error, or broke its content security policy.
impl Drop for Browser {
    fn drop(&mut self) {
        let log = send(&format!("{}/se/log", self.session_url), &[], Some(r#"{"type":"browser"}"#));
        let _ = self.runtime.block_on(self.client.clone().close());
        if !thread::panicking() {
            let log: Value = serde_json::from_str(&log.text).unwrap();
            let entries = log["value"].as_array().unwrap().iter();
            let faults: Vec<_> = entries.filter(|entry| entry["source"] != "network").collect();
            assert!(faults.is_empty(), "{faults:#?}");
        }
    }
}
