//! A processor on the per-item interface, with no SDK. It numbers its items, filters id 2, fails
//! id 3 and doubles id 4.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use exports::batchbox::plugin::item_processor::{Description, Error, Field, Guest, Item, Value};

wit_bindgen::generate!({ path: "../../../wit", world: "item-processor-plugin" });

static SEEN: AtomicI64 = AtomicI64::new(0);

struct Itemwise;

export!(Itemwise);

impl Guest for Itemwise {
    fn describe() -> Description {
        let (name, version, settings_schema) = ("itemwise".to_owned(), "1.0.0".to_owned(), "{}".to_owned());
        Description { name, version, settings_schema, needs: Vec::new(), state_version: 1, stateless: false }
    }

    fn open(_: String, state: Option<String>) -> Result<(), Error> {
        SEEN.store(state.map_or(0, |state| state.parse().unwrap()), Relaxed);
        Ok(())
    }

    fn process(mut item: Item) -> Result<Vec<Item>, Error> {
        item.push(Field { name: "seen".to_owned(), value: Value::Int(SEEN.fetch_add(1, Relaxed) + 1) });
        match item[0].value {
            Value::Int(2) => Ok(Vec::new()),
            Value::Int(3) => Err(Error { kind: "data.three".to_owned(), message: "not 3".to_owned(), field: None }),
            Value::Int(4) => Ok(vec![item.clone(), item]),
            _ => Ok(vec![item]),
        }
    }

    fn checkpoint() -> Result<String, Error> {
        Ok(SEEN.load(Relaxed).to_string())
    }

    fn finish() -> Result<Vec<Item>, Error> {
        Ok(Vec::new())
    }
}
