//! With no `chunk-size`, chunks shrink to fit a plugin's time limit.

use std::time::Duration;

use crate::support::{Place, Web, ids};

fn write_step_without_chunk_size<'a>(directory: &'a Place, lines: &str) -> &'a Place {
    directory.step(lines).edit("job.toml", "chunk-size = 10", "")
}

#[test]
fn a_chunk_that_exceeds_the_time_limit_is_repeated_in_smaller_ones() {
    let directory = Place::new();
    let processor = r#"processor = { plugin = "@pure", pause = 12000, limits = { time = "1s" } }"#;
    write_step_without_chunk_size(&directory, processor).run().completes().counts([100, 100, 0, 0]);
    assert_eq!(directory.read("out.csv"), ids(1..=100));
}

#[test]
fn a_request_for_each_item_is_sent_once_although_all_together_exceed_the_time_limit() {
    let directory = Place::new();
    let web = Web::start(|_| {
        std::thread::sleep(Duration::from_millis(25));
        "200 OK".to_owned()
    });
    let origin = &web.origin;
    let processor = format!(
        r#"processor = {{ plugin = "@caller", http = "{origin}", url = "{origin}", limits = {{ time = "2s" }} }}"#
    );
    write_step_without_chunk_size(&directory, &processor).run().completes();
    assert_eq!(web.requests().len(), 100);
}

#[test]
fn a_chunk_with_more_requests_than_a_rate_limit_allows_is_repeated_in_smaller_ones() {
    let directory = Place::new();
    let web =
        Web::start(|index| if index % 6 == 5 { "429 Too Many Requests\r\nretry-after: 1" } else { "200 OK" }.into());
    let origin = &web.origin;
    let processor = format!(
        r#"processor = {{ plugin = "@caller", http = "{origin}", url = "{origin}", error-kind = "transient.http", limits = {{ time = "1900ms" }} }}"#
    );
    write_step_without_chunk_size(&directory, &processor).write("in.csv", ids(1..=7));
    directory.run().completes().counts([7, 7, 0, 0]);
}
