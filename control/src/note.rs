//! What a plan or a receipt tells the operator besides the changes.

use rulecast_base::{Kind, Message};
use rulecast_core::{key::Key, switches::Switch};
use serde::Serialize;

/// The longest author and reason that are stored, in bytes.
pub(crate) const MAX_REASON_BYTES: usize = 500;

/// The codes and parameters of the messages in [`Plan::notes`](crate::Plan::notes) and
/// [`Receipt::notes`](crate::Receipt::notes).
#[derive(Clone, Debug, Serialize, thiserror::Error)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(tag = "code", content = "params", rename_all = "kebab-case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "each sentence documents its variant")]
pub enum Note {
    #[error("this goes back to version {number}")]
    GoesBack { number: u64 },
    #[error("this undoes the first version, before which there were no rules")]
    UndoesFirst,
    #[error("the rules have been rolled back already, by {author}; --to goes to any other version")]
    RolledBackAlready { author: String },
    #[error("this is version {version}, which {holder} holds")]
    Restores { version: String, holder: String },
    #[error("the stored document is not valid: {reason}")]
    StoredInvalid { reason: Message },
    #[error("the changes are against version {number} of the history, which instances enforce")]
    AgainstHistory { number: u64 },
    #[error(
        "what this changes is not known: {instances} live instances enforce version {version}, which \
         neither the key nor its history has; `rulecast restore {kind}` can bring it back first"
    )]
    AgainstUnknown { kind: Kind, version: String, instances: usize },
    #[error("this removes every {kind} rule")]
    RemovesEveryRule { kind: Kind },
    #[error("the comments in {key} will be lost; the history keeps the text that has them")]
    LosesComments { key: Key },
    #[error("this creates something new: {app} has no rules here yet, and no live instances")]
    CreatesApp { app: String },
    #[error("the most similar keys that exist are {}", .keys.join(", "))]
    SimilarKeys { keys: Vec<String> },
    #[error("rollout {id} stays open; `rulecast rollout abort` ends it")]
    RolloutStaysOpen { id: String },
    #[error("rollout {id} will be aborted; `rulecast rollout abort` would do only that")]
    RolloutWillBeAborted { id: String },
    #[error("rollout {id} was aborted")]
    RolloutWasAborted { id: String },
    #[error("rollout {id} is superseded, but could not be closed: {reason}")]
    RolloutNotClosed { id: String, reason: Message },
    #[error("the rollout has been started already")]
    StartedAlready,
    #[error("the rollout has been promoted already")]
    PromotedAlready,
    #[error("the rollout has been aborted already")]
    AbortedAlready,
    #[error("these rules equal the stored ones, so there is nothing to roll out")]
    NothingToRollOut,
    #[error("this resumes the open rollout")]
    Resumes,
    #[error("the rollout document is malformed, and will be replaced")]
    ReplacesMalformedRollout,
    #[error("no live instance has the id {id}")]
    NoSuchInstance { id: String },
    #[error("a shadow: they only count what these rules would block")]
    Shadow,
    #[error(
        "{instances} of the instances are Java services: they cannot count what rules would block, and \
         a guard sees only each resource's totals there"
    )]
    JavaSeesLess { instances: usize },
    #[error(
        "{instances} of the instances are agents without --sentinel: nothing tells how their services fare"
    )]
    AgentsSeeNothing { instances: usize },
    #[error(
        "gateway rules are on API groups that this app will not have, and limit nothing without them: {}",
        .names.join(", ")
    )]
    LeavesNoGroups { names: Vec<String> },
    #[error(
        "this takes the place of rules inherited from {layer}: {}{}",
        .rules.join("; "),
        if *.more == 0 { String::new() } else { format!("; and {} more", .more) }
    )]
    ReplacesInherited { layer: String, rules: Vec<String>, more: usize },
    #[error("they are all in already; widening never takes anyone out")]
    AllInAlready,
    #[error("this adds no live instance")]
    AddsNobody,
    #[error(
        "the first step leaves no unchanged instance to compare with, so a shadow comes before it"
    )]
    ShadowForBaseline,
    #[error("the rollout is now moved by hand, and its canaries no longer need to hear its guard")]
    Unguarded,
    #[error("this changes rules that are switched off, and stay so: {switch}")]
    UnderASwitch { switch: Box<Switch> },
    #[error("no stored rule matches; is the name right?")]
    NoRuleMatches,
    #[error(
        "none of the app's own rules in that directory matches; unless the rule is inherited, is the name right?"
    )]
    NoOwnRuleMatches,
    #[error(
        "no local switch of {app} matches; --local ends none that is stored in the source, or that was made with another --app"
    )]
    NoLocalSwitch { app: String },
    #[error("rules that the same calls may meet need a switch of their own: {}", .rules.join("; "))]
    RulesStayOn { rules: Vec<String> },
    #[error("authority rules stay on unless their kind is named")]
    AuthorityStaysOn,
    #[error("Java services that read the rules' keys directly are not affected")]
    JavaUnaffected,
    #[error("its version of Rulecast has no switches")]
    KnowsNoSwitches,
    #[error("a switch of {layer} keeps some of these rules off; `enable --app {layer}` ends that")]
    StillOffInLayer { layer: String },
    #[error(
        "{instances} instances have local switches, which only `enable --local` on their hosts ends"
    )]
    LocalSwitchesStay { instances: usize },
    #[error(
        "{instances} instances have switches that neither the key nor its history has, and will drop them"
    )]
    ReplacesUnknownSwitches { instances: usize },
    #[error(
        "this holds only for the instances of {app} that keep their state in {directory}; they read it every second"
    )]
    OnlyLocal { app: String, directory: String },
    #[error(
        "no instance of {app} has a snapshot in {directory}, so this may reach none; is --state-dir or --env wrong?"
    )]
    NoSnapshotsThere { app: String, directory: String },
    #[error("the canaries show harm to {name}; `rulecast status` has the figures")]
    ShowsHarm { name: String },
    #[error(
        "a guard is still listed for it; if that one is running, whichever is done with a step first takes the next"
    )]
    OtherGuard,
    #[error(
        "this source has no presence, so nothing will tell which instances take part, or how they fare"
    )]
    Unacknowledged,
    #[error("only the first {limit} bytes of the reason are kept")]
    ReasonCut { limit: usize },
    #[error("the history was damaged; it is now in {key}, and a new one has begun")]
    HistorySetAside { key: Key },
    #[error("what it changed is not known, as the history no longer has the version before it")]
    PredecessorGone,
    #[error("this is not in the history, or not whole: {reason}")]
    NotRecorded { reason: Message },
}

impl From<Note> for Message {
    fn from(note: Note) -> Self {
        Self::of(&note)
    }
}

/// As much of an author or a reason as is stored, with a mark where it was cut.
pub(crate) fn clipped(text: &str) -> String {
    if text.len() <= MAX_REASON_BYTES {
        return text.into();
    }
    format!("{}…", &text[..text.floor_char_boundary(MAX_REASON_BYTES)])
}
