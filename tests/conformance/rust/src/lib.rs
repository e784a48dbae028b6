//! The plugin that `tests/languages.rs` describes.

use std::borrow::Cow;
use std::hash::{BuildHasher, RandomState};

use batchbox_sdk::prelude::*;
use batchbox_sdk::serde_json::{self, Value, json};
use batchbox_sdk::{Extent, Header, Incoming, JsonText, Outgoing, Request, commands, http, open_input, queue, secrets};

#[settings]
struct Settings {
    #[serde(default)]
    does: String,
    fee_rate: Option<Decimal>,
    since: Option<Date>,
    url: Option<String>,
}

#[state]
struct Totals {
    count: i64,
    sum: Decimal,
}

#[derive(Item, Clone, Default)]
struct Every {
    id: i64,
    text: Option<String>,
    #[item(optional)]
    whole: Option<i64>,
    #[item(optional)]
    real: Option<f64>,
    #[item(optional)]
    flag: Option<bool>,
    #[item(optional)]
    amount: Option<Decimal>,
    #[item(optional)]
    day: Option<Date>,
    #[item(optional)]
    moment: Option<Timestamp>,
    #[item(optional)]
    blob: Option<Vec<u8>>,
    #[item(optional)]
    doc: Option<JsonText>,
}

#[derive(Item)]
struct Line {
    id: i16,
    text: String,
}

#[derive(Item)]
struct ReadLine<'a> {
    id: i32,
    text: Cow<'a, str>,
}

#[derive(Item)]
struct WrittenLine<'a> {
    #[item(rename = "id")]
    number: u32,
    text: &'a str,
}

#[derive(Item)]
struct Key {
    id: u16,
}

fn generate_random_float() -> f64 {
    (RandomState::new().hash_one(0) >> 11) as f64 / (1_u64 << 53) as f64
}

fn build_post(url: &str, body: &str) -> Request {
    Request { method: "POST".into(), url: url.into(), body: body.into(), ..Request::default() }
}

/// Sends two requests to one URL. Their bodies differ on every attempt.
fn post_item(url: Option<&str>, id: i64) -> Result<()> {
    let Some(url) = url else { return Ok(()) };
    for entry in ["debit", "credit"] {
        http::send(&build_post(url, &format!("{entry} {id} {}", generate_random_float())))?;
    }
    Ok(())
}

#[processor(finish = total)]
fn process(mut item: Every, settings: &Settings, totals: &mut Totals) -> Result<Vec<Every>> {
    match item.text.as_deref() {
        Some("drop") => return Ok(Vec::new()),
        Some("refuse") => return Err(Error::new("data.refused", "não 🙅").in_field("text")),
        Some("throw") => Err(std::io::Error::other("plain error"))?,
        _ => totals.count += 1,
    }
    post_item(settings.url.as_deref(), item.id)?;
    if item.text.as_deref() == Some("random") {
        item.real = Some(generate_random_float());
    }
    assert!(item.text.as_deref() != Some("crash"), "a bug");
    if let Some((amount, rate)) = item.amount.zip(settings.fee_rate) {
        totals.sum += (amount * rate).round(2, Rounding::HalfEven);
    }
    Ok(vec![item.clone(); if item.text.as_deref() == Some("twice") { 2 } else { 1 }])
}

fn total(settings: &Settings, totals: &mut Totals) -> Vec<Every> {
    vec![Every { whole: Some(totals.count), amount: Some(totals.sum), day: settings.since, ..Every::default() }]
}

#[reader]
fn read(input: &mut Input, settings: &Settings) -> Result<Option<ReadLine<'static>>> {
    if settings.does == "stick" {
        return Err(Error::new("data.parse", "it never moves on"));
    }
    let Some(line) = input.line()?.filter(|&line| line != "end") else { return Ok(None) };
    let (id, text) = line.split_once(';').ok_or_else(|| Error::new("data.parse", "no semicolon"))?;
    Ok(Some(ReadLine { id: id.parse()?, text: text.to_owned().into() }))
}

#[writer(start = header, finish = trailer, state_version = 2)]
fn write(line: WrittenLine<'_>, output: &mut Output, settings: &Settings, totals: &mut Totals) -> Result<()> {
    writeln!(output, "{}|{}", line.number, line.text)?;
    post_item(settings.url.as_deref(), line.number.into())?;
    if settings.does == "sql" {
        sql::execute("insert into lines values (:id, :text)", &line)?;
    }
    if line.text == "refuse" {
        return Err(Error::new("data.refused", "not this one"));
    }
    totals.count += 1;
    Ok(())
}

fn header(output: &mut Output, _: &Settings, _: &mut Totals) -> Result<()> {
    writeln!(output, "début")
}

fn trailer(output: &mut Output, _: &Settings, totals: &mut Totals) -> Result<()> {
    writeln!(output, "{} lines", totals.count)
}

#[batchlet]
fn run(input: &mut Input, output: &mut Output, settings: &Settings, totals: &mut Totals) -> Result<String> {
    match settings.does.as_str() {
        "count" => {
            while totals.count < 3 && !step::stop_requested() {
                totals.count += 1;
                writeln!(output, "{}", totals.count)?;
                step::save(totals)?;
            }
            log::warn("counted");
            step::publish("first", &input.line()?)?;
        }
        "post" => {
            let url = settings.url.as_deref().unwrap_or_default();
            while totals.count < 3 {
                let upload = Request { input: Some(0), ..build_post(url, "") };
                for request in [build_post(url, "a"), build_post(url, "a"), upload] {
                    if http::send(&request)?.status != 200 {
                        return Err(Error::new("job.http", "refused"));
                    }
                }
                totals.count += 1;
                step::save(totals)?;
            }
        }
        "copy" => output.write(open_input(0).map(|file| file.read(0, file.size() as u32)).unwrap_or_default())?,
        "sql" => {
            let line = |id, text: &str| Line { id, text: text.to_owned() };
            sql::insert("lines", &[line(1, "a"), line(2, "b")])?;
            sql::upsert("lines", &[], &[line(2, "é"), line(3, "c")])?;
            sql::update("lines", &[], None, &[line(1, "z")])?;
            let deleted = sql::execute("delete from lines where id = :id", &Key { id: 3 })?;
            writeln!(output, "{} {deleted}", sql::chunks::dialect().unwrap_or_default())?;
            for Line { id, text } in sql::query("select id, text from lines order by id", &())? {
                writeln!(output, "{id} {text}")?;
            }
            sql::insert("copies", &sql::query::<Every>("select * from every", &())?)?;
        }
        "queue" => {
            let sent = Outgoing { subject: "pay.a".into(), id: "one".into(), body: "héllo".into() };
            queue::publish(&[sent.clone(), sent])?;
            let Extent { first, last, .. } = queue::inspect("pay")?;
            let Incoming { sequence, subject, body } = queue::fetch("pay", Some("pay.*"), first, 10, 0)?.remove(0);
            write!(output, "{first} {last} {sequence} {subject} {}", String::from_utf8(body)?)?;
        }
        url => {
            let headers = [("x-token", secrets::get("token")?), ("x-key", step::effect_key(None))];
            let headers = headers.map(|(name, value)| Header { name: name.into(), value }).into();
            let (method, url, body) = ("POST".into(), url.into(), "héllo".into());
            let response = http::send(&Request { method, url, headers, body, input: None })?;
            let exit = commands::run("echo", &["a b".into()])?;
            let denied = secrets::get("other").err().map(|error| error.kind).unwrap_or_default();
            let body = String::from_utf8(response.body)?;
            let links = response.headers.into_iter().filter(|header| header.name == "link").map(|header| header.value);
            let links = links.collect::<Vec<_>>().join(", ");
            write!(output, "{} {links} {body} {denied} {} {}", response.status, exit.code.unwrap_or(-1), exit.output)?;
        }
    }
    Ok("DONE".into())
}

#[partitioner]
fn plan(threads: u32) -> Result<Vec<Value>> {
    Ok(vec![json!({ "file": "a" }), json!({ "file": if threads > 0 { "b" } else { "" } })])
}

#[checkpoint_policy]
fn more(chunk: ChunkSoFar) -> Result<u32> {
    let first = step::this_partition().map_or(0, |partition| u64::from(partition.number + partition.count));
    Ok((first + chunk.number).saturating_sub(chunk.records) as u32)
}

#[listener(events = ["skip", "after-step"])]
fn notify(event: Event, skips: &mut Totals) -> Result<Option<String>> {
    if let Some(reject) = event.reject {
        skips.count += 1;
        let kind = &serde_json::from_str::<Value>(&reject)?["kind"];
        log::info(format!("{} in {}", kind.as_str().unwrap_or_default(), event.partition.unwrap_or(99)));
    }
    Ok((event.kind == "after-step").then(|| format!("{} {}", event.outcome.exit_status, skips.count)))
}

#[reducer]
fn reduce(partitions: Vec<PartitionOutcome>) -> Result<String> {
    let last = &partitions[partitions.len() - 1];
    step::publish("counted", &last.state::<Totals>(1)?.unwrap_or_default().count)?;
    let file = &serde_json::from_str::<Value>(&last.values)?["file"];
    Ok(format!("{} {} {}", last.number, file.as_str().unwrap_or_default(), last.outcome.counts.commits))
}

#[decider]
fn decide(steps: Vec<Outcome>) -> Result<String> {
    let counted: i64 = steps[0].value("counted")?.unwrap_or_default();
    Ok(format!("{} {} {counted}", steps[0].name, steps[0].counts.read))
}
