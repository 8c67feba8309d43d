//! What a store may or may not be able to do, besides reading and watching.

use serde::Serialize;

/// Something that only some stores can do. Commands and tests go by this, not by the product.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Ability {
    /// It can list its keys.
    #[strum(to_string = "list its keys")]
    List,
    /// It can be written.
    #[strum(to_string = "be written")]
    Write,
    /// Of two writers who race, it lets only one win.
    #[strum(to_string = "compare and swap atomically")]
    AtomicSwap,
    /// It knows which instances are alive.
    #[strum(to_string = "tell which instances are alive")]
    Presence,
}

impl Ability {
    /// The end of the sentence that says that it is lacking.
    pub(super) fn remedy(self) -> &'static str {
        match self {
            Self::Write => "; it is read-only, or an apollo:// without portal=URL",
            Self::Presence => {
                "; give instances and commands another store for that, with RULECAST_PRESENCE"
            }
            Self::List | Self::AtomicSwap => "",
        }
    }
}
