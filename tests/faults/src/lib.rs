//! Loaded with `LD_PRELOAD`, this stands between the binary that users run and the calls that make
//! things durable, so the binary needs no test hooks.
//!
//! - `FAULT_TRACE=FILE` appends a line `CALL PATH` for each such call.
//! - `FAULT=EFFECT:N:TEXT` strikes before the Nth call whose line holds TEXT. `kill` is SIGKILL,
//!   `power` first takes from staged files all that was not synced, `full` fails with ENOSPC and
//!   `broken` with EIO. `pause` is SIGSTOP, after which the call is made.
//! - `FAULT_NO_SYNC` makes it as if no staged file were ever synced.

#![allow(clippy::missing_safety_doc, reason = "each function has the contract of its namesake in libc")]

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::io::Write;
use std::sync::Mutex;
use std::{env, fs};

struct Seen {
    matching: u64,
    /// How long each staged file would be after a power cut.
    durable: BTreeMap<String, u64>,
}

/// Held through each call, so that no other thread gets past a strike.
static SEEN: Mutex<Seen> = Mutex::new(Seen { matching: 0, durable: BTreeMap::new() });

fn length(path: &str) -> u64 {
    fs::metadata(path).map_or(0, |file| file.len())
}

fn intercept(call: &str, path: String, real: impl FnOnce() -> i64) -> i64 {
    let staged = path.ends_with(".part") || path.contains(".part/");
    // SQLite's many page writes are its own business; its syncs are the commits.
    if call == "write" && !staged {
        return real();
    }
    let (mut seen, line) = (SEEN.lock().unwrap(), format!("{call} {path}\n"));
    if staged {
        seen.durable.entry(path.clone()).or_insert_with(|| length(&path));
    }
    if let Ok(trace) = env::var("FAULT_TRACE") {
        fs::File::options().append(true).create(true).open(trace).unwrap().write_all(line.as_bytes()).unwrap();
    }
    if let [effect, nth, text] = env::var("FAULT").unwrap_or_default().splitn(3, ':').collect::<Vec<_>>()[..]
        && line.contains(text)
    {
        seen.matching += 1;
        match nth.parse() == Ok(seen.matching) {
            // SAFETY: a plain call of libc.
            true if effect == "pause" => _ = unsafe { libc::raise(libc::SIGSTOP) },
            true => return strike(effect, &seen),
            false => {}
        }
    }
    let result = real();
    if staged && (call == "sync" && env::var_os("FAULT_NO_SYNC").is_none() || seen.durable[&path] > length(&path)) {
        seen.durable.insert(path.clone(), length(&path));
    }
    result
}

fn strike(effect: &str, seen: &Seen) -> i64 {
    // SAFETY: plain calls of libc, with valid arguments.
    unsafe {
        match effect {
            "full" => *libc::__errno_location() = libc::ENOSPC,
            "broken" => *libc::__errno_location() = libc::EIO,
            _ => {
                for (path, &length) in seen.durable.iter().filter(|_| effect == "power") {
                    libc::truncate(CString::new(path.as_str()).unwrap().as_ptr(), length as i64);
                }
                libc::raise(libc::SIGKILL);
            }
        }
    }
    -1
}

fn path_of(fd: c_int) -> String {
    fs::read_link(format!("/proc/self/fd/{fd}")).unwrap_or_default().display().to_string()
}

unsafe fn text(path: *const c_char) -> String {
    // SAFETY: the caller passed libc a C string.
    unsafe { CStr::from_ptr(path) }.to_string_lossy().into_owned()
}

macro_rules! interpose {
    ($($name:ident($($argument:ident: $ty:ty),*) -> $result:ty = $call:literal, $path:expr;)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name($($argument: $ty),*) -> $result {
            // SAFETY: the next symbol of this name is libc's, which has this signature.
            unsafe {
                let real = libc::dlsym(libc::RTLD_NEXT, concat!(stringify!($name), "\0").as_ptr().cast());
                let real = std::mem::transmute::<*mut c_void, unsafe extern "C" fn($($ty),*) -> $result>(real);
                intercept($call, $path, || real($($argument),*) as i64) as $result
            }
        }
    )*};
}

interpose! {
    pwrite64(fd: c_int, bytes: *const c_void, count: usize, at: i64) -> isize = "write", path_of(fd);
    ftruncate64(fd: c_int, length: i64) -> c_int = "cut", path_of(fd);
    fsync(fd: c_int) -> c_int = "sync", path_of(fd);
    fdatasync(fd: c_int) -> c_int = "sync", path_of(fd);
    rename(from: *const c_char, to: *const c_char) -> c_int = "rename", text(from);
    unlink(path: *const c_char) -> c_int = "delete", text(path);
}
