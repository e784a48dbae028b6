//! The reader passes over no message in silence, on an old and on a current server.

use serde_json::json;

use super::{messages, reader};
use crate::support::{Nats, Place, ids};

fn create_place(nats: &Nats) -> Place {
    let place = Place::new();
    place.write("batchbox.toml", format!("queues = {{ bus = {:?} }}", nats.url));
    place
}

fn run_reader(place: &Place, settings: &str) -> crate::support::Outcome {
    place.step(&reader(settings)).json("run job.toml --new --force")
}

#[test]
fn a_gap_fails_a_reader_with_a_subject() {
    for nats in Nats::start_both_versions("") {
        let place = create_place(&nats);
        nats.create_stream_from(json!({ "name": "pay", "subjects": ["pay.>"], "max_msgs_per_subject": 5 }));
        nats.publish("pay.other", messages([0]));
        nats.publish("pay.eur", messages(1..=10));
        for settings in [r#", subject = "pay.eur""#, r#", subject = "pay.eur", idle = 0"#, r#", subject = "pay.other""#]
        {
            run_reader(&place, settings).fails("message 2 expired or was deleted");
        }
        for settings in [r#", subject = "pay.eur", allow-gaps = true"#, r#", subject = "pay.eur", from = 7"#] {
            run_reader(&place, settings).completes();
            assert_eq!(place.read("out.csv"), ids(6..=10));
        }
        nats.with(async |jetstream| jetstream.get_stream("pay").await.unwrap().delete_message(11).await.unwrap());
        run_reader(&place, ", from = 7, idle = 0").fails("message 11 expired or was deleted");
    }
}

#[test]
fn a_subject_that_the_stream_cannot_have_fails() {
    for nats in Nats::start_both_versions("") {
        let place = create_place(&nats);
        nats.create_stream("pay");
        nats.publish("pay.eu", messages(1..=3));
        for subject in ["pays.eu", "pay", "*"] {
            run_reader(&place, &format!(", subject = {subject:?}")).fails("matches no subject of the stream pay");
        }
        run_reader(&place, r#", subject = "pay.*.north""#).completes().counts([0, 0, 0, 0]);
    }
}

#[test]
fn new_messages_with_the_sequence_numbers_of_lost_ones_fail_a_restart() {
    for mut nats in Nats::start_both_versions("") {
        let place = create_place(&nats);
        nats.create_stream("pay");
        nats.publish("pay.new", messages(1..=10));
        nats.lose_changes_of(|nats| {
            nats.publish("pay.new", messages(11..=20).chain(["[]".to_owned()]));
            place.step(&reader("")).run().fails("pay message 21");
        });
        nats.publish("pay.new", messages(101..=130));
        place.run().fails("the server has lost message 21");
    }
}

#[test]
fn the_limits_of_a_server_a_stream_and_an_account_are_kept() {
    let config = "jetstream { limits { max_request_batch: 7 } }
        accounts { A { jetstream { max_mem: 0, max_file: 10M, max_bytes_required: true }, users: [{ user: u, password: p }] } }
        no_auth_user: u";
    for nats in Nats::start_both_versions(config) {
        let place = create_place(&nats);
        let mut stream = json!({ "name": "pay", "subjects": ["pay.>"], "max_bytes": 100_000 });
        stream["consumer_limits"] = json!({ "inactive_threshold": 2_000_000_000_u64 });
        nats.create_stream_from(stream);
        nats.publish("pay.new", messages(1..=30));
        place.step(&format!("{}\nretry = {{ limit = 1 }}", reader(""))).run().completes();
        assert_eq!(place.read("out.csv"), ids(1..=30));
    }
}

#[test]
fn merged_readers_each_publish_their_next_sequence_number() {
    let place = Place::new();
    let nats = super::bind(&place);
    nats.create_stream("fee");
    nats.publish("pay.new", messages(1..=25).chain(["[]".to_owned()]));
    nats.publish("fee.new", messages(1..=3));
    let readers = ["pay", "fee"].map(|stream| format!(r#"{{ plugin = "nats", queue = "bus", stream = "{stream}" }}"#));
    let step = format!("reader = [{}]\nmerge-by = \"id\"", readers.join(", "));
    place.step(&step).run().fails("message 26");
    let expected = json!({ "next-reader-1": 27, "next-reader-2": 4 });
    place.step(&(step + "\nskip = { limit = 1 }")).run().completes().has("/steps/0/published", expected);
}

#[test]
fn a_list_of_servers_reaches_the_one_that_is_up() {
    let place = Place::new();
    let nats = super::bind(&place);
    let mut stopped = Nats::start("");
    stopped.kill();
    nats.publish("pay.new", messages(1..=3));
    let bind = |urls: String| place.write("batchbox.toml", format!("queues = {{ bus = {urls:?} }}")).step(&reader(""));
    bind(format!("{}, {}", stopped.url, nats.url)).run().completes().counts([3, 3, 0, 0]);
    let add_user = |url: &str, user: &str| url.replace("//", &format!("//{user}:se,cret@"));
    let urls = format!("{},{}", add_user(&stopped.url, "a"), add_user(&nats.url, "b"));
    assert!(!bind(urls).run().refuses("different credentials").stderr.contains("cret"));
}
