//! Dividing a step into partitions.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use batchbox_items::{Date, Decimal, Slice};
use serde_json::{Value as Json, json};

use super::checkpoint::Saved;
use super::consult::Consultant;
use super::setup::Setup;
use super::{Plan, Run, Step, with_kind, workers};
use crate::capability::files::{InputFile, Mark};
use crate::sandbox::{MemoryReservation, Partitioner, Reader, Role};

pub const MAX_PARTITIONS: u32 = 100_000;

/// `auto` makes no partition of less input than this, which takes about as long as starting one.
const WORTH_A_PARTITION: u64 = 1 << 20;

/// The host's memory for a partition, less its settings and files: its setup, checkpoint, records and their copies.
const PARTITION_OVERHEAD_BYTES: usize = 12 << 10;

/// How many times the host holds a partition's settings, values and paths, as structs and as JSON.
const COPY_COUNT: usize = 8;

/// What the plan gives one part.
#[derive(Default)]
pub struct Share {
    /// `None` unless the step is partitioned.
    pub values: Option<Json>,
    /// The files of its reader or batchlet, if not all that `input` names.
    pub files: Option<Vec<PathBuf>>,
    /// Where its reader starts.
    pub start: Saved,
    /// If it has a slice of its files: their sizes, and the slice's.
    pub cut: Option<(Vec<u64>, u64)>,
}

impl Share {
    fn of(values: Json, files: Option<Vec<PathBuf>>) -> Self {
        Self { values: Some(values), files, ..Self::default() }
    }
}

/// Charges one partition, with its values filled in, to its tenant.
pub fn reserve_partition(step: &Step, setup: &Setup) -> Result<MemoryReservation> {
    let paths = setup.stages.iter().flat_map(|stage| &stage.files);
    let path_bytes: usize = paths.map(|path| path.as_os_str().len()).sum();
    reserve_plan(step, 1, path_bytes + setup.values.as_ref().map_or(0, |values| values.to_string().len()))
}

/// Fails if the tenant's free memory could not hold such a plan.
fn check_plan_fits(step: &Step, count: usize, extra_bytes: usize) -> Result<()> {
    reserve_plan(step, count, extra_bytes).map(drop)
}

/// Charges `count` partitions of `step` to its tenant. `extra_bytes` is the size of their own values, states and paths.
fn reserve_plan(step: &Step, count: usize, extra_bytes: usize) -> Result<MemoryReservation> {
    let settings_bytes: usize = step.plugins.iter().map(|plugin| 256 + plugin.all_settings().to_string().len()).sum();
    let size_bytes = count * (PARTITION_OVERHEAD_BYTES + COPY_COUNT * settings_bytes) + COPY_COUNT * extra_bytes;
    let mut reservation = step.plugins[0].plugin.create_reservation("the plan");
    reservation.grow(size_bytes).map_err(|error| with_kind(error).context("use fewer `partitions`"))?;
    Ok(reservation)
}

pub fn plan(step: &Step, run: &Run) -> Result<Vec<Share>> {
    let Some(partitions) = &step.partitions else { return Ok(vec![Share::default()]) };
    let (threads, began) = (workers::threads(step, run), Instant::now());
    let listed = |list: Vec<Json>| {
        check_ranges(&list).map(|()| list.into_iter().map(|values| Share::of(values, None)).collect())
    };
    let shares: Vec<_> = match &partitions.plan {
        Plan::Count(count) => counted(step, run, |_| *count)?,
        Plan::Auto => counted(step, run, |bytes| {
            bytes.map_or(threads, |bytes| (bytes / WORTH_A_PARTITION).clamp(1, threads.into()) as u32)
        })?,
        Plan::Files => {
            let name = |part: Option<&std::ffi::OsStr>| part.unwrap_or_default().to_string_lossy().into_owned();
            let files = step.plugins[0].files().map_err(with_kind)?.into_iter();
            files
                .map(|file| {
                    Share::of(
                        json!({ "file": name(file.file_name()), "stem": name(file.file_stem()) }),
                        Some(vec![file]),
                    )
                })
                .collect()
        }
        Plan::List(list) => listed(list.clone())?,
        Plan::Partitioner(plugin) => {
            let planned = Consultant::<Partitioner>::open(plugin, run, &step.name, None)?
                .call(|partitioner| partitioner.plan(threads))?;
            check_plan_fits(step, planned.len(), planned.iter().map(String::len).sum())?;
            listed(planned.iter().map(|values| values.parse().unwrap_or_default()).collect())?
        }
    };
    ensure!(
        (1..=MAX_PARTITIONS as usize).contains(&shares.len()),
        "the plan has {} partitions, and must have 1 to {MAX_PARTITIONS}",
        shares.len()
    );
    check_plan_fits(step, shares.len(), 0)?;
    run.log(&step.name, &format!("planned {} partitions in {:.3}s", shares.len(), began.elapsed().as_secs_f64()));
    Ok(shares)
}

/// `count` is given the size of the input, if that is files.
fn counted(step: &Step, run: &Run, count: impl Fn(Option<u64>) -> u32) -> Result<Vec<Share>> {
    let first = &step.plugins[0];
    if step.is_indivisible() {
        return Ok(vec![Share::of(json!({}), None)]);
    }
    // These find their own share by their partition's number.
    if first.role == Role::Batchlet || first.incomplete {
        return Ok((0..count(None)).map(|_| Share::of(json!({}), None)).collect());
    }
    let paths = first.files().map_err(with_kind)?;
    let inputs = InputFile::note_all(&paths).map_err(with_kind)?;
    let sizes: Vec<_> = inputs.iter().map(InputFile::size).collect();
    let count = count((!sizes.is_empty()).then(|| sizes.iter().sum()));
    if count == 1 || !first.plugin.can_split() {
        let groups = (count as usize).clamp(1, paths.len().max(1));
        let files = |group: usize| paths[group * paths.len() / groups..(group + 1) * paths.len() / groups].to_vec();
        return Ok((0..groups).map(|group| Share::of(json!({}), Some(files(group)))).collect());
    }
    let slices = Consultant::<Reader>::open_on(first, inputs, run, &step.name, None)?
        .call(|reader| reader.split(count, &sizes))?;
    let spans = slices.iter().flat_map(|slice| &slice.spans);
    let path_bytes: usize = spans.map(|span| paths[span.file as usize].as_os_str().len()).sum();
    check_plan_fits(step, slices.len(), path_bytes + slices.iter().map(|slice| slice.state.len()).sum::<usize>())?;
    let share = |Slice { state, spans }| {
        let inputs: BTreeMap<_, _> = spans.iter().map(|span| Mark::at(span.start)).enumerate().collect();
        let cut = (
            spans.iter().map(|span| sizes[span.file as usize]).collect(),
            spans.iter().map(|span| span.end - span.start).sum(),
        );
        let files = spans.iter().map(|span| paths[span.file as usize].clone()).collect();
        Share {
            start: Saved { state: Some(state.into()), inputs, ..Saved::default() },
            cut: Some(cut),
            ..Share::of(json!({}), Some(files))
        }
    };
    Ok(slices.into_iter().map(share).collect())
}

/// Each partition's values are an object. If any has `from` and `to`, they must follow one another:
/// each range holds its `from`, and ends before its `to`.
pub fn check_ranges(list: &[Json]) -> Result<()> {
    ensure!(list.iter().all(Json::is_object), "each partition's values must be a table");
    if !list.iter().any(|values| values.get("from").is_some() && values.get("to").is_some()) {
        return Ok(());
    }
    for (number, values) in list.iter().enumerate() {
        let (from, to) = (&values["from"], &values["to"]);
        ensure!(
            from.is_null() || to.is_null() || order(from, to).is_le(),
            "partition {number} ends at {to}, before its start at {from}"
        );
        let Some(next) = list.get(number + 1).map(|next| &next["from"]) else { break };
        ensure!(!to.is_null() && !next.is_null(), "partition {number} needs a `to`, and the next one a `from`");
        let fault = match order(to, next) {
            Ordering::Equal => continue,
            Ordering::Less => "leave a gap",
            Ordering::Greater => "overlap",
        };
        bail!("partitions {number} and {} {fault}: one ends before {to}, and the next starts at {next}", number + 1);
    }
    Ok(())
}

/// As numbers or as dates if both are, and else as text.
fn order(a: &Json, b: &Json) -> Ordering {
    fn by<T: std::str::FromStr + Ord>(a: &str, b: &str) -> Option<Ordering> {
        Some(a.parse::<T>().ok()?.cmp(&b.parse().ok()?))
    }
    let [a, b] = [a, b].map(|value| value.as_str().map_or(value.to_string(), str::to_owned));
    by::<Decimal>(&a, &b).or_else(|| by::<Date>(&a, &b)).unwrap_or_else(|| a.cmp(&b))
}
