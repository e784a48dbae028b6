// The pages that list things.

import { api, isRunning, may, part } from "./api.js";
import { daily } from "./chart.js";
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
  size,
  table,
  tiles,
  when,
} from "./dom.js";
import { flow } from "./flow.js";
import { confirm, schedule, start, upload } from "./forms.js";

const jobLink = (/** @type {string} */ name) => link(`/jobs/${part(name)}`, name);
const runLink = (/** @type {number} */ id) => link(`/runs/${id}`, `Run ${id}`);
const remove = (/** @type {string} */ name, /** @type {string} */ path) =>
  button("Remove", () => confirm("Remove", name, `DELETE ${path}/${part(name)}`));

function runs(/** @type {any[]} */ all) {
  const row = (/** @type {any} */ run) => [
    runLink(run.execution),
    jobLink(run.job),
    badge(run.status),
    pairs(run.parameters),
    when(run.started),
    duration(secondsOf(run)),
  ];
  return table(["Run", "Job", "Status", "Parameters", "Started", "#Time"], all.map(row), "Nothing has run yet.");
}

export async function runsPage() {
  /** @type {any[]} */
  const all = await api("GET /executions");
  const those = (/** @type {(status: string) => boolean} */ has) => count(all.filter((run) => has(run.status)).length);
  const summary = tiles([
    ["Running", those((status) => isRunning(status) && status !== "QUEUED")],
    ["Queued", those((status) => status === "QUEUED")],
    ["Completed", those((status) => status === "COMPLETED")],
    ["Failed", those((status) => status === "FAILED")],
  ]);
  return [heading("Runs"), summary, card(`The last ${all.length}`, runs(all))];
}

export async function jobsPage() {
  const [jobs, recent] = await Promise.all([api("GET /jobs"), api("GET /executions?limit=500")]);
  const row = (/** @type {any} */ { name, published }) => {
    const own = recent.filter((/** @type {any} */ run) => run.job === name).slice(0, 12);
    const marks = own.map((/** @type {any} */ run) =>
      h(`a.mark.${run.status}`, { href: `#/runs/${run.execution}`, title: `Run ${run.execution}: ${run.status}` }),
    );
    return [
      h("b", {}, jobLink(name)),
      own[0] && badge(own[0].status),
      marks.reverse(),
      when(published),
      may("operator") && button("Start", () => start(name)),
    ];
  };
  const publish = () =>
    upload("Publish a job", ".toml,.xml", async (file) =>
      api("POST /jobs", { file: file.name, text: await file.text() }),
    );
  const listing = table(["Job", "Last run", "History", "Published", "#"], jobs.map(row), "No job is published yet.");
  return [heading("Jobs", may("admin") && button("Publish", publish, ".primary")), card(null, listing)];
}

export async function jobPage(/** @type {string} */ name) {
  const [job, all] = await Promise.all([api(`GET /jobs/${part(name)}`), api(`GET /executions?job=${part(name)}`)]);
  return [
    heading(
      name,
      may("admin") && remove(name, "/jobs"),
      may("operator") && button("Start", () => start(name), ".primary"),
    ),
    card("Flow", flow(job.definition)),
    card("Runs", runs(all)),
    card(job.file, h("pre", {}, job.text)),
  ];
}

export async function pluginsPage() {
  const row = (/** @type {any} */ one) => {
    const reference = `${one.name}@${one.version}`;
    const choose = () =>
      confirm(
        "Use",
        `${reference} by default`,
        `PUT /plugins/${part(reference)}/default`,
        "It serves the next run of each job that names no version.",
      );
    const state = one.default ? badge("DEFAULT") : may("admin") && button("Make default", choose);
    return [
      h("b", {}, one.name),
      one.version,
      one.roles.join(", "),
      h("code", {}, one.digest.slice(0, 19)),
      size(one.size),
      when(one.pushed),
      state,
    ];
  };
  const push = () => upload("Push a plugin", ".wasm", (file) => api("POST /plugins", file));
  const listing = table(
    ["Plugin", "Version", "Roles", "Digest", "#Size", "Pushed", "#"],
    (await api("GET /plugins")).map(row),
    "No plugin is pushed yet.",
  );
  return [heading("Plugins", may("admin") && button("Push", push, ".primary")), card(null, listing)];
}

export async function schedulesPage() {
  const row = (/** @type {any} */ { name, rule, next, execution, problem }) => {
    const last = problem ? h("span.level.error", {}, problem) : execution && runLink(execution);
    return [
      h("b", {}, name),
      jobLink(rule.job),
      h("code", {}, rule.cron),
      rule.zone,
      when(next),
      last,
      may("admin") && remove(name, "/schedules"),
    ];
  };
  const listing = table(
    ["Schedule", "Job", "When", "Zone", "Next", "Last", "#"],
    (await api("GET /schedules")).map(row),
    "Nothing is scheduled.",
  );
  return [heading("Schedules", may("admin") && button("Add", schedule, ".primary")), card(null, listing)];
}

export async function filesPage() {
  const row = (/** @type {any} */ { path, size: bytes, modified }) => {
    return [
      h("a", { href: `/api/files/${part(path)}`, download: path.split("/").pop() }, path),
      size(bytes),
      when(modified),
      may("operator") && remove(path, "/files"),
    ];
  };
  const put = () => upload("Upload a file", "", (file) => api(`PUT /files/${part(file.name)}`, file));
  const files = await api("GET /files");
  const listing = table(["File", "#Size", "Modified", "#"], files.slice(0, 1000).map(row), "The folder is empty.");
  return [
    heading("Files", may("operator") && button("Upload", put, ".primary")),
    card(files.length > 1000 && `The first 1,000 of ${count(files.length)}`, listing),
  ];
}

export async function usagePage() {
  const [usage, deeds] = await Promise.all([api("GET /usage"), may("admin") && api("GET /audit")]);
  /** @returns {[string, string, any]} */
  const quota = (/** @type {string} */ name, /** @type {(value: number) => string} */ show) => {
    const [used, most] = [usage[name.toLowerCase()], usage.quotas[name.toLowerCase()]];
    return [name, show(used), [bar(used / most), h("small", {}, `of ${show(most)}`)]];
  };
  const chart = (/** @type {string} */ title, /** @type {string} */ key) =>
    card(title, daily(title, new Map(usage.days.map((/** @type {any} */ day) => [day.day, day[key]]))));
  return [
    heading("Usage"),
    tiles([quota("Running", count), quota("Queued", count), quota("Memory", size), quota("Disk", size)]),
    chart("Items a day", "items"),
    chart("CPU seconds a day", "cpu_seconds"),
    deeds &&
      card(
        "Audit trail",
        table(
          ["Time", "Who", "Did"],
          deeds.map((/** @type {any} */ deed) => [when(deed.time), deed.who, h("span.long", {}, deed.did)]),
        ),
      ),
  ];
}
