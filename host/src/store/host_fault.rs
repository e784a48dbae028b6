//! Tells a fault of the host, such as a full disk, from a fault in a request or a job.

use std::{fmt, io};

use rustix::io::Errno;

use crate::repository;

/// The errors of the operating system that no path or content in a request can cause.
const HOST_ERRNOS: [Errno; 11] = [
    Errno::ACCESS,
    Errno::AGAIN,
    Errno::DQUOT,
    Errno::IO,
    Errno::MFILE,
    Errno::NFILE,
    Errno::NOMEM,
    Errno::NOSPC,
    Errno::PERM,
    Errno::ROFS,
    Errno::STALE,
];

/// An error that only the operator or a retry can fix.
#[derive(Debug)]
pub struct HostFault(pub String);

impl fmt::Display for HostFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for HostFault {}

pub fn is_host_fault(error: &anyhow::Error) -> bool {
    repository::has_failed(error)
        || error.chain().any(|cause| {
            cause.is::<HostFault>()
                || cause.is::<tokio::task::JoinError>()
                || find_errno(cause).is_some_and(|errno| HOST_ERRNOS.iter().any(|known| known.raw_os_error() == errno))
        })
}

/// Reads the errno from the message, because the errors of plugins and of `tempfile` keep it only as text. Except in
/// an [`io::Error`] it must end the message, so that a quoted value is not mistaken for one.
fn find_errno(cause: &(dyn std::error::Error + 'static)) -> Option<i32> {
    let message = cause.to_string();
    let (_, suffix) = message.rsplit_once("(os error ")?;
    let (errno, remainder) = suffix.split_once(')')?;
    errno.parse().ok().filter(|_| remainder.is_empty() || cause.is::<io::Error>())
}
