//! What the calls of a plugin return. `wit/types.wit` documents each field.

use std::fmt;

use crate::{Chunk, Column};

/// A JSON document, as text.
pub type Json = String;

wit! { record,
    /// Why an item or a call failed.
    pub struct Error {
        /// A dotted name, such as `data.currency`, which `skip` and `retry` match by prefix.
        pub kind: String,
        pub message: String,
        /// The field at fault, if there is one.
        pub field: Option<String>,
    }
}

impl Error {
    /// `kind` is `data.*` for a bad item, `transient.*` if another try may work, and `job.*` if the
    /// job is set up wrongly.
    #[cold]
    pub fn new(kind: impl Into<String>, message: impl fmt::Display) -> Self {
        Self { kind: kind.into(), message: message.to_string(), field: None }
    }

    /// Names the field at fault.
    #[cold]
    pub fn in_field(self, name: impl Into<String>) -> Self {
        Self { field: Some(name.into()), ..self }
    }

    /// Whether the kind is `prefix` or lies under it: `data.parse` is `data`, but not `dat`.
    pub fn is(&self, prefix: &str) -> bool {
        self.kind.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }
}

/// Lets `?` turn any error into a bad item of the kind `data.invalid`.
impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        Self::new("data.invalid", error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(field) = &self.field {
            write!(f, "column {field}: ")?;
        }
        f.write_str(&self.message)
    }
}

wit! { record,
    /// An item that failed, by its index in the chunk.
    pub struct Failure {
        pub item: u32,
        pub error: Error,
    }
}

wit! { record,
    /// What a reader met in one call.
    pub struct Records {
        pub items: Chunk,
        pub unreadable: Vec<Unreadable>,
        pub source: String,
        pub places: Column,
    }
}

wit! { record,
    /// A bad record that a reader has moved past.
    pub struct Unreadable {
        pub index: u32,
        pub error: Error,
        pub content: Json,
    }
}

wit! { record,
    /// What a processor made of a chunk.
    #[derive(Default)]
    pub struct Processed {
        pub items: Chunk,
        pub origins: Vec<u32>,
        pub failures: Vec<Failure>,
        pub keep: bool,
    }
}

wit! { record,
    /// What a plugin says of itself in one role.
    pub struct Description {
        pub name: String,
        pub version: String,
        #[cfg_attr(feature = "host", component(name = "settings-schema"))]
        pub settings_schema: Json,
        pub needs: Vec<String>,
        #[cfg_attr(feature = "host", component(name = "state-version"))]
        pub state_version: u32,
        pub stateless: bool,
    }
}
