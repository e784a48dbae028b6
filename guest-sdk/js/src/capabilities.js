// What the host offers. `index.d.ts` documents it.

import * as host from "#host";

import { parseUntyped, stringify } from "./documents.js";
import { Failure, MAX_U32, ask, call, fromWire } from "./failure.js";
import { Shape, chunkOf } from "./sheets.js";
import { decode, encode, mended } from "./text.js";

/** @typedef {Record<string, any>} Values */

export const log = Object.fromEntries(
  ["debug", "info", "warn", "error"].map((level) => [
    level,
    (/** @type {unknown} */ message) => host.log.write(level, mended(message)),
  ]),
);

export const step = {
  stopRequested: () => host.step.stopRequested(),
  thisPartition() {
    const partition = host.step.thisPartition();
    return partition && { ...partition, values: parseUntyped(partition.values) };
  },
  effectKey: () => host.step.effectKey(call.item < 0 ? null : call.item),
  publish: (/** @type {string} */ name, /** @type {unknown} */ value) => host.step.publish(name, stringify(value)),
};

function change(/** @type {() => any} */ work) {
  const outcome = ask(work);
  call.changedAt = call.item;
  return outcome;
}

function throwFirst(/** @type {any[]} */ failures) {
  if (failures.length > 0) throw fromWire(failures[0].error);
}

export const sql = {
  dialect: () => host.sql.dialect(),
  query(/** @type {string} */ statement, /** @type {Values} */ values = {}, /** @type {any} */ members = undefined) {
    const rows = (/returning/i.test(statement) ? change : ask)(() =>
      host.sql.query(statement, chunkOf([values]), MAX_U32),
    );
    if (rows.more) throw new Failure("limit.returned", "the query's rows take more than the plugin's `returned` limit");
    const shape = members && new Shape(members);
    const [sheet, failures] = ask(() => host.fields.toSheet(rows.items, shape?.wanted ?? null));
    throwFirst(failures);
    const get = (shape ?? Shape.of(sheet)).reader(sheet);
    return Array.from({ length: sheet.len }, (_, row) => get(row));
  },
  execute(/** @type {string} */ statement, /** @type {Values} */ values = {}) {
    const [{ tag, val }] = change(() => host.sql.execute(statement, chunkOf([values])));
    if (tag === "err") throw fromWire(val);
    return Number(val);
  },
  insert(/** @type {string} */ table, /** @type {Values[]} */ items) {
    throwFirst(change(() => host.sql.insert(table, chunkOf(items))));
  },
  upsert(/** @type {string} */ table, /** @type {Values[]} */ items, /** @type {any} */ { key = [] } = {}) {
    throwFirst(change(() => host.sql.upsert(table, key, chunkOf(items))));
  },
  update(
    /** @type {string} */ table,
    /** @type {Values[]} */ items,
    /** @type {any} */ { key = [], version = null } = {},
  ) {
    throwFirst(change(() => host.sql.update(table, key, version, chunkOf(items))));
  },
};

export const http = {
  send(/** @type {string} */ url, /** @type {any} */ { method = "GET", headers = {}, body = "" } = {}) {
    const bytes = typeof body === "string" ? encode(body) : body instanceof Uint8Array ? body : null;
    if (!bytes && body.index === undefined) throw new TypeError("a body is text, bytes or one of the input files");
    const pairs = Object.entries(headers).map(([name, value]) => ({ name, value }));
    host.runtime.setCurrentItem(call.item < 0 ? null : call.item);
    const response = ask(() =>
      host.http.send({ method, url, headers: pairs, body: bytes ?? [], input: bytes ? null : body.index }),
    );
    const named = new Map();
    for (const { name, value } of response.headers)
      named.set(name, named.has(name) ? `${named.get(name)}, ${value}` : value);
    return { ...response, headers: Object.fromEntries(named), text: () => decode(response.body) };
  },
};

export const secrets = { get: (/** @type {string} */ name) => ask(() => host.secrets.get(name)) };

export const commands = {
  run: (/** @type {string} */ name, /** @type {string[]} */ ...words) => ask(() => host.commands.run(name, words)),
};

export const queue = {
  inspect: (/** @type {string} */ stream) => ask(() => host.queue.inspect(stream)),
  fetch: (
    /** @type {string} */ stream,
    /** @type {bigint} */ start,
    /** @type {number} */ most,
    /** @type {any} */ { subject = null, waitMs = 0 } = {},
  ) => ask(() => host.queue.fetch(stream, subject, start, most, waitMs)),
  publish: (/** @type {object[]} */ messages) => ask(() => host.queue.publish(messages)),
};
