//! Finding the bytes that mean something in CSV, 64 at a time.

use wide::u8x16;

use crate::scan::Dialect;

/// The positions of the delimiters, quotes and line breaks in some bytes.
pub struct Specials<'a> {
    bytes: &'a [u8],
    delimiter: u8,
    /// Those not yet visited among the 64 bytes from `block`, a bit each.
    pending: u64,
    block: usize,
}

impl<'a> Specials<'a> {
    #[inline(always)]
    pub fn new(bytes: &'a [u8], delimiter: u8, start: usize) -> Self {
        Self { bytes, delimiter, pending: classify(&bytes[start..], delimiter), block: start }
    }
}

impl Iterator for Specials<'_> {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        while self.pending == 0 {
            self.block += 64;
            self.pending = classify(self.bytes.get(self.block..)?, self.delimiter);
        }
        let at = self.block + self.pending.trailing_zeros() as usize;
        self.pending &= self.pending - 1;
        Some(at)
    }
}

/// Follows lines and quotes as the scanner does, but finds no fields, which is many times faster.
pub struct Skim {
    dialect: Dialect,
    pub in_quotes: bool,
}

impl Skim {
    /// At the start of a record.
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, in_quotes: false }
    }

    /// Passes over some whole lines, and returns their number.
    #[inline(never)]
    pub fn lines(&mut self, bytes: &[u8]) -> i64 {
        // A quote that follows a closing one is the second of a pair, and opens the field again.
        let (mut lines, mut after_return, mut in_quotes, mut after_closing) = (0, 0, self.in_quotes, usize::MAX);
        for start in (0..bytes.len()).step_by(64) {
            let [mut quotes, feeds, returns] = masks(&bytes[start..], |is| [is(b'"'), is(b'\n'), is(b'\r')]);
            lines += i64::from((returns | feeds & !(returns << 1 | after_return)).count_ones());
            after_return = returns >> 63;
            while quotes != 0 {
                let at = start + quotes.trailing_zeros() as usize;
                quotes &= quotes - 1;
                after_closing = if in_quotes { at + 1 } else { after_closing };
                in_quotes = !in_quotes && (at == after_closing || self.starts_field(&bytes[..at]));
            }
        }
        self.in_quotes = in_quotes;
        lines
    }

    #[inline(always)]
    fn starts_field(&self, before: &[u8]) -> bool {
        let ends_field = |&byte: &u8| byte == self.dialect.delimiter || byte == b'\n' || byte == b'\r';
        let is_padding = |byte: &&u8| self.dialect.trim && byte.is_ascii_whitespace() && !ends_field(byte);
        before.last().is_none_or(ends_field) || before.iter().rfind(|byte| !is_padding(byte)).is_none_or(ends_field)
    }
}

/// A bit for each special byte among the first 64.
#[inline(always)]
fn classify(bytes: &[u8], delimiter: u8) -> u64 {
    masks(bytes, |is| [is(delimiter) | is(b'"') | is(b'\n') | is(b'\r')])[0]
}

/// For each test that `tests` makes of "is this byte", a bit for each of the first 64 that passes.
#[inline(always)]
fn masks<const N: usize>(bytes: &[u8], tests: impl Fn(&dyn Fn(u8) -> u8x16) -> [u8x16; N]) -> [u64; N] {
    #[cold]
    #[inline(never)]
    fn pad(bytes: &[u8], block: &mut [u8; 64]) {
        block.fill(0xff);
        block[..bytes.len()].copy_from_slice(bytes);
    }

    let mut padded;
    let block = match bytes.first_chunk::<64>() {
        Some(block) => block,
        None => {
            padded = [0; 64];
            pad(bytes, &mut padded);
            &padded
        }
    };
    let mut masks = [0; N];
    for (index, quarter) in block.as_chunks().0.iter().enumerate() {
        for (mask, passed) in
            masks.iter_mut().zip(tests(&|byte| u8x16::from_array(*quarter).simd_eq(u8x16::splat(byte))))
        {
            *mask |= u64::from(passed.to_bitmask()) << (16 * index);
        }
    }
    masks
}
