//! Takes the known keys from a TOML table, and explains those that are left.

use toml::Spanned;
use toml::de::{DeTable, DeValue};
use toml::value::Datetime;

use super::error::{Fault, Faults};
use super::shape::Shape;
use super::value::Value;
use super::wording::{self, quoted};

pub struct Table<'a> {
    entries: &'a DeTable<'a>,
    /// The keys asked for so far. The code that reads a table is thus its only schema.
    known: Vec<&'static str>,
    /// Present in a survey, which learns each key's shape in place of its value.
    survey: Option<Survey<'a>>,
    pub faults: &'a mut Faults,
}

struct Survey<'a> {
    /// Of a type that no key takes, so that each reader says what it wants.
    misfit: &'a Spanned<DeValue<'a>>,
    keys: Vec<(&'static str, Shape)>,
}

/// A kind of table: how it is written, and the keys it takes.
pub struct Schema {
    pub header: &'static str,
    pub keys: Vec<(&'static str, Shape)>,
}

impl Schema {
    pub fn of<T>(header: &'static str, read: fn(&mut Table) -> T) -> Self {
        let (entries, mut faults) = (DeTable::new(), Faults::default());
        let date = Datetime { date: None, time: None, offset: None };
        let misfit = Spanned::new(0..0, DeValue::Datetime(date));
        let survey = Some(Survey { misfit: &misfit, keys: Vec::new() });
        let mut table = Table { survey, ..Table::new(&entries, &mut faults) };
        read(&mut table);
        Self { header, keys: table.survey.map(|survey| survey.keys).unwrap_or_default() }
    }
}

impl<'a> Table<'a> {
    pub fn new(entries: &'a DeTable<'a>, faults: &'a mut Faults) -> Self {
        Self { entries, known: Vec::new(), survey: None, faults }
    }

    fn value(&mut self, key: &'static str) -> Option<Value<'a>> {
        self.known.push(key);
        self.entries.get(key).map(|value| Value::new(key, value))
    }

    /// The value of `key`, if it is there and `read` accepts it.
    pub fn get<T>(
        &mut self,
        key: &'static str,
        read: impl FnOnce(Value<'a>) -> Result<T, Fault>,
    ) -> Option<Spanned<T>> {
        if let Some(Survey { misfit, keys }) = &mut self.survey {
            let wanted = read(Value::new(key, misfit)).err().and_then(|fault| fault.wanted);
            keys.push((key, *wanted.expect("every reader begins with the value's type")));
            return None;
        }
        let value = self.value(key)?;
        self.faults.keep(read(value)).map(|read| Spanned::new(value.span(), read))
    }

    /// Reports each key that nobody asked for, and says whether all were known.
    pub fn finish(self, place: &str, schemas: &[Schema]) -> bool {
        let unknown: Vec<_> =
            self.entries.keys().filter(|key| !self.known.contains(&&**key.get_ref())).collect();
        for key in &unknown {
            if self.faults.is_full() {
                break;
            }
            let name: &str = key.get_ref();
            let homes: Vec<_> = schemas
                .iter()
                .filter(|schema| schema.keys.iter().any(|(key, _)| *key == name))
                .map(|schema| schema.header)
                .collect();
            self.faults.add(if homes.is_empty() {
                Fault::at(key.span(), format!("unknown key {} {place}", quoted(name)))
                    .help(wording::suggest(name, &self.known))
            } else {
                Fault::at(key.span(), format!("`{name}` does not belong {place}"))
                    .help(format!("move it under {}", homes.join(" or ")))
            });
        }
        unknown.is_empty()
    }
}
