//! What the `sql` capability returns. `wit/types.wit` documents each field.

use crate::Chunk;

wit! { record,
    /// The result of a query.
    pub struct Rows {
        pub items: Chunk,
        pub more: bool,
    }
}

wit! { record,
    /// A table or a view.
    pub struct Table {
        pub sql: String,
        #[cfg_attr(feature = "host", component(name = "primary-key"))]
        pub primary_key: Vec<String>,
    }
}

wit! { variant,
    /// How a reader's queries stand to the chunk's transaction.
    #[derive(Copy)]
    pub enum Reading {
        #[cfg_attr(feature = "host", component(name = "ahead"))]
        Ahead,
        #[cfg_attr(feature = "host", component(name = "within"))]
        Within,
        #[cfg_attr(feature = "host", component(name = "locking-if-able"))]
        LockingIfAble,
        #[cfg_attr(feature = "host", component(name = "locking"))]
        Locking,
    }
}
