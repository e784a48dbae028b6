// The host, as a component sees it.

import log from "batchbox:plugin/log@1.0.0";
import runtime from "batchbox:plugin/runtime@1.0.0";

import { createRandom } from "../random.js";
import { mended } from "../text.js";

export { default as queue } from "batchbox:plugin/queue@1.0.0";
export { default as commands } from "batchbox:plugin/commands@1.0.0";
export { default as fields } from "batchbox:plugin/fields@1.0.0";
export { default as files } from "batchbox:plugin/files@1.0.0";
export { default as http } from "batchbox:plugin/http@1.0.0";
export { default as lines } from "batchbox:plugin/lines@1.0.0";
export { default as secrets } from "batchbox:plugin/secrets@1.0.0";
export { default as sql } from "batchbox:plugin/sql@1.0.0";
export { default as step } from "batchbox:plugin/step@1.0.0";
export { log, runtime };

// Each instance starts from a snapshot that includes the state of QuickJS's generator. The replacement is installed
// before the plugin's modules load, because they may keep a reference to `Math.random`.
const { random, setSeed } = createRandom();
Math.random = random;

export function seedRandom() {
  setSeed(() => runtime.getRandomU32());
}

const to =
  (/** @type {string} */ level) =>
  (/** @type {unknown[]} */ ...parts) => {
    const shown = parts.map((part) => {
      const isPlain = Array.isArray(part) || part?.constructor === Object;
      return isPlain
        ? JSON.stringify(part, (_, value) => (typeof value === "bigint" ? `${value}` : value))
        : String(part);
    });
    log.write(level, mended(shown.join(" ")));
  };

Object.assign(globalThis, {
  console: { debug: to("debug"), log: to("info"), info: to("info"), warn: to("warn"), error: to("error") },
});
