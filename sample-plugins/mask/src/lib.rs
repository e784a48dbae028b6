//! Hides all but the last four characters of each account. It uses the per-item interface and no SDK, as a plugin in
//! any language with a WIT generator can.

use exports::batchbox::plugin::item_processor::{Description, Error, Guest, Item, Value};

wit_bindgen::generate!({ path: "../../wit", world: "item-processor-plugin" });

struct Mask;

export!(Mask);

impl Guest for Mask {
    fn describe() -> Description {
        let (name, version, settings_schema) = ("mask".to_owned(), "1.0.0".to_owned(), "{}".to_owned());
        Description { name, version, settings_schema, needs: Vec::new(), state_version: 1, stateless: true }
    }

    fn open(_settings: String, _state: Option<String>) -> Result<(), Error> {
        Ok(())
    }

    fn process(mut item: Item) -> Result<Vec<Item>, Error> {
        let Some(Value::Text(account)) =
            item.iter_mut().find(|field| field.name == "account").map(|field| &mut field.value)
        else {
            let (kind, message) = ("data.missing".to_owned(), "it has no text".to_owned());
            return Err(Error { kind, message, field: Some("account".to_owned()) });
        };
        let hidden = account.chars().count().saturating_sub(4);
        *account = "*".repeat(hidden).chars().chain(account.chars().skip(hidden)).collect();
        Ok(vec![item])
    }

    fn checkpoint() -> Result<String, Error> {
        Ok("null".to_owned())
    }

    fn finish() -> Result<Vec<Item>, Error> {
        Ok(Vec::new())
    }
}
