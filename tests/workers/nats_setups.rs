//! Workers on a NATS cluster, in a limited account, and with the wrong queue.

use futures_util::TryStreamExt;

use super::{place, run, worker};
use crate::support::{Nats, ids};

#[test]
fn workers_outlive_the_node_that_leads_their_stream() {
    let (place, _) = place();
    let mut nodes = Nats::start_cluster();
    let urls = nodes.iter().map(|node| node.url.as_str()).collect::<Vec<_>>().join(",");
    let _worker = place.step("partitions = 2").spawn(&format!("worker --nats {urls}"));
    let run_job = || place.json(&format!("run job.toml --new --nats {urls}")).completes().totals([100, 100, 0, 0]);
    run_job();

    let streams: Vec<_> = nodes[0].with(async |jetstream| jetstream.streams().try_collect().await.unwrap());
    let stream = streams.into_iter().find(|stream| stream.config.name.starts_with("batchbox-")).unwrap();
    assert_eq!(stream.config.num_replicas, 3);
    let leader = stream.cluster.unwrap().leader.unwrap();
    nodes.iter_mut().find(|node| node.get_name() == leader).unwrap().kill();
    run_job();
    assert_eq!(place.read("out.csv"), ids(1..=100));
}

#[test]
fn workers_run_in_an_account_without_memory_that_requires_a_stream_size() {
    let config = "accounts { A { jetstream { max_mem: 0, max_file: 10M, max_bytes_required: true },
        users: [{ user: u, password: p }] } }\nno_auth_user: u";
    let nats = Nats::start_version("current_nats", "", config);
    let (place, _) = place();
    let _worker = worker(place.step("partitions = 2"), &nats, "");
    run(&place, &nats).wait().completes().totals([100, 100, 0, 0]);
    assert_eq!(nats.delete_streams(), 1);
    place.json(&format!("run job.toml --new --nats {}", nats.url)).completes();
}

#[test]
fn a_worker_with_another_queue_does_no_work() {
    let (place, _) = place();
    let nats = crate::queues::bind(&place);
    let other = Nats::start("");
    other.create_stream("pay");
    place.write("other.toml", format!("queues = {{ bus = {:?} }}", other.url));
    place.step("writer = { plugin = \"nats\", queue = \"bus\", subject = \"pay.new\" }\npartitions = 2");
    let misbound = worker(&place, &nats, "--config other.toml");
    run(&place, &nats).wait().fails("the queue of its writer nats is not the one");
    misbound.kill();
    let _worker = worker(&place, &nats, "");
    run(&place, &nats).wait().completes();
    assert_eq!((nats.count("pay"), other.count("pay")), (100, 0));
}
