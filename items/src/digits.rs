//! Eight decimal digits at a time, one in each byte of a word, the first in the lowest.

/// XOR turns digits into their ASCII, and back.
pub const ASCII: u64 = 0x3030_3030_3030_3030;

/// Whether every byte is below 10.
#[inline(always)]
pub fn are_digits(word: u64) -> bool {
    (word | word.wrapping_add(0x7676_7676_7676_7676)) & 0x8080_8080_8080_8080 == 0
}

/// Each two digits as their number, in the four 16-bit lanes.
#[inline(always)]
pub fn pairs(digits: u64) -> u64 {
    (digits.wrapping_mul(10) + (digits >> 8)) & 0x00ff_00ff_00ff_00ff
}

/// The inverse of [`pairs`]. Times 103 and shifted by 10 is a tenth, for numbers below 100.
#[inline(always)]
pub fn unpair(pairs: u64) -> u64 {
    let tens = ((pairs * 103) >> 10) & 0x000f_000f_000f_000f;
    tens | (pairs - tens * 10) << 8
}

/// The digits of a number below 10^8. Times 10,486 and shifted by 20 is a hundredth, below 10,000.
#[inline(always)]
pub fn spread(number: u32) -> u64 {
    let halves = u64::from(number / 10_000) | u64::from(number % 10_000) << 32;
    let hundreds = ((halves * 10_486) >> 20) & 0x0000_007f_0000_007f;
    unpair(hundreds | (halves - hundreds * 100) << 16)
}

/// The number that the `count` bytes before `end` spell, if they are 1 to 16 digits. It looks at
/// whole words, so it gives up near the start of `text`.
#[inline(always)]
pub fn number_before(text: &[u8], end: usize, count: usize) -> Option<u64> {
    let eight = |end: usize, count: usize| {
        let word = u64::from_le_bytes(*text.get(..end)?.last_chunk()?);
        let digits = (word ^ ASCII) & u64::MAX << (64 - 8 * count);
        let fours = (pairs(digits & 0x0f0f_0f0f_0f0f_0f0f).wrapping_mul(1 + (100 << 16)) >> 16) & 0x0000_ffff_0000_ffff;
        are_digits(digits).then_some(fours.wrapping_mul(1 + (10_000 << 32)) >> 32)
    };
    match count {
        1..=8 => eight(end, count),
        9..=16 => Some(eight(end, 8)? + eight(end - 8, count - 8)? * 100_000_000),
        _ => None,
    }
}
