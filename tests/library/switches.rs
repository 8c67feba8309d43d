//! An instance whose credentials cover its rules, and not its switches.

use std::{fmt, sync::Arc};

use rulecast::{
    Builder,
    rule::Kind,
    store::{Changes, Key, ReadStore, Store, StoreError, Stored, async_trait},
};

use crate::{Source, eventually};

struct OnlyRules(Store);

fn permit(keys: &[Key]) -> Result<(), StoreError> {
    let denied = keys.iter().find(|key| key.as_str().ends_with(".switches"));
    denied.map_or(Ok(()), |key| Err(StoreError::Forbidden(key.to_string())))
}

#[async_trait]
impl ReadStore for OnlyRules {
    async fn read(&self, key: &Key) -> Result<Option<Stored>, StoreError> {
        permit(std::slice::from_ref(key))?;
        self.0.read(key).await
    }

    async fn watch(&self, keys: &[Key]) -> Result<Changes, StoreError> {
        permit(keys)?;
        assert!(keys.iter().any(|key| key.as_str().ends_with(".rollout")));
        self.0.watch(keys).await
    }
}

impl fmt::Display for OnlyRules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[test]
fn it_is_ready_and_watches_rules_and_rollouts_as_before() {
    let source = Source::new();
    let store = Arc::new(OnlyRules(rulecast::open_store(source.url()).unwrap()));
    let builder = Builder::on_read_only_store(store, "shop").env("prod").instance("web-1");
    let rulecast = builder.state_dir(None).start().unwrap();
    let status = rulecast.status();
    assert!(status.ready() && status.connected && status.switches[0].refusal.is_some());
    source.write(Kind::Flow, r#"[{"resource":"a","count":3}]"#);
    eventually(|| rulecast.flow().rules().len() == 1);
}
