//! Uses the page as its reader does: with the mouse and the keys, and by reading its text and pixels.

use std::ops::{Deref, DerefMut};

use serde::de::DeserializeOwned;
use serde_json::json;

use crate::command_support::Folder;
use crate::command_support::browser::Browser;

pub const MS: u64 = 1_000_000;
pub const MIB: u64 = 1 << 20;

pub struct Page(Browser);

impl Deref for Page {
    type Target = Browser;

    fn deref(&self) -> &Browser {
        &self.0
    }
}

impl DerefMut for Page {
    fn deref_mut(&mut self) -> &mut Browser {
        &mut self.0
    }
}

impl Page {
    pub fn new() -> Self {
        Self(Browser::start())
    }

    /// Opens the report on `a.rec`, `b.rec` and so on, and returns its size.
    pub fn show(&mut self, recordings: &[Vec<u8>]) -> usize {
        let folder = Folder::new();
        let names: Vec<_> = ('a'..)
            .map(|letter| format!("{letter}.rec"))
            .take(recordings.len())
            .collect();
        let mut arguments = vec!["report", "-o", "page.html"];
        for (name, recording) in names.iter().zip(recordings) {
            folder.write(name, recording);
            arguments.push(name);
        }
        folder.accmon(&arguments).ok();
        self.resize(1400, 1000);
        self.mouse("Moved", (0.0, 0.0), false);
        self.open(&folder.path("page.html"));
        self.assert_quiet();
        folder.read("page.html").len()
    }

    #[track_caller]
    pub fn assert_quiet(&self) {
        assert_eq!(json!(self.complaints()), json!([]));
    }

    pub fn get<T: DeserializeOwned>(&mut self, expression: &str) -> T {
        serde_json::from_value(self.eval(&format!("{{ {expression} }}"))).unwrap()
    }

    /// Where a chart shows `time`, once it has been scrolled to.
    pub fn place(&mut self, chart: usize, time: u64) -> (f64, f64) {
        self.get(&format!(
            "const {{ plot }} = charts[{chart}];
             plot.over.scrollIntoView({{ block: 'nearest' }});
             const box = plot.over.getBoundingClientRect();
             [box.left + plot.valToPos({time}, 'x'), box.top + box.height / 2]"
        ))
    }

    pub fn point(&mut self, chart: usize, time: u64) {
        let place = self.place(chart, time);
        self.mouse("Moved", place, false);
    }

    pub fn pin(&mut self, chart: usize, time: u64) {
        let place = self.place(chart, time);
        self.click_at(place);
        self.mouse("Moved", (0.0, 0.0), false);
    }

    /// Clicks the first visible match of the selector whose text or title has `text`.
    pub fn click(&mut self, selector: &str, text: &str) {
        let place = self.get(&format!(
            "const target = [...document.querySelectorAll({selector:?})]
                 .find(one => one.checkVisibility() && (one.textContent + one.title).includes({text:?}));
             target.scrollIntoView({{ block: 'nearest' }});
             const box = target.getBoundingClientRect();
             [box.left + Math.min(box.width / 2, 20), box.top + box.height / 2]"
        ));
        self.click_at(place);
        self.mouse("Moved", (0.0, 0.0), false);
    }

    /// Picks the first option that has `text` from the menu with that id.
    pub fn choose(&mut self, menu: &str, text: &str) {
        self.eval(&format!(
            "{{ const menu = document.getElementById({menu:?});
               [...menu.options].find(one => one.text.includes({text:?})).selected = true;
               menu.dispatchEvent(new Event('change')) }}"
        ));
    }

    pub fn search(&mut self, words: &str) {
        self.eval(
            "{ const input = document.getElementById('search'); input.focus(); input.select() }",
        );
        self.enter_text(words);
    }

    pub fn panel(&mut self, chart: usize) -> String {
        self.get(&format!(
            "charts[{chart}].card.querySelector('.panel').innerText"
        ))
    }

    /// The text of the chart that has the focus, which must be in sight.
    pub fn focused_chart(&mut self) -> String {
        self.get(
            "const { top, bottom } = document.activeElement.getBoundingClientRect();
             top >= 0 && bottom <= innerHeight ? document.activeElement.closest('.chart').innerText : 'out of sight'",
        )
    }

    /// The names and colours of a chart's layers, from the bottom up.
    pub fn legend(&mut self, chart: usize) -> Vec<(String, String)> {
        self.get(&format!(
            "[...charts[{chart}].card.querySelectorAll('.legend .swatch:not(.gap)')]
                 .map(one => [one.parentElement.innerText, one.style.backgroundColor])"
        ))
    }

    pub fn colour_in_legend(&mut self, chart: usize, label: &str) -> String {
        let mut legend = self.legend(chart).into_iter();
        legend.find(|(name, _)| name == label).unwrap().1
    }

    /// The colours within two pixels of `time`, `bytes` up. Grid lines are too pale to count.
    pub fn paint_near(&mut self, chart: usize, time: u64, bytes: u64) -> Vec<String> {
        self.get(&format!(
            "const {{ plot }} = charts[{chart}];
             const [x, y] = [plot.valToPos({time}, 'x', true), plot.valToPos({bytes}, 'y', true)];
             const copy = new OffscreenCanvas(5, 1).getContext('2d');
             copy.drawImage(plot.ctx.canvas, 2 - Math.round(x), -Math.round(y));
             const {{ data }} = copy.getImageData(0, 0, 5, 1);
             const pixels = [0, 4, 8, 12, 16].map(at => [...data.slice(at, at + 4)]);
             const painted = pixels.filter(([r, g, b, alpha]) => alpha > 100 && Math.min(r, g, b) < 200);
             [...new Set(painted.map(pixel => `rgb(${{pixel.slice(0, 3).join(', ')}})`))]"
        ))
    }

    /// Those columns of the table of holders. A figure is given to the byte, as its tooltip has it.
    pub fn holders(&mut self, columns: &[&str]) -> Vec<Vec<String>> {
        self.get(&format!(
            "const headings = [...document.querySelectorAll('#holders th')].map(cell => cell.innerText);
             const read = cell => cell.title.replaceAll(',', '') || cell.innerText;
             [...document.querySelectorAll('#holders-body tr')]
                 .map(row => {columns:?}.map(column => read(row.cells[headings.indexOf(column)])))"
        ))
    }

    /// The titles of the flame graph's cells in a row, each with its share of the width in percent.
    pub fn flame_row(&mut self, depth: usize) -> Vec<String> {
        self.get(&format!(
            "const cells = [...document.querySelectorAll('.cell')];
             const tops = [...new Set(cells.map(cell => cell.offsetTop))].sort((a, b) => a - b);
             cells.filter(cell => cell.offsetTop === tops[{depth}])
                 .map(cell => `${{cell.title}} ${{Math.round(100 * cell.offsetWidth / cells[0].offsetWidth)}}%`)"
        ))
    }
}
