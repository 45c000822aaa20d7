//! The live view.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, KeyCode, KeyEvent, KeyModifiers};
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Block, Borders, Paragraph, Row, Sparkline, Table, TableState, Wrap};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::overview::{HOLDER_COLUMNS, INCONSISTENT, Overview, POOL_COLUMNS, PoolLine};
use super::target::{LedgerReading, WatchedProcess};
use crate::commands::output::say;

const KEYS: &str = "↑↓ pool   PgUp PgDn holders   q quit";
/// How soon a signal or a finished reading is noticed.
const TICK: Duration = Duration::from_millis(25);
const NUMBER_WIDTH: u16 = 11;
const NARROWEST_NAME: u16 = 8;

struct Screen<'a> {
    target: &'a WatchedProcess,
    overview: Overview,
    /// Why the overview is out of date.
    trouble: Option<String>,
    pools: TableState,
    first_holder: usize,
}

/// Until the user leaves; or until the process ends, which gives the last that was seen of it.
pub fn watch(
    target: &WatchedProcess,
    first: &LedgerReading,
    interval: Duration,
) -> Result<Option<Overview>> {
    let is_signalled = Arc::new(AtomicBool::new(false));
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, is_signalled.clone())?;
    }
    let overview = Overview::new(first, None);
    let fullest = (0..overview.pools.len()).max_by_key(|&at| overview.pools[at].levels.last());
    let mut screen = Screen {
        target,
        overview,
        trouble: None,
        pools: TableState::new().with_selected(fullest),
        first_holder: 0,
    };
    let mut terminal = ratatui::try_init().context("cannot use the terminal; try --format text")?;
    let has_ended = screen.run(&mut terminal, interval, &is_signalled);
    drop(terminal);
    _ = ratatui::try_restore();
    Ok(has_ended?.then(|| {
        say(format_args!(
            "{target} has ended; this was the last reading"
        ));
        screen.overview
    }))
}

impl Screen<'_> {
    /// Says whether the process has ended. Keys work while a reading is blocked.
    fn run(
        &mut self,
        terminal: &mut DefaultTerminal,
        interval: Duration,
        is_signalled: &AtomicBool,
    ) -> Result<bool> {
        let (mut pending, mut due, mut is_stale) = (None, Instant::now() + interval, true);
        while !is_signalled.load(Ordering::Relaxed) {
            if std::mem::take(&mut is_stale) {
                terminal.draw(|canvas| self.draw(canvas))?;
            }
            if event::poll(TICK)? {
                is_stale = true;
                if event::read()?
                    .as_key_press_event()
                    .is_some_and(|key| !self.press(key))
                {
                    break;
                }
            }
            if Instant::now() >= due {
                due = Instant::now() + interval;
                if pending.is_some() {
                    (self.trouble, is_stale) = (Some("waiting to read its memory".into()), true);
                }
                pending.get_or_insert_with(|| self.target.begin_reading());
            }
            if let Some(reading) = pending.as_ref().and_then(|it| it.try_recv().ok()) {
                (pending, self.trouble, is_stale) = (None, None, true);
                match reading {
                    Ok(reading) => self.overview = Overview::new(&reading, Some(&self.overview)),
                    Err(_) if self.target.has_ended() => return Ok(true),
                    Err(error) => self.trouble = Some(error.to_string()),
                }
            }
        }
        Ok(false)
    }

    /// False to leave.
    fn press(&mut self, key: KeyEvent) -> bool {
        const PAGE: usize = 10;
        let selected = self.pools.selected();
        match key.code {
            KeyCode::Char('q' | 'Q') | KeyCode::Esc => return false,
            KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => return false,
            KeyCode::Up | KeyCode::Char('k') => self.pools.select_previous(),
            KeyCode::Down | KeyCode::Char('j') => self.pools.select_next(),
            KeyCode::PageUp => self.first_holder = self.first_holder.saturating_sub(PAGE),
            KeyCode::PageDown | KeyCode::Char(' ') => self.first_holder += PAGE,
            _ => {}
        }
        if self.pools.selected() != selected {
            self.first_holder = 0;
        }
        true
    }

    fn draw(&mut self, canvas: &mut ratatui::Frame) {
        let (overview, area) = (&self.overview, canvas.area());
        let pool_rows = overview
            .pools
            .len()
            .clamp(1, usize::from(area.height / 3).max(1)) as u16;
        let [title, pools, chart, holders, notes, keys] = Layout::vertical([
            Constraint::Length(2),
            Constraint::Length(pool_rows + 1),
            Constraint::Length(if area.height >= 20 { 5 } else { 0 }),
            Constraint::Fill(1),
            Constraint::Length(overview.notes.len().min(2) as u16),
            Constraint::Length(1),
        ])
        .areas(area);
        let warning =
            (self.trouble.as_deref()).or((!overview.is_consistent).then_some(INCONSISTENT));
        let lines = [
            self.target.to_string().bold(),
            warning.unwrap_or_default().red(),
        ];
        canvas.render_widget(Paragraph::new(lines.map(Line::from).to_vec()), title);
        canvas.render_widget(
            Paragraph::new(overview.notes.join("   ")).wrap(Wrap { trim: true }),
            notes,
        );
        canvas.render_widget(KEYS.dim(), keys);
        let Some(last) = overview.pools.len().checked_sub(1) else {
            return canvas.render_widget("It has reported no allocation yet.", pools);
        };
        let selected = self.pools.selected().unwrap_or(0).min(last);
        self.pools.select(Some(selected));
        let rows = table(
            POOL_COLUMNS,
            overview.pools.iter().map(|pool| &pool.cells),
            area.width,
        );
        canvas.render_stateful_widget(
            rows.row_highlight_style(Style::new().reversed()),
            pools,
            &mut self.pools,
        );
        let pool = &overview.pools[selected];
        self.first_holder = self.first_holder.min(pool.holders.len().saturating_sub(1));
        draw_pool(canvas, pool, self.first_holder, chart, holders);
    }
}

fn draw_pool(
    canvas: &mut ratatui::Frame,
    pool: &PoolLine,
    first_holder: usize,
    chart: Rect,
    holders: Rect,
) {
    let heading = |text: String| Block::new().borders(Borders::TOP).title(text);
    let [.., name] = &pool.cells;
    let levels = &pool.levels[pool.levels.len().saturating_sub(chart.width.into())..];
    let sparkline = Sparkline::default().data(levels).cyan();
    canvas.render_widget(
        sparkline.block(heading(format!("{name}: live bytes at each reading "))),
        chart,
    );
    let (listed, count) = (pool.holders.len(), pool.holder_count);
    let rows = pool.holders[first_holder..]
        .iter()
        .map(|holder| &holder.cells);
    let block = heading(format!("{name}: the largest {listed} of {count} holders "));
    canvas.render_widget(
        table(HOLDER_COLUMNS, rows, holders.width).block(block),
        holders,
    );
}

/// Numbers, and last a name. A narrow terminal loses numbers from the right, not the name.
fn table<'a, const N: usize>(
    columns: [&'a str; N],
    rows: impl Iterator<Item = &'a [String; N]>,
    width: u16,
) -> Table<'a> {
    let numbers = usize::from(width.saturating_sub(NARROWEST_NAME) / (NUMBER_WIDTH + 1)).min(N - 1);
    let row = |cells: [&'a str; N]| {
        let figures = cells[..numbers]
            .iter()
            .map(|&cell| Line::from(cell).right_aligned());
        Row::new(figures.chain([Line::from(cells[N - 1])]))
    };
    let widths =
        std::iter::repeat_n(Constraint::Length(NUMBER_WIDTH), numbers).chain([Constraint::Fill(1)]);
    Table::new(
        rows.map(|cells| row(cells.each_ref().map(String::as_str))),
        widths,
    )
    .header(row(columns).bold())
}
