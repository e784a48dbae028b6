//! The times that a cron pattern names in a time zone.

use anyhow::{Context, Result, anyhow};
use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

pub struct Calendar {
    cron: Cron,
    zone: TimeZone,
}

impl Calendar {
    pub fn new(cron: &str, zone: &str) -> Result<Self> {
        let parser = CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).build();
        let cron = parser.parse(cron).map_err(|cause| anyhow!("`{cron}` is not a cron pattern: {cause}"))?;
        let zone =
            TimeZone::get(zone).ok().with_context(|| format!("`{zone}` is not a time zone, as Europe/Berlin is"))?;
        Ok(Self { cron, zone })
    }

    pub fn after(&self, time: Timestamp) -> Option<Timestamp> {
        let whole = Timestamp::from_second(time.as_second()).ok()?.to_zoned_datetime(self.zone.clone());
        Some(self.cron.find_next_occurrence(&whole, false).ok()?.timestamp())
    }

    /// The last of its times that is not after `now`.
    pub fn latest(&self, now: Timestamp) -> Option<Timestamp> {
        let latest = self.cron.find_previous_occurrence(&now.to_zoned_datetime(self.zone.clone()), true).ok()?;
        Timestamp::from_second(latest.timestamp().as_second()).ok()
    }

    pub fn date(&self, time: Timestamp) -> Date {
        time.to_zoned_datetime(self.zone.clone()).date()
    }
}

#[test]
fn a_time_of_day_comes_once_when_the_clocks_change() {
    let times = |cron: &str, from: &str| {
        let calendar = Calendar::new(cron, "Europe/Berlin").unwrap();
        let times = std::iter::successors(from.parse().ok(), |&time| calendar.after(time));
        times.skip(1).take(3).map(|time| time.strftime("%d %R").to_string()).collect::<Vec<_>>()
    };
    assert_eq!(times("30 2 * * *", "2027-03-27T00:00:00Z"), ["27 01:30", "28 01:00", "29 00:30"]);
    assert_eq!(times("30 2 * * *", "2027-10-30T00:00:00Z"), ["30 00:30", "31 00:30", "01 01:30"]);
    assert_eq!(times("30 2,14 * * *", "2027-10-31T00:00:00Z"), ["31 00:30", "31 13:30", "01 01:30"]);
    assert_eq!(times("30 * * * *", "2027-10-31T00:00:00Z"), ["31 00:30", "31 01:30", "31 02:30"]);
}
