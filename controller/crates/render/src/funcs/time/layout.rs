//! Go's time layouts, which spell a format by example: `Mon Jan 2 15:04:05 MST 2006`.

use super::instant::Instant;

pub const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const WEEKDAYS: [&str; 7] =
    ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

/// One piece of a layout.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Piece {
    Literal(u8),
    Number(Field, Pad),
    MonthName {
        short: bool,
    },
    WeekdayName {
        short: bool,
    },
    /// The words for before and after noon.
    HalfOfDay([&'static str; 2]),
    ZoneName,
    /// `units` counts hours, minutes and seconds; `zulu` writes no offset as `Z`.
    Offset {
        units: usize,
        colons: bool,
        zulu: bool,
    },
    /// `trimmed` leaves out trailing zeros.
    Fraction {
        mark: u8,
        digits: usize,
        trimmed: bool,
    },
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Field {
    Year,
    ShortYear,
    Month,
    Day,
    DayOfYear,
    Hour,
    Hour12,
    Minute,
    Second,
}

impl Field {
    pub fn width(self) -> usize {
        match self {
            Self::Year => 4,
            Self::DayOfYear => 3,
            _ => 2,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Pad {
    None,
    Zeros,
    Spaces,
}

/// Splits a layout into its pieces.
pub fn pieces(mut layout: &[u8]) -> impl Iterator<Item = Piece> + Clone {
    std::iter::from_fn(move || {
        let first = *layout.first()?;
        let (piece, length) = placeholder(layout).unwrap_or((Piece::Literal(first), 1));
        layout = &layout[length..];
        Some(piece)
    })
}

fn placeholder(layout: &[u8]) -> Option<(Piece, usize)> {
    use Field::*;
    use Piece::Number;
    /// What the digits 1 to 6 stand for.
    const BY_DIGIT: [Field; 6] = [Month, Day, Hour12, Minute, Second, ShortYear];
    let field = |digit: u8| BY_DIGIT[usize::from(digit - b'1')];
    let word_ends = !layout.get(3).is_some_and(u8::is_ascii_lowercase);
    Some(match *layout {
        _ if layout.starts_with(b"January") => (Piece::MonthName { short: false }, 7),
        _ if layout.starts_with(b"Monday") => (Piece::WeekdayName { short: false }, 6),
        _ if layout.starts_with(b"2006") => (Number(Year, Pad::Zeros), 4),
        _ if layout.starts_with(b"_2006") => return None,
        [b'J', b'a', b'n', ..] if word_ends => (Piece::MonthName { short: true }, 3),
        [b'M', b'o', b'n', ..] if word_ends => (Piece::WeekdayName { short: true }, 3),
        [b'M', b'S', b'T', ..] => (Piece::ZoneName, 3),
        [b'P', b'M', ..] => (Piece::HalfOfDay(["AM", "PM"]), 2),
        [b'p', b'm', ..] => (Piece::HalfOfDay(["am", "pm"]), 2),
        [b'1', b'5', ..] => (Number(Hour, Pad::Zeros), 2),
        [b'0', b'0', b'2', ..] => (Number(DayOfYear, Pad::Zeros), 3),
        [b'_', b'_', b'2', ..] => (Number(DayOfYear, Pad::Spaces), 3),
        [b'_', b'2', ..] => (Number(Day, Pad::Spaces), 2),
        [b'0', digit @ b'1'..=b'6', ..] => (Number(field(digit), Pad::Zeros), 2),
        [digit @ b'1'..=b'5', ..] => (Number(field(digit), Pad::None), 1),
        [sign @ (b'-' | b'Z'), b'0', b'7', ref rest @ ..] => {
            let colons = rest.starts_with(b":00");
            let unit: &[u8] = if colons { b":00" } else { b"00" };
            let more = rest.chunks(unit.len()).take(2).take_while(|chunk| *chunk == unit).count();
            (Piece::Offset { units: 1 + more, colons, zulu: sign == b'Z' }, 3 + more * unit.len())
        }
        [mark @ (b'.' | b','), digit @ (b'0' | b'9'), ..] => {
            let digits = layout[1..].iter().take_while(|&&byte| byte == digit).count();
            if layout.get(1 + digits).is_some_and(u8::is_ascii_digit) {
                return None;
            }
            (Piece::Fraction { mark, digits, trimmed: digit == b'9' }, 1 + digits)
        }
        _ => return None,
    })
}

/// The first three letters of a name if `short`, or else all of it.
pub fn spelled(name: &str, short: bool) -> &str {
    if short { &name[..3] } else { name }
}

/// Writes `time` as `layout` shows.
pub fn format(time: &Instant, layout: &[u8]) -> Vec<u8> {
    let (year, date) = time.civil();
    let mut out = Vec::new();
    for piece in pieces(layout) {
        match piece {
            Piece::Literal(byte) => out.push(byte),
            Piece::Number(field, pad) => {
                let value = match field {
                    Field::Year => year,
                    Field::ShortYear => year.abs() % 100,
                    Field::Month => date.month().into(),
                    Field::Day => date.day().into(),
                    Field::DayOfYear => date.day_of_year().into(),
                    Field::Hour => date.hour().into(),
                    Field::Hour12 => ((date.hour() + 11) % 12 + 1).into(),
                    Field::Minute => date.minute().into(),
                    Field::Second => date.second().into(),
                };
                let width = field.width() + usize::from(value < 0);
                out.extend(match pad {
                    Pad::None => value.to_string().into_bytes(),
                    Pad::Zeros => format!("{value:0width$}").into_bytes(),
                    Pad::Spaces => format!("{value:width$}").into_bytes(),
                });
            }
            Piece::MonthName { short } => {
                out.extend(spelled(MONTHS[date.month() as usize - 1], short).bytes())
            }
            Piece::WeekdayName { short } => {
                out.extend(
                    spelled(WEEKDAYS[date.weekday().to_sunday_zero_offset() as usize], short)
                        .bytes(),
                );
            }
            Piece::HalfOfDay(words) => out.extend(words[usize::from(date.hour() >= 12)].bytes()),
            Piece::ZoneName if time.zone.name.is_empty() => {
                out.extend(offset(time.zone.offset, 2, false).bytes())
            }
            Piece::ZoneName => out.extend(time.zone.name.bytes()),
            Piece::Offset { zulu: true, .. } if time.zone.offset == 0 => out.push(b'Z'),
            Piece::Offset { units, colons, .. } => {
                out.extend(offset(time.zone.offset, units, colons).bytes())
            }
            Piece::Fraction { mark, digits, trimmed } => {
                let all = format!("{:09}", time.nanos);
                let kept = &all[..digits.min(9)];
                let kept = if trimmed { kept.trim_end_matches('0') } else { kept };
                if !kept.is_empty() {
                    out.push(mark);
                    out.extend(kept.bytes());
                }
            }
        }
    }
    out
}

fn offset(seconds: i32, units: usize, colons: bool) -> String {
    let (sign, size) = if seconds <= -60 { ('-', -seconds) } else { ('+', seconds) };
    let parts = [size / 3600, size / 60 % 60, size % 60];
    let parts = parts.map(|part| format!("{}{:02}", if part < 0 { "-" } else { "" }, part.abs()));
    format!("{sign}{}", parts[..units].join(if colons { ":" } else { "" }))
}
