//! Hands out the values of a JSON record as cells, each under the keys that lead to it. No tree is built,
//! which for a million records is most of the work.

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use std::fmt::{self, Display, Write};

/// What takes a heading, such as `data.tags.name`, and its cell.
type Sink<'a> = dyn FnMut(&str, &str) + 'a;

/// Room for the heading and the number at hand.
#[derive(Default)]
pub(super) struct Flattener {
    heading: String,
    number: String,
}

impl Flattener {
    /// Gives `each` cell of the record in `text`. A null has none.
    pub fn cells(&mut self, text: &str, each: &mut Sink) -> serde_json::Result<()> {
        self.heading.clear();
        let mut json = serde_json::Deserializer::from_str(text);
        Value { room: self, each }.deserialize(&mut json)?;
        json.end()
    }
}

/// The value under the heading at hand.
struct Value<'a, 'b> {
    room: &'a mut Flattener,
    each: &'a mut Sink<'b>,
}

impl Value<'_, '_> {
    fn shown<E>(self, value: impl Display) -> Result<(), E> {
        self.room.number.clear();
        write!(self.room.number, "{value}").expect("a string takes any text");
        (self.each)(&self.room.heading, &self.room.number);
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Value<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Value<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        (self.each)(&self.room.heading, text);
        Ok(())
    }

    fn visit_bool<E>(self, value: bool) -> Result<(), E> {
        self.shown(value)
    }

    fn visit_i64<E>(self, value: i64) -> Result<(), E> {
        self.shown(value)
    }

    fn visit_u64<E>(self, value: u64) -> Result<(), E> {
        self.shown(value)
    }

    fn visit_f64<E>(self, value: f64) -> Result<(), E> {
        self.shown(format_args!("{value:?}"))
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    /// A list under a key such as `errors` says by being empty or not whether there were any.
    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        let mut count = 0;
        while list.next_element::<IgnoredAny>()?.is_some() {
            count += 1;
        }
        if count > 0 { self.shown(format_args!("[{count} items]")) } else { Ok(()) }
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        let outer = self.room.heading.len();
        while members.next_key_seed(Key(&mut self.room.heading))?.is_some() {
            members.next_value_seed(Value { room: self.room, each: self.each })?;
            self.room.heading.truncate(outer);
        }
        Ok(())
    }
}

/// Adds a key to the heading at hand.
struct Key<'a>(&'a mut String);

impl<'de> DeserializeSeed<'de> for Key<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_str(self)
    }
}

impl Visitor<'_> for Key<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E>(self, key: &str) -> Result<(), E> {
        if !self.0.is_empty() {
            self.0.push('.');
        }
        self.0.push_str(key);
        Ok(())
    }
}
