//! The HTML report: one file that needs no network.
//!
//! Users' text reaches the page only inside one JSON block, and the scripts set it only as text.

mod charts;
mod pool_chart;
mod spans;

use std::io::{Read, Write};

use anyhow::Result;
use serde_derive::Serialize;

use super::tables::{Table, headline, tables};
use crate::analysis::Analysis;
use crate::analysis::findings::{Finding, findings};
use crate::read::Reader;
use charts::Charts;

const MOST_CULPRITS: usize = 6;
const MOST_ROWS: usize = 500;

#[derive(Serialize)]
pub struct Page {
    title: String,
    facts: String,
    duration: u64,
    findings: Vec<Finding>,
    tables: Vec<Table>,
    #[serde(flatten)]
    charts: Charts,
}

impl Page {
    /// The charts take a second reading, since the first tells what to chart and how finely.
    pub fn new<R: Read>(
        analysis: &Analysis,
        reread: impl Fn(usize) -> Result<Reader<R>>,
    ) -> Result<Self> {
        let summary = analysis.summary();
        let (title, facts) = headline(&summary);
        Ok(Self {
            title,
            facts,
            duration: summary.duration_ns,
            findings: findings(&summary, MOST_CULPRITS),
            tables: tables(&summary, MOST_ROWS),
            charts: Charts::of(analysis, reread)?,
        })
    }

    pub fn write(&self, out: &mut dyn Write) -> Result<()> {
        // With no `<` in it, nothing in the data can end its element.
        let data = serde_json::to_string(self)?.replace('<', "\\u003c");
        Ok(write!(
            out,
            include_str!("page.html"),
            licence = include_str!("vendor/LICENSE"),
            library_style = include_str!("vendor/uPlot.min.css"),
            library = include_str!("vendor/uPlot.iife.min.js"),
            style = include_str!("page.css"),
            data = data,
            script = concat!(
                include_str!("common.js"),
                include_str!("chart.js"),
                include_str!("pool.js"),
                include_str!("gpu.js"),
                include_str!("page.js"),
            ),
        )?)
    }
}
