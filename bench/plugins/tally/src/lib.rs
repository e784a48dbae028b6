//! Numbers the items of each key, so its state has an entry for every key.

use std::collections::HashMap;

use batchbox_sdk::prelude::*;

#[derive(Item)]
struct Keyed<'a> {
    c1: &'a str,
}

#[derive(Item)]
struct Numbered {
    c2: i64,
}

#[processor(keep)]
fn number(item: Keyed<'_>, counts: &mut HashMap<String, i64>) -> Numbered {
    Numbered { c2: *counts.entry(item.c1.to_owned()).and_modify(|count| *count += 1).or_insert(1) }
}
