//! The real sync loop, following the flow rules of a simulated store on the test's own runtime.

use std::{path::PathBuf, sync::Arc};

use futures_util::FutureExt;
use rulecast_base::Digest;
use rulecast_core::{
    fleet::PresenceRecord,
    store::Store,
    sync::{Choice, Feed, Following, KeyStatus, Layer, Status, SyncOptions, keep_announced},
};
use rulecast_rules::rule::{Kind, Rules};
use tokio::sync::watch;

use crate::{identity, layout, store::clock};

pub struct Instance {
    pub number: usize,
    following: Following<Rules>,
}

impl Instance {
    /// `on_apply` sees each choice that is put in force.
    pub fn start(
        store: Store,
        number: usize,
        state_dir: Option<PathBuf>,
        on_apply: impl Fn(&Choice<Rules>) + Send + Sync + 'static,
    ) -> Self {
        let feed = Feed {
            document: Some(layout().document(Kind::Flow)),
            location: layout().location(Kind::Flow).clone(),
            converter: Arc::new(Kind::Flow),
            fallback: None,
            apply: Box::new(move |choice| {
                on_apply(choice);
                Ok(())
            }),
        };
        let presence = store.clone();
        let options = SyncOptions {
            layers: vec![Layer { layout: layout(), identity: Some(identity(number).into()) }],
            state_dir,
            companion: Some(Box::new(move |status| report(presence, number, status).boxed())),
            clock,
            single_threaded: true,
            ..SyncOptions::default()
        };
        Self { number, following: Following::start(store, vec![feed], options).unwrap() }
    }

    /// One with no snapshot, after its first load.
    pub async fn loaded(store: Store, number: usize) -> Self {
        let instance = Self::start(store, number, None, |_| {});
        instance.following.first_load().await;
        instance
    }

    pub fn source(&self) -> watch::Receiver<Status<Rules>> {
        self.following.status()
    }

    pub fn status(&self) -> KeyStatus<Rules> {
        self.following.status().borrow().keys[0].clone()
    }

    pub fn rules(&self) -> Option<Rules> {
        Some((*self.status().choice.running?.value).clone())
    }

    pub fn runs(&self) -> Option<Digest> {
        self.status().choice.running?.digest
    }
}

async fn report(store: Store, number: usize, mut status: watch::Receiver<Status<Rules>>) {
    let identity = identity(number);
    let record = |status: &Status<Rules>| {
        let kinds = status.kinds().map(|(kind, key)| (kind.name().into(), key.into())).collect();
        PresenceRecord { identity: identity.clone(), kinds, ..PresenceRecord::default() }.encode()
    };
    let (sender, latest) = watch::channel(record(&status.borrow()));
    let keep_current = async {
        while status.changed().await.is_ok() {
            sender.send_replace(record(&status.borrow()));
        }
        drop(sender);
    };
    let layout = layout();
    tokio::join!(keep_announced(&store, layout.fleet(), &identity.id, latest), keep_current);
}
