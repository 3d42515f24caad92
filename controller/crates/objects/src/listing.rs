//! Lists in messages, which show the first few items and count the rest.

/// The words for the items that a list leaves out.
pub fn and_more(count: usize) -> String {
    format!("and {count} more")
}

/// At most `most` items with a separator between them, and then the count of the rest.
pub fn join(
    items: impl IntoIterator<Item = impl ToString>,
    most: usize,
    separator: &str,
) -> String {
    let mut items = items.into_iter();
    let shown: Vec<_> = items.by_ref().take(most).map(|item| item.to_string()).collect();
    match items.count() {
        0 => shown.join(separator),
        rest => format!("{} {}", shown.join(separator), and_more(rest)),
    }
}
