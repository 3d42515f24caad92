//! The values of `format` that Helm enforces, which it does up to draft-07.

use std::net::{Ipv4Addr, Ipv6Addr};

use crate::funcs;

pub(super) type Test = fn(&str) -> bool;

const FORMATS: &[(&str, Test)] = &[
    ("date", is_date),
    ("date-time", is_date_time),
    ("duration", is_duration),
    ("email", is_email),
    ("hostname", is_hostname),
    ("ipv4", |text| text.parse::<Ipv4Addr>().is_ok()),
    ("ipv6", |text| text.parse::<Ipv6Addr>().is_ok()),
    ("iri", is_uri),
    ("iri-reference", is_uri_reference),
    ("json-pointer", is_pointer),
    ("period", is_period),
    ("regex", |text| funcs::regex::syntax::parse(text.as_bytes()).is_ok()),
    ("relative-json-pointer", is_relative_pointer),
    ("semver", is_semver),
    ("time", is_time),
    ("uri", is_uri),
    ("uri-reference", is_uri_reference),
    ("uri-template", is_uri_template),
    ("uuid", |text| fits(text, "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx")),
];

pub(super) fn find(name: &[u8]) -> Option<(&'static str, Test)> {
    FORMATS.iter().copied().find(|(known, _)| known.as_bytes() == name)
}

/// Whether the text has the form of `mask`, in which `0` is any digit and `x` any hexadecimal digit.
fn fits(text: &str, mask: &str) -> bool {
    text.len() == mask.len()
        && text.bytes().zip(mask.bytes()).all(|(byte, wanted)| match wanted {
            b'0' => byte.is_ascii_digit(),
            b'x' => byte.is_ascii_hexdigit(),
            _ => byte == wanted,
        })
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|b| b.is_ascii_digit())
}

fn is_number(text: &str) -> bool {
    is_digits(text) && (text == "0" || !text.starts_with('0'))
}

fn is_word(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-')
}

fn is_date(text: &str) -> bool {
    fits(text, "0000-00-00") && text.parse::<jiff::civil::Date>().is_ok()
}

fn is_time(text: &str) -> bool {
    let minutes = |text: &str| {
        let (hour, minute): (i32, i32) =
            (text.get(..2)?.parse().ok()?, text.get(3..)?.parse().ok()?);
        (fits(text, "00:00") && hour < 24 && minute < 60).then_some(hour * 60 + minute)
    };
    let check = || {
        let (clock, zone) = text.split_at(text.find(['Z', 'z', '+', '-'])?);
        let (clock, fraction) = clock.split_once('.').unwrap_or((clock, "0"));
        let (local, second) = clock.rsplit_once(':')?;
        let offset = match zone.split_at(1) {
            ("+", offset) => minutes(offset)?,
            ("-", offset) => -minutes(offset)?,
            (_, rest) => rest.is_empty().then_some(0)?,
        };
        let may_leap = (minutes(local)? - offset).rem_euclid(24 * 60) == 24 * 60 - 1;
        Some(
            fits(second, "00")
                && is_digits(fraction)
                && (second < "60" || second == "60" && may_leap),
        )
    };
    check() == Some(true)
}

fn is_date_time(text: &str) -> bool {
    text.split_once(['T', 't']).is_some_and(|(date, time)| is_date(date) && is_time(time))
}

fn is_duration(text: &str) -> bool {
    let in_order = |text: &str, units: &str| {
        let after = |rest, unit| {
            str::split_once(rest, unit)
                .filter(|(count, _)| is_digits(count))
                .map_or(rest, |(_, rest)| rest)
        };
        units.chars().fold(text, after).is_empty()
    };
    text.strip_prefix('P').is_some_and(|text| match text.split_once('T') {
        Some((date, time)) => in_order(date, "YMD") && !time.is_empty() && in_order(time, "HMS"),
        None => !text.is_empty() && (in_order(text, "YMD") || in_order(text, "W")),
    })
}

fn is_period(text: &str) -> bool {
    text.split_once('/').is_some_and(|(start, end)| {
        is_date_time(start) && (is_date_time(end) || is_duration(end))
            || is_duration(start) && is_date_time(end)
    })
}

fn is_hostname(text: &str) -> bool {
    let text = text.strip_suffix('.').unwrap_or(text);
    text.len() <= 253
        && text
            .split('.')
            .all(|label| label.len() <= 63 && is_word(label) && label.trim_matches('-') == label)
}

fn is_email(text: &str) -> bool {
    let Some((local, domain)) = text.rsplit_once('@') else { return false };
    let is_atom = |atom: &str| {
        !atom.is_empty()
            && atom.chars().all(|c| c.is_ascii_alphanumeric() || "!#$%&'*+-/=?^_`{|}~".contains(c))
    };
    let local_fits = match local.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(quoted) => !quoted.contains(['\\', '"']),
        None => local.is_empty() || local.split('.').all(is_atom),
    };
    let domain_fits = match domain.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(literal) => match literal.strip_prefix("IPv6:") {
            Some(address) => address.parse::<Ipv6Addr>().is_ok(),
            None => literal.parse::<Ipv4Addr>().is_ok(),
        },
        None => is_hostname(domain),
    };
    text.len() <= 254 && local.len() <= 64 && local_fits && domain_fits
}

pub(super) fn is_uri(text: &str) -> bool {
    funcs::url::scheme(text.as_bytes()).is_some_and(|scheme| !scheme.is_empty())
}

pub(super) fn is_uri_reference(text: &str) -> bool {
    !text.contains('\\') && funcs::url::scheme(text.as_bytes()).is_some()
}

fn is_uri_template(text: &str) -> bool {
    let balanced = |segment: &str| {
        segment.matches(['{', '}']).collect::<String>().split("{}").all(str::is_empty)
    };
    funcs::url::scheme(text.as_bytes()).is_some()
        && text.split(['?', '#']).take(1).flat_map(|path| path.split('/')).all(balanced)
}

fn is_pointer(text: &str) -> bool {
    (text.is_empty() || text.starts_with('/'))
        && text.split('~').skip(1).all(|rest| rest.starts_with(['0', '1']))
}

fn is_relative_pointer(text: &str) -> bool {
    let (levels, rest) = text.split_at(text.find(['/', '#']).unwrap_or(text.len()));
    is_number(levels) && (rest == "#" || is_pointer(rest))
}

fn is_semver(text: &str) -> bool {
    let (text, build) = text.split_once('+').unwrap_or((text, "0"));
    let (core, pre) = text.split_once('-').unwrap_or((text, "0"));
    core.split('.').count() == 3
        && core.split('.').all(is_number)
        && pre.split('.').all(|part| is_word(part) && (!is_digits(part) || is_number(part)))
        && build.split('.').all(is_word)
}
