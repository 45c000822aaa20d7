//! The report for a terminal.

use std::io::{self, Write};

use super::tables::{Table, headline, tables};
use crate::analysis::findings::{counted, findings};
use crate::analysis::summary::Summary;

pub const MOST_CULPRITS: usize = 8;
const MOST_ROWS: usize = 30;
/// A longer cell pushes the rest of its own row along, not every row.
const WIDEST_COLUMN: usize = 44;

pub fn write(out: &mut dyn Write, summary: &Summary) -> io::Result<()> {
    write_findings(out, summary)?;
    (tables(summary, MOST_ROWS).iter()).try_for_each(|table| write_table(out, table))
}

pub fn write_findings(out: &mut dyn Write, summary: &Summary) -> io::Result<()> {
    let (title, facts) = headline(summary);
    writeln!(out, "{title}: {facts}\n")?;
    for finding in findings(summary, MOST_CULPRITS) {
        writeln!(out, "{}", finding.text)?;
        for (amount, name) in &finding.rows {
            writeln!(out, "  {amount:>10}  {name}")?;
        }
        writeln!(out)?;
    }
    Ok(())
}

fn write_table(out: &mut dyn Write, table: &Table) -> io::Result<()> {
    writeln!(out, "{}", table.title)?;
    let headings: Vec<String> = table
        .columns
        .iter()
        .map(|column| column.heading.into())
        .collect();
    let lines = || [&headings].into_iter().chain(&table.rows);
    let width = |column: usize| {
        let widths = lines().map(|line| line[column].chars().count());
        widths.max().unwrap_or(0).min(WIDEST_COLUMN)
    };
    let widths: Vec<_> = (0..headings.len()).map(width).collect();
    for line in lines() {
        let mut text = String::new();
        for ((cell, column), &width) in line.iter().zip(&table.columns).zip(&widths) {
            text += &match column.is_number {
                true => format!("  {cell:>width$}"),
                false => format!("  {cell:width$}"),
            };
        }
        writeln!(out, "{}", text.trim_end())?;
    }
    if table.more > 0 {
        writeln!(
            out,
            "  and {}, which the JSON report lists",
            counted(table.more, "more row")
        )?;
    }
    writeln!(out)
}
