// What the server sends.

/**
 * @typedef {"flow" | "degrade" | "param-flow" | "system" | "authority"} Kind
 * @typedef {Record<string, unknown>} Rule A rule, with Sentinel's field names and codes.
 * @typedef {{app: string, env: string | null}} Place
 * @typedef {{source: string, app: string | null, env: string | null}} Settings
 */

/**
 * @typedef {object} Diagnostic
 * @property {{line: number, column: number} | null} position
 * @property {number | null} rule Its number in the document, from 1.
 * @property {string | null} resource
 * @property {string | null} field
 * @property {string} message
 */

/**
 * @typedef {object} Reading What the server's reader makes of a text.
 * @property {Rule[] | null} rules
 * @property {string | null} plain The text that publishing would write.
 * @property {Diagnostic[]} warnings
 * @property {Diagnostic | null} error
 */

/**
 * @typedef {{digest: string | null, text: string, loads: boolean, reading: Reading}} Stored
 * @typedef {{places: Place[], unclear: string[], unlisted: {message: string} | null}} PlaceList
 * @typedef {"mine" | "theirs"} Side
 * @typedef {"both-changed" | "changed-and-removed" | "both-added" | "invalid-together"} Cause
 * @typedef {{id: string, cause: Cause, rule: Rule, path: string[]} & Record<"base" | Side, Rule | null>} Conflict
 * @typedef {{field: string, from: unknown, to: unknown}} FieldChange
 * @typedef {{change: "added" | "removed" | "changed", rule: Rule, fields?: FieldChange[]}} RuleChange
 * @typedef {{stored: Stored, changes: RuleChange[] | null, merged: string | null, holds_draft: boolean, conflicts: Conflict[]}} Comparison
 * @typedef {{changes: RuleChange[], affected: string[], live: number, notes: {message: string}[]}} Plan
 * @typedef {{plan: Plan, empty: boolean, fingerprint: string}} Proposal
 * @typedef {{state: "applied" | "waiting" | "gone" | "refused", reason?: string}} Ack
 * @typedef {{version: string | null, acks: Record<string, Ack> | null}} Outcome
 * @typedef {{passed: number, blocked: number, would_block?: number}} Calls
 */

/**
 * @typedef {object} Rollout
 * @property {string} id
 * @property {number} sequence
 * @property {"active" | "promoting" | "promoted" | "aborted"} state
 * @property {boolean} under_way
 * @property {boolean} shadow
 * @property {string} candidate
 * @property {string[]} canaries
 * @property {RuleChange[]} changes
 * @property {{canaries: Calls, stable: Calls}} health
 * @property {string} author
 * @property {string} message
 * @property {number} at
 */

/**
 * @typedef {object} Report What an instance says of one kind.
 * @property {string | null} runs
 * @property {"center" | "snapshot" | "fallback" | null} from
 * @property {"stable" | "candidate" | "shadow"} channel
 * @property {string | null} reason
 * @property {Calls | null} traffic
 * @property {number | null} sequence
 */

/**
 * @typedef {object} Instance
 * @property {string} id
 * @property {string} [ip]
 * @property {Record<string, string>} [labels]
 * @property {Partial<Record<Kind, Report>>} kinds
 */

/**
 * @typedef {{version: string, rules: number | null}} Version
 * @typedef {{kind: Kind, key: string, stored: Version | null, rollout: Rollout | null}} KindStatus
 * @typedef {{type: string, kind: Kind | null, instances: string[], message: string}} Problem
 * @typedef {{kinds: KindStatus[], instances: Instance[], problems: Problem[]}} Status
 */

/**
 * @typedef {object} Revision
 * @property {number} number
 * @property {number} at
 * @property {string} author
 * @property {string} message
 * @property {"publish" | "promote" | "rollback" | "restore" | "external" | "start" | "widen" | "abort"} cause
 * @property {number} [to]
 * @property {string | null} digest
 * @property {RuleChange[]} changes
 * @property {{message: string} | null} problem
 * @property {string | null} rollout
 */

/**
 * @typedef {Record<"passed" | "blocked" | "completed" | "errors" | "rt_micros", number>} Counts
 * @typedef {{second: Counts, minute: Counts, open: number}} Figures
 */

/**
 * @typedef {object} Traffic
 * @property {number} live
 * @property {number} answered
 * @property {Record<string, string[]>} silent Instances, by why they did not answer.
 * @property {Figures} total
 * @property {{resource: string, counts: Figures}[]} resources
 * @property {number} unlisted
 * @property {{kind: Kind, rule: Rule}[]} unreached
 */

export {};
