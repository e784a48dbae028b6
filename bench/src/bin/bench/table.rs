//! A race's figures as a Markdown table, with ratios to its first row.

use std::fmt;

use crate::process::Usage;
use crate::race::Contender;

const MEBIBYTE: f64 = 1024.0 * 1024.0;

pub struct Table(Vec<Row>);

struct Row {
    label: String,
    rows: u64,
    usage: Usage,
}

impl Table {
    pub fn new(contenders: &[Contender], figures: Vec<Usage>) -> Self {
        let row =
            |(runner, usage): (&Contender, _)| Row { label: runner.to_string(), rows: runner.workload.rows, usage };
        Self(contenders.iter().zip(figures).map(row).collect())
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| program | rows | seconds | CPU seconds | rows/s | peak MiB | time ratio | memory ratio |")?;
        write!(f, "| --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: |")?;
        for Row { label, rows, usage } in &self.0 {
            let first = &self.0[0].usage;
            let seconds = usage.wall.as_secs_f64();
            write!(
                f,
                "\n| {label} | {} | {seconds:.3} | {:.3} | {} | {:.1} | {:.2} | {:.2} |",
                grouped(*rows),
                usage.cpu.as_secs_f64(),
                grouped((*rows as f64 / seconds).round() as u64),
                usage.peak_bytes as f64 / MEBIBYTE,
                usage.wall.div_duration_f64(first.wall),
                usage.peak_bytes as f64 / first.peak_bytes as f64,
            )?;
        }
        Ok(())
    }
}

pub fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}
