//! A stateless processor that fails, dawdles or multiplies items where its settings say.

use batchbox_sdk::prelude::*;

wit_bindgen::generate!({ path: "../../wasi.wit", world: "wasi", generate_all });

#[settings]
#[derive(Default)]
#[serde(default)]
struct Settings {
    /// These ids fail with `kind`.
    fail: Vec<i64>,
    kind: Option<String>,
    /// These ids fail with `kind` on about every other try.
    flaky: Vec<i64>,
    panic: Vec<i64>,
    /// These ids are filtered.
    filter: Vec<i64>,
    /// These ids are passed on twice.
    double: Vec<i64>,
    /// This id says so in the log, and then takes a minute.
    hang: Option<i64>,
    /// Each item takes this many microseconds.
    pause: u64,
    /// Each item is logged.
    log: bool,
}

#[derive(Item, Clone)]
struct Id {
    id: i64,
}

fn sleep(micros: u64) {
    wasi::clocks::monotonic_clock::subscribe_duration(micros * 1000).block();
}

#[processor(keep)]
fn pass(item: Id, settings: &Settings) -> Result<Vec<Id>> {
    let id = item.id;
    if settings.log || settings.hang == Some(id) {
        log::info(format!("at {id}"));
    }
    match settings.hang {
        Some(hang) if hang == id => sleep(60_000_000),
        _ if settings.pause > 0 => sleep(settings.pause),
        _ => {}
    }
    assert!(!settings.panic.contains(&id), "cannot bear {id}");
    let unlucky = || wasi::random::insecure::get_insecure_random_u64().is_multiple_of(2);
    if settings.fail.contains(&id) || settings.flaky.contains(&id) && unlucky() {
        return Err(Error::new(settings.kind.as_deref().unwrap_or("data.pure"), format!("{id} will not do")));
    }
    let copies = if settings.filter.contains(&id) { 0 } else { 1 + usize::from(settings.double.contains(&id)) };
    Ok(vec![item; copies])
}
