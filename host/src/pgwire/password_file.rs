//! The password file, `~/.pgpass` by default. It is read for each connection, so a password can be rotated.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::Error;
use super::config::{Config, Host, get_default_socket_directory};

/// Returns the password for `host`, which the server has asked for.
pub fn find_password(config: &Config, host: &Host) -> Result<String, Error> {
    const MISSING: &str = "the server requires a password";
    if let Some(password) = &config.password {
        return Ok(password.clone());
    }
    let Some(path) = config.password_file.as_deref().filter(|path| path.is_file()) else {
        return Err(Error::permanent(format!("{MISSING}; set `password` or `passfile` in the URL")));
    };
    let create_error = |cause: &str| Error::permanent(format!("{MISSING}, and `passfile` {} {cause}", path.display()));
    if path.metadata()?.permissions().mode() & 0o077 != 0 {
        return Err(create_error("is ignored because others have access to it; run chmod 600 on it"));
    }
    let bytes = fs::read(path).map_err(|cause| create_error(&format!("cannot be read: {cause}")))?;
    let host_name = if host.name == get_default_socket_directory() { "localhost" } else { &host.name };
    let key = [host_name, &host.port.to_string(), &config.database, &config.user];
    let text = String::from_utf8_lossy(&bytes);
    let password = text.lines().filter(|line| !line.starts_with('#')).find_map(|line| match_line(line, &key));
    password.ok_or_else(|| create_error("has no line for this host, port, database and user"))
}

/// A line is `HOST:PORT:DATABASE:USER:PASSWORD`, where `*` matches any value.
fn match_line(mut line: &str, key: &[&str]) -> Option<String> {
    for expected in key {
        line = match line.strip_prefix("*:") {
            Some(rest) => rest,
            None => {
                let (field, rest) = split_field(line);
                rest.filter(|_| field == *expected)?
            }
        };
    }
    Some(split_field(line).0)
}

/// Returns the first field without its backslash escapes, and what follows its colon.
fn split_field(line: &str) -> (String, Option<&str>) {
    let mut field = String::new();
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match character {
            ':' => return (field, Some(characters.as_str())),
            '\\' => field.push(characters.next().unwrap_or('\\')),
            _ => field.push(character),
        }
    }
    (field, None)
}
