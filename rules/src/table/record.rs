//! Reaches the fields of a struct by their rows in its table.

use std::sync::Arc;

use super::{Clause, Content, Effect, Field, Type, Unused};

/// The most rows that a table may have. The compiler refuses a longer one.
pub(crate) const MAX_ROWS: usize = 20;

/// A struct that has a table: a spec, or an object within one.
pub trait Record {
    /// The table.
    fn field_table(&self) -> &'static [Field];
    /// The field in this row of the table.
    fn cell(&self, row: usize) -> &dyn Cell;
    /// The same, to change.
    fn cell_mut(&mut self, row: usize) -> &mut dyn Cell;
    /// The fields of the document that the table lacks.
    fn unused(&self) -> &Unused;
    /// The same, to change.
    fn unused_mut(&mut self) -> &mut Unused;
}

/// The part of a [`Record`] that needs no value of it.
pub trait Described: Record + Sized {
    /// The table.
    const FIELDS: &'static [Field];
    /// The struct with each field at its default, or empty if it has none.
    fn at_defaults() -> Self;
    /// Calls `each` with the number of each row, until it fails. The calls are written out, so
    /// that where `each` is inlined the compiler resolves all that the table says.
    fn try_each_row<E>(each: impl FnMut(usize) -> Result<(), E>) -> Result<(), E>;
    /// The row of exactly this name.
    #[inline]
    fn row_of(name: &str) -> Option<usize> {
        Self::try_each_row(
            #[inline(always)]
            |row| if Self::FIELDS[row].name == name { Err(row) } else { Ok(()) },
        )
        .err()
    }
}

/// One field of a [`Record`].
pub trait Cell {
    /// Its value.
    fn get(&self) -> Content<'_>;
    /// Takes a value of its own type, and ignores any other.
    fn set(&mut self, _content: Content<'_>) {}
    /// The objects that it holds.
    fn nested(&self) -> Vec<&dyn Record> {
        Vec::new()
    }
    /// The same, to change.
    fn nested_mut(&mut self) -> Vec<&mut dyn Record> {
        Vec::new()
    }
    /// Adds an object with its defaults, if it holds objects.
    fn add_nested(&mut self) -> Option<&mut dyn Record> {
        None
    }
}

/// A Rust type that a field can have.
pub trait Typed: Cell + Default {
    /// What the table says of it.
    const TYPE: Type;
    /// The default of every field of this type.
    const DEFAULT: Content<'static> = Content::Absent;
}

/// Declares a struct, and with each field its row of the table.
macro_rules! record {
    ($(#[$attribute:meta])* pub struct $name:ident {
        $($(#[$doc:meta])* $field:ident: $type:ty = $row:expr,)+
    }) => {
        $(#[$attribute])*
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        pub struct $name {
            $($(#[$doc])* pub $field: $type,)+
            unused: $crate::table::Unused,
        }

        const _: () = {
            use $crate::table::{Cell, Described, Record, Typed, Unused, Written};

            assert!($name::FIELDS.len() <= $crate::table::MAX_ROWS);

            #[allow(non_camel_case_types)]
            enum Row {
                $($field,)+
            }

            impl Described for $name {
                const FIELDS: &'static [$crate::table::Field] =
                    &[$($row.typed(<$type as Typed>::TYPE, <$type as Typed>::DEFAULT),)+];

                fn at_defaults() -> Self {
                    let mut record = Self { $($field: Default::default(),)+ unused: Unused::default() };
                    for (row, field) in Self::FIELDS.iter().enumerate() {
                        if !field.negative_is_unset {
                            record.cell_mut(row).set(field.default);
                        }
                    }
                    record
                }

                #[inline(always)]
                fn try_each_row<E>(mut each: impl FnMut(usize) -> Result<(), E>) -> Result<(), E> {
                    $(each(Row::$field as usize)?;)+
                    Ok(())
                }
            }

            impl Record for $name {
                fn field_table(&self) -> &'static [$crate::table::Field] {
                    Self::FIELDS
                }

                #[inline(always)]
                fn cell(&self, row: usize) -> &dyn Cell {
                    match row {
                        $(_ if row == Row::$field as usize => &self.$field,)+
                        _ => panic!("the table has no row {row}"),
                    }
                }

                #[inline(always)]
                fn cell_mut(&mut self, row: usize) -> &mut dyn Cell {
                    match row {
                        $(_ if row == Row::$field as usize => &mut self.$field,)+
                        _ => panic!("the table has no row {row}"),
                    }
                }

                fn unused(&self) -> &Unused {
                    &self.unused
                }

                fn unused_mut(&mut self) -> &mut Unused {
                    &mut self.unused
                }
            }

            impl serde::Serialize for $name {
                fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                    serde::Serialize::serialize(&Written::whole(self), to)
                }
            }
        };
    };
}

pub(crate) use record;

/// Each row of a record's table, with the record's field.
pub(crate) fn contents<R: Record + ?Sized>(
    record: &R,
) -> impl Iterator<Item = (&'static Field, &dyn Cell)> {
    record.field_table().iter().enumerate().map(|(row, field)| (field, record.cell(row)))
}

/// The objects that a record's fields hold.
pub(crate) fn nested_in<R: Record + ?Sized>(record: &R) -> impl Iterator<Item = &dyn Record> {
    let rows = record.field_table().iter().enumerate();
    rows.filter(|(_, field)| matches!(field.holds, Type::Object { .. } | Type::List { .. }))
        .flat_map(|(row, _)| record.cell(row).nested())
}

impl Clause {
    /// The row that the clause is about, and the code that `record` has in it.
    #[inline(always)]
    pub(crate) fn subject(&self, record: &dyn Record) -> Option<(&'static Field, i64)> {
        let table = record.field_table();
        let row = table.iter().position(|field| field.name == self.field)?;
        Some((&table[row], record.cell(row).get().number()? as i64))
    }

    #[inline(always)]
    pub(crate) fn holds(&self, record: &dyn Record) -> bool {
        self.subject(record).is_some_and(|(_, code)| self.codes.contains(&code))
    }
}

impl Field {
    /// It is inlined, so that for a known field the rows are looked up at compile time.
    #[inline(always)]
    pub(crate) fn has_effect(&self, record: &dyn Record) -> bool {
        let Effect::When(clauses) = self.effect else { return false };
        for clause in clauses {
            if !clause.holds(record) {
                return false;
            }
        }
        true
    }
}

macro_rules! scalar_cells {
    ($($type:ty: $holds:expr, $default:expr, $variant:ident($value:ident) => $stored:expr;)+) => {$(
        impl Typed for $type {
            const TYPE: Type = $holds;
            const DEFAULT: Content<'static> = $default;
        }

        impl Cell for $type {
            #[inline]
            fn get(&self) -> Content<'_> {
                Content::$variant((*self).into())
            }

            #[inline]
            fn set(&mut self, content: Content<'_>) {
                if let Content::$variant($value) = content {
                    *self = $stored;
                }
            }
        }
    )+};
}

/// Java keeps most whole numbers in an `int`.
const JAVA_INT_MAX: i64 = i32::MAX as i64;

scalar_cells! {
    bool: Type::Flag, Content::Flag(false), Flag(flag) => flag;
    f64: Type::Number, Content::Absent, Number(number) => number;
    i64: Type::Integer { min: i64::MIN, max: i64::MAX }, Content::Absent, Integer(number) => number;
    i32: Type::Integer { min: -JAVA_INT_MAX - 1, max: JAVA_INT_MAX }, Content::Absent,
        Integer(number) => number as i32;
    u32: Type::Integer { min: 0, max: JAVA_INT_MAX }, Content::Absent,
        Integer(number) => number as u32;
}

impl Typed for Arc<str> {
    const TYPE: Type = Type::Name;
}

impl Cell for Arc<str> {
    #[inline]
    fn get(&self) -> Content<'_> {
        Content::Text(self)
    }

    #[inline]
    fn set(&mut self, content: Content<'_>) {
        // Rules that spell out a default go on sharing one copy of it.
        if let Content::Text(text) = content
            && text != &**self
        {
            *self = text.into();
        }
    }
}

impl<T: Typed> Typed for Option<T> {
    const TYPE: Type = T::TYPE;
}

impl<T: Typed> Cell for Option<T> {
    fn get(&self) -> Content<'_> {
        self.as_ref().map_or(Content::Absent, T::get)
    }

    fn set(&mut self, content: Content<'_>) {
        match content {
            Content::Absent => *self = None,
            _ => self.get_or_insert_default().set(content),
        }
    }

    fn nested(&self) -> Vec<&dyn Record> {
        self.as_ref().map(T::nested).unwrap_or_default()
    }

    fn nested_mut(&mut self) -> Vec<&mut dyn Record> {
        self.as_mut().map(T::nested_mut).unwrap_or_default()
    }

    fn add_nested(&mut self) -> Option<&mut dyn Record> {
        self.insert(T::default()).add_nested()
    }
}

impl<R: Described + Default> Typed for Box<R> {
    const TYPE: Type = Type::Object { fields: R::FIELDS };
}

impl<R: Record> Cell for Box<R> {
    fn get(&self) -> Content<'_> {
        Content::Nested
    }

    fn nested(&self) -> Vec<&dyn Record> {
        vec![&**self]
    }

    fn nested_mut(&mut self) -> Vec<&mut dyn Record> {
        vec![&mut **self]
    }

    fn add_nested(&mut self) -> Option<&mut dyn Record> {
        Some(&mut **self)
    }
}

impl<R: Described> Typed for Vec<R> {
    const TYPE: Type = Type::List { fields: R::FIELDS };
}

impl<R: Described> Cell for Vec<R> {
    fn get(&self) -> Content<'_> {
        if self.is_empty() { Content::Absent } else { Content::Nested }
    }

    fn nested(&self) -> Vec<&dyn Record> {
        self.iter().map(|entry| entry as &dyn Record).collect()
    }

    fn nested_mut(&mut self) -> Vec<&mut dyn Record> {
        self.iter_mut().map(|entry| entry as &mut dyn Record).collect()
    }

    fn add_nested(&mut self) -> Option<&mut dyn Record> {
        self.push(R::at_defaults());
        Some(self.last_mut()?)
    }
}
