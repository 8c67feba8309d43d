//! Reading the key of an app's switches, and its history.

use futures_util::{StreamExt, TryStreamExt, stream};
use rulecast_base::{Digest, text::decode};
use rulecast_core::{
    Layout, Location,
    history::Cause,
    key::Key,
    store::{StoreError, Stored},
    switches::Switches,
    unless_forbidden,
    versioned::{self, FormatError},
};
use rulecast_rules::rule::Kind;
use serde::Serialize;

use super::{SwitchChange, request::changes};
use crate::{
    Control, ControlError,
    document::Hashed,
    history::{AT_ONCE, Recorded},
    plan::NewText,
};

/// The key of the switches, as one command read it.
pub(crate) struct SwitchView {
    pub key: Key,
    pub stored: Option<Stored>,
    /// Whether the key is broken, or has been deleted.
    pub is_lost: bool,
    /// What it holds or, if it is lost, the last valid version in its history. Instances run that.
    pub switches: Switches,
    /// The version of `switches`, if they have one.
    pub version: Option<String>,
}

impl Recorded for SwitchView {
    fn location(&self, _: &Layout) -> Location {
        self.key.clone().into()
    }

    fn content(&self) -> &'static str {
        "switches"
    }

    fn key(&self) -> &Key {
        &self.key
    }

    fn stored(&self) -> Option<Hashed> {
        self.stored.clone().map(|stored| Hashed::new(stored, None))
    }

    async fn replace(
        &mut self,
        control: &Control,
        key: Key,
        new: &NewText,
    ) -> Result<(), StoreError> {
        let expected = self.stored.as_ref().map(|stored| &stored.version);
        self.stored = Some(control.store.write(&key, expected, new.text.as_bytes()).await?);
        Ok(())
    }
}

/// One write of an app's switches.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct SwitchRevision {
    /// When, in seconds since 1970, if that is known.
    pub at: Option<u64>,
    /// Who; `None` if it was written outside Rulecast.
    pub author: Option<String>,
    /// Why.
    pub message: String,
    /// What it changed.
    pub switches: Vec<SwitchChange>,
}

fn open(bytes: &[u8]) -> Result<Switches, FormatError> {
    versioned::decode(decode(bytes).unwrap_or_default().as_bytes())
}

impl Control {
    pub(crate) async fn switch_view(&self) -> Result<SwitchView, ControlError> {
        let key = self.layout.switches().clone();
        let stored = self.store.read(&key).await?;
        let is_lost = stored.is_some();
        let mut view =
            SwitchView { key, stored, is_lost, switches: Switches::default(), version: None };
        match view.stored.as_ref().map(|stored| (open(&stored.bytes), Digest::of(&stored.bytes))) {
            Some((Ok(switches), digest)) => {
                return Ok(SwitchView {
                    is_lost: false,
                    switches,
                    version: Some(digest.short()),
                    ..view
                });
            }
            Some((Err(FormatError::Unknown(format)), _)) => {
                return Err(ControlError::LaterFormat { key: view.key, format });
            }
            _ => {}
        }
        let history = self.index_if_any(&view).await?.history;
        for entry in history.versions().collect::<Vec<_>>() {
            view.is_lost = true;
            let bytes = entry.document(&self.store, &view.key).await?;
            if let Some(Ok(switches)) = bytes.as_deref().map(open) {
                return Ok(SwitchView {
                    switches,
                    version: entry.digest.map(|it| it.short()),
                    ..view
                });
            }
        }
        Ok(view)
    }

    /// [`switch_view`](Self::switch_view), for a command that has other things to do.
    pub(crate) async fn switches_if_readable(&self) -> Result<Option<SwitchView>, ControlError> {
        let view = self.switch_view().await;
        view.map(Some).or_else(|error| if error.is_transient() { Err(error) } else { Ok(None) })
    }

    /// The writes of the app's switches that concern rules of `kind`, newest first.
    pub async fn switch_history(&self, kind: Kind) -> Result<Vec<SwitchRevision>, ControlError> {
        let Some(view) = self.switches_if_readable().await? else { return Ok(Vec::new()) };
        let history = self.index_if_any(&view).await?.history;
        let entries: Vec<_> = history.entries.iter().filter(|entry| entry.is_version()).collect();
        let current = view.stored.as_ref().map(|stored| (Digest::of(&stored.bytes), &stored.bytes));
        let texts = entries.iter().map(async |entry| match current {
            Some((digest, bytes)) if entry.digest == Some(digest) => Ok(Some(bytes.clone())),
            _ => unless_forbidden(entry.document(&self.store, &view.key).await),
        });
        let texts: Vec<_> =
            stream::iter(texts.collect::<Vec<_>>()).buffered(AT_ONCE).try_collect().await?;

        let (mut old, mut revisions) = (Switches::default(), Vec::new());
        for (entry, text) in entries.into_iter().zip(texts) {
            let Some(Ok(mut new)) = text.as_deref().map(open) else { continue };
            new.switches.retain(|switch| switch.has_kind(kind));
            new.switches.iter_mut().for_each(|one| one.except.retain(|scope| scope.has_kind(kind)));
            let switches = changes(&old, &new, entry.millis());
            revisions.extend((!switches.is_empty()).then(|| SwitchRevision {
                at: Some(entry.at).filter(|&at| at > 0),
                author: (entry.cause != Cause::External).then(|| entry.author.clone()),
                message: entry.message.clone(),
                switches,
            }));
            old = new;
        }
        revisions.reverse();
        Ok(revisions)
    }
}
