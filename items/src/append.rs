//! Copying short byte strings.

use std::ptr::{read_unaligned, write_unaligned};

/// Sixteen bytes that move in one instruction.
#[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
type Vector = std::arch::wasm32::v128;
#[cfg(not(all(target_arch = "wasm32", target_feature = "simd128")))]
type Vector = u128;

/// Does what `Vec::extend_from_slice` does, faster for the short values that fields hold.
///
/// In WebAssembly a copy of unknown length is a call into the host, which costs more than the rest
/// of the work on a field. Two overlapping moves of a fixed width stay inside the guest.
#[inline(always)]
pub fn append(out: &mut Vec<u8>, bytes: &[u8]) {
    /// Copies the first and the last `size_of::<T>()` of `len` bytes.
    #[inline(always)]
    unsafe fn ends<T>(from: *const u8, to: *mut u8, len: usize) {
        let tail = len - size_of::<T>();
        // SAFETY: the caller gives `len` readable and `len` writable bytes, no fewer than a `T` takes.
        unsafe {
            write_unaligned(to.cast::<T>(), read_unaligned(from.cast::<T>()));
            write_unaligned(to.add(tail).cast::<T>(), read_unaligned(from.add(tail).cast::<T>()));
        }
    }

    let len = bytes.len();
    out.reserve(len);
    // SAFETY: `len` bytes are reserved, and each branch writes them all: the width that it moves is
    // at most `len` and at least half of it.
    unsafe {
        let (from, to) = (bytes.as_ptr(), out.as_mut_ptr().add(out.len()));
        if len >= 8 {
            if len <= 16 {
                ends::<u64>(from, to, len);
            } else if len <= 32 {
                ends::<Vector>(from, to, len);
            } else {
                copy_long(from, to, len);
            }
        } else if len >= 4 {
            ends::<u32>(from, to, len);
        } else if len >= 2 {
            ends::<u16>(from, to, len);
        } else if len == 1 {
            *to = *from;
        }
        out.set_len(out.len() + len);
    }
}

/// How far past a value [`copy_padded`] may read and write.
pub(crate) const PADDING: usize = 32;

/// Copies `len` bytes and perhaps some more, so that short values of any length take the same path.
///
/// # Safety
///
/// `from` is readable and `to` writable for `len + PADDING` bytes, and the two do not overlap.
#[inline(always)]
pub(crate) unsafe fn copy_padded(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise covers both copies.
    unsafe {
        write_unaligned(to.cast::<Vector>(), read_unaligned(from.cast()));
        write_unaligned(to.add(16).cast::<Vector>(), read_unaligned(from.add(16).cast()));
        if len > PADDING {
            copy_long(from, to, len);
        }
    }
}

/// Out of line, because wasmtime turns a copy into a loop with calls, which would cost the caller's
/// loop its registers.
#[inline(never)]
unsafe fn copy_long(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the callers' ranges are valid and apart.
    unsafe { std::ptr::copy_nonoverlapping(from, to, len) }
}

#[test]
fn appends_every_length() {
    let bytes: Vec<u8> = (1..=70).collect();
    for len in 0..=bytes.len() {
        let mut out = vec![255];
        append(&mut out, &bytes[..len]);
        assert_eq!(out, [&[255], &bytes[..len]].concat());
    }
}
