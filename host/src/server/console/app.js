// The console's frame: it shows the page that the address names, and keeps it up to date.

import { me } from "./api.js";
import { h, nodes } from "./dom.js";
import { filesPage, jobPage, jobsPage, pluginsPage, runsPage, schedulesPage, usagePage } from "./pages.js";
import { runPage } from "./run.js";

/** @typedef {(...names: string[]) => Promise<import("./dom.js").Child>} Page */

/**
 * Each section's list, the page of one of its entries, and the seconds between updates.
 * @type {Record<string, { list: Page, one?: Page, pause: number }>}
 */
const SECTIONS = {
  runs: { list: runsPage, one: runPage, pause: 1 },
  jobs: { list: jobsPage, one: jobPage, pause: 3 },
  schedules: { list: schedulesPage, pause: 3 },
  plugins: { list: pluginsPage, pause: 30 },
  files: { list: filesPage, pause: 30 },
  usage: { list: usagePage, pause: 30 },
};

const [aside, main] = document.body.children;
let [timer, latest] = [0, 0];

function frame(/** @type {string} */ current) {
  const links = Object.keys(SECTIONS).map((name) =>
    h(name === current ? "a.current" : "a", { href: `#/${name}` }, name),
  );
  const out = h("form", { method: "post", action: "/sign-out" }, h("button", {}, "Sign out"));
  return [
    h("div.brand", {}, h("i"), "Batchbox"),
    h("nav", {}, links),
    h("footer", {}, h("b", {}, me.tenant), h("small", {}, me.role), out),
  ];
}

/** A part that has not changed stays, with its selection, focus and scrolling. */
function update(/** @type {Element} */ parent, /** @type {(Node | string)[]} */ parts) {
  parts.forEach((part, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(part);
    else if (typeof part === "string" || !old.isEqualNode(part)) old.replaceWith(part);
  });
  [...parent.childNodes].slice(parts.length).forEach((old) => old.remove());
}

async function show() {
  const [, first, ...rest] = location.hash.split("/");
  const [name, turn] = [Object.hasOwn(SECTIONS, first) ? first : "runs", ++latest];
  const { list, one, pause } = SECTIONS[name];
  clearTimeout(timer);
  if (!document.hidden) {
    const page = async () => (one && rest[0] ? one(...rest.map(decodeURIComponent)) : list());
    const parts = await page().catch((error) => h("pre.problem", {}, error.message));
    if (turn !== latest) return;
    update(aside, frame(name));
    update(main, nodes(parts));
  }
  timer = window.setTimeout(show, 1000 * pause);
}

["hashchange", "changed", "visibilitychange"].forEach((event) => addEventListener(event, show));
show();
