//! Plays every role with saved state, and fails where its settings say.

use batchbox_sdk::prelude::*;

#[settings]
#[derive(Default)]
#[serde(default)]
struct Settings {
    /// The reader yields the ids from 1 to this, and the batchlet counts up to it.
    count: i64,
    /// These ids fail with `kind`.
    fail: Vec<i64>,
    kind: Option<String>,
    panic: Vec<i64>,
    /// The reader fails at this id without moving on.
    stuck: Option<i64>,
    /// `finish` fails.
    fail_finish: bool,
    /// The processor ends with an item that holds its sum.
    total: bool,
    /// What the batchlet does: `fail`, `await-stop`, `spin`, or else end with this exit status.
    then: Option<String>,
}

impl Settings {
    fn error(&self) -> Error {
        Error::new(self.kind.as_deref().unwrap_or("data.probe"), "the probe says no")
    }

    fn check(&self, id: i64) -> Result<()> {
        if self.fail.contains(&id) { Err(self.error()) } else { Ok(()) }
    }

    fn finish(&self) -> Result<()> {
        if self.fail_finish { Err(self.error()) } else { Ok(()) }
    }
}

#[derive(Item)]
struct Id {
    id: i64,
}

#[derive(Item)]
struct Summed {
    id: i64,
    sum: i64,
}

#[state]
struct Totals {
    count: i64,
    sum: i64,
}

impl Totals {
    /// Panics after the change, which only a restored state undoes.
    fn add(&mut self, id: i64, settings: &Settings) -> Result<()> {
        settings.check(id)?;
        (self.count, self.sum) = (self.count + 1, self.sum + id);
        assert!(!settings.panic.contains(&id), "the probe cannot bear {id}");
        Ok(())
    }
}

#[reader]
fn next(settings: &Settings, last: &mut i64) -> Result<Option<Id>> {
    if settings.stuck == Some(*last + 1) {
        return Err(settings.error());
    }
    if *last == settings.count {
        return Ok(None);
    }
    *last += 1;
    assert!(!settings.panic.contains(last), "the probe cannot bear {last}");
    settings.check(*last).map(|()| Some(Id { id: *last }))
}

#[processor(keep, finish = total)]
fn sum(Id { id }: Id, settings: &Settings, totals: &mut Totals) -> Result<Summed> {
    totals.add(id, settings).map(|()| Summed { id, sum: totals.sum })
}

fn total(settings: &Settings, totals: &mut Totals) -> Result<Option<Summed>> {
    settings.finish().map(|()| settings.total.then_some(Summed { id: 0, sum: totals.sum }))
}

/// Writes before it checks, so that a refused item has something to undo.
#[writer(start = header, finish = trailer)]
fn line(Id { id }: Id, settings: &Settings, totals: &mut Totals, output: &mut Output) -> Result<()> {
    writeln!(output, "{id}")?;
    totals.add(id, settings)
}

fn header(_: &Settings, _: &mut Totals, output: &mut Output) -> Result<()> {
    writeln!(output, "begin")
}

fn trailer(settings: &Settings, totals: &mut Totals, output: &mut Output) -> Result<()> {
    writeln!(output, "end {} {}", totals.count, totals.sum)?;
    output.flush().and_then(|()| settings.finish())
}

#[batchlet]
fn act(settings: &Settings, last: &mut i64) -> Result<String> {
    log::info(
        step::this_partition()
            .map_or("acting".to_owned(), |it| format!("acting {}/{} {}", it.number, it.count, it.values)),
    );
    while *last < settings.count {
        settings.check(*last + 1)?;
        *last += 1;
        log::info(format!("at {last}"));
        step::publish("last", last).and_then(|()| step::save(last))?;
    }
    match settings.then.as_deref() {
        Some("fail") => return Err(settings.error()),
        Some("await-stop") => while !step::stop_requested() {},
        Some("spin") => loop {
            std::hint::spin_loop();
        },
        _ => {}
    }
    Ok(settings.then.clone().unwrap_or("COMPLETED".to_owned()))
}

#[settings]
#[derive(Default)]
#[serde(default)]
struct Control {
    /// What it answers, if not its usual.
    says: Option<String>,
    /// It fails when it is asked this: an event's kind, or else `always`.
    fails: Option<String>,
    /// Tells a listener's log lines from another's.
    tag: String,
    /// The partitioner's plan.
    plan: Vec<batchbox_sdk::serde_json::Value>,
    /// The policy's chunk sizes, over and over.
    sizes: Vec<u64>,
}

impl Control {
    fn check(&self, asked: &str) -> Result<()> {
        if self.fails.as_deref() == Some(asked) { Err(Error::new("data.probe", "the probe says no")) } else { Ok(()) }
    }
}

/// Usually says what it saw.
#[decider]
fn decide(steps: Vec<Outcome>, control: &Control) -> Result<String> {
    control.check("always")?;
    let seen: Vec<_> =
        steps.iter().map(|step| format!("{}={}/{}", step.name, step.exit_status, step.counts.read)).collect();
    Ok(control.says.clone().unwrap_or(seen.join("+")))
}

#[listener(events = ["before-job", "after-job", "before-step", "after-step", "before-chunk", "after-chunk", "skip", "retry"])]
fn hear(event: Event, control: &Control, heard: &mut u32) -> Result<Option<String>> {
    let Event { kind, outcome, reject, .. } = event;
    let detail = outcome.error.or(reject).unwrap_or_default();
    log::info(format!("{}{kind} {} {} {detail}", control.tag, outcome.exit_status, outcome.counts.read));
    *heard += 1;
    step::publish("heard", heard)?;
    control.check(&kind).map(|()| control.says.clone())
}

#[checkpoint_policy]
fn more(chunk: ChunkSoFar, control: &Control) -> Result<u32> {
    control.check("always")?;
    // Two at a time, so that a chunk is several batches.
    Ok((control.sizes[chunk.number as usize % control.sizes.len()] - chunk.records).min(2) as u32)
}

#[partitioner]
fn plan(control: &Control) -> Result<Vec<batchbox_sdk::serde_json::Value>> {
    control.check("always").map(|()| control.plan.clone())
}

/// Says each partition's status, and publishes the sum of their processors' sums.
#[reducer]
fn reduce(partitions: Vec<PartitionOutcome>, control: &Control) -> Result<String> {
    control.check("always")?;
    let sums = partitions.iter().map(|partition| Ok(partition.state::<Totals>(1)?.unwrap_or_default().sum));
    step::publish("sum", &sums.sum::<Result<i64>>()?)?;
    Ok(partitions.iter().map(|partition| format!("{}{}", partition.number, &partition.outcome.status[..1])).collect())
}
