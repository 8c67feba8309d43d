//! Enums that Java stores as small integers.

use std::fmt;

use serde::Serialize;

/// One value of an enum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Code {
    /// The number that is stored.
    pub code: i64,
    /// The name that may be written in its place.
    pub name: &'static str,
    /// Other names that the reader takes, such as Java's constant.
    #[serde(skip)]
    pub aliases: &'static [&'static str],
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.code, self.name)
    }
}

/// Declares an enum with its default, and each value's code, name and aliases.
macro_rules! code_enum {
    ($(#[$doc:meta])* $name:ident = $default:ident {
        $($(#[$variant_doc:meta])* $variant:ident = $code:literal $word:literal $aliases:expr,)+
    }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $name {
            $($(#[$variant_doc])* $variant = $code,)+
        }

        const _: () = {
            use $crate::table::{Cell, Code, Content, Type, Typed};

            impl Default for $name {
                fn default() -> Self {
                    Self::$default
                }
            }

            impl Typed for $name {
                const TYPE: Type = Type::Code {
                    codes: &[$(Code { code: $code, name: $word, aliases: &$aliases },)+],
                };
                const DEFAULT: Content<'static> = Content::Integer(Self::$default as i64);
            }

            impl Cell for $name {
                #[inline]
                fn get(&self) -> Content<'_> {
                    Content::Integer(*self as i64)
                }

                #[inline]
                fn set(&mut self, content: Content<'_>) {
                    match content {
                        $(Content::Integer($code) => *self = Self::$variant,)+
                        _ => {}
                    }
                }
            }

            impl serde::Serialize for $name {
                fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                    to.serialize_u8(*self as u8)
                }
            }
        };
    };
}

pub(crate) use code_enum;
