//! The forms that a value of a scenario can take, and the rows in which keys are declared.

/// One row of the table of keys.
pub(super) struct Key {
    pub name: &'static str,
    pub form: Form,
    pub meaning: &'static str,
    /// The value that it has unless it is given, in TOML, if that can be written down.
    pub default: Option<&'static str>,
}

pub(super) const fn key(name: &'static str, form: Form, meaning: &'static str) -> Key {
    Key { name, form, meaning, default: None }
}

impl Key {
    pub const fn or(self, default: &'static str) -> Key {
        Key { default: Some(default), ..self }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Form {
    Anything,
    Text,
    Flag,
    Number,
    /// Seconds, or text such as "250ms".
    Duration,
    /// From 0 to 1, or text such as "99.9%".
    Share,
    /// A heading, or a number from 1.
    Column,
    /// One of these words.
    Words(&'static [&'static str]),
    List(&'static Form),
    /// A list, or one item that stands for a list of it.
    Items(&'static Form),
    /// A table whose keys are names that the user gives.
    Names(&'static Form),
    /// A table that may have only these keys.
    Table(&'static [Key]),
    /// A table with one of these keys, or the bare name of one.
    Kind(&'static [Key]),
    /// Any of these, of which at most one is a list and one a table.
    Either(&'static [Form]),
    /// A form that has a name, because it is used in several places or within itself.
    Defined(&'static str, fn() -> Form),
}

impl Form {
    /// What `find` makes of the first of its alternatives for which it gives anything.
    fn find<T>(self, find: &impl Fn(Form) -> Option<T>) -> Option<T> {
        find(self).or_else(|| match self {
            Form::Either(forms) => forms.iter().find_map(|form| form.find(find)),
            Form::Defined(_, form) => form().find(find),
            Form::Items(item) => item.find(find),
            _ => None,
        })
    }

    /// The keys that it may have as a table.
    pub fn keys(self) -> &'static [Key] {
        let keys = self.find(&|form| match form {
            Form::Table(keys) | Form::Kind(keys) => Some(keys),
            _ => None,
        });
        keys.unwrap_or_default()
    }

    /// The words that it may be.
    pub fn words(self) -> &'static [&'static str] {
        let words = self.find(&|form| match form {
            Form::Words(words) => Some(words),
            _ => None,
        });
        words.unwrap_or_default()
    }

    /// The form of its items as a list.
    pub fn item(self) -> Form {
        let item = self.find(&|form| match form {
            Form::List(item) | Form::Items(item) => Some(*item),
            _ => None,
        });
        item.unwrap_or(Form::Anything)
    }

    /// The form of its entry with this `name` as a table.
    pub fn entry(self, name: &str) -> Form {
        let entry = self.find(&|form| match form {
            Form::Names(entry) => Some(*entry),
            Form::Table(keys) | Form::Kind(keys) => {
                keys.iter().find(|key| key.name == name).map(|key| key.form)
            }
            _ => None,
        });
        entry.unwrap_or(Form::Anything)
    }
}
