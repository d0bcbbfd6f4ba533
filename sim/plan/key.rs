//! The table of keys. Reading a file, changing a value mid-run, `sim show` and the JSON Schema all
//! work from it, so a key is declared once.

use std::fmt;

use super::{Lift, Parameter, Value};
use crate::units::Dimension;

/// How a key's value is written, and the [`Value`] that it is read into. `"none"` restores any
/// key's default.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Flag,
    /// A whole number.
    Count,
    /// A whole number or `"unlimited"`, as a [`Value::Count`].
    Limit,
    /// A whole number or a distribution of them, as a [`Value::Dist`].
    CountDist,
    /// One of those, or a count per size such as `"250/KB"`, as a [`Value::Work`].
    Amount,
    /// A [`Value::Count`] or a [`Value::Share`].
    Portion,
    /// A number of cores, as `0.5` or `"500m"`.
    Cores,
    /// A number in any unit, as a [`Value::Number`] of base units.
    Quantity,
    /// A plain number that is not negative.
    Number,
    /// A list of them, not empty.
    Numbers,
    Share,
    /// A duration or `"unlimited"`.
    Span,
    /// A duration or a distribution of them, as a [`Value::Dist`].
    SpanDist,
    /// A list of those, as [`Value::Dists`].
    SpanDists,
    /// A size or `"unlimited"`.
    Bytes,
    /// A size or a distribution of them, as a [`Value::Dist`].
    BytesDist,
    /// A size or `"all"`, which is unlimited, as [`Value::Bytes`].
    Buffer,
    Rate,
    Bandwidth,
    Money,
    /// One of these words, as its position.
    Word(&'static [&'static str]),
    /// The name of a component in one of these sections, as a [`Value::Part`].
    Name(&'static [&'static str]),
    /// One such name or a list, as [`Value::Parts`].
    Names(&'static [&'static str]),
    /// One path such as `"worker.api"` or a list, in these sections, as [`Value::Parts`].
    Paths(&'static [&'static str]),
    /// Names that may each choose an operation, as `"shop/checkout"` does.
    Targets,
    /// A queue's name, a list of them, or a table of their weights.
    Consume,
    /// A duration or `"batch"`, as a [`Value::Span`].
    Commit,
    /// The name of an operation.
    Operation,
    /// `"cpu"`, `"slots"` or an expression.
    Signal,
    /// A kind of jitter, or a share.
    Jitter,
    Code,
    Codes,
    /// A duration, a distribution of them, or a duration per size such as `"70ms/MB"`.
    Work,
    /// `"size"`, `"concurrency"` or `"table.NAME.bytes"`.
    Per,
    /// A queue's name or `"discard"`.
    DeadLetter,
}

impl Kind {
    /// What a numeric kind measures.
    pub fn dimension(self) -> Dimension {
        match self {
            Kind::Span | Kind::SpanDist | Kind::Work | Kind::Commit => Dimension::TIME,
            Kind::Bytes | Kind::Buffer | Kind::BytesDist => Dimension::BYTES,
            Kind::Rate => Dimension::RATE,
            Kind::Bandwidth => Dimension::BYTES / Dimension::TIME,
            Kind::Money => Dimension::MONEY,
            _ => Dimension::COUNT,
        }
    }

    /// Whether its value can be one number, and so be worked out by a formula or swept.
    pub fn is_numeric(self) -> bool {
        Value::from_number(self, 0.0).is_some()
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Key {
    /// The table that the key sits in, such as `retry`; empty for most.
    pub group: &'static str,
    /// Several where verbs share a field. A dot in a name stands for an inner table.
    pub names: &'static [&'static str],
    pub kind: Kind,
    pub on_change: OnChange,
    /// Whether zero must be refused.
    pub positive: bool,
    /// For a key that can cause harm, how to test whether it did.
    pub lift: Option<Lift>,
    /// With several names, a description for each, between bars.
    pub about: &'static str,
}

impl Key {
    /// Whether a fault, a rule or a late mitigation may change it.
    pub fn changes(&self) -> bool {
        self.on_change != OnChange::Fixed
    }
}

/// What a change to a key means once the run has begun. No change alters what has happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnChange {
    Fixed,
    /// The next attempt, delivery, run or the like takes the new value. Those under way keep theirs.
    Next(&'static str),
    /// The part is reconfigured, with this effect on what is under way.
    AtOnce(&'static str),
}

impl fmt::Display for OnChange {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            OnChange::Fixed => write!(out, "Not allowed."),
            OnChange::Next(occasion) => write!(out, "From the next {occasion}."),
            OnChange::AtOnce(effect) => write!(out, "Immediately: {effect}."),
        }
    }
}

/// The position of a key among its part's keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Field(pub usize);

pub trait Keyed {
    /// Visits each key and its value, in the order of their [`Field`]s.
    fn visit(&mut self, group: &'static str, each: &mut dyn FnMut(Key, &mut dyn Parameter));

    fn keys(&mut self) -> Vec<Key> {
        let mut keys = Vec::new();
        self.visit("", &mut |key, _| keys.push(key));
        keys
    }

    fn with(&mut self, field: Field, act: &mut dyn FnMut(Key, &mut dyn Parameter)) {
        let mut position = 0;
        self.visit("", &mut |key, parameter| {
            if position == field.0 {
                act(key, parameter);
            }
            position += 1;
        });
    }

    fn get(&mut self, field: Field) -> Value {
        let mut value = Value::None;
        self.with(field, &mut |_, parameter| value = parameter.get());
        value
    }

    /// The value must be of the key's kind.
    fn set(&mut self, field: Field, value: &Value) {
        self.with(field, &mut |_, parameter| parameter.set(value));
    }
}

/// Declares a part: the fields that wire it in, its keys, and any groups of keys that it shares
/// with other parts. Each key has a [`Kind`] and an [`OnChange`], and is marked `Positive` if it
/// cannot be zero. Its [`Lift`] follows a `=>`. `then` names a method that keeps derived fields up
/// with the keys.
macro_rules! keyed {
    (
        $(#[$doc:meta])*
        $part:ident {
            $($(#[$wire_doc:meta])* $wire:ident: $wire_type:ty = $wire_default:expr,)*
        }
        keys {$(
            $(#[doc = $about:literal])+
            $($name:literal)|+ $field:ident: $type:ty = $default:expr, $kind:expr, $on_change:expr
                $(, $mark:ident)* $(=> $lift:expr)?;
        )*}
        $(group $group:ident: $group_type:ty = $group_default:expr;)*
        $(then $derive:ident;)?
    ) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq)]
        pub struct $part {
            $($(#[$wire_doc])* pub $wire: $wire_type,)*
            $($(#[doc = $about])+ pub $field: $type,)*
            $(pub $group: $group_type,)*
        }

        impl Default for $part {
            fn default() -> Self {
                $part { $($wire: $wire_default,)* $($field: $default,)* $($group: $group_default,)* }
            }
        }

        impl $crate::plan::Keyed for $part {
            fn visit(
                &mut self,
                group: &'static str,
                each: &mut dyn FnMut($crate::plan::Key, &mut dyn $crate::plan::Parameter),
            ) {
                use $crate::plan::key::OnChange::*;
                use $crate::plan::key::{Key, Mark};
                $(
                    let marks: &[Mark] = &[$(Mark::$mark),*];
                    let key = Key {
                        group,
                        names: &[$($name),+],
                        kind: $kind,
                        on_change: $on_change,
                        positive: marks.contains(&Mark::Positive),
                        lift: None$(.or(Some($lift)))?,
                        about: concat!($($about),+).trim_ascii_start(),
                    };
                    each(key, &mut self.$field);
                )*
                $(self.$group.visit(stringify!($group), each);)*
                $(self.$derive();)?
            }
        }
    };
}
pub(super) use keyed;

#[derive(PartialEq)]
pub(super) enum Mark {
    Positive,
}

/// Declares the choices of a [`Kind::Word`] key.
macro_rules! words {
    ($($(#[$doc:meta])* $name:ident { $($variant:ident $word:literal),* $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name { $($variant),* }

        impl $name {
            pub const KIND: $crate::plan::Kind = $crate::plan::Kind::Word(&[$($word),*]);
            pub const ALL: &[$name] = &[$($name::$variant),*];

            pub fn word(self) -> &'static str {
                [$($word),*][self as usize]
            }
        }

        impl $crate::plan::value::Convert for $name {
            fn wrap(&self) -> $crate::plan::Value {
                $crate::plan::Value::Word(*self as usize)
            }

            fn unwrap(value: &$crate::plan::Value) -> Option<Self> {
                let $crate::plan::Value::Word(position) = value else { return None };
                Self::ALL.get(*position).copied()
            }
        }
    )*};
}
pub(super) use words;
