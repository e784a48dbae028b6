// The page of one run.

import { api, isRunning, may, part } from "./api.js";
import { throughput } from "./chart.js";
import {
  badge,
  bar,
  button,
  card,
  count,
  duration,
  h,
  heading,
  link,
  pairs,
  secondsOf,
  table,
  tiles,
  when,
} from "./dom.js";
import { flow } from "./flow.js";
import { confirm, restart, swap } from "./forms.js";

const SHOWN = 200;
const COUNTS = ["read", "written", "filtered", "skipped", "commits"];

function actions(/** @type {any} */ run, /** @type {any} */ definition) {
  const [path, name] = [`/executions/${run.execution}`, `run ${run.execution}`];
  if (run.resumed_as) return link(`/runs/${run.resumed_as}`, `Resumed as run ${run.resumed_as} →`);
  if (!may("operator")) return null;
  if (isRunning(run.status)) {
    return [
      button("Swap", () => swap(run)),
      button("Stop", () => confirm("Stop", name, `POST ${path}/stop`, "It stops at a commit, and can be restarted.")),
    ];
  }
  const abandon = () =>
    confirm("Abandon", name, `POST ${path}/abandon`, "It can never be restarted, and its staged files are deleted.");
  return (
    ["FAILED", "STOPPED"].includes(run.status) && [
      button("Abandon", abandon),
      button("Swap", () => swap(run)),
      button("Restart", () => restart(run, definition), ".primary"),
    ]
  );
}

function steps(/** @type {any} */ run, /** @type {any[]} */ samples) {
  const row = (/** @type {any} */ name, /** @type {any} */ part, /** @type {number} */ share) => {
    const time = part.started && duration(secondsOf(part));
    return [
      name,
      badge(part.status === "STARTING" ? "PENDING" : part.status),
      bar(part.status === "COMPLETED" ? 1 : share, part.status),
      ...COUNTS.map((key) => count(part[key])),
      time,
    ];
  };
  const rows = run.steps.flatMap((/** @type {any} */ step) => {
    const last = samples.filter((sample) => sample.step === step.name).pop();
    const share = last?.bytes_total ? last.bytes_done / last.bytes_total : 0;
    // Partitions are about equal, so each is compared with its part of the step's likely total.
    const each = share ? step.read / share / step.partitions.length : Infinity;
    const partitions = step.partitions.slice(0, SHOWN).map((/** @type {any} */ partition) => {
      const name = h(
        "span.inner",
        {},
        `partition ${partition.number}`,
        partition.worker && h("small", {}, ` on ${partition.worker}`),
      );
      return row(name, partition, partition.read / each || 0);
    });
    return [row(h("b", {}, step.name), step, share), ...partitions];
  });
  return table(
    ["Step", "Status", "Progress", "#Read", "#Written", "#Filtered", "#Skipped", "#Commits", "#Time"],
    rows,
    "No step has begun.",
  );
}

/** @type {Record<string, (run: any) => Promise<Element>>} */
const TABS = {
  async rejects(run) {
    const rejects = await api(`GET /executions/${run.execution}/rejects?limit=${SHOWN}`);
    const rows = rejects.map((/** @type {any} */ one) => [
      one.source,
      h("code", {}, one.kind),
      one.message,
      h("code.long", {}, JSON.stringify(one.content)),
    ]);
    const all =
      rows.length > 0 &&
      h(
        "p",
        {},
        h("a", { href: `/api/executions/${run.execution}/rejects`, download: "rejects.json" }, "Download all"),
      );
    return h("div", {}, table(["Source", "Kind", "Cause", "Item"], rows, "Nothing was skipped."), all);
  },
  async logs(run) {
    const lines = (await api(`GET /executions/${run.execution}/logs`)).slice(-5 * SHOWN);
    const row = (/** @type {any} */ line) => [
      line.time.slice(11, 23),
      h(`span.level.${line.level}`, {}, line.level),
      `${line.step}, ${line.source}`,
      h("code.long", {}, line.message),
    ];
    return table(["UTC", "Level", "From", "Message"], lines.map(row), "Nothing was logged.");
  },
  async plugins(run) {
    const rows = run.steps.flatMap((/** @type {any} */ step) =>
      step.plugins.map((/** @type {any} */ one) => [
        step.name,
        one.role,
        `${one.name} ${one.version}`,
        h("code", {}, one.digest.slice(0, 19)),
        one.last_chunk && `${one.first_chunk} to ${one.last_chunk}`,
      ]),
    );
    return table(["Step", "Role", "Plugin", "Digest", "Chunks"], rows, "No step has begun.");
  },
};

/** By execution. */
const definitions = new Map();

export async function runPage(/** @type {string} */ id, tab = "rejects") {
  const path = `/executions/${part(id)}`;
  const [run, samples] = await Promise.all([api(`GET ${path}`), api(`GET ${path}/progress`)]);
  // Its job may have been removed since.
  if (!definitions.has(id)) definitions.set(id, (await api(`GET ${path}/job`).catch(() => null))?.definition);
  const [definition, seconds] = [definitions.get(id), secondsOf(run)];
  const sum = (/** @type {any[]} */ all, /** @type {string} */ key) =>
    all.reduce((total, step) => total + step[key], 0);
  const earlier = run.totals.map((/** @type {any} */ step) => ({ ...step, status: "EARLIER" }));
  const chart = throughput(samples, Math.max(seconds, samples.at(-1)?.seconds ?? 0));
  const tabs = Object.keys(TABS).map((name) =>
    h(name === tab ? "a.current" : "a", { href: `#/runs/${id}/${name}` }, name),
  );
  return [
    heading(
      [link(`/jobs/${part(run.job)}`, run.job), h("span.faint", {}, ` / run ${run.execution} `), badge(run.status)],
      actions(run, definition),
    ),
    h("p.facts", {}, pairs({ started: when(run.started), ...run.parameters })),
    run.error && h("pre.problem", {}, run.error),
    tiles([
      ["Read", count(sum(run.totals, "read"))],
      ["Written", count(sum(run.totals, "written"))],
      ["Skipped", count(sum(run.totals, "skipped"))],
      ["Items a second", count(seconds && sum(run.steps, "read") / seconds)],
      ["Time", duration(seconds)],
    ]),
    definition && card("Flow", flow(definition, new Map([...earlier, ...run.steps].map((step) => [step.name, step])))),
    card("Steps", steps(run, samples)),
    chart && card("Items a second", chart),
    card(null, h("nav.tabs", {}, tabs), await (Object.hasOwn(TABS, tab) ? TABS[tab] : TABS.rejects)(run)),
  ];
}
