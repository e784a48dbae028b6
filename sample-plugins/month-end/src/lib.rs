//! Closes a month: one function for each role that steers a job, and a processor that keeps a total.

use batchbox_sdk::prelude::*;

#[settings]
struct Currencies {
    currencies: Vec<String>,
}

#[state]
struct Share {
    currency: String,
}

/// A partition for each currency.
#[partitioner]
fn by_currency(settings: &Currencies) -> Result<Vec<Share>> {
    Ok(settings.currencies.iter().map(|currency| Share { currency: currency.clone() }).collect())
}

#[derive(Item)]
struct Payment {
    amount: Decimal,
}

#[state]
struct Total {
    sum: Decimal,
}

#[processor]
fn add_up(payment: Payment, total: &mut Total) -> bool {
    total.sum += payment.amount;
    true
}

/// Publishes each currency's total, from the state of each partition's processor.
#[reducer]
fn totals(partitions: Vec<PartitionOutcome>) -> Result<()> {
    for partition in partitions {
        let Share { currency } = batchbox_sdk::serde_json::from_str(&partition.values)?;
        step::publish(&currency, &partition.state::<Total>(1)?.unwrap_or_default().sum)?;
    }
    Ok(())
}

/// Chunks start small and double, so that a wrong file fails before much is committed.
#[checkpoint_policy]
fn slow_start(chunk: ChunkSoFar) -> Result<u32> {
    Ok((1_u32 << chunk.number.min(10)).saturating_sub(chunk.records as u32))
}

#[listener(events = ["skip", "after-step"])]
fn watch(event: Event, skips: &mut u32) -> Result<Option<&'static str>> {
    if let Some(reject) = event.reject {
        log::warn(reject);
        *skips += 1;
    }
    Ok((*skips > 0 && event.outcome.status == "COMPLETED").then_some("COMPLETED WITH SKIPS"))
}

#[settings]
struct Review {
    /// A month with more euros than this needs a second look.
    above: Decimal,
}

#[decider]
fn needs_review(steps: Vec<Outcome>, settings: &Review) -> Result<&'static str> {
    let euros: Decimal = steps[0].value("EUR")?.unwrap_or_default();
    Ok(if euros > settings.above { "REVIEW" } else { "CLOSED" })
}

#[test]
fn chunks_double_up_to_a_limit() {
    let sizes = [0, 1, 2, 50].map(|number| slow_start(ChunkSoFar { number, ..ChunkSoFar::default() }));
    assert_eq!(sizes, [1, 2, 4, 1024].map(Ok));
}
