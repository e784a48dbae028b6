// Text as UTF-8. A string may hold half of a surrogate pair, which UTF-8 cannot, and on which the runtime traps.

export const encode = (/** @type {string} */ text) =>
  Uint8Array.from(unescape(encodeURIComponent(text)), (c) => c.charCodeAt(0));

export const decode = (/** @type {Uint8Array} */ bytes) =>
  decodeURIComponent(escape(Array.from(bytes, (byte) => String.fromCharCode(byte)).join("")));

/** @returns {boolean} */
export const isWhole = (/** @type {any} */ text) => text.isWellFormed();

export const NOT_WHOLE = "the text has half of a character, as when `slice` cuts an emoji";

/**
 * For a message, in which U+FFFD may stand for such a half.
 * @returns {string}
 */
export const mended = (/** @type {unknown} */ message) => /** @type {any} */ (String(message)).toWellFormed();
