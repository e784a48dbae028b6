//! Numbers its items, and stamps them with its version. A test makes another version by changing [`EDITION`] in the
//! component's bytes.

use std::hint::black_box;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use exports::batchbox::plugin::item_processor::{Description, Error, Field, Guest, Item, Value};

wit_bindgen::generate!({ path: "../../../wit", world: "item-processor-plugin" });

/// Its last character is the version. `s` has another state version, `r` requires a setting, `o` fails to open on
/// saved state, `f` forgets its state, `e` fails id 35, and `l` leaks.
static EDITION: [u8; 9] = *b"edition-1";

static SEEN: AtomicI64 = AtomicI64::new(0);

fn version() -> String {
    char::from(black_box(&EDITION)[8]).into()
}

fn error(message: &str) -> Error {
    Error { kind: "data.stamp".to_owned(), message: message.to_owned(), field: None }
}

struct Stamp;

export!(Stamp);

impl Guest for Stamp {
    fn describe() -> Description {
        let settings_schema = if version() == "r" { r#"{"required": ["ink"]}"# } else { "{}" }.to_owned();
        let (name, state_version) = ("stamp".to_owned(), 1 + u32::from(version() == "s"));
        Description { name, version: version(), settings_schema, needs: Vec::new(), state_version, stateless: false }
    }

    fn open(_: String, state: Option<String>) -> Result<(), Error> {
        let seen = state.filter(|_| version() != "f").map_or(0, |state| state.parse().unwrap());
        SEEN.store(seen, Relaxed);
        if seen > 0 && version() == "o" { Err(error("no ink")) } else { Ok(()) }
    }

    fn process(mut item: Item) -> Result<Vec<Item>, Error> {
        match version().as_str() {
            "e" if matches!(item[0].value, Value::Int(35)) => return Err(error("smudged")),
            "l" => _ = black_box(vec![1_u8; 256 << 10].leak()),
            _ => {}
        }
        item.push(Field { name: "seen".to_owned(), value: Value::Int(SEEN.fetch_add(1, Relaxed) + 1) });
        item.push(Field { name: "by".to_owned(), value: Value::Text(version()) });
        Ok(vec![item])
    }

    fn checkpoint() -> Result<String, Error> {
        Ok(SEEN.load(Relaxed).to_string())
    }

    fn finish() -> Result<Vec<Item>, Error> {
        Ok(Vec::new())
    }
}
