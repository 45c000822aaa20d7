//! Tracy 0.15, through the `tracy-client` crate. `older_client.rs` is this for other versions.

use std::os::fd::RawFd;

pub use tracy_client::PlotName as Plot;
use tracy_client::{PlotConfiguration, PlotFormat, PlotLineStyle};

unsafe extern "C" {
    safe fn tracy_queue_adopt_listener(listener: RawFd);
}

#[derive(Clone)]
pub struct Client(tracy_client::Client);

impl Client {
    /// `None` if a Rust program has started the same crate's Tracy for itself.
    pub fn start(listener: RawFd) -> Option<Self> {
        (!tracy_client::Client::is_running()).then(|| {
            tracy_queue_adopt_listener(listener);
            Self(tracy_client::Client::start())
        })
    }

    pub fn new_plot(&self, name: &str, counts_bytes: bool) -> Plot {
        let plot = Plot::new_leak(name.into());
        let format = if counts_bytes {
            PlotFormat::Memory
        } else {
            PlotFormat::Number
        };
        let look = PlotConfiguration::default()
            .format(format)
            .line_style(PlotLineStyle::Stepped);
        self.0.plot_config(plot, look);
        plot
    }

    pub fn plot(&self, plot: Plot, value: f64) {
        self.0.plot(plot, value);
    }
}
