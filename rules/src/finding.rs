//! Everything that the reader can say about a document, as codes with parameters.

use std::fmt::Display;

use rulecast_base::{Kind, Message};
use serde::Serialize;

use crate::table::Code;

const HOW_TO_LIGHTEN: &str =
    r"use fewer patterns, fewer classes such as \pL, or + in place of a large count such as {200}";

/// Why a document is refused, or what looks wrong in it. A [`Diagnostic`](crate::read::Diagnostic)
/// carries its code and parameters, and says where.
///
/// The English of one that concerns a field follows that field's name in a sentence. A `found`
/// is a value as JSON writes it, or `[…]` or `{…}`. A `detail` is a parser's own English.
#[derive(Clone, Debug, PartialEq, Serialize, thiserror::Error)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(tag = "code", content = "params", rename_all = "kebab-case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's sentence documents it")]
pub enum Finding {
    // The syntax.
    #[error("remove the Markdown fence (```) around the rules")]
    MarkdownFence,
    #[error("the document is XML, which Rulecast does not read; write the rules in JSON or YAML")]
    Xml,
    #[error("{detail}")]
    InvalidJson { detail: String },
    #[error("{detail}")]
    InvalidYaml { detail: String },
    #[error("the document ends too early")]
    EndsEarly,
    #[error("{detail}, found {} where JSON takes only ASCII", describe(*character))]
    NotAscii { detail: String, character: char },
    #[error("{cause}; line {line} holds {}, which YAML reads as plain text", describe(*character))]
    LookAlike { cause: Box<Message>, line: usize, character: char },
    #[error("a tab stands where YAML takes only spaces")]
    Tab,
    #[error("a value that starts with * needs quotes, or YAML takes it for an alias of an anchor")]
    UnquotedStar,
    #[error("JSON has no number {word}; write a finite one, or leave the field out")]
    NotFinite { word: &'static str },
    #[error("a second document starts here; write one list")]
    SecondDocument,
    #[error("lists and objects are nested more than {limit} deep")]
    TooDeep { limit: usize },
    #[error("an alias refers to the node that holds it")]
    CircularAlias,
    #[error("aliases expand to too much")]
    AliasesTooLarge,
    #[error("<< merges only objects")]
    MergeOfNoObject,
    #[error("expected the name of a field")]
    ExpectedName,
    #[error("{name:?} has no value; quote a value that holds a comma")]
    NameWithoutValue { name: String },

    // The shape of a rule.
    #[error("expected a rule with its fields, found {found}")]
    ExpectedRule { found: String },
    #[error("expected a list of rules, found a map with the key {key:?}")]
    ExpectedList { key: String },
    #[error(
        "{name:?} is a field of sentinel-golang or sentinel-rust, whose dialect Java Sentinel \
         does not read"
    )]
    GoOrRustDialect { name: String },
    #[error(
        "marks this rule's kind as {found}, not {expected}{}",
        clause(", which needs ", needs, "")
    )]
    OtherKind { found: Kind, expected: Kind, needs: Option<&'static str> },
    #[error("was unwrapped; Java Sentinel cannot read the Dashboard's nested form")]
    Unwrapped,
    #[error("is given twice, as {first} and as {second}")]
    GivenTwice { first: String, second: String },
    #[error("is required ({purpose}){}", clause("; is \"", misspelt, "\" meant to be it?"))]
    Required {
        #[serde(skip)]
        purpose: &'static str,
        misspelt: Option<String>,
    },
    #[error("one of {} is required", list(fields, ", "))]
    RequiredOneOf { fields: Vec<&'static str> },

    // The value of a field.
    #[error("must be a number, such as 1000 or 0.5, found {found}")]
    NotANumber { found: String },
    #[error("must be a whole number from {min} to {max}, found {found}")]
    NotAWholeNumber { min: i64, max: i64, found: String },
    #[error("must be true or false, found {found}")]
    NotAFlag { found: String },
    #[error("must be text, found {found}")]
    NotText { found: String },
    #[error("must be an object with its fields, found {found}")]
    NotAnObject { found: String },
    #[error("must be one of {}; found {found}", list(codes, ", "))]
    NotACode { codes: &'static [Code], found: String },
    #[error("must not be blank")]
    Blank,
    #[error("must be {min} or more")]
    TooSmall { min: f64 },
    #[error("must be from {min} to {max}")]
    OutOfRange { min: f64, max: f64 },
    #[error("is a ratio and must be from 0 to 1; write {percent}% as {}", f64::from(*percent) / 100.0)]
    NotARatio { percent: u8 },
    #[error("must list at least one origin")]
    NoOrigin,
    #[error("holds {value:?}, which is not of its classType")]
    NotOfClassType { value: String },

    // Patterns.
    #[error("is not a valid regex: {detail}")]
    InvalidPattern { detail: String },
    #[error("is a regex longer than 64 KiB")]
    PatternTooLong,
    #[error("is a regex that weighs more than {limit}; {HOW_TO_LIGHTEN}")]
    PatternTooHeavy { limit: u64 },
    #[error("is a regex that is too large to compile; {HOW_TO_LIGHTEN}")]
    PatternTooLarge,
    #[error(
        "the patterns up to here weigh more than a document's limit of {limit}; {HOW_TO_LIGHTEN}"
    )]
    PatternsTooHeavy { limit: u64 },
    #[error("needs controlBehavior 0 and no clusterMode")]
    PatternNeedsPlainRule,

    // Refused by writes, and a warning to an instance.
    #[error("is a regex that Java cannot compile, at {part:?}, so Java would drop the rule")]
    PatternNotJava { part: String },
    #[error(
        "is a regex that Java cannot compile, so Java would drop the rule; write \\{{ and \\}} for \
         the braces in {part:?}, or [^/]+ for any one part of a path"
    )]
    PatternWithBraces { part: String },
    #[error(
        "unknown field {name:?} would be ignored, which changes the rule; did you mean {meant}?"
    )]
    Misspelt { name: String, meant: &'static str },
    #[error("{name:?} is ignored here; it belongs inside {within}")]
    Misplaced { name: String, within: &'static str },
    #[error("{name:?} does not switch a rule off, here or in Java; remove the rule")]
    NoSwitch { name: String },

    // Warnings.
    #[error("unknown field {name:?} is ignored{}", clause("; did you mean ", meant, "?"))]
    UnknownField { name: String, meant: Option<&'static str> },
    #[error("has no effect in this kind of rule")]
    NoEffectInKind,
    #[error("has no effect when {field} is {is}; it needs {}", list(needs, " or "))]
    NoEffectWhen { field: &'static str, is: Code, needs: Vec<Code> },
    #[error("has no effect without {flag}: true")]
    NoEffectWithout { flag: &'static str },
    #[error("has no effect as {is} in this kind of rule")]
    NoEffectAs { is: Code },
    #[error("is read as {read_as}, since {found} is none of its codes")]
    CodeReadAsDefault { read_as: Code, found: String },
    #[error("and every other limit are unset")]
    NoLimit,
    #[error(
        "is read as false, since clusterConfig lacks a flowId or is invalid: each instance \
         enforces the whole count on its own"
    )]
    ClusterConfigInvalid,
    #[error("holds a space, a quote or an invisible character, which is part of the name")]
    StrayCharacter,
    #[error(
        "is matched exactly, though it looks like a pattern; write '{pattern}' with regex: true"
    )]
    LooksLikePattern { pattern: String },
    #[error("is not how the layer names a route with its method; write '{name}'")]
    MisspeltMethod { name: String },
    #[error("is a regex, in which /* matches only slashes; write '{pattern}'")]
    WildcardInPattern { pattern: String },
    #[error("is one origin with {separator:?} in its name: write a flow rule for each origin")]
    SeveralOrigins { separator: char },
    #[error("lists {origin:?} as one origin; separate origins with commas, not {separator:?}")]
    WrongSeparator { origin: String, separator: char },
    #[error("is one origin's name: \"default\" and \"other\" are special only in lower case")]
    MiscasedOrigin,
    #[error("lists \"default\", which here is one origin's name and not every caller")]
    DefaultInList,
    #[error("is {count}, which is less than one call, so every call is blocked")]
    BlocksEverything { count: f64 },
    #[error(
        "is {count}, which looks like a ratio, but grade {grade} does not take one; use grade 1 (error-ratio)"
    )]
    RatioUnderOtherGrade { count: f64, grade: Code },
    #[error("gives {value:?} more than once, and only the last holds")]
    ExceptionTwice { value: String },
    #[error("holds {value:?}, whose space, quote or invisible character is part of the value")]
    ExceptionWithStray { value: String },
    #[error(
        "is read as intervalSec {seconds}, and is written so; Java Sentinel ignores it, and counts \
         over 1 s"
    )]
    DashboardInterval { seconds: i64 },
    #[error(
        "is a field of flow rules; this rule is read as a gw-flow rule, which has no use for it"
    )]
    FlowAsGateway,
    #[error("holds {pattern:?}, which is matched as plain text; a regex needs matchStrategy 2")]
    NeedsRegex { pattern: String },
    #[error(
        "holds {pattern:?}, which is no address and so matches no client; a range needs a regex"
    )]
    NotAnAddress { pattern: String },
    #[error("names the header {name:?}, which no request can have")]
    NotAHeaderName { name: String },
    #[error("holds a full-width letter, digit or slash, which is not the same as the plain one")]
    FullWidth,
    #[error("is matched exactly; for a pattern of paths, name an API group that has it")]
    NeedsApiGroup,
    #[error("matches by prefix, which Java Sentinel lacks: there it limits every value")]
    PrefixNotInJava,
    #[error("is empty, so the group matches no request")]
    NoPaths,
    #[error("has an item without a pattern, such as a nested group, which is ignored as in Java")]
    ItemWithoutPattern,
    #[error("holds {pattern:?}, which matches no path, since each starts with /")]
    PathWithoutSlash { pattern: String },
    #[error("holds {pattern:?}, whose wildcard needs matchStrategy 1 (ant)")]
    WildcardNeedsAnt { pattern: String },
    #[error(
        "holds {pattern:?}, which has no wildcard: it matches only that path, and in Java Sentinel \
         none; end it with /** for the paths below"
    )]
    AntWithoutWildcard { pattern: String },
    #[error("can never take effect: rule {rule} ({resource:?}) is stricter and always applies too")]
    Overridden { rule: usize, resource: String },
    #[error("and {count} more")]
    MoreWarnings { count: usize },
}

fn describe(character: char) -> String {
    format!("{character:?} (U+{:04X})", u32::from(character))
}

fn clause(before: &str, value: &Option<impl Display>, after: &str) -> String {
    value.as_ref().map(|value| format!("{before}{value}{after}")).unwrap_or_default()
}

fn list(items: &[impl Display], separator: &str) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(separator)
}
