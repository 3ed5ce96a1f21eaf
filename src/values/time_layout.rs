//! A declared pattern whose digits all have fixed places, such as `%d/%m/%Y`, read without interpreting it for each cell.
//!
//! It reads only what `Rules::timestamp` reads the same, and leaves everything else to that.

use super::time::{DAY, SECOND, days};
use crate::table::CellFormat;

const CODES: [u8; 6] = *b"YmdHMS";

pub struct Layout {
    /// Of a cell.
    length: usize,
    literals: Vec<(usize, u8)>,
    /// Where the digits of each of `CODES` start.
    starts: [Option<usize>; 6],
}

impl Layout {
    /// Only the first format can be one, since it is tried first.
    pub fn of(formats: &[CellFormat]) -> Option<Self> {
        let CellFormat::Pattern(pattern) = formats.first()? else { return None };
        let (mut layout, mut bytes) = (Self { length: 0, literals: Vec::new(), starts: [None; 6] }, pattern.bytes());
        while let Some(byte) = bytes.next() {
            if byte == b'%' {
                let code = bytes.next().and_then(|code| CODES.iter().position(|known| *known == code))?;
                layout.starts[code].replace(layout.length).is_none().then_some(())?;
                layout.length += if code == 0 { 4 } else { 2 };
            } else if byte.is_ascii() && !byte.is_ascii_digit() {
                layout.literals.push((layout.length, byte));
                layout.length += 1;
            } else {
                return None;
            }
        }
        let count = layout.starts.iter().flatten().count();
        let has_no_gap = count >= 3 && layout.starts[..count].iter().all(Option::is_some);
        // A workbook's date cell has a dash there, and follows no format. Any cell is read without the spaces at its ends.
        (has_no_gap && !layout.literals.contains(&(4, b'-')) && pattern.trim() == pattern).then_some(layout)
    }

    #[inline]
    pub fn read(&self, text: &[u8]) -> Option<i64> {
        if text.len() != self.length || self.literals.iter().any(|(place, byte)| text[*place] != *byte) {
            return None;
        }
        let digit = |place: usize| char::from(text[place]).to_digit(10);
        let pair = |start: usize| Some(digit(start)? * 10 + digit(start + 1)?);
        let part = |code: usize| self.starts[code].map_or(Some(0), pair);
        let day = days(part(0)? * 100 + pair(self.starts[0]? + 2)?, part(1)?, part(2)?)?;
        let (hour, minute, second) = (part(3)?, part(4)?, part(5)?);
        (hour < 24 && minute < 60 && second < 60)
            .then(|| i64::from(day) * DAY + i64::from(hour * 3600 + minute * 60 + second) * SECOND)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{table::Spelling, values::time::Rules};

    #[test]
    fn it_reads_only_what_the_pattern_reads_the_same() {
        let (mut random, spelling, mut read) = (fastrand::Rng::with_seed(1), Spelling::default(), 0);
        for pattern in ["%d/%m/%Y", "%Y%m%d", "%m.%d.%Y %H:%M", "%Y%m%d%H%M%S", "[%d-%m-%YT%H]", "%H:%M:%S  %Y/%d/%m"] {
            let formats = [CellFormat::Pattern(pattern.into())];
            let (layout, rules) = (
                Layout::of(&formats).unwrap(),
                Rules { formats: &formats, spelling: &spelling, wants_instants: false },
            );
            for _ in 0..2000 {
                let year = format!("{:04}", random.choice([0, 1, 24, 1900, 2024, 9999]).unwrap());
                let mut text = pattern.replace("%Y", &year);
                for (code, most) in [("%m", 13), ("%d", 32), ("%H", 24), ("%M", 60), ("%S", 60)] {
                    text = text.replace(code, &format!("{:02}", random.u8(..=most)));
                }
                if random.u8(..4) == 0 {
                    let place = random.usize(..text.len());
                    text.replace_range(place..=place, random.choice([" ", "+", "7", "/", ""]).unwrap());
                }
                if let Some(micros) = layout.read(text.as_bytes()) {
                    assert_eq!(rules.timestamp(&text), Ok(micros), "{text} as {pattern}");
                    read += 1;
                }
            }
        }
        assert!(read > 4000, "{read}");
    }
}
