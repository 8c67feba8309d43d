//! Enums that Java stores as small integers.

/// An enum with a Java code and the names that people write for it.
pub(crate) trait Code: Copy + 'static {
    /// Each value, its code, and its names, the usual one first.
    const VALUES: &[(Self, i64, &[&str])];
}

macro_rules! code_enum {
    ($(#[$doc:meta])* $name:ident {
        $($(#[$variant_doc:meta])* $variant:ident = $code:literal $names:expr,)+
    }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub enum $name {
            $($(#[$variant_doc])* $variant = $code,)+
        }

        impl $crate::rule::Code for $name {
            const VALUES: &[(Self, i64, &[&str])] = &[$((Self::$variant, $code, &$names),)+];
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_u8(*self as u8)
            }
        }
    };
}

pub(super) use code_enum;
