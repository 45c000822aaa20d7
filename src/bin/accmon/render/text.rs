//! The report for a terminal.

use std::io::{self, Write};

use super::tables::{Table, headline, tables};
use crate::analysis::findings::{Finding, Kind, counted, findings};
use crate::analysis::summary::Summary;

pub const MOST_CULPRITS: usize = 8;
const FEWEST_CULPRITS: usize = 3;
const MOST_ROWS: usize = 30;
/// A longer cell pushes the rest of its own row along, not every row.
const WIDEST_COLUMN: usize = 44;

/// With the two lines that `accmon run` adds, and a prompt, a summary fits a screen of 24.
const SUMMARY_LINES: usize = 21;
/// So many sentences of advice are always in it.
const MOST_ADVICE: usize = 2;
const SCREEN_COLUMNS: usize = 120;

pub fn write(out: &mut dyn Write, summary: &Summary) -> io::Result<()> {
    write_headline(out, summary)?;
    for finding in findings(summary, MOST_CULPRITS) {
        write_finding(out, &finding)?;
        writeln!(out)?;
    }
    (tables(summary, MOST_ROWS).iter()).try_for_each(|table| write_table(out, table))
}

/// As many of the worst findings as fit one screen.
pub fn write_findings(out: &mut dyn Write, summary: &Summary) -> io::Result<()> {
    let room = SUMMARY_LINES - 2;
    let fits = |findings: &Vec<Finding>| findings.iter().map(height).sum::<usize>() <= room;
    let full = Some(findings(summary, MOST_CULPRITS)).filter(fits);
    let mut shown = full.unwrap_or_else(|| findings(summary, FEWEST_CULPRITS));
    let all = shown.len();
    if !fits(&shown) {
        let is_advice = |finding: &Finding| finding.kind == Kind::Advice;
        let advice = shown.iter().filter(|it| is_advice(it)).take(MOST_ADVICE);
        let (mut left, mut is_full) = (room - 1 - advice.map(height).sum::<usize>(), false);
        let mut advised = 0;
        shown.retain(|finding| {
            if is_advice(finding) && advised < MOST_ADVICE {
                advised += 1;
                return true;
            }
            // Once one does not fit, only bare sentences may take the room that is left.
            let is_shown = height(finding) <= left && (!is_full || finding.rows.is_empty());
            is_full |= !is_shown;
            left -= if is_shown { height(finding) } else { 0 };
            is_shown
        });
    }
    let is_roomy = shown
        .iter()
        .map(|finding| height(finding) + 1)
        .sum::<usize>()
        <= room
        && shown.len() == all;
    write_headline(out, summary)?;
    for finding in &shown {
        write_finding(out, finding)?;
        if is_roomy {
            writeln!(out)?;
        }
    }
    match all - shown.len() {
        0 => Ok(()),
        more => writeln!(
            out,
            "The full report has {}.",
            counted(more, "more finding")
        ),
    }
}

/// The lines that it takes on a screen. A very long name is not to crowd out its own finding.
fn height(finding: &Finding) -> usize {
    let lines = |columns: usize| columns.div_ceil(SCREEN_COLUMNS).min(3);
    let rows = finding
        .rows
        .iter()
        .map(|row| lines(14 + row.name.chars().count()));
    lines(finding.text.chars().count()) + rows.sum::<usize>()
}

fn write_headline(out: &mut dyn Write, summary: &Summary) -> io::Result<()> {
    let (title, facts) = headline(summary);
    writeln!(out, "{title}: {facts}\n")
}

fn write_finding(out: &mut dyn Write, finding: &Finding) -> io::Result<()> {
    writeln!(out, "{}", finding.text)?;
    (finding.rows.iter()).try_for_each(|row| writeln!(out, "  {:>10}  {}", row.amount, row.name))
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
