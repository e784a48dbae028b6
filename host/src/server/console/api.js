// The server's API, and who is signed in.

/** An integer that a number would round becomes its text. */
function keepDigits(/** @type {string} */ _key, /** @type {any} */ value, /** @type {any} */ { source } = {}) {
  return Number.isInteger(value) && !Number.isSafeInteger(value) ? source : value;
}

/** @returns {Promise<any>} */
export async function api(/** @type {string} */ line, /** @type {object | Blob=} */ body = undefined) {
  const [method, path] = line.split(" ");
  const response = await fetch(`/api${path}`, { method, body: body instanceof Blob ? body : JSON.stringify(body) });
  if (response.status === 401) location.reload();
  const answer = JSON.parse(await response.text(), keepDigits);
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

export const part = encodeURIComponent;

export const me = await api("GET /me");

export function may(/** @type {"operator" | "admin"} */ role) {
  return me.role === "admin" || me.role === role;
}

export const isRunning = (/** @type {string} */ status) =>
  ["QUEUED", "STARTING", "STARTED", "STOPPING"].includes(status);
