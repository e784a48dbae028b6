// Building pages. Text only ever becomes text nodes, so no name, log line or reject can be markup.

/** @typedef {Node | string | number | false | null | undefined | any[]} Child */

const DRAWN = ["svg", "g", "path", "rect", "text", "line", "circle"];

/** An element for `tag.class.class`. */
export function h(
  /** @type {string} */ selector,
  /** @type {Record<string, any>} */ attributes = {},
  /** @type {Child[]} */ ...children
) {
  const [tag, ...classes] = selector.split(".");
  const element = DRAWN.includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined && value !== false) element.setAttribute(name, value);
  }
  element.append(...nodes(children));
  return element;
}

/** @returns {(Node | string)[]} */
export function nodes(/** @type {Child} */ child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  return child instanceof Node ? [child] : child || child === 0 ? [`${child}`] : [];
}

export const badge = (/** @type {string} */ status) =>
  h(`span.badge.${status}`, {}, status === "STARTED" ? "running" : status.toLowerCase());

export const link = (/** @type {string} */ path, /** @type {Child} */ text) => h("a", { href: `#${path}` }, text);

export const button = (/** @type {string} */ text, /** @type {() => unknown} */ click, kind = "") =>
  h(`button${kind}`, { type: "button", click }, text);

export const card = (/** @type {Child} */ title, /** @type {Child[]} */ ...body) =>
  h("section.card", {}, title && h("h2", {}, title), body);

export const heading = (/** @type {Child} */ title, /** @type {Child[]} */ ...actions) =>
  h("header", {}, h("h1", {}, title), h("div.actions", {}, actions));

export function bar(/** @type {number} */ share, status = "STARTED") {
  return h(`div.bar.${status}`, {}, h("div", { style: `width:${(100 * Math.min(share, 1)).toFixed(1)}%` }));
}

export function tiles(/** @type {[string, Child, Child?][]} */ all) {
  return h(
    "div.tiles",
    {},
    all.map(([name, value, more]) => h("div.card", {}, h("small", {}, name), h("strong", {}, value), more)),
  );
}

/** A column whose name starts with `#` holds numbers. */
export function table(/** @type {string[]} */ columns, /** @type {Child[][]} */ rows, empty = "") {
  if (rows.length === 0) return h("p.empty", {}, empty);
  const row = (/** @type {string} */ tag, /** @type {Child[]} */ cells) =>
    h(
      "tr",
      {},
      cells.map((cell, index) => h(columns[index].startsWith("#") ? `${tag}.number` : tag, {}, cell)),
    );
  const head = row(
    "th",
    columns.map((name) => name.replace("#", "")),
  );
  return h(
    "div.scroll",
    {},
    h(
      "table",
      {},
      h("thead", {}, head),
      h(
        "tbody",
        {},
        rows.map((cells) => row("td", cells)),
      ),
    ),
  );
}

export const count = (/** @type {number} */ value) => Math.round(value).toLocaleString("en");

export const compact = (/** @type {number} */ value) =>
  value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });

export function size(/** @type {number} */ bytes) {
  const unit = Math.floor(Math.log2(Math.max(bytes, 1)) / 10);
  return `${+(bytes / 1024 ** unit).toFixed(1)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][unit]}`;
}

export const when = (/** @type {string?} */ time) =>
  time && new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "medium" });

export function duration(/** @type {number} */ seconds) {
  if (seconds < 60) return `${seconds.toFixed(seconds < 1 ? 2 : 1)} s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60
    ? `${minutes} min ${Math.floor(seconds % 60)} s`
    : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

export function secondsOf(/** @type {{ started: string?, ended: string? }} */ { started, ended }) {
  return started ? Math.max(0, ((ended ? Date.parse(ended) : Date.now()) - Date.parse(started)) / 1000) : 0;
}

export const pairs = (/** @type {object} */ values) =>
  Object.entries(values).map(([name, value]) => h("span.pair", {}, h("i", {}, name), value));
