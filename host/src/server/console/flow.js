// A job's flow, with the status of each step.

import { badge, compact, h } from "./dom.js";

const listed = (/** @type {any} */ value) => [value ?? []].flat();

const nameOf = (/** @type {any} */ { plugin }) => `${plugin}`.replace(/^.*\/|\.wasm$/g, "");

/** `steps` has the step executions by name. With none, it is the job as it is written. */
export function flow(/** @type {any} */ definition, /** @type {Map<string, any>=} */ steps = undefined) {
  /** @returns {Element} */
  const row = (/** @type {any} */ elements) =>
    h(
      "div.row",
      {},
      listed(elements).map((element, index, all) => [
        index > 0 && h(all[index - 1].next === undefined ? "div.arrow" : "div.gap"),
        node(element),
      ]),
    );

  /** @returns {Element} */
  function node(/** @type {any} */ element) {
    const ways = listed(element.on).map((way) => h("span.way", {}, `${way.status} → ${way.to ?? way.then}`));
    const exits = [ways, element.next && h("span.way", {}, `→ ${element.next}`)];
    const title = h("b", {}, `${element.name}`);
    if (element.flow) return h("div.group", {}, title, row(element.flow), exits);
    if (element.split) return h("div.group.split", {}, title, listed(element.split).map(node), exits);
    if (element.decider) return h("div.node.decision", {}, title, h("small", {}, nameOf(element.decider)), exits);
    const step = steps?.get(element.name);
    const plugins = ["batchlet", "reader", "processor", "writer"].flatMap((role) => listed(element[role]).map(nameOf));
    const state =
      steps &&
      h(
        "div.state",
        {},
        badge(step?.status ?? "PENDING"),
        step?.read > 0 && h("small", {}, `${compact(step.read)} read`),
      );
    return h(`div.node.${step?.status ?? "PENDING"}`, {}, title, h("small", {}, plugins.join(" › ")), state, exits);
  }

  return h("div.flow.scroll", {}, row(definition.step));
}
