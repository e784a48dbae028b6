//! A function on one item, as a processor.

use super::{Context, Function};
use crate::{Chunk, Column, Failure, Item, Processed, Result, http, plugin, sql};

pub trait Processor: Function {
    fn process(context: &mut Context<Self>, items: &Chunk) -> Result<Processed>;
    fn finish(context: &mut Context<Self>) -> Result<Chunk>;
}

impl<F: Processor> plugin::Processor for Context<F> {
    fn process(&mut self, items: Chunk) -> Result<Processed> {
        F::process(self, &items)
    }

    fn finish(&mut self) -> Result<Chunk> {
        F::finish(self)
    }
}

/// What a processor function can return. `Shape` only keeps the implementations apart.
pub trait Outputs<Shape> {
    /// Whether the input item itself is the output.
    const FILTERS: bool = false;

    fn columns(capacity: usize) -> Vec<Column>;

    /// Returns how many items it pushed.
    fn emit(self, columns: &mut [Column]) -> Result<usize>;
}

impl<'a, T: Item<'a>> Outputs<()> for T {
    fn columns(capacity: usize) -> Vec<Column> {
        T::columns(capacity)
    }

    #[inline(always)]
    fn emit(self, columns: &mut [Column]) -> Result<usize> {
        Item::push(&self, columns);
        Ok(1)
    }
}

impl<'a, T: Item<'a>> Outputs<Option<()>> for Option<T> {
    fn columns(capacity: usize) -> Vec<Column> {
        T::columns(capacity)
    }

    #[inline(always)]
    fn emit(self, columns: &mut [Column]) -> Result<usize> {
        self.map_or(Ok(0), |item| item.emit(columns))
    }
}

impl<'a, T: Item<'a>> Outputs<Vec<()>> for Vec<T> {
    fn columns(capacity: usize) -> Vec<Column> {
        T::columns(capacity)
    }

    fn emit(self, columns: &mut [Column]) -> Result<usize> {
        self.iter().for_each(|item| Item::push(item, columns));
        Ok(self.len())
    }
}

impl Outputs<bool> for bool {
    const FILTERS: bool = true;

    fn columns(_: usize) -> Vec<Column> {
        Vec::new()
    }

    #[inline(always)]
    fn emit(self, _: &mut [Column]) -> Result<usize> {
        Ok(self.into())
    }
}

impl<Shape, T: Outputs<Shape>> Outputs<Result<Shape>> for Result<T> {
    const FILTERS: bool = T::FILTERS;

    fn columns(capacity: usize) -> Vec<Column> {
        T::columns(capacity)
    }

    #[inline(always)]
    fn emit(self, columns: &mut [Column]) -> Result<usize> {
        self?.emit(columns)
    }
}

#[inline(always)]
pub fn process<'a, I: Item<'a>, Shape, O: Outputs<Shape>>(
    input: &'a Chunk,
    keep: bool,
    mut function: impl FnMut(I) -> O,
) -> Result<Processed> {
    let found = I::find(input)?;
    let mut columns = O::columns(input.len as usize);
    let mut origins = Vec::with_capacity(input.len as usize);
    let mut failures = Vec::new();
    for item in 0..input.len {
        let _current_item = http::CurrentItem::enter(item);
        match sql::one_item(|| function(I::get(&found, item as usize)?).emit(&mut columns))? {
            Ok(count) => (0..count).for_each(|_| origins.push(item)),
            Err(error) => failures.push(Failure { item, error }),
        }
    }
    Ok(Processed { items: Chunk { len: origins.len() as u32, columns }, origins, failures, keep: keep || O::FILTERS })
}

pub fn last_items<Shape, O: Outputs<Shape>>(outputs: O) -> Result<Chunk> {
    let mut columns = O::columns(1);
    Ok(Chunk { len: outputs.emit(&mut columns)? as u32, columns })
}
