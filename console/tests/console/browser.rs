//! Headless Chromium, driven as a person would: by the words on the page.

use std::{
    fmt::Debug,
    ops::Deref,
    thread,
    time::{Duration, Instant},
};

use fantoccini::{
    Locator,
    actions::{InputSource, KeyAction, KeyActions, MOUSE_BUTTON_LEFT, MouseActions, PointerAction},
    elements::Element,
    error::CmdError,
    key::Key,
    wd::WindowHandle,
};
use rulecast_tests::PATIENCE;
use serde_json::{Value, json};

use crate::{chromium::Chromium, stage::send};

/// Between two looks at the page, each of which takes processor time from it.
const PAUSE: Duration = Duration::from_millis(50);

/// A tab of its own.
pub struct Browser {
    /// It is there until the tab is dropped.
    chromium: Option<Chromium>,
    /// The blank tab that keeps Chromium running.
    first_tab: WindowHandle,
}

impl Deref for Browser {
    type Target = Chromium;

    fn deref(&self) -> &Chromium {
        self.chromium.as_ref().unwrap()
    }
}

impl Browser {
    pub fn open(url: &str) -> Self {
        let chromium = Chromium::take();
        let first_tab = chromium.runtime.block_on(async {
            let (client, first_tab) = (&chromium.client, chromium.client.window().await?);
            client.switch_to_window(client.new_window(true).await?.handle).await.map(|()| first_tab)
        });
        let browser = Self { chromium: Some(chromium), first_tab: first_tab.unwrap() };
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
        self.act(Locator::XPath(&path_to(name)), async |element| element.click().await)
    }

    /// Two clicks on one spot, with time for the page to change in between.
    #[track_caller]
    pub fn double_click(&self, name: &str) -> &Self {
        self.act(Locator::XPath(&path_to(name)), async |element| {
            let button = MOUSE_BUTTON_LEFT;
            let click = || [PointerAction::Down { button }, PointerAction::Up { button }];
            let to = PointerAction::MoveToElement { element, duration: None, x: 0.0, y: 0.0 };
            let pause = PointerAction::Pause { duration: Duration::from_millis(200) };
            let all = [to].into_iter().chain(click()).chain([pause]).chain(click());
            let mouse = all.fold(MouseActions::new("mouse".into()), MouseActions::then);
            self.client.perform_actions(mouse).await
        })
    }

    /// Waits until an element with this text is on the screen, and under nothing else.
    #[track_caller]
    pub fn see_unscrolled(&self, text: &str) -> &Self {
        let script = format!(
            "[...document.querySelectorAll('strong, p, figcaption *')].some(e => {{
                const {{ x, y, height }} = e.getBoundingClientRect();
                return e.textContent.includes({}) &&
                    e.contains(document.elementFromPoint(x + 4, y + height / 2));
            }})",
            json!(text)
        );
        self.until(("in view", text), || self.value(&script) == true)
    }

    /// What the field of this name holds.
    pub fn field(&self, name: &str) -> Value {
        self.value(&format!("document.getElementsByName('{name}')[0]?.value"))
    }

    /// Gives the page this many pixels, which may be fewer than a window can have.
    pub fn resize(&self, width: u32, height: u32) -> &Self {
        let params =
            json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        let command = json!({ "cmd": "Emulation.setDeviceMetricsOverride", "params": params });
        send(&format!("{}/goog/cdp/execute", self.session_url), &[], Some(&command.to_string()));
        self
    }

    /// As a PNG.
    pub fn screenshot(&self) -> Vec<u8> {
        self.runtime.block_on(self.client.screenshot()).unwrap()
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

fn path_to(name: &str) -> String {
    format!(
        "//*[self::button or self::a or self::option or self::b or self::bdi or parent::a]\
         [ancestor::dialog or not(//dialog)][not(@disabled or @aria-disabled='true')]\
         [not(ancestor::h1 or parent::*[@class='place'])][@aria-label='{name}' or text()='{name}']"
    )
}

/// Every test also fails if the page threw an error, or broke its content security policy.
impl Drop for Browser {
    fn drop(&mut self) {
        let log = send(&format!("{}/se/log", self.session_url), &[], Some(r#"{"type":"browser"}"#));
        let closed = self.runtime.block_on(async {
            self.client.execute("localStorage.clear()", Vec::new()).await?;
            self.client.close_window().await?;
            self.client.switch_to_window(self.first_tab.clone()).await
        });
        if let Some(chromium) = self.chromium.take().filter(|_| closed.is_ok()) {
            chromium.give_back();
        }
        if !thread::panicking() {
            let log: Value = serde_json::from_str(&log.text).unwrap();
            let entries = log["value"].as_array().unwrap().iter();
            let faults: Vec<_> = entries.filter(|entry| entry["source"] != "network").collect();
            assert!(faults.is_empty(), "{faults:#?}");
        }
    }
}
