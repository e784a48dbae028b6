//! Helping with a name that is not known.

/// The end of a message about an unknown name: the one that was likely meant, or else all.
pub fn suggest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    let likeness = |other: &&&str| (strsim::jaro_winkler(&name.to_lowercase(), other) * 100.0) as u32;
    match known.iter().max_by_key(likeness) {
        Some(best) if likeness(&best) >= 80 => format!("; did you mean `{best}`?"),
        Some(_) => format!("; expected one of {}", known.join(", ")),
        None => "; there are none".to_owned(),
    }
}
