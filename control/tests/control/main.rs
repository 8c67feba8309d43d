//! The commands on a simulated store, whose clock, delays and stale reads a seed decides.

mod guard;
mod history;
mod simulation;
mod store;
mod stored_formats;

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
    Control::new(std::sync::Arc::new(store.clone()), layout(), "operator")
}

async fn publish(control: &Control, rules: &Rules) -> Result<Receipt, ControlError> {
    control.apply(&control.plan_publish(rules).await?, "").await
}
