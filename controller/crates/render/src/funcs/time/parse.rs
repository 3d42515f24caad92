//! Reads a time that is written in a Go layout. Times without a zone are in UTC.

use super::instant::{Instant, Zone, midnight};
use super::layout::{Field, MONTHS, Pad, Piece, WEEKDAYS, pieces, spelled};

/// The time that `text` spells, or `None` if it does not fit `layout` or no such date exists.
pub fn parse(layout: &[u8], text: &[u8]) -> Option<Instant> {
    let mut reader = Reader { rest: text, ..Reader::default() };
    let mut pieces = pieces(layout).peekable();
    while let Some(piece) = pieces.next() {
        if piece == Piece::Literal(b' ') {
            while pieces.next_if_eq(&piece).is_some() {}
        }
        reader.read(piece)?;
        // Seconds may bring a fraction that the layout does not mention.
        if matches!(piece, Piece::Number(Field::Second, _)) {
            let next_field = pieces.clone().find(|piece| !matches!(piece, Piece::Literal(_)));
            if !matches!(next_field, Some(Piece::Fraction { .. })) {
                reader.optional_fraction()?;
            }
        }
    }
    reader.finish()
}

#[derive(Default)]
struct Reader<'a> {
    rest: &'a [u8],
    year: i64,
    month: Option<i64>,
    day: Option<i64>,
    day_of_year: Option<i64>,
    hour: i64,
    minute: i64,
    second: i64,
    nanos: u32,
    morning: bool,
    afternoon: bool,
    utc: bool,
    offset: Option<i32>,
    zone_name: &'a str,
}

impl<'a> Reader<'a> {
    fn eat(&mut self, prefix: &[u8]) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn take(&mut self, length: usize) -> Option<&'a str> {
        str::from_utf8(self.rest.split_off(..length)?).ok()
    }

    fn digits(&mut self, least: usize, most: usize) -> Option<i64> {
        let length = count_digits(&self.rest[..most.min(self.rest.len())]);
        self.take(length).filter(|_| length >= least)?.parse().ok()
    }

    fn name(&mut self, names: &[&str], short: bool) -> Option<i64> {
        (1..).zip(names).find_map(|(number, name)| {
            let name = spelled(name, short).as_bytes();
            let (head, rest) = self.rest.split_at_checked(name.len())?;
            head.eq_ignore_ascii_case(name).then(|| self.rest = rest).map(|()| number)
        })
    }

    fn read(&mut self, piece: Piece) -> Option<()> {
        match piece {
            Piece::Literal(b' ') => {
                (self.rest.is_empty() || self.eat(b" ")).then_some(())?;
                while self.eat(b" ") {}
            }
            Piece::Literal(byte) => self.eat(&[byte]).then_some(())?,
            Piece::Number(field, pad) => self.number(field, pad)?,
            Piece::MonthName { short } => self.month = Some(self.name(&MONTHS, short)?),
            Piece::WeekdayName { short } => _ = self.name(&WEEKDAYS, short)?,
            Piece::HalfOfDay([before, _]) if self.eat(before.as_bytes()) => self.morning = true,
            Piece::HalfOfDay([_, after]) => {
                self.afternoon = self.eat(after.as_bytes()).then_some(true)?
            }
            Piece::ZoneName if self.eat(b"UTC") => self.utc = true,
            Piece::ZoneName => self.zone_name = self.take(zone_name_length(self.rest)?)?,
            Piece::Offset { zulu: true, .. } if self.eat(b"Z") => self.utc = true,
            Piece::Offset { units, colons, .. } => {
                self.offset = Some(self.read_offset(units, colons)?)
            }
            Piece::Fraction { trimmed: true, .. } => self.optional_fraction()?,
            Piece::Fraction { digits, .. } => self.fraction(digits)?,
        }
        Some(())
    }

    fn number(&mut self, field: Field, pad: Pad) -> Option<()> {
        let width = field.width();
        if pad == Pad::Spaces {
            (1..width).for_each(|_| _ = self.eat(b" "));
        }
        let value = match field {
            Field::ShortYear => self.take(width)?.parse().ok()?,
            _ => self
                .digits(if pad == Pad::Zeros && field != Field::Hour { width } else { 1 }, width)?,
        };
        match (field, value) {
            (Field::Year, _) => self.year = value,
            (Field::ShortYear, _) => self.year = value + if value >= 69 { 1900 } else { 2000 },
            (Field::Month, 1..=12) => self.month = Some(value),
            (Field::Day, _) => self.day = Some(value),
            (Field::DayOfYear, _) => self.day_of_year = Some(value),
            (Field::Hour, ..24) | (Field::Hour12, ..=12) => self.hour = value,
            (Field::Minute, ..60) => self.minute = value,
            (Field::Second, ..60) => self.second = value,
            _ => return None,
        }
        Some(())
    }

    fn read_offset(&mut self, units: usize, colons: bool) -> Option<i32> {
        let sign = if self.eat(b"-") { -1 } else { self.eat(b"+").then_some(1)? };
        let mut seconds = 0;
        for (unit, most) in [(3600, 24), (60, 60), (1, 60)].into_iter().take(units) {
            (unit == 3600 || !colons || self.eat(b":")).then_some(())?;
            seconds += unit * self.digits(2, 2).filter(|&value| value <= most)? as i32;
        }
        Some(sign * seconds)
    }

    fn optional_fraction(&mut self) -> Option<()> {
        match self.rest {
            [b'.' | b',', b'0'..=b'9', ..] => self.fraction(count_digits(&self.rest[1..])),
            _ => Some(()),
        }
    }

    fn fraction(&mut self, digits: usize) -> Option<()> {
        (self.eat(b".") || self.eat(b",")).then_some(())?;
        let kept = digits.min(9);
        self.nanos = self.take(kept)?.parse::<u32>().ok()? * 10_u32.pow(9 - kept as u32);
        self.rest.split_off(..digits - kept).map(drop)
    }

    fn finish(self) -> Option<Instant> {
        let start = match self.day_of_year {
            Some(day) => midnight(self.year, 1, day),
            None => midnight(self.year, self.month.unwrap_or(1), self.day.unwrap_or(1)),
        };
        let (year, date) = Instant::from_unix(start).civil();
        let exists = year == self.year
            && self.month.is_none_or(|month| month == i64::from(date.month()))
            && self.day.is_none_or(|day| day == i64::from(date.day()));
        if !exists || !self.rest.is_empty() {
            return None;
        }
        let hour = match self.hour {
            ..12 if self.afternoon => self.hour + 12,
            12 if self.morning => 0,
            hour => hour,
        };
        let name = self.zone_name.to_owned();
        let (zone, shift) = match self.offset {
            _ if self.utc => (Zone::utc(), 0),
            None | Some(0) if name.is_empty() => (Zone::utc(), 0),
            Some(offset) => (Zone { name, offset }, offset),
            // An abbreviation alone does not move the instant, even when `GMT+2` changes how it is shown.
            None => {
                let hours =
                    name.strip_prefix("GMT").and_then(|hours| hours.parse().ok()).unwrap_or(0);
                (Zone { name, offset: hours * 3600 }, 0)
            }
        };
        let seconds = start + hour * 3600 + self.minute * 60 + self.second - i64::from(shift);
        Some(Instant { seconds, nanos: self.nanos, zone, elapsed: None })
    }
}

fn count_digits(text: &[u8]) -> usize {
    text.iter().take_while(|byte| byte.is_ascii_digit()).count()
}

/// The length of what Go would take for a zone abbreviation at the start of `text`.
fn zone_name_length(text: &[u8]) -> Option<usize> {
    let signed_hours = |text: &[u8]| {
        let [b'+' | b'-', rest @ ..] = text else { return None };
        // Go accepts any number of leading zeros. We stop at 20 digits, because the zone's name is copied with every
        // use of the time.
        let length = count_digits(rest).min(20);
        (str::from_utf8(&rest[..length]).ok()?.parse::<u64>().ok()? < 24).then_some(1 + length)
    };
    if let Some(rest) = text.strip_prefix(b"GMT") {
        return Some(3 + signed_hours(rest).unwrap_or(0));
    }
    let capitals =
        &text[..text.iter().take(6).take_while(|byte| byte.is_ascii_uppercase()).count()];
    match capitals {
        _ if text.len() < 3 => None,
        _ if text.starts_with(b"ChST") || text.starts_with(b"MeST") => Some(4),
        [_, _, _] | [_, _, _, b'T'] | [_, _, _, _, b'T'] | b"WITA" => Some(capitals.len()),
        _ => signed_hours(text),
    }
}
