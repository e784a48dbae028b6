//! A job that ends COMPLETED has the right result: no file, item or change is lost, repeated or mixed up.

mod automatic_restarts;
mod existing_files;
mod moving;
mod ordering;
mod side_inputs;
mod skipping;
mod tenant_paths;
mod time_limits;
mod warnings;
mod worker_cleanup;

use crate::support::Place;

/// Writes a job whose steps are the inline tables in `steps`.
fn write_job<'a>(directory: &'a Place, steps: &[&str]) -> &'a Place {
    directory.job(&format!("name = \"test\"\nstep = [\n{}\n]", steps.join(",\n")))
}

/// Lists the sorted names in a subdirectory, hidden ones included.
fn list_files(directory: &Place, name: &str) -> Vec<String> {
    let entries = std::fs::read_dir(directory.path(name)).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}
