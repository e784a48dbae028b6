// Exact decimal numbers.

/** @typedef {Decimal | string | bigint | number} Like */
/** @typedef {"half-even" | "half-up" | "down" | "up"} Rounding */

const POWERS = Array.from({ length: 160 }, (_, exponent) => 10n ** BigInt(exponent));

/**
 * `dividend` over a positive `divisor`.
 * @returns {bigint}
 */
function divide(/** @type {bigint} */ dividend, /** @type {bigint} */ divisor, /** @type {Rounding} */ rounding) {
  if (dividend < 0n) return -divide(-dividend, divisor, rounding);
  const quotient = dividend / divisor;
  const twice = (dividend % divisor) * 2n;
  switch (rounding) {
    case "half-even":
      return twice + (quotient & 1n) > divisor ? quotient + 1n : quotient;
    case "half-up":
      return twice >= divisor ? quotient + 1n : quotient;
    case "up":
      return twice > 0n ? quotient + 1n : quotient;
    case "down":
      return quotient;
  }
  throw new TypeError(`the rounding is "half-even", "half-up", "down" or "up", and not ${rounding}`);
}

const badScale = (/** @type {unknown} */ scale) => new TypeError(`a scale is a whole number from 0, and not ${scale}`);

/** For text that is known to be a plain number. */
export function readDecimal(/** @type {string} */ text) {
  const point = text.indexOf(".");
  return point < 0 ? new Decimal(BigInt(text), 0) : new Decimal(BigInt(text.replace(".", "")), text.length - point - 1);
}

export class Decimal {
  constructor(/** @type {bigint} */ units, /** @type {number} */ scale) {
    this.units = units;
    this.scale = scale;
  }

  /** @returns {Decimal} */
  static from(/** @type {Like} */ value) {
    if (value instanceof Decimal) return value;
    if (typeof value === "bigint" || Number.isSafeInteger(value)) return new Decimal(BigInt(value), 0);
    if (typeof value !== "string")
      throw new TypeError(`${value} may not be exact; write a decimal as text, as in "0.1"`);
    if (!/^[+-]?\d+(\.\d+)?$/.test(value)) throw new RangeError(`${JSON.stringify(value)} is not a number`);
    return readDecimal(value);
  }

  plus(/** @type {Like} */ other) {
    const { units, scale } = Decimal.from(other);
    const common = Math.max(scale, this.scale);
    return new Decimal(this.units * POWERS[common - this.scale] + units * POWERS[common - scale], common);
  }

  minus(/** @type {Like} */ other) {
    return this.plus(Decimal.from(other).negated());
  }

  times(/** @type {Like} */ other) {
    const factor = other instanceof Decimal ? other : Decimal.from(other);
    return new Decimal(this.units * factor.units, this.scale + factor.scale);
  }

  dividedBy(/** @type {Like} */ other, /** @type {number} */ scale, /** @type {Rounding} */ rounding) {
    if (!POWERS[scale]) throw badScale(scale);
    const divisor = Decimal.from(other);
    const dividend = this.units * POWERS[scale + divisor.scale] * (divisor.units < 0n ? -1n : 1n);
    return new Decimal(divide(dividend, divisor.abs().units * POWERS[this.scale], rounding), scale);
  }

  round(/** @type {number} */ scale, /** @type {Rounding} */ rounding) {
    if (!POWERS[scale]) throw badScale(scale);
    const fewer = this.scale - scale;
    return new Decimal(fewer > 0 ? divide(this.units, POWERS[fewer], rounding) : this.units * POWERS[-fewer], scale);
  }

  negated() {
    return new Decimal(-this.units, this.scale);
  }

  abs() {
    return this.units < 0n ? this.negated() : this;
  }

  compare(/** @type {Like} */ other) {
    return Math.sign(Number(this.minus(other).units));
  }

  equals(/** @type {Like} */ other) {
    return this.compare(other) === 0;
  }

  /** @returns {string} */
  toString() {
    const { units, scale } = this;
    if (units < 0n) return `-${this.negated()}`;
    const digits = units < POWERS[scale] ? `${units}`.padStart(scale + 1, "0") : units.toString();
    return scale === 0 ? digits : digits.slice(0, -scale) + "." + digits.slice(-scale);
  }

  toJSON() {
    return this.toString();
  }

  /** Keeps `a + b` and `a < b` from quietly working on text. */
  valueOf() {
    throw new TypeError("a Decimal has methods in place of operators: plus, minus, times, compare");
  }
}
