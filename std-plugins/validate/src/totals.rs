//! Control totals. One that is wrong is no item's fault, so it can never be skipped.

use batchbox_formats::rules::Broken;
use batchbox_formats::wrong;
use batchbox_sdk::{Chunk, Column, Decimal, Error, Notation, Result, Type, Value, When, settings, state};

#[settings]
pub struct Total {
    /// The field to add up. Without one, the items are counted.
    sum: Option<String>,
    /// The items that count. By default, all but headers or trailers.
    #[serde(default)]
    of: When,
    /// The items that state the total of those after them.
    header: Option<When>,
    /// The items that state the total of those since the last such.
    trailer: Option<When>,
    /// Their field that states it.
    field: Option<String>,
    /// In place of those, the total of all.
    equals: Option<Decimal>,
    /// Only so many of the last digits are compared, as with a hash total.
    #[schemars(range(min = 1, max = 37))]
    digits: Option<u32>,
}

#[state]
pub struct Running {
    found: Decimal,
    items: u64,
    /// What the last header or trailer said.
    stated: Option<Decimal>,
}

fn unequal(message: String) -> Error {
    Error::new("job.total", message)
}

impl Running {
    /// Checks that the saved state has an entry for each of `totals`.
    pub fn check_count(saved: &[Self], totals: &[Total]) -> Result<()> {
        if saved.len() != totals.len() {
            return Err(Error::new("job.state", "the number of `totals` has changed since the checkpoint"));
        }
        Ok(())
    }

    /// Adds `amount`, which is the total of `item_count` items.
    fn add(&mut self, amount: Decimal, item_count: u64) -> Result<()> {
        let too_long = || unequal("a total has more than 38 digits".to_owned());
        self.found = self.found.checked_add(amount).ok_or_else(too_long)?;
        self.items += item_count;
        Ok(())
    }

    pub fn merge(&mut self, other: &Self) -> Result<()> {
        self.add(other.found, other.items)
    }
}

impl Total {
    pub fn has_equals(&self) -> bool {
        self.equals.is_some()
    }

    pub fn check(&self) -> Result<()> {
        let ways = [self.header.is_some(), self.trailer.is_some(), self.equals.is_some()]
            .into_iter()
            .filter(|&given| given)
            .count();
        if ways == 1 && self.field.is_some() != self.equals.is_some() {
            Ok(())
        } else {
            Err(wrong("a total has `equals`, or else `field` with `header` or `trailer`"))
        }
    }

    pub fn add(&self, items: &Chunk, notation: Notation, running: &mut Running, broken: &mut Broken) -> Result<()> {
        let states = self.header.as_ref().or(self.trailer.as_ref()).map(|when| when.matches(items)).transpose()?;
        let (counts, states) = (self.of.matches(items)?, states.unwrap_or(vec![false; items.len as usize]));
        let mut numbers = |name: &Option<String>, matters: &dyn Fn(usize) -> bool| {
            let convert = |column: &Column| {
                column.convert(Type::Decimal(None), notation, |row, cause| {
                    if matters(row) {
                        broken.entry(row as u32).or_insert(cause.in_field(&column.name));
                    }
                })
            };
            name.as_ref().map_or(Ok(None), |name| items.column(name, false)).map(|column| column.map(convert))
        };
        let (summed, stated) =
            (numbers(&self.sum, &|row| counts[row] && !states[row])?, numbers(&self.field, &|row| states[row])?);
        let number = |column: &Option<Column>, row| {
            if let Value::Decimal(value) = column.as_ref()?.get(row) { Some(value) } else { None }
        };
        for row in 0..items.len as usize {
            if states[row] {
                let said = number(&stated, row);
                let checked = match (said, &self.header) {
                    (None, _) => Err(unequal(format!("it states no `{}`", self.field.as_deref().unwrap_or_default()))),
                    (Some(said), None) => self.compare("the trailer", said, running),
                    (_, Some(_)) if running.stated.is_none() && running.items == 0 => Ok(()),
                    (_, Some(_)) => self.finish(running),
                };
                broken.extend(checked.err().map(|error| (row as u32, error)));
                *running = Running { stated: said, ..Running::default() };
            } else if counts[row] {
                let step = if self.sum.is_some() { number(&summed, row).unwrap_or_default() } else { Decimal::from(1) };
                running.add(step, 1)?;
            }
        }
        Ok(())
    }

    pub fn finish(&self, running: &Running) -> Result<()> {
        match (self.equals, running.stated) {
            (Some(said), _) => self.compare("the job", said, running),
            (_, Some(said)) if self.header.is_some() => self.compare("the header", said, running),
            (_, None) if self.header.is_some() => {
                Err(unequal(format!("there is no header before {} items", running.items)))
            }
            (_, stated) if stated.is_none() || running.items > 0 => {
                Err(unequal(format!("there is no trailer after the last {} items", running.items)))
            }
            _ => Ok(()),
        }
    }

    fn compare(&self, who: &str, said: Decimal, running: &Running) -> Result<()> {
        let found = self.digits.map_or(running.found, |digits| {
            Decimal::new(running.found.units() % 10_i128.pow(digits), running.found.scale())
        });
        let last = self.digits.map_or_default(|digits| format!(" in its last {digits} digits"));
        match &self.sum {
            _ if found == said => Ok(()),
            Some(name) => {
                Err(unequal(format!("{who} says that the sum of `{name}` is {said}, and it is {found}{last}")))
            }
            None => Err(unequal(format!("{who} says that there are {said} records, and there are {found}"))),
        }
    }
}
