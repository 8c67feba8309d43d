//! How Rulecast's writers of one namespace take turns.
//!
//! Apollo has no lock and no compare-and-swap. A release publishes every draft, and two creations of
//! one item both succeed and leave it damaged. So each writer has an item of its own, its *ticket*.
//! It marks the ticket and then lists the drafts, and the turn is its own if no other ticket is
//! marked. Of two who mark at once, at least one sees the other, and the later comer steps back.
//!
//! The mark is the ticket's comment, which is no part of a release. It names the draft that the
//! writer is about to make. A mark that stops changing is *abandoned*: its writer was killed, and
//! whoever has the next turn takes that draft back.

use std::{
    collections::HashMap,
    time::{Duration, SystemTime},
};

use backon::{BackoffBuilder, ExponentialBuilder};
use rulecast_base::Digest;
use rulecast_core::store::{Key, StoreError};
use tokio::time::{Instant, sleep};

use crate::{
    items::TICKET,
    portal::{Draft, Portal},
};

const TICKET_VALUE: &str = "Rulecast's writers take turns by this item";
const ABANDONED_AFTER: Duration = Duration::from_secs(15);
const RENEW_AFTER: Duration = Duration::from_secs(3);
const WAIT_AT_MOST: Duration = Duration::from_secs(60);
pub const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(5))
    .with_max_delay(Duration::from_millis(200))
    .without_max_times()
    .with_jitter();

/// One store's ticket. It serves write after write, and the next writer's release removes it.
pub struct Ticket {
    name: String,
    /// The ticket that it had before, and could not clear. Nobody has to wait for that one.
    former: Option<String>,
}

impl Ticket {
    pub fn new() -> Self {
        Self { name: format!("{TICKET}{:016x}", fastrand::u64(..)), former: None }
    }
}

/// What a marked ticket says.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Mark {
    /// When its writer began to wait, in ms since 1970. This only decides who steps back.
    since: u64,
    /// Rises each time that the mark is made.
    count: u64,
    /// The short digest of the draft's value.
    digest: String,
    item: String,
}

impl Mark {
    fn on(ticket: &Draft) -> Option<Self> {
        let comment = ticket.comment.as_deref().filter(|_| ticket.key.starts_with(TICKET))?;
        let ["writing", item, digest, since, count] = comment.split(' ').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let (since, count) = (since.parse().ok()?, count.parse().ok()?);
        Some(Self { since, count, digest: digest.into(), item: item.into() })
    }

    fn comment(&self) -> String {
        let Self { since, count, digest, item } = self;
        format!("writing {item} {digest} {since} {count}")
    }
}

/// One write's use of a ticket.
pub struct Turn<'a> {
    portal: &'a Portal,
    ticket: &'a mut Ticket,
    key: &'a Key,
    mark: Mark,
    marked_at: Instant,
    /// By the names of their tickets.
    abandoned: HashMap<String, Mark>,
}

impl<'a> Turn<'a> {
    /// A turn, not yet taken, in which `key` is to get the draft `value`.
    pub fn new(portal: &'a Portal, ticket: &'a mut Ticket, key: &'a Key, value: &str) -> Self {
        let since = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        let mark =
            Mark { since, count: 0, digest: Digest::of(value).short(), item: key.to_string() };
        Self { portal, ticket, key, mark, marked_at: Instant::now(), abandoned: HashMap::new() }
    }

    /// Waits for the turn, and gives the drafts as they are then.
    pub async fn take(&mut self) -> Result<Vec<Draft>, StoreError> {
        let (began, mut first_seen, mut is_marked) = (Instant::now(), HashMap::new(), true);
        for pause in PAUSES.build().take_while(|_| began.elapsed() < WAIT_AT_MOST) {
            if is_marked {
                self.mark().await?;
            }
            let drafts = self.portal.drafts().await?;
            let others = drafts.iter().filter(|draft| draft.key != self.ticket.name);
            let marked = others.filter_map(|draft| Some((draft.key.clone(), Mark::on(draft)?)));
            let (abandoned, rivals): (HashMap<_, _>, _) =
                marked.partition(|marked: &(String, Mark)| {
                    let seen = first_seen.entry(marked.clone()).or_insert_with(Instant::now);
                    seen.elapsed() > ABANDONED_AFTER
                        || self.ticket.former.as_ref() == Some(&marked.0)
                });
            if is_marked && rivals.is_empty() && self.is_marked_in(&drafts) {
                self.abandoned = abandoned;
                return Ok(drafts);
            }
            let ours = (self.mark.since, &self.ticket.name);
            let is_first = rivals.iter().all(|(name, mark)| ours < (mark.since, name));
            if is_marked && !is_first {
                self.set(&self.ticket.name, None).await?;
            }
            if is_marked || !is_first {
                sleep(pause).await;
            }
            is_marked = is_first;
        }
        Err(StoreError::Busy(self.key.clone()))
    }

    /// The drafts, if the turn has not been taken for an abandoned one.
    pub async fn drafts(&mut self) -> Result<Vec<Draft>, StoreError> {
        let drafts = self.portal.drafts().await?;
        if !self.is_marked_in(&drafts) {
            return Err(StoreError::Busy(self.key.clone()));
        }
        if self.marked_at.elapsed() > RENEW_AFTER {
            self.mark().await?;
        }
        Ok(drafts)
    }

    /// Shows that the writer lives, if that is due.
    pub async fn renew(&mut self) -> Result<(), StoreError> {
        if self.marked_at.elapsed() > RENEW_AFTER {
            self.drafts().await?;
        }
        Ok(())
    }

    /// Whether this writer, or one that was killed, has made that draft.
    pub fn accounts_for(&self, name: &str, value: &str) -> bool {
        let mut marks = self.abandoned.values().chain([&self.mark]);
        marks.any(|mark| mark.item == name && mark.digest == Digest::of(value).short())
    }

    pub fn follows_a_killed_writer(&self) -> bool {
        !self.abandoned.is_empty()
    }

    /// Takes the abandoned marks off, once their drafts have been taken back.
    pub async fn clear_abandoned(&mut self) -> Result<(), StoreError> {
        for (name, _) in std::mem::take(&mut self.abandoned) {
            self.set(&name, None).await?;
        }
        Ok(())
    }

    /// Deletes the tickets that nobody is using. One that is needed again is made again.
    pub async fn delete_other_tickets(&mut self, drafts: &[Draft]) -> Result<(), StoreError> {
        let abandoned = std::mem::take(&mut self.abandoned);
        for draft in drafts.iter().filter(|draft| draft.key.starts_with(TICKET)) {
            if Mark::on(draft).is_none() || abandoned.contains_key(&draft.key) {
                self.portal.delete(&draft.key).await?;
            }
        }
        Ok(())
    }

    pub fn ticket(&self) -> &str {
        &self.ticket.name
    }

    /// Ends the turn. A ticket that is in the release stays, so the portal shows nothing to release.
    pub async fn leave(self, keeps_ticket: bool) {
        let name = &self.ticket.name;
        let left =
            if keeps_ticket { self.set(name, None).await } else { self.portal.delete(name).await };
        if let Err(error) = left {
            tracing::debug!(%error, "cannot clear the ticket");
        }
    }

    /// Leaves the mark, so that the next writer finds the draft that could not be taken back.
    pub fn abandon(self) {
        *self.ticket = Ticket { former: Some(self.ticket.name.clone()), ..Ticket::new() };
    }

    async fn mark(&mut self) -> Result<(), StoreError> {
        self.mark.count += 1;
        self.marked_at = Instant::now();
        self.set(&self.ticket.name, Some(self.mark.comment())).await
    }

    fn is_marked_in(&self, drafts: &[Draft]) -> bool {
        let own = drafts.iter().find(|draft| draft.key == self.ticket.name);
        own.and_then(Mark::on).is_some_and(|mark| mark == self.mark)
    }

    async fn set(&self, ticket: &str, comment: Option<String>) -> Result<(), StoreError> {
        let (key, value) = (ticket.into(), TICKET_VALUE.into());
        let comment = comment.or(Some("idle".into()));
        self.portal.put(&Draft { key, value, comment, ..Draft::default() }).await
    }
}
