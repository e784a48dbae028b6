// A seedable replacement for `Math.random`, which uses the xoshiro128** algorithm.

const rotateLeft = (/** @type {number} */ bits, /** @type {number} */ count) =>
  (bits << count) | (bits >>> (32 - count));

export function createRandom() {
  // These values serve only code that runs during the build.
  let s0 = 0x9e3779b9;
  let s1 = 0x243f6a88;
  let s2 = 0xb7e15162;
  let s3 = 0x6a09e667;

  function generateU32() {
    const result = Math.imul(rotateLeft(Math.imul(s1, 5), 7), 9);
    const shifted = s1 << 9;
    s2 ^= s0;
    s3 ^= s1;
    s1 ^= s2;
    s0 ^= s3;
    s2 ^= shifted;
    s3 = rotateLeft(s3, 11);
    return result >>> 0;
  }

  return {
    /** Returns a number from 0 up to, but not including, 1, with 53 random bits. */
    random: () => ((generateU32() >>> 5) * 2 ** 26 + (generateU32() >>> 6)) / 2 ** 53,
    setSeed(/** @type {() => number} */ getRandomU32) {
      [s0, s1, s2, s3] = Array.from({ length: 4 }, getRandomU32);
    },
  };
}
