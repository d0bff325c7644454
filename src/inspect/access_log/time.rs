//! Times as logs write them.

use std::cell::RefCell;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::strtime;
use jiff::tz::Offset;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Time {
    /// Unix time.
    pub second: i64,
    /// Absent where the log has whole seconds.
    pub milli: Option<u16>,
    /// Without a zone, it was taken as UTC.
    pub has_zone: bool,
}

thread_local! {
    /// A calendar is slow to read, and a line's time is usually that of the line before.
    static LAST_READ: RefCell<(String, Option<Time>)> = RefCell::default();
}

impl Time {
    /// Reads `10/Oct/2026:13:55:36 -0700`, ISO 8601 or a Unix time, each with an optional fraction.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        if !text.contains(':') {
            return Self::from_unix(text);
        }
        LAST_READ.with_borrow_mut(|(last_text, time)| {
            if last_text != text {
                text.clone_into(last_text);
                *time = Self::from_calendar(text);
            }
            *time
        })
    }

    /// A span that is negative, or over a day, is no request's.
    pub fn earlier_by(self, seconds: f64) -> Self {
        let span =
            if (0.0..86_400.0).contains(&seconds) { (seconds * 1e3).round() as i64 } else { 0 };
        // A whole second stands for its middle.
        let millis = self.second * 1000 + self.milli.map_or(500, i64::from) - span;
        let milli = self.milli.map(|_| millis.rem_euclid(1000) as u16);
        Self { second: millis.div_euclid(1000), milli, ..self }
    }

    fn from_calendar(text: &str) -> Option<Self> {
        // The shortest date and time are 19 bytes, and a date may have hyphens of its own.
        let zone_at = text.get(19..)?.find(['+', '-', 'Z']).map_or(text.len(), |at| at + 19);
        let (clock, zone) = text.split_at(zone_at);
        let civil = match clock.trim_end() {
            clock if clock.contains('/') => DateTime::strptime("%d/%b/%Y:%H:%M:%S%.f", clock),
            clock => clock.replace('\t', "T").parse(),
        };
        let offset = match zone {
            "" | "Z" => Offset::UTC,
            _ => strtime::parse(if zone.contains(':') { "%:z" } else { "%z" }, zone)
                .ok()?
                .offset()?,
        };
        let instant = offset.to_timestamp(civil.ok()?).ok()?;
        (instant >= Timestamp::UNIX_EPOCH).then(|| Self {
            second: instant.as_second(),
            milli: clock.contains(['.', ',']).then_some(instant.subsec_millisecond() as u16),
            has_zone: !zone.is_empty(),
        })
    }

    /// Ten digits are seconds, from 2001 to 2286; three, six or nine more are a finer unit.
    fn from_unix(text: &str) -> Option<Self> {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let digits = || whole.bytes().chain(fraction.bytes());
        if !matches!(whole.len(), 10 | 13 | 16 | 19) || !digits().all(|b| b.is_ascii_digit()) {
            return None;
        }
        let millis = digits().skip(10).chain([b'0'; 3]).take(3);
        Some(Self {
            second: whole[..10].parse().ok()?,
            milli: (text.len() > 10)
                .then(|| millis.fold(0, |sum, b| sum * 10 + u16::from(b - b'0'))),
            has_zone: true,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_one_instant_agrees() {
        // `date -u -d '2026-03-01 10:00:01' +%s`
        for (text, milli) in [
            ("01/Mar/2026:03:00:01 -0700", None),
            ("01/MAR/2026:15:30:01 +0530", None),
            ("01/Mar/2026:10:00:01.250", Some(250)),
            ("2026-03-01T12:00:01+02:00", None),
            ("2026-03-01 12:00:01 +0200", None),
            ("2026-03-01\t10:00:01", None),
            ("2026-03-01T10:00:01.004999Z", Some(4)),
            ("1772359201", None),
            ("1772359201.5", Some(500)),
            ("1772359201004", Some(4)),
            ("1772359201004999999", Some(4)),
        ] {
            let time = Time::parse(text).map(|time| (time.second, time.milli));
            assert_eq!(time, Some((1_772_359_201, milli)), "{text}");
        }
        for text in ["31/Feb/2026:20:55:36 +0000", "2026-03-01", "200", "0.004"] {
            assert_eq!(Time::parse(text), None, "{text}");
        }
    }

    proptest::proptest! {
        #[test]
        fn no_time_makes_it_panic(text in "[0-9/:+ZOcté. -]{10,30}") {
            Time::parse(&text);
        }
    }
}
