//! Checks the database grants of a step's plugins together.

use super::document::Node;
use super::problems::Problems;
use crate::engine::Use;

pub fn check_single_target(plugins: &[Use], table: &Node, problems: &Problems) {
    let mut targets = plugins.iter().filter_map(Use::target).map(|grant| &grant.database.name);
    if let Some(first) = targets.next()
        && let Some(other) = targets.find(|other| *other != first)
    {
        problems.add(table, format!("a step writes to one database at most, and this one has {first} and {other}"));
    }
}
