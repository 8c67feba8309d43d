use std::{borrow::Cow, rc::Rc, sync::Arc};

/// An argument of a call, for hot-parameter rules.
///
/// Arguments match by value: `7`, `7.0` and `"7"` are one.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Arg<'a> {
    /// No value. It is not limited.
    Null,
    /// An integer.
    Int(i64),
    /// Any other value, as text.
    Text(Cow<'a, str>),
    /// Several values, each of which is limited.
    List(Vec<Arg<'a>>),
}

impl Arg<'_> {
    /// A copy that borrows nothing.
    pub fn into_owned(self) -> Arg<'static> {
        match self {
            Self::Null => Arg::Null,
            Self::Int(number) => Arg::Int(number),
            Self::Text(text) => Arg::Text(text.into_owned().into()),
            Self::List(items) => Arg::List(items.into_iter().map(Self::into_owned).collect()),
        }
    }
}

/// A value that can be a call's argument. Implement it for an id type of your own.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the argument of a hot-parameter rule",
    note = "use a string or a number, or implement `ToArg` for `{Self}`"
)]
pub trait ToArg {
    /// The value as an argument.
    fn to_arg(&self) -> Arg<'_>;
}

impl<'a> From<&'a str> for Arg<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Arg<'_> {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl<'a, T: Into<Arg<'a>>> From<Option<T>> for Arg<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

macro_rules! copied {
    ($($type:ty),+ => |$value:ident| $arg:expr) => {$(
        impl From<$type> for Arg<'_> {
            #[inline]
            fn from($value: $type) -> Self {
                $arg
            }
        }

        impl ToArg for $type {
            #[inline]
            fn to_arg(&self) -> Arg<'_> {
                (*self).into()
            }
        }
    )+};
}

copied!(i64 => |number| Self::Int(number));
copied!(i8, i16, i32, u8, u16, u32 => |number| Self::Int(i64::from(number)));
copied!(u64, i128, u128, isize, usize => |number| {
    i64::try_from(number).map_or_else(|_| number.to_string().into(), Self::Int)
});
copied!(bool => |flag| (if flag { "true" } else { "false" }).into());
copied!(f32, f64, char, std::net::IpAddr => |value| value.to_string().into());

macro_rules! borrowed {
    ($([$($generics:tt)*] $type:ty),+ => |$value:ident| $arg:expr) => {$(
        impl<$($generics)*> ToArg for $type {
            #[inline]
            fn to_arg(&self) -> Arg<'_> {
                let $value = self;
                $arg
            }
        }
    )+};
}

borrowed!([] str, [] String, [] Cow<'_, str> => |text| text[..].into());
borrowed!([T: ToArg] Option<T> => |value| value.as_ref().map_or(Arg::Null, T::to_arg));
borrowed!(
    [T: ToArg] [T], [T: ToArg] Vec<T>, [T: ToArg, const N: usize] [T; N]
    => |items| Arg::List(items.iter().map(T::to_arg).collect())
);
borrowed!(
    [T: ToArg + ?Sized] &T, [T: ToArg + ?Sized] &mut T, [T: ToArg + ?Sized] Box<T>,
    [T: ToArg + ?Sized] Arc<T>, [T: ToArg + ?Sized] Rc<T>
    => |pointer| T::to_arg(pointer)
);
