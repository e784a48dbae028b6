//! Steps that read from JetStream, and publish to it.

mod message_loss;

use std::time::Duration;

use crate::crashes::resume;
use crate::support::{Nats, Place, ids, wait_until};

const INTO_TABLE: &str = r#"writer = { plugin = "sql", database = "ledger", table = "t" }"#;
const PUBLISHER: &str = r#"writer = { plugin = "nats", queue = "bus", subject = "pay.new" }"#;

pub fn bind(place: &Place) -> Nats {
    let nats = Nats::start("");
    nats.create_stream("pay");
    place.write("batchbox.toml", format!("queues = {{ bus = {:?} }}", nats.url));
    nats
}

fn messages(ids: impl IntoIterator<Item = i64>) -> impl Iterator<Item = String> {
    ids.into_iter().map(|id| format!(r#"{{"id": {id}}}"#))
}

fn reader(more: &str) -> String {
    format!(r#"reader = {{ plugin = "nats", queue = "bus", stream = "pay"{more} }}"#)
}

/// Returns how many of its runs were killed.
fn kill_until_complete(place: &Place, seed: u64) -> usize {
    let mut random = fastrand::Rng::with_seed(seed);
    let killed = |_: &usize| {
        let running = place.spawn("run job.toml");
        std::thread::sleep(Duration::from_millis(random.u64(20..350)));
        running.kill().code.is_none()
    };
    let kills = (0..20).take_while(killed).count();
    resume(place);
    kills
}

#[test]
fn a_queue_to_table_job_that_is_killed_stores_each_message_once() {
    for postgres in [true, false] {
        let (place, ledger) = Place::new().with_ledger(postgres, "CREATE TABLE t (id bigint)");
        let nats = bind(&place);
        nats.publish("pay.new", messages(1..=6000));
        place.step(&format!("{}\n{INTO_TABLE}\nrate-limit = 3000", reader(""))).typed("check job.toml").exits(0);
        assert!(kill_until_complete(&place, 8) > 5);
        ledger.holds(1..=6000);
    }
}

#[test]
fn a_stream_drops_what_a_killed_writer_publishes_again() {
    let place = Place::new();
    let nats = bind(&place);
    place.write("in.csv", ids(1..=6000)).step(&format!("{PUBLISHER}\nrate-limit = 4000"));
    assert!(place.json("check job.toml").exits(0).stdout.contains("publishes at least once"));
    assert!(kill_until_complete(&place, 9) > 3);
    assert_eq!(nats.count("pay"), 6000);
    place.step(&reader("")).json("run job.toml --new").completes().has("/steps/0/published/next", 6001);
    assert_eq!(place.read("out.csv"), ids(1..=6000));
}

#[test]
fn messages_that_have_gone_unread_are_noticed() {
    let place = Place::new();
    let nats = bind(&place);
    nats.publish("pay.new", messages(1..=30).chain(["oops".to_owned()]).chain(messages(32..=100)));
    place.step(&reader("")).run().fails("pay message 31");
    nats.with(async |jetstream| {
        let stream = jetstream.get_stream("pay").await.unwrap();
        stream.purge().sequence(41).await.unwrap();
        stream.delete_message(50).await.unwrap();
    });
    place.run().fails("messages 31 to 40 expired or were deleted");
    place.step(&reader(", allow-gaps = true")).run().completes();
    assert_eq!(place.read("out.csv"), ids((1..=30).chain(41..50).chain(51..=100)));
    place.step(&reader(", from = 45")).json("run job.toml --new").fails("messages 50 to 50");
}

#[test]
fn a_stream_that_was_replaced_is_noticed() {
    let place = Place::new();
    let mut nats = bind(&place);
    nats.publish("pay.new", messages(1..=30).chain(["[]".to_owned()]));
    place.step(&reader("")).run().fails("message 31");
    nats.restart();
    place.run().fails("not an object");
    nats.delete_streams();
    place.run().fails("there is no stream pay");
    nats.create_stream("pay");
    nats.publish("pay.new", messages(1..=100));
    place.run().fails("the stream was replaced");
}

#[test]
fn a_reader_follows_a_subject_until_it_is_idle() {
    let (place, ledger) = Place::new().with_ledger(true, "CREATE TABLE t (id bigint)");
    let mut nats = bind(&place);
    nats.publish("pay.old", messages([0]));
    place.step(&format!("{}\n{INTO_TABLE}", reader(r#", subject = "pay.new", idle = 3"#)));
    let running = place.spawn("run job.toml");
    for id in 1..=3 {
        nats.publish("pay.new", messages([id]));
        nats.publish("pay.old", messages([0]));
        wait_until(|| ledger.number("SELECT count(*) FROM t") == id);
        if id == 2 {
            nats.restart();
        }
    }
    running.wait().completes();
    ledger.holds(1..=3);
}

#[test]
fn an_empty_stream_is_no_items_and_a_large_item_is_a_reject() {
    let place = Place::new();
    let nats = bind(&place);
    place.step(&reader("")).run().completes().totals([0, 0, 0, 0]);
    place.write("in.csv", format!("id,text\n1,a\n2,{}\n3,c\n", "x".repeat(1 << 20)));
    place
        .step(&format!("{PUBLISHER}\nskip = {{ limit = 1 }}"))
        .json("run job.toml --new")
        .completes()
        .totals([3, 2, 0, 1]);
    assert_eq!(nats.count("pay"), 2);
    nats.with(async |jetstream| {
        let config = jetstream.get_stream("pay").await.unwrap().cached_info().config.clone();
        jetstream
            .update_stream(async_nats::jetstream::stream::Config { max_message_size: 500, ..config })
            .await
            .unwrap();
    });
    place.write("in.csv", format!("id,text\n1,{}\n2,b\n", "x".repeat(1000)));
    place.json("run job.toml --new").completes().totals([2, 1, 0, 1]);
    assert_eq!(nats.count("pay"), 3);
}

#[test]
fn a_plugin_reaches_only_its_queue_and_only_the_messages_there() {
    let place = Place::new();
    let _nats = bind(&place);
    place.step(&PUBLISHER.replace("\"bus\"", "\"other\"")).run().refuses("the queue `other` is not bound");
    place.step(&PUBLISHER.replace("queue = \"bus\", ", "")).run().refuses("needs `queue`");
    place.step(&reader(", formm = 1")).run().refuses("formm");
    for subject in ["$JS.API.STREAM.DELETE.pay", "_INBOX.a", "batchbox.a", "pay.a b", ""] {
        place.step(&PUBLISHER.replace("pay.new", subject)).run().fails("is no subject that a job may use");
    }
    place.step(&reader("").replace("\"pay\"", "\"batchbox-1\"")).run().fails("is no stream that a job may read");
}

fn read_back(place: &Place) -> String {
    place.step(&reader(r#", columns = ["id"]"#)).json("run job.toml --new --force").completes();
    place.read("out.csv")
}

#[test]
fn the_rows_of_two_queries_with_the_same_keys_are_all_published() {
    let (place, _ledger) = Place::new().with_ledger(false, "CREATE TABLE t (id bigint); INSERT INTO t VALUES (1), (2)");
    let nats = bind(&place);
    let query = r#"{ plugin = "sql", database = "ledger", query = "SELECT id FROM t", key = "id" }"#;
    place.step(&format!("reader = [{query}, {query}]\nmerge-by = \"id\"\n{PUBLISHER}")).run().completes();
    assert_eq!(nats.count("pay"), 4);
}

#[test]
fn what_another_writer_refuses_is_not_published() {
    for skips in [true, false] {
        let (place, ledger) = Place::new().with_ledger(true, "CREATE TABLE t (id bigint CHECK (id <> 2))");
        let _nats = bind(&place);
        let writers = format!("writer = [{}, {}]\nchunk-size = 4", &PUBLISHER[9..], &INTO_TABLE[9..]);
        place.write("in.csv", ids(1..=6)).step(&(writers + if skips { "\nskip = { limit = 1 }" } else { "" }));
        if !skips {
            place.run().fails("line 3");
            place.edit("in.csv", "2\n", "");
        }
        place.run().completes();
        ledger.holds([1, 3, 4, 5, 6]);
        assert_eq!(read_back(&place), ids([1, 3, 4, 5, 6]));
    }
}

#[test]
fn a_line_that_takes_the_place_of_another_is_no_repeat_of_it() {
    let place = Place::new();
    let _nats = bind(&place);
    let large = format!("2,{}\n", "x".repeat(1 << 20));
    place.write("in.csv", format!("id,text\n1,a\n{large}")).step(PUBLISHER).run().fails("line 3");
    place.write("in.csv", "id,text\n3,a\n").run().completes();
    assert_eq!(read_back(&place), ids([1, 3]));
}

#[test]
fn a_reader_neither_passes_nor_repeats_messages_by_a_slip() {
    let place = Place::new();
    let nats = bind(&place);
    nats.publish("pay.eu", messages(1..=5));
    place.step(&reader(", from = 7")).run().fails("`from` is 7, but the stream's last message is 5");
    let partitioned =
        |more| format!("{}\nwriter = []\npartitions = [{{ r = \"eu\" }}, {{ r = \"us\" }}]", reader(more));
    place.step(&partitioned("")).run().fails("both read the queue with the same settings");
    let next = serde_json::json!({ "next-0": 6, "next-1": 6 });
    place.step(&partitioned(r#", subject = "pay.${partition.r}""#)).run().completes().has("/steps/0/published", next);
    place.typed("show 3").prints("work  next-1");
}

#[test]
fn a_record_keeps_its_id_when_a_file_comes_before_it_and_has_one_of_its_own_in_a_merge() {
    let large = format!("9,{},\n", "x".repeat(1 << 20));
    let files = r#"{ plugin = "csv", input = "new-*.csv", types = { id = "int" } }"#;
    let table = r#"{ plugin = "sql", database = "ledger", table = "t", key = "id" }"#;
    for readers in [files.to_owned(), format!("[{files}, {table}]\nmerge-by = \"id\"")] {
        let (place, _ledger) = Place::new().with_ledger(false, "CREATE TABLE t (id bigint)");
        let _nats = bind(&place);
        place.write("new-b.csv", format!("id,debit,credit\n1,5,\n2,5,\n{large}"));
        place.step(&format!("reader = {readers}\n{PUBLISHER}")).run().fails("line 4");
        place.write("new-a.csv", "id,debit,credit\n0,1,\n").write("new-b.csv", "id,debit,credit\n1,5,\n2,,5\n");
        place.run().completes();
        assert_eq!(read_back(&place), ids([1, 2, 2]));
    }
}
