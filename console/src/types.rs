//! Generates `page/types.d.ts` from the types that the server sends, and fails if it was stale.

use std::{
    any::{TypeId, type_name},
    collections::{BTreeMap, HashSet},
    fs,
};

use rulecast::{
    control::{ControlError, Note, SwitchRevision, Trouble, Unusable},
    merge::Side,
    read, store,
};
use ts_rs::{Config, TS, TypeVisitor};

use crate::{
    change::{Outcome, Proposal},
    editor::Comparison,
    error::{ApiError, ConsoleError},
    history::HistoryView,
    overview::{AppBreakers, AppSummary},
    places::{PlaceList, Settings},
    status::{FleetView, InheritedView, RolloutView, Summary},
    switches::{Flip, SwitchProposal},
    traffic::{Order, TrafficView},
    typed::{Pace, Who},
    window::Slice,
};

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/page/types.d.ts");
const HEADER: &str = "\
// What the server sends. `cargo test -p rulecast-console --lib` writes this file.
// biome-ignore-all format: it is generated

/** A rule, with the fields of its table and any others. */
export type Rule = Record<string, unknown>;
";

/// Every enum whose variants become the code and the parameters of a message.
#[derive(TS)]
#[ts(untagged)]
#[expect(dead_code, reason = "only its declaration is wanted")]
enum Said {
    Unreadable(read::Unreadable),
    Reader(read::Finding),
    Store(store::Finding),
    Note(Note),
    Trouble(Trouble),
    Unusable(Unusable),
    Control(ControlError),
    Console(ConsoleError),
}

/// Declares each type that it visits, and those that they hold.
struct Declarations {
    config: Config,
    visited: HashSet<TypeId>,
    by_name: BTreeMap<String, String>,
}

impl TypeVisitor for Declarations {
    fn visit<T: TS + 'static + ?Sized>(&mut self) {
        if !self.visited.insert(TypeId::of::<T>()) {
            return;
        }
        // A generic type is declared once, whatever it is used with.
        if T::output_path().is_some() {
            let declaration = T::decl(&self.config);
            let namesake = self.by_name.insert(T::ident(&self.config), declaration.clone());
            let is_same = namesake.is_none_or(|namesake| namesake == declaration);
            assert!(is_same, "{} needs #[ts(rename)]", type_name::<T>());
        }
        T::visit_dependencies(self);
        T::visit_generics(self);
    }
}

/// Without its comments, so that rewording one makes nothing stale, and with a line a variant.
fn tidy(declaration: &str) -> String {
    let code =
        declaration.split("/**").map(|part| part.split_once("*/").map_or(part, |(_, code)| code));
    let words: Vec<_> = code.flat_map(str::split_whitespace).collect();
    format!("\nexport {}\n", words.join(" ").replace(", }", " }").replace("} | {", "}\n  | {"))
}

#[test]
fn the_pages_types_are_the_servers() {
    let config = Config::new().with_large_int("number");
    let mut all = Declarations { config, visited: HashSet::new(), by_name: BTreeMap::new() };
    all.visit::<(Settings, PlaceList, AppSummary, AppBreakers, Summary, FleetView, RolloutView)>();
    all.visit::<(Slice<InheritedView>, TrafficView, Order, HistoryView)>();
    all.visit::<(Flip, SwitchProposal, SwitchRevision, Pace)>();
    all.visit::<(Comparison, Side, Who, Proposal, Outcome, ApiError, Said)>();
    let declarations = all.by_name.values().map(|declaration| tidy(declaration));
    let generated = HEADER.to_owned() + &declarations.collect::<String>();
    if fs::read_to_string(FILE).ok().as_ref() != Some(&generated) {
        fs::write(FILE, generated).unwrap();
        panic!("{FILE} was stale, and is now up to date; run scripts/lint-console, and commit it");
    }
}
