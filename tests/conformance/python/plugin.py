"""The plugin that `tests/languages.rs` describes."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from decimal import Decimal

import batchbox
from batchbox import Error, Input, Json, Output, commands, http, log, queue, secrets, sql, step
from forms import delegate_to_forms, save_form


@dataclass
class Rules:
    prefix: str
    codes: list[int]
    names: dict[str, str]


@batchbox.settings
class Settings:
    does: str = ""
    fee_rate: Decimal | None = None
    since: date | None = None
    url: str | None = None
    rules: Rules | None = None


@batchbox.state
class Totals:
    count: int = 0
    sum: Decimal = Decimal(0)


@batchbox.item
class Every:
    id: int
    text: str | None
    whole: int | None = None
    real: float | None = None
    flag: bool | None = None
    amount: Decimal | None = None
    day: date | None = None
    moment: datetime | None = None
    blob: bytes | None = None
    doc: Json | None = None


@batchbox.item
class Line:
    id: int
    text: str


@batchbox.item
class Key:
    number: int = field(metadata={"column": "id"})


def publish_finished() -> None:
    step.publish("finished", True)


@batchbox.processor(finish=publish_finished)
def is_even(key: Key) -> bool:
    return key.number % 2 == 0


save_form("filter")


@batchbox.state
class TextCounts:
    counts: dict[str, int] = field(default_factory=dict)
    texts: set[str] = field(default_factory=set)


@batchbox.item
class Label:
    label: str = field(metadata={"column": "the label"})


@batchbox.item
class Summary:
    distinct: int


def summarize_texts(state: TextCounts) -> list[Summary]:
    return [Summary(len(state.texts))]


@batchbox.processor(keep=True, finish=summarize_texts)
def build_labels(item: dict, state: TextCounts, settings: Settings) -> list[Label]:
    text = item["text"]
    rules = settings.rules
    state.texts.add(text)
    state.counts[text] = state.counts.get(text, 0) + 1
    return [Label(f"{rules.prefix}{rules.names[text]} {code} {state.counts[text]}") for code in rules.codes]


save_form("label")

SHARED_BUFFER = bytearray(1)


def post_item(url: str | None, item_id: int) -> None:
    """Sends two requests to one URL. Their bodies differ on every attempt."""
    if url:
        for entry in ["debit", "credit"]:
            http.send("POST", url, f"{entry} {item_id} {random.random()}")


def total(settings: Settings, totals: Totals) -> Every:
    return Every(0, None, whole=totals.count, amount=totals.sum, day=settings.since)


@batchbox.processor(finish=total)
def process(item: Every, settings: Settings, totals: Totals) -> Iterator[Every]:
    match item.text:
        case "drop":
            return
        case "refuse":
            raise Error("data.refused", "não 🙅", "text")
        case "throw":
            raise ValueError("plain error")
    totals.count += 1
    post_item(settings.url, item.id)
    if item.text == "random":
        item.real = random.random()
    if item.text == "alias":
        SHARED_BUFFER[0] = item.id
        item.whole = totals.count
        item.blob = SHARED_BUFFER
        item.moment = datetime(1970, 1, 1) + timedelta(seconds=item.id)
    if item.text == "crash":
        raise TypeError("a bug")
    if item.amount is not None and settings.fee_rate:
        totals.sum += (item.amount * settings.fee_rate).quantize(Decimal("0.01"))
    yield from [item] * (2 if item.text == "twice" else 1)


delegate_to_forms()


@batchbox.reader
def read(lines: Input, settings: Settings) -> Line | None:
    if settings.does == "stick":
        raise Error("data.parse", "it never moves on")
    if (line := lines.line()) is None or line == "end":
        return None
    number, semicolon, text = line.partition(";")
    if not semicolon:
        raise Error("data.parse", "no semicolon")
    return Line(int(number), text)


def header(output: Output) -> None:
    print("début", file=output)


def trailer(output: Output, totals: Totals) -> None:
    print(totals.count, "lines", file=output)


@batchbox.writer(start=header, finish=trailer, state_version=2)
def write(line: Line, output: Output, settings: Settings, totals: Totals) -> None:
    output.write(f"{line.id}|{line.text}\n")
    post_item(settings.url, line.id)
    if settings.does == "sql":
        sql.execute("insert into lines values (:id, :text)", line)
    if line.text == "refuse":
        raise Error("data.refused", "not this one")
    totals.count += 1


@batchbox.batchlet
def run(lines: Input, output: Output, settings: Settings, totals: Totals) -> str:
    match settings.does:
        case "count":
            while totals.count < 3 and not step.stop_requested():
                totals.count += 1
                output.write(f"{totals.count}\n")
                step.save(totals)
            log.warn("counted")
            step.publish("first", lines.line())
        case "post":
            while totals.count < 3:
                for body in [b"a", "a", lines.files()[0]]:
                    if http.send("POST", settings.url, body).status != 200:
                        raise Error("job.http", "refused")
                totals.count += 1
                step.save(totals)
        case "upload":
            for _ in range(8):
                http.send("POST", settings.url, bytes(8 << 20))
        case "copy":
            [file] = lines.files()
            for offset in range(0, file.size, 1 << 20):
                output.write(file.read(offset, 1 << 20))
        case "blobs":
            for _ in range(100):
                sql.query("select length(:blob)", {"blob": bytes(1 << 19)})
        case "mixed":
            sql.insert("amounts", [{"amount": 1}, {"amount": Decimal("2.5")}])
        case "sql":
            sql.insert("lines", [Line(1, "a"), Line(2, "b")])
            sql.upsert("lines", [{"id": 2, "text": "é"}, {"id": 3, "text": "c"}])
            sql.update("lines", [Line(1, "z")])
            print(
                sql.dialect(),
                sql.execute("delete from lines where id = :id", {"id": 3}),
                file=output,
            )
            for row in sql.query("select id, text from lines order by id"):
                print(row["id"], row["text"], file=output)
            sql.insert("copies", sql.query("select * from every", into=Every))
        case "queue":
            for _ in range(2):
                queue.publish("pay.a", "one", "héllo".encode())
            extent = queue.inspect("pay")
            [message] = queue.fetch("pay", extent.first, 10, "pay.*")
            output.write(f"{extent.first} {extent.last} {message.sequence} {message.subject} {message.body.decode()}")
        case url:
            response = http.send(
                "POST",
                url,
                "héllo",
                {"x-token": secrets.get("token"), "x-key": step.effect_key()},
            )
            ended = commands.run("echo", "a b")
            try:
                denied = secrets.get("other")
            except Error as error:
                denied = error.kind
            output.write(f"{response.status} {response.headers['link']} ")
            output.write(f"{response.text} {denied} {ended.code} {ended.output}")
    return "DONE"


@batchbox.partitioner
def plan(threads: int) -> list[dict[str, str]]:
    return [{"file": "a"}, {"file": "b" if threads > 0 else ""}]


@batchbox.checkpoint_policy
def more(chunk: batchbox.ChunkSoFar) -> int:
    partition = step.this_partition()
    return partition.number + partition.count + chunk.number - chunk.records if partition else 2**32


@batchbox.listener("skip", "after-step")
def notify(event: batchbox.Event, skips: Totals) -> str | None:
    if event.reject:
        skips.count += 1
        print(event.reject["kind"], "in", event.partition)
    return f"{event.outcome.exit_status} {skips.count}" if event.kind == "after-step" else None


@batchbox.reducer
def reduce(partitions: list[batchbox.PartitionOutcome]) -> str:
    last = partitions[-1]
    step.publish("counted", last.states[1]["count"])
    return f"{last.number} {last.values['file']} {last.outcome.counts.commits}"


@batchbox.decider
def decide(steps: list[batchbox.Outcome]) -> str:
    return f"{steps[0].name} {steps[0].counts.read} {steps[0].published['counted']}"
