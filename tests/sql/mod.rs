//! Jobs that read and write databases. Unless a test says otherwise, their table is `t`.

mod bindings;
mod connections;
mod differential;
mod durability;
mod guards;
mod identity;
mod live;
mod odd;
mod once;
mod own_table;
mod pooling;
mod reading;
mod server_settings;
mod types;
mod writing;

/// It has no unique key, so nothing but the host keeps a row from standing twice.
pub const TABLE: &str = "CREATE TABLE t (id bigint);";

pub const INSERTS: &str = r#"writer = { plugin = "sql", database = "ledger", table = "t" }"#;

/// The same table, with the ids 1 to `last` and a primary key.
pub fn filled(last: u32) -> String {
    let create =
        "CREATE TABLE t (id bigint PRIMARY KEY, n bigint NOT NULL DEFAULT 0, done boolean NOT NULL DEFAULT false)";
    format!("{create}; {} INSERT INTO t (id) SELECT id FROM n;", crate::support::numbers(last))
}

/// A table of the sql plugin for the database `ledger`, as the value of `role`.
pub fn sql(role: &str, settings: &str) -> String {
    format!("{role} = {{ plugin = \"sql\", database = \"ledger\", {settings} }}\n")
}
