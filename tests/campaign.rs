//! Random jobs under random faults, each compared with an undisturbed run. `CAMPAIGN=FIRST..END` picks the seeds.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::process::Command;
use std::sync::Mutex;
use std::{fs, thread};

use fastrand::Rng;

use crate::crashes::resume;
use crate::formats::{FORMATS, TYPES, awkward_rows, reader, table, writer};
use crate::support::{BINARY, Background, Mishap, Outcome, Place, Proxy, SHARED, tool, wait_until};

const FAULTS: [&str; 7] = ["kill", "power", "full", "broken", "unsent", "unanswered", "pause"];

/// One step writes a format, and the next reads it.
struct Case {
    job: String,
    items: u32,
    /// Whether each is in PostgreSQL, and not in SQLite.
    repository: bool,
    ledger: Option<bool>,
}

impl Case {
    fn new(random: &mut Rng) -> Self {
        let (items, ledger) = (random.u32(1..300), random.choice([None, Some(false), Some(true)]).unwrap());
        let [(first, writing, reading), (second, settings, _)] = [(); 2].map(|()| random.choice(FORMATS).unwrap());
        let some = |random: &mut Rng| (0..random.usize(..4)).map(|_| random.u32(1..=items)).collect::<Vec<_>>();
        let (failed, filtered, refused) = (some(random), some(random), some(random));
        let (partitions, is_stateful) = (random.choice([1, 1, 2, 5]).unwrap(), random.bool());
        let mut processors =
            vec![format!(r#"{{ plugin = "@pure", pause = 400, fail = {failed:?}, filter = {filtered:?} }}"#)];
        let is_joined = partitions == 1 || !is_stateful && !["xlsx", "parquet"].contains(&second);
        let each = if partitions > 1 { "-${partition}" } else { "" };
        let mut writers = vec![table(second, "output", &format!("out{}", if is_joined { "" } else { each }), settings)];
        if is_stateful {
            processors.push(r#"{ plugin = "@probe" }"#.to_owned());
            writers.push(table("@probe", "output", &format!("out-sums{each}"), &format!("fail = {refused:?}")));
        }
        writers.extend(
            ledger.map(|_| r#"{ plugin = "sql", database = "ledger", table = "t", columns = ["id"] }"#.to_owned()),
        );
        let job = format!(
            r#"name = "test"
            [[step]]
            name = "convert"
            chunk-size = {}
            {}{}
            [[step]]
            name = "work"
            chunk-size = {}
            {}{}
            processor = [{}]
            writer = [{}]
            skip = {{ limit = 6, rejects = "out-rejects" }}"#,
            random.u32(10..200),
            reader("csv", "in.csv", TYPES),
            writer(first, "between", writing),
            random.choice([3, 10, 50, 1000]).unwrap(),
            reader(first, "between", reading),
            if partitions > 1 { format!("partitions = {partitions}") } else { String::new() },
            processors.join(", "),
            writers.join(", "),
        );
        Self { job, items, repository: random.bool(), ledger }
    }

    fn place(&self) -> Place {
        let place = Place::with_repository(self.repository.then(|| SHARED.database()));
        let place = match self.ledger {
            Some(postgres) => place.with_ledger(postgres, "CREATE TABLE t (id bigint)").0,
            None => place,
        };
        place.write("in.csv", awkward_rows(self.items)).job(&self.job);
        place
    }

    /// A paused owner of a SQLite file cannot be evicted.
    fn admits(&self, fault: &str) -> bool {
        match fault {
            "unsent" | "unanswered" => self.ledger == Some(true),
            "pause" => self.repository && self.ledger != Some(false),
            _ => true,
        }
    }
}

/// All that a finished job has left: its files, its rows and its totals.
fn effects(place: &Place) -> BTreeMap<String, Vec<u8>> {
    let names = fs::read_dir(place.path("")).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let read = |name: String| (name.clone(), fs::read(place.path(&name)).unwrap());
    let mut effects: BTreeMap<_, _> =
        names.filter(|name| name.starts_with("out") || name == "between").map(read).collect();
    let folder = place.path("").display().to_string();
    effects
        .entry("out-rejects".into())
        .and_modify(|text| *text = str::from_utf8(text).unwrap().replace(&folder, "").into());
    effects
        .extend(place.ledger.iter().map(|ledger| ("rows".into(), ledger.run("SELECT id FROM t ORDER BY id").into())));
    let totals = place.json(&format!("show {}", place.json("list").number("/0/execution"))).json["totals"].take();
    let counts =
        [0, 1].map(|step| ["read", "written", "filtered", "skipped"].map(|count| totals[step][count].as_i64()));
    effects.insert("totals".into(), format!("{counts:?}").into());
    effects
}

/// What is wrong with the program under test.
#[derive(Clone, Copy)]
enum Flaw<'a> {
    None,
    NoSync,
    Program(&'a Path),
}

/// Runs the job under one fault, and returns whether that struck. `calls` are those of an undisturbed run.
fn disturb(place: &Place, fault: &str, calls: &str, random: &mut Rng, flaw: Flaw) -> bool {
    let mut command =
        place.command_of(if let Flaw::Program(path) = flaw { path } else { BINARY.as_ref() }, "run job.toml");
    command
        .env("LD_PRELOAD", tool("libfaults.so"))
        .envs(matches!(flaw, Flaw::NoSync).then_some(("FAULT_NO_SYNC", "1")));
    if let Some(mishap) =
        [("unsent", Mishap::Unsent), ("unanswered", Mishap::Unanswered)].into_iter().find(|(name, _)| *name == fault)
    {
        let proxy = Proxy::new(place.ledger.as_ref().unwrap(), mishap.1, random.usize(1..8), "COMMIT\0");
        Outcome::of(command.env("BATCHBOX_DATABASE_LEDGER", &proxy.url));
        return proxy.has_struck();
    }
    let text = match fault {
        "full" => "write",
        "broken" => "sync",
        _ => "",
    };
    command.env(
        "FAULT",
        format!("{fault}:{}:{text}", random.usize(1..=calls.lines().filter(|line| line.contains(text)).count())),
    );
    if fault != "pause" {
        return !matches!(Outcome::of(&mut command).code, Some(0 | 2));
    }
    let (paused, mut state) = (Background::of(command.env("BATCHBOX_CONFIG", "brief.toml")), String::new());
    wait_until(|| {
        state =
            fs::read_to_string(format!("/proc/{}/stat", paused.id())).unwrap().split(' ').nth(2).unwrap().to_owned();
        state == "T" || state == "Z"
    });
    wait_until(|| !place.run().stderr.contains("is already running"));
    paused.signal(libc::SIGCONT);
    paused.wait();
    state == "T"
}

/// Returns the faults that have struck. It panics if the job then gives another result than without them.
fn try_seed(seed: u64, faults: &[&'static str], flaw: Flaw) -> Vec<&'static str> {
    let mut random = Rng::with_seed(seed);
    let case = std::iter::repeat_with(|| Case::new(&mut random))
        .find(|case| faults.iter().any(|fault| case.admits(fault)))
        .unwrap();
    let (undisturbed, place) = (case.place(), case.place());
    undisturbed.run_with("FAULT_TRACE", undisturbed.path("trace").to_str().unwrap()).completes();
    place.write("brief.toml", "lease = \"1s\"");
    let (mut faults, calls) = (faults.to_vec(), undisturbed.read("trace"));
    faults.retain(|fault| case.admits(fault));
    let mut struck: Vec<_> = (0..random.usize(1..=4)).map(|_| *random.choice(&faults).unwrap()).collect();
    struck.retain(|fault| disturb(&place, fault, &calls, &mut random, flaw));
    resume(&place);
    let (found, expected) = (effects(&place), effects(&undisturbed));
    let differs = expected.keys().chain(found.keys()).find(|name| found.get(*name) != expected.get(*name));
    assert_eq!(differs, None, "after {struck:?}, of the job\n{}", case.job);
    struck
}

/// The thread's name tells the seed of a failure.
fn outcome(seed: u64, faults: &[&'static str], flaw: Flaw) -> thread::Result<Vec<&'static str>> {
    thread::scope(|scope| {
        thread::Builder::new()
            .name(format!("seed {seed}"))
            .spawn_scoped(scope, || try_seed(seed, faults, flaw))
            .unwrap()
            .join()
    })
}

#[test]
fn no_fault_loses_repeats_or_changes_an_item() {
    let seeds = std::env::var("CAMPAIGN").unwrap_or("0..40".to_owned());
    let seeds: Range<u64> =
        seeds.split_once("..").map(|(first, end)| first.parse().unwrap()..end.parse().unwrap()).unwrap();
    let (ahead, outcomes) = (Mutex::new(seeds.clone()), Mutex::new(BTreeMap::new()));
    let next = || ahead.lock().unwrap().next();
    let work = || {
        while let Some(seed) = next() {
            let struck = outcome(seed, &FAULTS, Flaw::None).ok();
            outcomes.lock().unwrap().insert(seed, struck);
        }
    };
    thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(work)));
    let outcomes = outcomes.into_inner().unwrap();
    let struck: Vec<_> = outcomes.values().flatten().flatten().collect();
    let kinds = FAULTS.map(|kind| (kind, struck.iter().filter(|fault| ***fault == kind).count()));
    println!("{} jobs, {} runs with a fault: {kinds:?}", outcomes.len(), struck.len());
    assert_eq!(
        outcomes.iter().filter(|(_, struck)| struck.is_none()).map(|(seed, _)| *seed).collect::<Vec<_>>(),
        [0; 0]
    );
    assert!(struck.len() > seeds.count() / 2);
}

#[test]
fn it_catches_a_missing_sync() {
    let caught = (0..40).find(|&seed| outcome(seed, &["power"], Flaw::NoSync).is_err()).unwrap();
    outcome(caught, &["power"], Flaw::None).unwrap();
}

/// The check is a piece of SQL, which a copy of the binary has spaces for.
#[test]
fn it_catches_a_missing_fence() {
    const FENCE: &[u8] = b"AND ended IS NULL RETURNING writes";
    let (place, mut bytes) = (Place::with_repository(None), fs::read(BINARY).unwrap());
    let at = bytes.windows(FENCE.len()).position(|text| text == FENCE).unwrap();
    bytes[at..][.."AND ended IS NULL".len()].fill(b' ');
    // A file that this process has had open for writing may be busy in a child of another test.
    Outcome::of(Command::new("install").args(["bytes", "unfenced"]).current_dir(place.write("bytes", bytes).path("")))
        .exits(0);
    let caught =
        (0..40).find(|&seed| outcome(seed, &["pause"], Flaw::Program(&place.path("unfenced"))).is_err()).unwrap();
    outcome(caught, &["pause"], Flaw::None).unwrap();
}
