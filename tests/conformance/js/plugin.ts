// The plugin that `tests/languages.rs` describes. It is TypeScript, so that the SDK's types are checked in use.

import * as batchbox from "batchbox-sdk";
import { Failure, commands, http, log, queue, secrets, sql, step, t } from "batchbox-sdk";

import { delegateToForms, saveForm } from "./forms.js";

const optional = <T>(type: batchbox.Type<T>) => type.nullable().default(null);

const settings = {
  does: t.text.default("").about("The behaviour under test."),
  feeRate: t.decimal.nullable(),
  since: t.date.nullable(),
  url: t.text.nullable(),
  rules: t.object({ prefix: t.text, codes: t.list(t.int), names: t.map(t.text) }).nullable(),
};
const state = { count: t.int, sum: t.decimal };
const line = { id: t.int, text: t.text };
const every = {
  id: t.int,
  text: t.text.nullable(),
  whole: optional(t.bigint),
  real: optional(t.float),
  flag: optional(t.bool),
  amount: optional(t.decimal),
  day: optional(t.date),
  moment: optional(t.timestamp),
  blob: optional(t.bytes),
  doc: optional(t.json),
};
const nothing = { id: 0, text: null, real: null, flag: null, moment: null, blob: null, doc: null };

batchbox.processor(
  { settings, takes: { number: t.int.column("id") }, finish: () => step.publish("finished", true) },
  ({ number }) => number % 2 === 0,
);
saveForm("filter");

batchbox.processor(
  {
    settings,
    state: { counts: t.map(t.int) },
    gives: { label: t.text.column("the label") },
    keep: true,
    finishGives: { distinct: t.int },
    finish: ({ state }) => [{ distinct: state.counts.size }],
  },
  (item, { settings, state }) => {
    const { prefix, codes, names } = settings.rules!;
    const text = item.text as string;
    state.counts.set(text, (state.counts.get(text) ?? 0) + 1);
    return codes.map((code) => ({ label: `${prefix}${names.get(text)} ${code} ${state.counts.get(text)}` }));
  },
);
saveForm("label");

/** Sends two requests to one URL. Their bodies differ on every attempt. */
function postItem(url: string | null, id: number) {
  if (!url) return;
  for (const entry of ["debit", "credit"]) http.send(url, { method: "POST", body: `${entry} ${id} ${Math.random()}` });
}

const sharedBuffer = new Uint8Array(1);
const sharedDate = new Date(0);

batchbox.processor(
  {
    settings,
    state,
    takes: every,
    gives: every,
    finish: ({ settings, state }) => ({
      ...nothing,
      whole: BigInt(state.count),
      amount: state.sum,
      day: settings.since,
    }),
  },
  (item, { settings, state }) => {
    if (item.text === "drop") return null;
    if (item.text === "refuse") throw new Failure("data.refused", "não 🙅", "text");
    if (item.text === "throw") throw new Error("plain error");
    state.count++;
    postItem(settings.url, item.id);
    if (item.text === "random") return { ...item, real: Math.random() };
    if (item.text === "alias") {
      sharedBuffer[0] = item.id;
      sharedDate.setTime(item.id * 1000);
      return { ...item, whole: BigInt(state.count), blob: sharedBuffer, moment: sharedDate as unknown as string };
    }
    if (item.text === "crash") throw new TypeError("a bug");
    if (item.amount && settings.feeRate)
      state.sum = state.sum.plus(item.amount.times(settings.feeRate).round(2, "half-even"));
    if (item.text === "🥞") return { ...item, text: item.text.slice(0, 1) };
    return item.text === "twice" ? [item, item] : item;
  },
);

delegateToForms();

batchbox.reader({ settings, gives: line, needs: ["input"] }, ({ input, settings }) => {
  if (settings.does === "stick") throw new Failure("data.parse", "it never moves on");
  const read = input.line();
  if (read === null || read === "end") return null;
  const semicolon = read.indexOf(";");
  if (semicolon < 0) throw new Failure("data.parse", "no semicolon");
  return { id: Number(BigInt(read.slice(0, semicolon))), text: read.slice(semicolon + 1) };
});

batchbox.writer(
  {
    settings,
    state,
    stateVersion: 2,
    takes: line,
    needs: ["output"],
    start: ({ output }) => output.write("début\n"),
    finish: ({ output, state }) => output.write(`${state.count} lines\n`),
  },
  (item, { output, settings, state }) => {
    output.write(`${item.id}|${item.text}\n`);
    postItem(settings.url, item.id);
    if (settings.does === "sql") sql.execute("insert into lines values (:id, :text)", item);
    if (item.text === "refuse") throw new Failure("data.refused", "not this one");
    state.count++;
  },
);

function denied() {
  try {
    return secrets.get("other");
  } catch (error) {
    return (error as Failure).kind;
  }
}

batchbox.batchlet({ settings, state, needs: ["input", "output"] }, ({ input, output, settings, state, save }) => {
  if (settings.does === "count") {
    while (state.count < 3 && !step.stopRequested()) {
      output.write(`${++state.count}\n`);
      save();
    }
    log.warn("counted");
    step.publish("first", input.line());
  } else if (settings.does === "post") {
    for (; state.count < 3; state.count++, save()) {
      for (const body of [new Uint8Array([97]), "a", input.files()[0]]) {
        if (http.send(settings.url!, { method: "POST", body }).status !== 200) throw new Failure("job.http", "refused");
      }
    }
  } else if (settings.does === "copy") {
    const [file] = input.files();
    for (let offset = 0; offset < file.size; offset += 1 << 20) output.write(file.read(offset, 1 << 20));
  } else if (settings.does === "sql") {
    sql.insert("lines", [
      { id: 1, text: "a" },
      { id: 2, text: "b" },
    ]);
    sql.upsert("lines", [
      { id: 2, text: "é" },
      { id: 3, text: "c" },
    ]);
    sql.update("lines", [{ id: 1, text: "z" }]);
    output.write(`${sql.dialect()} ${sql.execute("delete from lines where id = :id", { id: 3 })}\n`);
    sql.query("select id, text from lines order by id").forEach((row) => output.write(`${row.id} ${row.text}\n`));
    sql.insert("copies", sql.query("select * from every", {}, every));
  } else if (settings.does === "queue") {
    const message = { subject: "pay.a", id: "one", body: new Uint8Array([104, 195, 169, 108, 108, 111]) };
    queue.publish([message, message]);
    const { first, last } = queue.inspect("pay");
    const [{ sequence, subject, body }] = queue.fetch("pay", first, 10, { subject: "pay.*" });
    output.write(`${first} ${last} ${sequence} ${subject} `);
    output.write(body);
  } else {
    const headers = { "x-token": secrets.get("token"), "x-key": step.effectKey() };
    const response = http.send(settings.does, { method: "POST", headers, body: "héllo" });
    const exit = commands.run("echo", "a b");
    output.write(
      `${response.status} ${response.headers.link} ${response.text()} ${denied()} ${exit.code} ${exit.output}`,
    );
  }
  return "DONE";
});

batchbox.partitioner({}, (threads) => [{ file: "a" }, { file: threads > 0 ? "b" : "" }]);

batchbox.checkpointPolicy({}, (chunk) => {
  const partition = step.thisPartition();
  return partition ? partition.number + partition.count + chunk.number - chunk.records : 2 ** 32;
});

batchbox.listener({ events: ["skip", "after-step"], state }, (event, { state }) => {
  if (event.reject) {
    state.count++;
    console.log(event.reject.kind, "in", event.partition);
  }
  return event.kind === "after-step" ? `${event.outcome.exitStatus} ${state.count}` : null;
});

batchbox.reducer({}, (partitions) => {
  const last = partitions[partitions.length - 1];
  step.publish("counted", (last.states[1] as { count: number }).count);
  return `${last.number} ${last.values.file} ${last.outcome.counts.commits}`;
});

batchbox.decider({}, ([{ name, counts, published }]) => `${name} ${counts.read} ${published.counted}`);
