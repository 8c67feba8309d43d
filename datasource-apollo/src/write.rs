//! A swap, on a server that has none and that releases everyone's drafts together.
//!
//! In its [turn](crate::turn), a writer looks at the drafts and the latest release again and again.
//! It waits out drafts that are not its own, edits until the drafts are the release with its one
//! change, and releases only when a fresh look shows just that. A person who saves a draft in the
//! moment after that look shows in the release's answer, and the release is taken back.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use backon::BackoffBuilder;
use rulecast_core::store::{Key, StoreError, Version, connection::Connector};
use tokio::{
    sync::Mutex,
    time::{Instant, sleep},
};

use crate::{
    discovery::Dialer,
    items::{self, Items, PART},
    portal::{Draft, Portal, Released},
    release::{CONTENT, Release},
    session,
    turn::{PAUSES, Ticket, Turn},
};

/// How long one obstacle is waited out. A script releases its draft within this, and a config
/// service that caches has caught up.
const PATIENCE: Duration = Duration::from_millis(2500);
const TIME_LIMIT: Duration = Duration::from_secs(30);
/// How many drafts an error names.
const NAMED: usize = 5;

pub struct Writer {
    pub portal: Portal,
    /// Shows what instances are served.
    config_service: Arc<Connector<Dialer>>,
    ticket: Mutex<Ticket>,
}

impl Writer {
    pub fn new(portal: Portal, config_service: &Arc<Connector<Dialer>>) -> Self {
        Self { portal, config_service: config_service.clone(), ticket: Mutex::new(Ticket::new()) }
    }

    pub async fn swap(
        &self,
        key: &Key,
        expected: Option<&Version>,
        text: &str,
        author: Option<&str>,
    ) -> Result<(), StoreError> {
        let limit = if key.is_reserved() { self.portal.settings.value_limit } else { usize::MAX };
        let (value, parts) = items::split(text, limit);
        let mut ticket = self.ticket.lock().await;
        let turn = Turn::new(&self.portal, &mut ticket, key, &value);
        let (released, progress) = Default::default();
        let mut swap =
            Swap { writer: self, turn, key, expected, value, parts, author, released, progress };
        let outcome = swap.run().await;
        swap.finish(outcome.is_ok()).await;
        outcome
    }
}

struct Swap<'a> {
    writer: &'a Writer,
    turn: Turn<'a>,
    key: &'a Key,
    expected: Option<&'a Version>,
    /// What the key's item is to hold, and the parts that this names.
    value: String,
    parts: Items,
    author: Option<&'a str>,
    /// The latest release that has been seen.
    released: Released,
    progress: Progress,
}

#[derive(Default)]
struct Progress {
    /// The id of the release in which the key was found as expected.
    compared: Option<Option<u64>>,
    has_edited: bool,
    /// Whether it has made the item of a file. The portal's editor shows whichever item is first,
    /// so the ticket, which is older, has to go.
    has_made_the_file: bool,
}

/// What one look at the namespace led to.
enum Step {
    Done,
    Again,
    /// This is the error, unless it passes.
    Blocked(StoreError),
}

impl Swap<'_> {
    async fn run(&mut self) -> Result<(), StoreError> {
        let mut drafts = self.turn.take().await?;
        let (began, mut obstacle) = (Instant::now(), None);
        for pause in PAUSES.build().take_while(|_| began.elapsed() < TIME_LIMIT) {
            self.released = self.writer.portal.latest().await?;
            match self.step(&drafts).await? {
                Step::Done => return Ok(()),
                Step::Again => {}
                Step::Blocked(error) => {
                    let now = (error, self.released.id);
                    obstacle.take_if(|(known, _)| *known != now);
                    let ((error, _), since) = obstacle.get_or_insert((now, Instant::now()));
                    if since.elapsed() > PATIENCE {
                        return Err(error.clone());
                    }
                    sleep(pause).await;
                }
            }
            drafts = self.turn.drafts().await?;
        }
        Err(obstacle.map_or(StoreError::Busy(self.key.clone()), |((error, _), _)| error))
    }

    async fn step(&mut self, drafts: &[Draft]) -> Result<Step, StoreError> {
        let target = self.target();
        let is_released = items::differing(&self.released.items, &target).is_empty();
        // Someone else's release has taken our draft along.
        if is_released && self.progress.has_edited {
            return Ok(Step::Done);
        }
        if self.progress.compared != Some(self.released.id) {
            if let Some(obstacle) = self.compare().await? {
                return Ok(Step::Blocked(obstacle));
            }
            self.progress.compared = Some(self.released.id);
        }
        let drafted = values(drafts);
        let mut foreign = items::differing(&drafted, &self.released.items);
        foreign.retain(|name| !self.is_rulecasts(name, &drafted));
        if !foreign.is_empty() {
            return Ok(Step::Blocked(unreleased(&foreign, drafts)));
        }

        let edits = items::differing(&drafted, &target);
        if edits.is_empty() {
            return self.release(&target).await;
        }
        let is_first = !std::mem::replace(&mut self.progress.has_edited, true);
        self.edit(edits, drafts, &target).await?;
        if is_first {
            self.turn.delete_other_tickets(drafts).await?;
        }
        Ok(Step::Again)
    }

    /// The latest release with our change.
    fn target(&self) -> Items {
        let mut target = self.released.items.clone();
        if self.writer.portal.settings.format.is_file() {
            target.entry(CONTENT.into()).or_default();
        }
        target.insert(self.key.to_string(), self.value.clone());
        target.extend(self.parts.clone());
        items::drop_unused_parts(&mut target);
        target
    }

    /// Fails unless instances are served the expected version. Gives an obstacle if they are served
    /// something else than the portal has released.
    async fn compare(&self) -> Result<Option<StoreError>, StoreError> {
        let (served, own) =
            (session::latest(&self.writer.config_service).await?, &self.released.items);
        // The app's own items may be laid over those of a public namespace.
        let is_overlaid = served.release_key.as_ref().is_some_and(|key| key.contains('+'));
        let mut differing = items::differing(own, &served.items).into_iter();
        let found = if served.branch.is_some() {
            Release::of(own.clone(), served.format).get(self.key)?
        } else if differing.all(|name| is_overlaid && !own.contains_key(name)) {
            served.get(self.key)?
        } else {
            return Ok(Some(StoreError::Refused(format!(
                "the config service does not serve what the portal has released in {}; \
                 check that portal= and env= are of the same environment as the source's servers",
                self.writer.portal.settings.namespace
            ))));
        };
        match Version::is_expected(found.as_ref().map(|stored| &stored.version), self.expected) {
            true => Ok(None),
            false => Err(StoreError::Conflict(self.key.clone())),
        }
    }

    /// Whether this write, or one that was killed, is why a draft differs from the release.
    fn is_rulecasts(&self, name: &str, drafted: &Items) -> bool {
        let is_new_file = |value: &str| {
            name == CONTENT && value.is_empty() && !self.released.items.contains_key(CONTENT)
        };
        name.starts_with(PART)
            || drafted
                .get(name)
                .is_some_and(|value| self.turn.accounts_for(name, value) || is_new_file(value))
    }

    /// Gives these drafts the values of `target`. A part is there for as long as an item names it.
    async fn edit(
        &mut self,
        mut names: Vec<&str>,
        drafts: &[Draft],
        target: &Items,
    ) -> Result<(), StoreError> {
        let is_file = self.writer.portal.settings.format.is_file();
        names.sort_by_key(|&name| match (name.starts_with(PART), target.contains_key(name)) {
            _ if is_file && name == CONTENT => 0,
            (true, true) => 1,
            (false, _) => 2,
            (true, false) => 3,
        });
        for name in names {
            let draft = match drafts.iter().filter(|draft| draft.key == name).collect::<Vec<_>>()[..]
            {
                [] => Draft { key: name.into(), ..Draft::default() },
                [draft] => draft.clone(),
                _ => {
                    return Err(StoreError::Refused(format!(
                        "Apollo has several items called {name}; delete all but one in its portal"
                    )));
                }
            };
            self.progress.has_made_the_file |= is_file && name == CONTENT && draft.editor.is_none();
            self.turn.renew().await?;
            match target.get(name).cloned() {
                Some(value) => self.writer.portal.put(&Draft { value, ..draft }).await?,
                None => self.writer.portal.delete(name).await?,
            }
        }
        Ok(())
    }

    async fn release(&mut self, target: &Items) -> Result<Step, StoreError> {
        let portal = &self.writer.portal;
        let comment = self.author.map(|author| format!("by {author}")).unwrap_or_default();
        self.progress.has_edited = true;
        self.released = portal.release(&format!("Rulecast: {}", self.key), &comment).await?;
        let slipped = items::differing(&self.released.items, target);
        let (false, Some(id)) = (slipped.is_empty(), self.released.id) else {
            return Ok(Step::Done);
        };
        portal.roll_back(id).await.map(|()| Step::Again).map_err(|error| {
            StoreError::Refused(format!(
                "someone saved {:?} just as {} was released, and that release, which has both, \
                 could not be taken back: {error}",
                &slipped[..slipped.len().min(NAMED)],
                self.key
            ))
        })
    }

    /// Leaves no draft of Rulecast's behind, or else leaves the mark that tells of it.
    async fn finish(mut self, has_succeeded: bool) {
        let has_drafts = self.progress.has_edited && !has_succeeded;
        if (has_drafts || self.turn.follows_a_killed_writer())
            && let Err(error) = self.take_drafts_back().await
        {
            tracing::warn!(key = %self.key, %error, "a draft may be left in Apollo until the next write");
            return self.turn.abandon();
        }
        let is_released = self.released.items.contains_key(self.turn.ticket());
        self.turn.leave(is_released && !self.progress.has_made_the_file).await;
    }

    async fn take_drafts_back(&mut self) -> Result<(), StoreError> {
        let drafts = self.turn.drafts().await?;
        self.released = self.writer.portal.latest().await?;
        let (drafted, released) = (values(&drafts), self.released.items.clone());
        let mut names = items::differing(&drafted, &released);
        names.retain(|name| self.is_rulecasts(name, &drafted));
        self.edit(names, &drafts, &released).await?;
        self.turn.clear_abandoned().await
    }
}

fn values(drafts: &[Draft]) -> Items {
    drafts.iter().map(|draft| (draft.key.clone(), draft.value.clone())).collect()
}

fn unreleased(names: &[&str], drafts: &[Draft]) -> StoreError {
    let theirs = drafts.iter().filter(|draft| names.contains(&&*draft.key));
    let editors: BTreeSet<_> = theirs.filter_map(|draft| draft.editor.clone()).collect();
    StoreError::Unreleased {
        items: names.iter().take(NAMED).map(|&name| name.into()).collect(),
        editors: editors.into_iter().take(NAMED).collect(),
    }
}
