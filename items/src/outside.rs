//! What the `http` and `commands` capabilities take and return. `wit/types.wit` documents each field.

wit! { record,
    pub struct Header {
        pub name: String,
        pub value: String,
    }
}

wit! { record,
    #[derive(Default)]
    pub struct Request {
        pub method: String,
        pub url: String,
        pub headers: Vec<Header>,
        pub body: Vec<u8>,
        pub input: Option<u32>,
    }
}

wit! { record,
    pub struct Response {
        pub status: u16,
        pub headers: Vec<Header>,
        pub body: Vec<u8>,
    }
}

wit! { record,
    /// How a command has ended.
    pub struct Exit {
        pub code: Option<i32>,
        pub output: String,
    }
}

wit! { record,
    /// The sequence numbers that a stream has. It is empty if `first` is past `last`.
    pub struct Extent {
        /// In microseconds since 1970. It tells a stream from an earlier one of its name.
        pub created: i64,
        pub first: u64,
        pub last: u64,
    }
}

wit! { record,
    pub struct Incoming {
        pub sequence: u64,
        pub subject: String,
        pub body: Vec<u8>,
    }
}

wit! { record,
    pub struct Outgoing {
        pub subject: String,
        /// A stream drops a message whose id it has seen within its duplicate window.
        pub id: String,
        pub body: Vec<u8>,
    }
}
