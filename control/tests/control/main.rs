//! The commands on a simulated store, whose clock, delays and stale reads a seed decides.

mod follower;
mod history;
mod instance;
mod losses;
mod simulation;
mod store;
mod stored_formats;

use std::time::Duration;

use rulecast_base::Message;
use rulecast_control::{Control, ControlError, Receipt};
use rulecast_core::{Layout, fleet::Identity, key::Key};
use rulecast_rules::rule::{FlowRule, Kind, Rules};

use self::store::SimulatedStore;

fn layout() -> Layout {
    Layout::new("shop", Some("prod")).unwrap()
}

fn key() -> Key {
    layout().key(Kind::Flow).clone()
}

fn limit(count: u32) -> Rules {
    vec![FlowRule::qps("createOrder", count.into()).build().unwrap()].into()
}

fn identity(number: usize) -> Identity {
    let labels = [("zone".into(), ["a", "b"][number % 2].into())].into();
    Identity { id: format!("web-{number}"), ip: Some([192, 0, 2, number as u8].into()), labels }
}

fn control(store: &SimulatedStore) -> Control {
    operator(store, "operator")
}

fn operator(store: &SimulatedStore, name: &str) -> Control {
    Control::new(store.connect(Duration::from_millis(15)), layout(), name).with_clock(store::clock)
}

async fn publish(control: &Control, rules: &Rules) -> Result<Receipt, ControlError> {
    control.apply(&control.plan_publish(rules).await?, "").await
}

fn codes(notes: &[Message]) -> Vec<&str> {
    notes.iter().map(|note| note.code.as_str()).collect()
}
