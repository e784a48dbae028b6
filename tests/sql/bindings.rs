//! Binding a database, and keeping its URL to oneself.

use super::{INSERTS, sql};
use crate::support::Place;

#[test]
fn a_database_is_bound_by_the_file_a_variable_or_an_option() {
    let place = Place::with_repository(None);
    place
        .step(&sql("batchlet", r#"run = "CREATE TABLE t (id bigint)""#))
        .run()
        .refuses("the database `ledger` is not bound (by --database ledger=URL");
    place
        .write("etc/box.toml", "[databases]\nledger = { url = \"sqlite:a.db\", connections = 2 }")
        .json("run job.toml --config etc/box.toml")
        .completes();
    let mut command = place.command("run job.toml --new --config etc/box.toml");
    crate::support::Outcome::of(command.env("BATCHBOX_DATABASE_LEDGER", "sqlite:b.db")).completes();
    crate::support::Outcome::of(command.args(["--database", "ledger=sqlite:c.db"])).completes();
    assert!(place.has("etc/a.db") && place.has("b.db") && place.has("c.db"));

    place.json("run job.toml --new --database ledger=sqlite:c.db").fails("restart 4 --database 'ledger=sqlite:c.db'");
    place
        .json("run job.toml --database ledger=sqlite:./.batchbox/../.batchbox/repository.db")
        .refuses("the repository's own file");
    place
        .step(&sql("reader", r#"table = "t""#))
        .json("run job.toml --database ledger=sqlite:typo.db")
        .fails("its file is missing");
    assert!(!place.has("typo.db"));
    place
        .step(&format!("{INSERTS}\nreader = {{ plugin = \"sql\", database = \"other\", table = \"t\", lock = true }}"));
    place
        .json("check job.toml --database ledger=sqlite:b.db --database other=sqlite:c.db")
        .refuses("one database at most");
}

#[test]
fn no_password_reaches_a_message_or_the_repository() {
    let (place, ledger) = Place::with_repository(None).with_ledger(true, "");
    let secret = ledger.url.replace("postgres@", "postgres:hunter2@");
    place.step(INSERTS);
    let mut outcomes = vec![
        place.json(&format!("run job.toml --database ledger={secret}")).fails("--database 'ledger=URL'"),
        place.json(&format!("run job.toml --repository {secret}")).fails("--repository URL"),
        place.json(&format!("run job.toml --database ledger={secret}x")).fails("does not exist"),
        place
            .json(&format!("check job.toml --database ledger={secret}x"))
            .refuses("cannot connect to the database ledger"),
        place
            .json(&format!("run job.toml --database {secret}?sslmode=disable"))
            .refuses("expected --database NAME=URL"),
        place.json("run job.toml --database ledger=postgres://a:hunter2/@:x/").refuses("its URL is not valid"),
        place.json("list --repository mysql://a:hunter2@127.0.0.1/b").refuses("sqlite:PATH or postgres://"),
    ];
    for config in [
        format!("databases = {secret:?}"),
        format!("[databases]\nledger = {secret}"),
        format!("[pools]\na = {secret:?}"),
    ] {
        outcomes.push(place.write("bad.toml", config).json("list --config bad.toml").refuses("bad.toml: line"));
    }
    outcomes.iter().for_each(|outcome| assert!(!format!("{outcome:?}").contains("hunter2"), "{outcome:?}"));
    assert!(
        !String::from_utf8_lossy(&std::fs::read(place.path(".batchbox/repository.db")).unwrap()).contains("hunter2")
    );
}
