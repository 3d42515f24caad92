//! Comparing with output that changes from one run of Helm to the next: random text, keys, the clock, map order.
//!
//! A line on which Helm's runs agree must be the same in ours. In any other line, the words before and after the
//! part that changes must be the same, and the length must be one that Helm gave.

/// Encoded keys and certificates vary in length by a few bytes, even if some runs happen to agree.
const LONG_LINE: usize = 200;
const LONG_LINE_SLACK: usize = 16;

/// Says where `ours` departs from what the runs have in common.
pub fn agree(runs: &[String], ours: &str) -> Result<(), String> {
    let ours = lines(ours);
    let runs: Vec<_> = runs.iter().map(|run| lines(run)).collect();
    let mut alike: Vec<_> = runs.iter().filter(|run| run.len() == ours.len()).collect();
    if alike.is_empty() {
        alike.extend(&runs);
    }
    let mut source = "";
    for index in 0..ours.len().max(alike[0].len()) {
        let theirs: Vec<_> =
            alike.iter().filter_map(|run| run.get(index)).map(String::as_str).collect();
        let line = ours.get(index).map(String::as_str);
        if theirs.is_empty() || !line.is_some_and(|line| fits(&theirs, line)) {
            let [helm, hrr] =
                [theirs.first().copied(), line].map(|line| format!("{:.300}", format!("{line:?}")));
            return Err(format!(
                "the outputs differ after {source:?}\n  helm: {helm}\n  hrr:  {hrr}"
            ));
        }
        source = line.filter(|line| line.starts_with("# Source: ")).unwrap_or(source);
    }
    Ok(())
}

/// The lines, with the base64 lines of each PEM block joined, since their number varies.
fn lines(text: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    let mut in_block = false;
    for line in text.split('\n') {
        let body = line.trim_start();
        match lines.last_mut() {
            Some(block)
                if in_block
                    && !body.is_empty()
                    && body.bytes().all(|b| b.is_ascii_alphanumeric() || b"+/=".contains(&b)) =>
            {
                block.extend(if block.ends_with('-') { ["\n", line] } else { [" ", body] });
            }
            _ => {
                in_block = body.starts_with("-----BEGIN ");
                lines.push(line.into());
            }
        }
    }
    lines
}

fn fits(theirs: &[&str], ours: &str) -> bool {
    if theirs.contains(&ours) {
        return true;
    }
    let first = theirs[0].as_bytes();
    if theirs.iter().all(|line| line.as_bytes() == first) {
        return false;
    }
    let shared = |common: fn(&[u8], &[u8]) -> usize| {
        theirs.iter().map(|line| common(first, line.as_bytes())).min()
    };
    let before = shared(|a, b| a.iter().zip(b).take_while(|(a, b)| a == b).count()).unwrap_or(0);
    let after =
        shared(|a, b| a.iter().rev().zip(b.iter().rev()).take_while(|(a, b)| a == b).count())
            .unwrap_or(0);
    // Part of a changing word may agree by chance, or like the header of a certificate by design.
    let is_word = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+/=".contains(byte);
    let prefix = &first[..before - first[..before].iter().rev().take_while(is_word).count()];
    let suffix = &first[first.len() - after..];
    let suffix = &suffix[suffix.iter().take_while(is_word).count()..];

    let slack = if first.len() > LONG_LINE { LONG_LINE_SLACK } else { 0 };
    let length_fits = theirs.iter().any(|line| line.len().abs_diff(ours.len()) <= slack);
    ours.as_bytes().starts_with(prefix) && ours.as_bytes().ends_with(suffix) && length_fits
}
