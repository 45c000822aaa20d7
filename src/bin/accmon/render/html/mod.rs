//! The HTML report: one file that needs no network.
//!
//! Users' text reaches the page only inside one JSON block, and the scripts set it only as text.

mod catalogue;
mod charts;
mod history;
mod memory;
mod plan;
mod pool_chart;
mod resident;
mod script;
mod spans;
mod track;
mod work;

use std::io::{Read, Write};

use accmon::internal::model::text::Printable;
use anyhow::Result;
use serde_derive::Serialize;

use super::tables::{Table, headline, tables};
use crate::analysis::Analysis;
use crate::analysis::findings::{Finding, Kind, Row, findings};
use crate::read::Reader;
use charts::Charts;

const MOST_CULPRITS: usize = 50;
const MOST_ROWS: usize = 500;
/// The page's own table of holders has all of it.
const SUPERSEDED_TABLE: &str = "Holders at their own peaks";

#[derive(Serialize)]
struct PageFinding<'a> {
    kind: Kind,
    is_problem: bool,
    text: &'a str,
    rows: &'a [Row],
    pool: Option<String>,
    time_ns: Option<u64>,
}

impl<'a> PageFinding<'a> {
    fn of(finding: &'a Finding) -> Self {
        Self {
            kind: finding.kind,
            is_problem: finding.kind.is_problem(),
            text: &finding.text,
            rows: &finding.rows,
            pool: (finding.pool.as_deref()).map(|pool| Printable(pool).to_string()),
            time_ns: finding.time_ns,
        }
    }
}

#[derive(Serialize)]
struct PageData<'a> {
    title: String,
    facts: String,
    findings: Vec<PageFinding<'a>>,
    most_culprits: usize,
    tables: Vec<Table>,
    #[serde(flatten)]
    charts: Charts<'a>,
}

pub struct Page {
    json: Vec<u8>,
}

impl Page {
    /// The charts take a second reading, since the first tells what to chart and how finely.
    pub fn new<R: Read>(
        analysis: &Analysis,
        reread: impl Fn(usize) -> Result<Reader<R>>,
    ) -> Result<Self> {
        let summary = analysis.summary();
        let (title, facts) = headline(&summary);
        let findings = findings(&summary, MOST_CULPRITS);
        let mut tables = tables(&summary, MOST_ROWS);
        tables.retain(|table| table.title != SUPERSEDED_TABLE);
        let json = serde_json::to_vec(&PageData {
            title,
            facts,
            findings: findings.iter().map(PageFinding::of).collect(),
            most_culprits: MOST_CULPRITS,
            tables,
            charts: Charts::of(analysis, &summary, &findings, reread)?,
        })?;
        Ok(Self { json })
    }

    pub fn write(&self, out: &mut dyn Write) -> Result<()> {
        Ok(write!(
            out,
            include_str!("page.html"),
            licence = include_str!("vendor/LICENSE"),
            library_style = include_str!("vendor/uPlot.min.css"),
            library = include_str!("vendor/uPlot.iife.min.js"),
            style = concat!(include_str!("page.css"), include_str!("charts.css")),
            // With no `<` in it, nothing in the data can end its element.
            data = str::from_utf8(&self.json)?.replace('<', "\\u003c"),
            script = script::joined(),
        )?)
    }
}
