// What the server sends. `cargo test -p rulecast-console --lib` writes this file.
// biome-ignore-all format: it is generated

/** A rule, with the fields of its table and any others. */
export type Rule = Record<string, unknown>;

export type Ability = "list" | "write" | "atomic-swap" | "presence";

export type Accuracy = "counted" | "shares" | "tiny-shares" | "mixed" | "uncountable" | "unenforced" | "several-backends";

export type Ack = { "state": "applied" }
  | { "state": "waiting" }
  | { "state": "gone" }
  | { "state": "refused", "reason": string };

export type Acks = { [key in string]: Ack };

export type AgentRole = "checks" | "java" | "files";

export type ApiError = { type: ErrorType, code: string, params: unknown, message: string };

export type AppBreakers = { place: Place, open: Slice<string>, silent: number };

export type AppSummary = { place: Place, summary: Summary | null, error: Message | null, inherits: Array<string> };

export type Assessment = { name: string, canaries: Outcomes, baseline: Outcomes, against: Baseline } & ({ "verdict": "harm", "excess": Excess }
  | { "verdict": "unclear", "excess": Excess }
  | { "verdict": "widespread", "excess": Excess }
  | { "verdict": "too-few-calls" }
  | { "verdict": "no-baseline" }
  | { "verdict": "no-shadow" }
  | { "verdict": "accepted" }
  | { "verdict": "healthy" });

export type BackendState = "connecting" | "counting" | "rejoining" | "down";

export type BackendView = { concerned: number, address: string | null, state: BackendState, instances: Array<string> };

export type Baseline = "stable-instances" | "before" | "same-calls" | "undivided";

export type Blocks = { resource: string, origin: string | null, cause: string, rule: Rule | null, last_minute: number };

export type Channel = "stable" | "candidate" | "shadow";

export type ChosenTraffic = { blocks: Slice<Blocks>, resource: string, counts: Figures };

export type Clause = { field: string, codes: Array<number> };

export type Code = { code: number, name: string };

export type Comparison = { stored: Stored, holds_draft: boolean, changes: Array<RuleChange> | null, merged: Array<string> | null, conflicts: Array<Conflict> };

export type Conflict = { id: Digest, cause: ConflictCause, rule: Rule, path: Array<string>, base: Rule | null, mine: Rule | null, theirs: Rule | null };

export type ConflictCause = "both-changed" | "changed-and-removed" | "both-added" | "invalid-together";

export type ConsoleError = { "code": "foreign-origin" }
  | { "code": "token" }
  | { "code": "read-only" }
  | { "code": "unnamed", "params": { header: string } }
  | { "code": "bad-request", "params": { detail: string } }
  | { "code": "bad-name", "params": { detail: string } }
  | { "code": "bad-share", "params": { text: string } }
  | { "code": "bad-label", "params": { text: string } }
  | { "code": "label-twice", "params": { name: string } }
  | { "code": "bad-network", "params": { text: string } }
  | { "code": "bad-steps", "params": { text: string } }
  | { "code": "bad-time", "params": { text: string } }
  | { "code": "bad-limit", "params": { field: string, text: string, min: number, max: number } }
  | { "code": "edited" }
  | { "code": "outdated" }
  | { "code": "timed-out" }
  | { "code": "crashed", "params": { detail: string } };

export type Content = null | boolean | number | number | string | null;

export type ControlError = { "code": "store", "params": StoreError }
  | { "code": "unwritable", "params": Diagnostic }
  | { "code": "foreign-key", "params": { key: Key, kind: Kind } }
  | { "code": "damaged-history", "params": { key: Key, reason: string } }
  | { "code": "damaged-rollout", "params": { key: Key, reason: string } }
  | { "code": "later-format", "params": { key: Key, format: number } }
  | { "code": "rollout-open", "params": { id: string, state: State } }
  | { "code": "no-rollout", "params": Kind }
  | { "code": "invalid-candidate" }
  | { "code": "superseded", "params": Key }
  | { "code": "too-late", "params": Lateness }
  | { "code": "promoted-elsewhere" }
  | { "code": "nothing-to-roll-out" }
  | { "code": "nobody-selected", "params": { live: number } }
  | { "code": "share-without-presence" }
  | { "code": "narrows-without-presence" }
  | { "code": "no-match", "params": { live: number } }
  | { "code": "not-changed", "params": { name: string, changed: Array<string> } }
  | { "code": "no-stable-base", "params": Key }
  | { "code": "no-earlier-version", "params": Key }
  | { "code": "unrecorded", "params": { key: Key, kind: Kind, version: string } }
  | { "code": "unrestorable", "params": { number: number, reason: Unusable } }
  | { "code": "no-holder", "params": { key: Key, app: string, kind: Kind } }
  | { "code": "silent-holder", "params": { address: string } }
  | { "code": "nothing-at-port", "params": { key: Key, address: string } }
  | { "code": "nothing-held", "params": { key: Key, holder: string } }
  | { "code": "unusable-switch-name", "params": { limit: number } }
  | { "code": "too-many-switches", "params": { limit: number } }
  | { "code": "vacant-app", "params": { app: string, near: Array<string> } }
  | { "code": "aborted", "params": Failure }
  | { "code": "not-aborted", "params": { failure: Failure, source: ControlError } };

export type Counts = { passed: number, blocked: number, completed: number, errors: number, rt_micros: number };

export type Diagnostic = { position: Position | null, rule: number | null, resource: string | null, field: string | null, within: Within | null, message: string, code: string, params: unknown };

export type Digest = string;

export type Effect = null | Array<Clause>;

export type EntryView = { entry: HistoryEntry, changed: number };

export type ErrorType = "foreign" | "token" | "restricted" | "input" | "invalid" | "edited" | "outdated" | "down" | "forbidden" | "refused" | "failed";

export type Excess = { measure: Measure, canaries: number, baseline: number, limit: number };

export type Failure = { "failure": "harm", finding: Assessment }
  | { "failure": "unproven", findings: Array<Assessment> }
  | { "failure": "not-applied", acks: Acks }
  | { "failure": "silent", instances: Array<string> }
  | { "failure": "crashed", instances: Array<string> }
  | { "failure": "unwatched", seconds: number, needed: number }
  | { "failure": "cancelled" }
  | { "failure": "taken-over" }
  | { "failure": "interrupted", reason: string };

export type Field = { name: string, default: Content, required: boolean, effect: Effect, meanings: Array<Meaning>, goesWith: Array<string>, role: boolean, negativeIsUnset: boolean, idleCodes: Array<number> } & ({ "type": "flag" }
  | { "type": "integer", min: number, max: number }
  | { "type": "number" }
  | { "type": "name" }
  | { "type": "names" }
  | { "type": "text" }
  | { "type": "code", codes: Array<Code> }
  | { "type": "object", fields: Array<Field> }
  | { "type": "list", fields: Array<Field> });

export type FieldChange = { field: string, from: unknown, to: unknown };

export type Figures = { second: Counts, minute: Counts, open: number, peak: number };

export type Finding = { "code": "markdown-fence" }
  | { "code": "xml" }
  | { "code": "invalid-json", "params": { detail: string } }
  | { "code": "invalid-yaml", "params": { detail: string } }
  | { "code": "ends-early" }
  | { "code": "not-ascii", "params": { detail: string, character: string } }
  | { "code": "look-alike", "params": { cause: Message, line: number, character: string } }
  | { "code": "tab" }
  | { "code": "unquoted-star" }
  | { "code": "not-finite", "params": { word: string } }
  | { "code": "second-document" }
  | { "code": "too-deep", "params": { limit: number } }
  | { "code": "circular-alias" }
  | { "code": "aliases-too-large" }
  | { "code": "merge-of-no-object" }
  | { "code": "expected-name" }
  | { "code": "name-without-value", "params": { name: string } }
  | { "code": "expected-rule", "params": { found: string } }
  | { "code": "expected-list", "params": { key: string } }
  | { "code": "go-or-rust-dialect", "params": { name: string } }
  | { "code": "other-kind", "params": { found: Kind, expected: Kind, needs: string | null } }
  | { "code": "unwrapped" }
  | { "code": "given-twice", "params": { first: string, second: string } }
  | { "code": "required", "params": { misspelt: string | null } }
  | { "code": "required-one-of", "params": { fields: Array<string> } }
  | { "code": "not-a-number", "params": { found: string } }
  | { "code": "not-a-whole-number", "params": { min: number, max: number, found: string } }
  | { "code": "not-a-flag", "params": { found: string } }
  | { "code": "not-text", "params": { found: string } }
  | { "code": "not-an-object", "params": { found: string } }
  | { "code": "not-a-code", "params": { codes: Array<Code>, found: string } }
  | { "code": "blank" }
  | { "code": "too-small", "params": { min: number } }
  | { "code": "out-of-range", "params": { min: number, max: number } }
  | { "code": "not-a-ratio", "params": { percent: number } }
  | { "code": "no-origin" }
  | { "code": "not-of-class-type", "params": { value: string } }
  | { "code": "invalid-pattern", "params": { detail: string } }
  | { "code": "pattern-too-long" }
  | { "code": "pattern-too-heavy", "params": { limit: number } }
  | { "code": "pattern-too-large" }
  | { "code": "patterns-too-heavy", "params": { limit: number } }
  | { "code": "pattern-needs-plain-rule" }
  | { "code": "pattern-not-java", "params": { part: string } }
  | { "code": "pattern-with-braces", "params": { part: string } }
  | { "code": "misspelt", "params": { name: string, meant: string } }
  | { "code": "misplaced", "params": { name: string, within: string } }
  | { "code": "no-switch", "params": { name: string } }
  | { "code": "unknown-field", "params": { name: string, meant: string | null } }
  | { "code": "no-effect-in-kind" }
  | { "code": "no-effect-when", "params": { field: string, is: Code, needs: Array<Code> } }
  | { "code": "no-effect-without", "params": { flag: string } }
  | { "code": "no-effect-as", "params": { is: Code } }
  | { "code": "code-read-as-default", "params": { read_as: Code, found: string } }
  | { "code": "no-limit" }
  | { "code": "cluster-config-invalid" }
  | { "code": "stray-character" }
  | { "code": "looks-like-pattern", "params": { pattern: string } }
  | { "code": "misspelt-method", "params": { name: string } }
  | { "code": "wildcard-in-pattern", "params": { pattern: string } }
  | { "code": "several-origins", "params": { separator: string } }
  | { "code": "wrong-separator", "params": { origin: string, separator: string } }
  | { "code": "miscased-origin" }
  | { "code": "default-in-list" }
  | { "code": "blocks-everything", "params": { count: number } }
  | { "code": "ratio-under-other-grade", "params": { count: number, grade: Code } }
  | { "code": "exception-twice", "params": { value: string } }
  | { "code": "exception-with-stray", "params": { value: string } }
  | { "code": "dashboard-interval", "params": { seconds: number } }
  | { "code": "flow-as-gateway" }
  | { "code": "needs-regex", "params": { pattern: string } }
  | { "code": "not-an-address", "params": { pattern: string } }
  | { "code": "not-a-header-name", "params": { name: string } }
  | { "code": "full-width" }
  | { "code": "needs-api-group" }
  | { "code": "prefix-not-in-java" }
  | { "code": "no-paths" }
  | { "code": "item-without-pattern" }
  | { "code": "path-without-slash", "params": { pattern: string } }
  | { "code": "wildcard-needs-ant", "params": { pattern: string } }
  | { "code": "ant-without-wildcard", "params": { pattern: string } }
  | { "code": "overridden", "params": { rule: number, resource: string } }
  | { "code": "more-warnings", "params": { count: number } };

export type FleetLimit = { kind: Kind, rule: Rule, total: number, share: number, accuracy: Accuracy };

export type FleetView = { instances: Slice<Member>, limits: Slice<FleetLimit>, backends: Array<BackendView> };

export type Flip = { off: boolean, scope: SwitchScope, time: string };

export type GuardRun = { step: number, steps: number, share: string, seconds_left: number | null, blind: boolean, failure: Message | null };

export type Health = { reporting: number, rules: Array<Assessment>, resources: Array<Assessment>, healthy_resources: number };

export type HistoryEntry = { changes: Array<RuleChange>, problem: Message | null, restorable: boolean, number: number, at: number | null, author: string, message: string, rollout: string | null, overwritten: boolean, digest: Digest | null, text: string | null } & ({ "cause": "publish" }
  | { "cause": "apply" }
  | { "cause": "promote" }
  | { "cause": "rollback", to: number }
  | { "cause": "restore" }
  | { "cause": "external" }
  | { "cause": "start" }
  | { "cause": "widen" }
  | { "cause": "abort" });

export type HistoryView = { entries: Slice<EntryView>, per_page: number, current: number | null };

export type InheritedView = { layer: string, kind: Kind, rule: Rule, replaced_by: string | null };

export type Instance = { port: string | null, agent: AgentRole | null, kinds: { [key in Kind]?: InstanceKind }, unknown_kinds: { [key in string]: InstanceKind }, unsaved: boolean, inherits: Array<string>, standings: { [key in Kind]?: Standing }, id: string, ip?: string | null, labels?: { [key in string]: string } };

export type InstanceKind = { runs: string | null, from: Provenance | null, channel: Channel, refused: string | null, reason: string | null, behind: boolean, sequence: number | null };

export type Key = string;

export type Kind = "flow" | "degrade" | "param-flow" | "system" | "authority" | "gw-flow" | "gw-api-group";

export type KindAndRule = { kind: Kind, rule: Rule };

export type KindSummary = { kind: Kind, key: Key, stored: StoredStatus | null, enforced: string | null, rollout: RolloutSummary | null };

export type Lateness = "promoted" | "creating-key";

export type LayerSummary = { layer: string, unreadable: Message | null, switches: SwitchSummary | null };

export type LocalSwitches = { instance: string, switches: number, endless: boolean, until: number | null, would_block: number };

export type Meaning = { when: Array<Clause>, unit: Unit, min: number, max: number | null };

export type Measure = "blocks" | "errors" | "p50" | "p95" | "p99";

export type Member = { instance: Instance, selected: Array<Kind> };

export type Message = { code: string, params: unknown, message: string };

export type Mover = "hand" | "guard" | "lost-guard";

export type Note = { "code": "goes-back", "params": { number: number } }
  | { "code": "undoes-first" }
  | { "code": "rolled-back-already", "params": { author: string } }
  | { "code": "restores", "params": { version: string, holder: string } }
  | { "code": "stored-invalid", "params": { reason: Message } }
  | { "code": "against-history", "params": { number: number } }
  | { "code": "against-unknown", "params": { kind: Kind, version: string, instances: number } }
  | { "code": "removes-every-rule", "params": { kind: Kind } }
  | { "code": "loses-comments", "params": { key: Key } }
  | { "code": "creates-app", "params": { app: string } }
  | { "code": "similar-keys", "params": { keys: Array<string> } }
  | { "code": "rollout-stays-open", "params": { id: string } }
  | { "code": "rollout-will-be-aborted", "params": { id: string } }
  | { "code": "rollout-was-aborted", "params": { id: string } }
  | { "code": "rollout-not-closed", "params": { id: string, reason: Message } }
  | { "code": "started-already" }
  | { "code": "promoted-already" }
  | { "code": "aborted-already" }
  | { "code": "nothing-to-roll-out" }
  | { "code": "resumes" }
  | { "code": "replaces-malformed-rollout" }
  | { "code": "no-such-instance", "params": { id: string } }
  | { "code": "shadow" }
  | { "code": "java-sees-less", "params": { instances: number } }
  | { "code": "agents-see-nothing", "params": { instances: number } }
  | { "code": "leaves-no-groups", "params": { names: Array<string> } }
  | { "code": "replaces-inherited", "params": { layer: string, rules: Array<string>, more: number } }
  | { "code": "all-in-already" }
  | { "code": "adds-nobody" }
  | { "code": "shadow-for-baseline" }
  | { "code": "unguarded" }
  | { "code": "under-a-switch", "params": { switch: Switch } }
  | { "code": "no-rule-matches" }
  | { "code": "no-own-rule-matches" }
  | { "code": "no-local-switch", "params": { app: string } }
  | { "code": "rules-stay-on", "params": { rules: Array<string> } }
  | { "code": "authority-stays-on" }
  | { "code": "java-unaffected" }
  | { "code": "knows-no-switches" }
  | { "code": "still-off-in-layer", "params": { layer: string } }
  | { "code": "local-switches-stay", "params": { instances: number } }
  | { "code": "replaces-unknown-switches", "params": { instances: number } }
  | { "code": "only-local", "params": { app: string, directory: string } }
  | { "code": "no-snapshots-there", "params": { app: string, directory: string } }
  | { "code": "shows-harm", "params": { name: string } }
  | { "code": "other-guard" }
  | { "code": "unacknowledged" }
  | { "code": "reason-cut", "params": { limit: number } }
  | { "code": "history-set-aside", "params": { key: Key } }
  | { "code": "predecessor-gone" }
  | { "code": "not-recorded", "params": { reason: Message } };

export type Order = "trouble" | "name" | "passed" | "blocked" | "errors" | "response-time" | "passed-in-minute" | "blocked-in-minute";

export type Outcome = { version: string | null, notes: Array<Message>, acks: Acks | null };

export type Outcomes = { calls: number, blocked: number, tried: number, errors: number, p50: number | null, p95: number | null, p99: number | null };

export type Pace = { steps: string, bake: string, wait: string, calls: string, blocks: string, errors: string, latency: string, accepted: string };

export type Place = { app: string, env: string | null };

export type PlaceList = { places: Array<Place>, unclear: Array<Key>, unlisted: Message | null };

export type Plan = { layer: string, kind: Kind, key: Key, base: Digest | null, changes: Array<RuleChange>, affected: Array<string>, live: number, notes: Array<Message>, rollout: string | null };

export type Position = { line: number, column: number };

export type ProblemType = "invalid" | "deleted-but-enforced" | "split" | "switched-off" | "fleet-limit" | "futile" | "superseded" | "harm" | "lost-guard" | "no-canaries" | "promoting" | "refused" | "drift" | "store" | "unsaved" | "duplicate-id" | "unreadable-records" | "no-presence";

export type ProblemView = { concerned: number, type: ProblemType, layer: string | null, kind: Kind | null, instances: Array<string>, code: string, params: unknown, message: string };

export type Proposal = { empty: boolean, fingerprint: string, plan: Plan, warnings: Array<Diagnostic> };

export type Provenance = "center" | "gray" | "history" | "snapshot" | "fallback";

export type Reading = { lines: Array<string> | null, warnings: Array<Diagnostic>, error: Diagnostic | null };

export type ResourceTraffic = { resource: string, counts: Figures };

export type RolloutStatus = { id: string, sequence: number, step: number, state: State, under_way: boolean, shadow: boolean, candidate: string, selector: Selector, canaries: Array<string>, changes: Array<RuleChange>, mover: Mover, health: Health, author: string, message: string, at: number };

export type RolloutSummary = { under_way: boolean, shadow: boolean, canaries: number };

export type RolloutView = { kind: Kind, rollout: RolloutStatus, changes: Slice<RuleChange>, canaries: Slice<string>, assessed: number, concerns: number, run: GuardRun | null };

export type RuleChange = { "change": "added", rule: Rule }
  | { "change": "removed", rule: Rule }
  | { "change": "changed", rule: Rule, fields: Array<FieldChange> };

export type Runs = { version: string | null, from: Provenance | null };

export type Said = Unreadable | Finding | StoreFinding | Note | Trouble | Unusable | ControlError | ConsoleError;

export type Selector = { instances: Array<string>, labels: { [key in string]: string }, cidrs: string[], cutoff: number | null };

export type Settings = { source: string, app: string | null, env: string | null, tables: Array<Table>, author: string, restriction: Message | null };

export type Side = "mine" | "theirs";

export type Silence = "no-port" | "unreachable" | "late" | "unreadable" | "someone-else";

export type Slice<T> = { items: Array<T>, from: number, total: number };

export type Standing = "current" | "refused" | "drift";

export type State = "active" | "promoting" | "promoted" | "aborted";

export type StoreError = { "code": "unreachable", "params": string }
  | { "code": "bad-login", "params": string }
  | { "code": "forbidden", "params": string }
  | { "code": "conflict", "params": Key }
  | { "code": "overwritten", "params": Key }
  | { "code": "throttled", "params": string }
  | { "code": "lacks", "params": Ability }
  | { "code": "too-large", "params": { size: number, limit: number } }
  | { "code": "too-long", "params": { length: number, limit: number } }
  | { "code": "unreleased", "params": { items: Array<string>, editors: Array<string> } }
  | { "code": "busy", "params": Key }
  | { "code": "refused", "params": string };

export type StoreFinding = { "code": "in-other-group", "params": { key: Key, group: string } }
  | { "code": "beta", "params": { key: Key, ips: string } }
  | { "code": "gray", "params": { key: Key, branch: string } }
  | { "code": "no-directory", "params": { path: string } }
  | { "code": "near-key", "params": { key: Key, near: Key } };

export type Stored = { digest: Digest | null, text: string | null, loads: boolean, reading: Reading };

export type StoredStatus = { version: string, rules: number | null };

export type Summary = { kinds: Array<KindSummary>, live: number | null, agents: Array<AgentRole>, switches: SwitchSummary, inherited: Array<LayerSummary>, problems: Array<ProblemView> };

export type Switch = { except: Array<SwitchScope>, until: number | null, author: string, message: string, at: number, kind: string | null, resource: string | null, instance: string | null };

export type SwitchChange = { "change": "disabled" } & Switch | { "change": "enabled" } & SwitchScope;

export type SwitchProposal = { empty: boolean, changes: Array<SwitchChange>, rules: Slice<KindAndRule>, notes: Array<Message> };

export type SwitchRevision = { at: number | null, author: string | null, message: string, switches: Array<SwitchChange> };

export type SwitchScope = { kind: string | null, resource: string | null, instance: string | null };

export type SwitchStatus = { would_block: number | null, except: Array<SwitchScope>, until: number | null, author: string, message: string, at: number, kind: string | null, resource: string | null, instance: string | null };

export type SwitchSummary = { with_local: number, key: Key, in_force: Array<SwitchStatus> | null, local: Array<LocalSwitches> };

export type Table = { kind: Kind, fields: Array<Field> };

export type TrafficView = { live: number, answered: number, silent: { [key in Silence]?: Slice<string> }, total: Figures, resources: Slice<ResourceTraffic>, unlisted: number, broken: number, blocks: Slice<Blocks>, naming_blocks: number, unreached: Slice<UnreachedRule>, unjudged: Array<Kind>, chosen: ChosenTraffic | null };

export type Trouble = { "code": "invalid-document", "params": { key: Key, reason: Message } }
  | { "code": "unreadable-rollout", "params": { reason: Message } }
  | { "code": "lost-but-recorded", "params": { key: Key, deleted: boolean, app: string, kind: Kind, number: number } }
  | { "code": "lost-and-unrecorded", "params": { key: Key, deleted: boolean, app: string, kind: Kind, version: string } }
  | { "code": "split", "params": { runs: Runs, expected: string, ready: boolean } }
  | { "code": "alias-ignored", "params": { key: Key, alias: Key } }
  | { "code": "rollout-superseded", "params": { id: string, key: Key } }
  | { "code": "half-promoted", "params": { id: string } }
  | { "code": "no-canaries", "params": { id: string } }
  | { "code": "harm", "params": { id: string, name: string } }
  | { "code": "lost-guard", "params": { id: string } }
  | { "code": "refused", "params": { runs: Runs, reason: string } }
  | { "code": "drift", "params": { runs: Runs, expected: string } }
  | { "code": "stray-candidate", "params": { runs: Runs } }
  | { "code": "unsaved" }
  | { "code": "switched-off", "params": { switch: Switch, seconds_left: number | null } }
  | { "code": "local-switches", "params": { app: string } }
  | { "code": "switches-lost", "params": { key: Key } }
  | { "code": "other-switches", "params": { reason: string | null } }
  | { "code": "switches-ignored" }
  | { "code": "backend-down", "params": { reason: string, unenforced: Array<string> } }
  | { "code": "backend-declines", "params": { reason: string, unenforced: Array<string> } }
  | { "code": "nobody-listed" }
  | { "code": "several-backends" }
  | { "code": "size-unknown" }
  | { "code": "totals-ignored" }
  | { "code": "needs-ends", "params": { rules: Array<string> } }
  | { "code": "no-such-groups", "params": { names: Array<string> } }
  | { "code": "duplicate-id" }
  | { "code": "unreadable-records", "params": { count: number } }
  | { "code": "no-presence" }
  | { "code": "on-gray-release", "params": { runs: Runs, expected: string } };

export type Unit = "calls" | "calls-per-second" | "calls-in-flight" | "errors" | "milliseconds" | "seconds" | "ratio" | "load";

export type UnreachedRule = { kind: Kind, rule: Rule };

export type Unreadable = { "code": "document-too-large" }
  | { "code": "not-utf8" }
  | { "code": "document-blank" };

export type Unusable = { "code": "absent" }
  | { "code": "step" }
  | { "code": "deleted" }
  | { "code": "text-gone" }
  | { "code": "invalid", "params": Diagnostic };

export type Who = { share: string, instances: string, labels: string, networks: string };

export type Within = { field: string, index: number };
