//! Go's durations: a signed count of nanoseconds, written like `1h30m0.5s`.

pub const MICROSECOND: u64 = 1_000;
pub const MILLISECOND: u64 = 1_000 * MICROSECOND;
pub const SECOND: u64 = 1_000 * MILLISECOND;
pub const MINUTE: u64 = 60 * SECOND;
pub const HOUR: u64 = 60 * MINUTE;
const DAY: u64 = 24 * HOUR;

/// Reads a duration. The largest unit is `h`.
pub fn parse(text: &[u8]) -> Option<i64> {
    let text = str::from_utf8(text).ok()?;
    let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
    if rest == "0" {
        return Some(0);
    }
    let in_number = |c: char| c == '.' || c.is_ascii_digit();
    let mut total = 0_i128;
    loop {
        let (number, after) = rest.split_at(rest.find(|c| !in_number(c))?);
        let (unit, after) = after.split_at(after.find(in_number).unwrap_or(after.len()));
        let unit = match unit {
            "ns" => 1,
            "us" | "µs" | "μs" => MICROSECOND,
            "ms" => MILLISECOND,
            "s" => SECOND,
            "m" => MINUTE,
            "h" => HOUR,
            _ => return None,
        };
        total += i128::from(scaled(number, unit)?);
        rest = after;
        if rest.is_empty() {
            return i64::try_from(if text.starts_with('-') { -total } else { total }).ok();
        }
    }
}

/// `number` times `unit`. The fraction goes through floating point, so that it rounds as in Go.
fn scaled(number: &str, unit: u64) -> Option<u64> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if fraction.contains('.') || whole.len() + fraction.len() == 0 {
        return None;
    }
    let whole: u64 = if whole.is_empty() { 0 } else { whole.parse().ok()? };
    let prefixes = fraction.bytes().scan((0_i64, 1_f64), |(digits, scale), byte| {
        *digits = digits.checked_mul(10)?.checked_add((byte - b'0').into())?;
        *scale *= 10.0;
        Some(*digits as f64 * (unit as f64 / *scale))
    });
    whole.checked_mul(unit)?.checked_add(prefixes.last().unwrap_or(0.0) as u64)
}

/// Writes a duration in full, as `72h3m0.5s` or `1.5ms`.
pub fn format(nanos: i64) -> String {
    let decimal = |size: u64, unit: u64| {
        let text =
            format!("{}.{:0places$}", size / unit, size % unit, places = unit.ilog10() as usize);
        text.trim_end_matches('0').trim_end_matches('.').to_owned()
    };
    let sign = if nanos < 0 { "-" } else { "" };
    let size = nanos.unsigned_abs();
    let seconds = decimal(size % MINUTE, SECOND);
    match size {
        1..MICROSECOND => format!("{nanos}ns"),
        MICROSECOND..MILLISECOND => format!("{sign}{}µs", decimal(size, MICROSECOND)),
        MILLISECOND..SECOND => format!("{sign}{}ms", decimal(size, MILLISECOND)),
        0 | SECOND..MINUTE => format!("{sign}{seconds}s"),
        MINUTE..HOUR => format!("{sign}{}m{seconds}s", size / MINUTE),
        HOUR.. => format!("{sign}{}h{}m{seconds}s", size / HOUR, size % HOUR / MINUTE),
    }
}

/// Writes only the largest unit that the duration exceeds, without a sign.
pub fn format_roughly(nanos: i64) -> String {
    let size = nanos.unsigned_abs();
    [(365 * DAY, "y"), (30 * DAY, "mo"), (DAY, "d"), (HOUR, "h"), (MINUTE, "m"), (SECOND, "s")]
        .into_iter()
        .find(|&(unit, _)| size > unit)
        .map_or_else(|| "0s".to_owned(), |(unit, name)| format!("{}{name}", size / unit))
}

/// The nearest multiple of `unit`, with halves rounded away from zero.
pub fn round(nanos: i64, unit: i64) -> i64 {
    match nanos.checked_rem(unit).filter(|_| unit > 0) {
        Some(over) if over.unsigned_abs() * 2 >= unit.unsigned_abs() => {
            (nanos - over).saturating_add(unit * nanos.signum())
        }
        Some(over) => nanos - over,
        None => nanos,
    }
}
