//! Matching field names as people write them.

/// Whether two names differ only in letter case, spaces, underscores and hyphens, as `Order ID` and
/// `order_id` do.
pub fn same_name(a: &str, b: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        name.chars().filter(|&c| !c.is_whitespace() && c != '_' && c != '-').flat_map(char::to_lowercase)
    }
    letters(a).eq(letters(b))
}

/// The index of `wanted` among `names`: of the one spelt exactly so, or else of the only one that is
/// the [`same_name`].
pub fn find_name<'a>(names: impl Iterator<Item = &'a str> + Clone, wanted: &str) -> Option<usize> {
    names.clone().position(|name| name == wanted).or_else(|| {
        let mut alike = names.enumerate().filter(|(_, name)| same_name(name, wanted));
        let (index, _) = alike.next()?;
        alike.next().is_none().then_some(index)
    })
}
