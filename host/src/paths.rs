//! Resolving and displaying paths, and replacing the file at one.

use std::collections::BTreeSet;
use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Component, Display, Path, PathBuf};
use std::sync::Mutex;

use rustix::fs::{XattrFlags, fremovexattr, fsetxattr, getxattr};
use rustix::io::Errno;

use crate::lock;

/// The extended attribute in which Linux stores a file's POSIX ACL.
const ACL_ATTRIBUTE: &str = "system.posix_acl_access";

/// Linux limits the value of an extended attribute to this size.
const MAX_ATTRIBUTE_BYTES: usize = 64 << 10;

static TENANT_DIRECTORIES: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

/// Makes [`display`] print the paths below `directory` relative to it.
pub fn register_tenant_directory(directory: &Path) {
    lock(&TENANT_DIRECTORIES).insert(directory.to_owned());
}

/// Formats `path` for a job's plugins, errors and logs. A tenant's path is relative to the tenant's directory, so
/// that nothing a job produces reveals the server's layout.
pub fn display(path: &Path) -> Display<'_> {
    let directories = lock(&TENANT_DIRECTORIES);
    let directory = path.ancestors().find(|ancestor| directories.contains(*ancestor));
    match directory.and_then(|directory| path.strip_prefix(directory).ok()) {
        Some(relative) if relative.as_os_str().is_empty() => Path::new(".").display(),
        Some(relative) => relative.display(),
        None => path.display(),
    }
}

/// Makes `path` absolute and follows its links as far as they exist, so that a file has the same
/// spelling before and after it is created.
pub fn resolve(path: &Path) -> io::Result<PathBuf> {
    let mut resolved = PathBuf::new();
    for part in std::path::absolute(path)?.components() {
        if part == Component::ParentDir {
            resolved.pop();
            continue;
        }
        resolved.push(part);
        if resolved.is_symlink()
            && let Ok(target) = resolved.canonicalize()
        {
            resolved = target;
        }
    }
    Ok(resolved)
}

/// Like [`resolve`], but the result names a final symbolic link itself: it is the entry that a rename or a delete
/// would change.
pub fn resolve_parent(path: &Path) -> io::Result<PathBuf> {
    let absolute = std::path::absolute(path)?;
    match absolute.parent().zip(absolute.file_name()) {
        Some((parent, name)) => Ok(resolve(parent)?.join(name)),
        None => resolve(path),
    }
}

/// Gives `replacement` the owner, group, ACL and mode of the file at `original`. Only root can change an owner, so
/// other users keep the replacement as their own. A group that cannot be set is an error, unless it has no effect.
pub fn copy_access(original: &Path, replacement: &File) -> io::Result<()> {
    let expected = original.metadata()?;
    let actual = replacement.metadata()?;
    let mut acl = vec![0; MAX_ATTRIBUTE_BYTES];
    let acl_length = match getxattr(original, ACL_ATTRIBUTE, &mut acl[..]) {
        Err(Errno::NODATA | Errno::NOTSUP) => None,
        length => Some(length?),
    };
    if expected.gid() != actual.gid()
        && let Err(cause) = fchown(replacement, None, Some(expected.gid()))
        && (acl_length.is_some() || (expected.mode() >> 3) & 0o7 != expected.mode() & 0o7)
    {
        let message = format!(
            "the existing file belongs to group {}, which this user cannot give its replacement ({cause}); \
             add the user to that group, or delete the file",
            expected.gid()
        );
        return Err(io::Error::new(cause.kind(), message));
    }
    if expected.uid() != actual.uid() {
        _ = fchown(replacement, Some(expected.uid()), None);
    }
    match acl_length {
        Some(length) => fsetxattr(replacement, ACL_ATTRIBUTE, &acl[..length], XattrFlags::empty())?,
        // The replacement may have inherited the default ACL of its directory.
        None => match fremovexattr(replacement, ACL_ATTRIBUTE) {
            Err(Errno::NODATA | Errno::NOTSUP) => {}
            removed => removed?,
        },
    }
    replacement.set_permissions(expected.permissions())
}

/// Atomically replaces the file at `path`, or the target of the link there, and keeps who may access it. Returns the
/// new size.
pub fn replace(path: &Path, content: &mut impl io::Read) -> io::Result<u64> {
    let path = resolve(path)?;
    let mut file =
        tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(path.with_file_name(""))?;
    match path.metadata() {
        Ok(old) if !old.is_file() => return Err(io::Error::other(format!("{} is not a regular file", path.display()))),
        Ok(_) => copy_access(&path, file.as_file())?,
        Err(_) => {}
    }
    let size = io::copy(content, &mut file)?;
    Ok(file.persist(path).map(|_| size)?)
}
