//! Cutting files into partitions.

use batchbox_sdk::{Result, Slice, Source, Span, open_input};

/// Up to `count` slices of about equal size. `skip` moves an open file to a record that starts at about an
/// offset, and returns that record's offset and place. `state` gets a slice's first place, unless that is the
/// start of a file, and its end in its last file, unless that is the file's.
pub fn slices<File, Place>(
    count: usize,
    mut open: impl FnMut(u32) -> Result<File>,
    skip: impl Fn(&mut File, u64) -> Result<(u64, Place)>,
    state: impl Fn(Option<Place>, Option<u64>) -> Result<String>,
) -> Result<Vec<Slice>> {
    let files: Vec<_> =
        (0..).map_while(open_input).map(|file| (file.size(), Source::new(file).size().is_some())).collect();
    let total: u64 = files.iter().map(|(size, _)| size).sum();
    // Where the cuts would be if records could be cut anywhere, in the files laid end to end.
    let mut goals = (1..count as u128).map(|cut| (cut * u128::from(total) / count as u128) as u64).peekable();
    let (mut slices, mut from, mut spans, mut before) = (Vec::new(), None, Vec::new(), 0);
    let mut cut = |spans: Vec<Span>, end, next| {
        state(std::mem::replace(&mut from, next), end).map(|state| slices.push(Slice { state, spans }))
    };

    for (file, &(size, is_plain)) in (0..).zip(&files) {
        let (mut start, mut opened, mut cut_at_end) = (0, None, false);
        while let Some(goal) = goals.next_if(|&goal| goal <= before + size) {
            if !is_plain {
                cut_at_end = true;
                continue;
            }
            let opened = match &mut opened {
                Some(opened) => opened,
                None => opened.insert(open(file)?),
            };
            let ((here, _), (offset, place)) = (skip(opened, 0)?, skip(opened, goal - before)?);
            cut_at_end = offset == size;
            if offset > here && !cut_at_end {
                spans.push(Span { file, start, end: offset });
                cut(std::mem::take(&mut spans), Some(offset), Some(place))?;
                start = offset;
            } else if !cut_at_end && start == 0 && !spans.is_empty() {
                // The goal lies in the header, so the cut comes before the file.
                cut(std::mem::take(&mut spans), None, None)?;
            }
        }
        spans.push(Span { file, start, end: size });
        before += size;
        if cut_at_end || file as usize + 1 == files.len() {
            cut(std::mem::take(&mut spans), None, None)?;
        }
    }
    Ok(slices)
}
