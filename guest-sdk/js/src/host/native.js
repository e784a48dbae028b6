// The host, as a unit test sees it: there is none.

/** @type {any} */
const absent = new Proxy(
  {},
  {
    get(_, name) {
      throw new Error(`outside Batchbox there is no host to ask for ${String(name)}`);
    },
  },
);

export {
  absent as commands,
  absent as queue,
  absent as fields,
  absent as files,
  absent as http,
  absent as lines,
  absent as runtime,
  absent as secrets,
  absent as sql,
};

/** Node.js seeds its own generator. */
export function seedRandom() {}

/** @type {any} */
export const log = { write: (/** @type {string} */ level, /** @type {string} */ text) => console.error(level, text) };

/** @type {any} */
export const step = {
  stopRequested: () => false,
  thisPartition: () => null,
  effectKey: () => "0",
  publish() {},
  save() {},
};
