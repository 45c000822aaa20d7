//! The HTML report, in a real browser.

mod command_support;
mod support;

use accmon::internal::model::{Counter, Event, SiteId};
use command_support::browser::Browser;
use command_support::forge::Forge;
use command_support::{Folder, assert_has, fixture};
use serde_json::json;

const MS: u64 = 1_000_000;
const MIB: u64 = 1 << 20;
const HOSTILE: &str = r#"</script><img src=x onerror="window.hacked=1"><!--<script>&amp;{data}"#;

type Check = fn(&mut Browser);

/// The scenes share one browser, which is slow to start.
#[test]
fn the_page_works_in_chromium() {
    let mut browser = Browser::start();
    let scenes: [(_, Check); 5] = [
        (busy_second(), pointing_and_zooming),
        (gpu_work(), kernels_and_samples),
        (hostile_names(), names_stay_text),
        (fixture(), |browser| {
            assert_has(&browser.text("#findings"), "ran out of memory")
        }),
        (Forge::new().bytes, |browser| {
            assert_has(&browser.text("#findings"), "cut off")
        }),
    ];
    for (recording, check) in scenes {
        let folder = Folder::holding(&recording);
        folder
            .accmon(&["report", "run.rec", "-o", "page.html"])
            .ok();
        assert!(folder.read("page.html").len() < 1 << 20);
        browser.open(&folder.path("page.html"));
        check(&mut browser);
        assert_eq!(json!(browser.complaints()), json!([]));
    }
}

/// Where a chart shows `time`, `height` of the way up.
fn place(browser: &mut Browser, chart: usize, time: u64, height: f64) -> (f64, f64) {
    let place = browser.eval(&format!(
        "{{ const {{ plot }} = charts[{chart}], box = plot.over.getBoundingClientRect();
           [box.left + plot.valToPos({time}, 'x'), box.bottom - box.height * {height}] }}"
    ));
    (place[0].as_f64().unwrap(), place[1].as_f64().unwrap())
}

fn point(browser: &mut Browser, chart: usize, time: u64) {
    let place = place(browser, chart, time, 0.5);
    browser.mouse("Moved", place, false);
}

/// Whether the first chart has paint near `time`, `bytes` up. Grid lines are too pale to count.
fn is_painted(browser: &mut Browser, time: u64, bytes: u64) -> bool {
    let darkest = browser.eval(&format!(
        "{{ const {{ plot }} = charts[0];
           const [x, y] = [plot.valToPos({time}, 'x', true), plot.valToPos({bytes}, 'y', true)];
           const copy = new OffscreenCanvas(5, 1).getContext('2d');
           copy.drawImage(plot.ctx.canvas, 2 - Math.round(x), -Math.round(y));
           const {{ data }} = copy.getImageData(0, 0, 5, 1);
           Math.max(...[1, 5, 9, 13, 17].map(at => (255 - data[at]) * data[at + 2] / 255)) }}"
    ));
    darkest.as_f64().unwrap() > 50.0
}

/// 200,000 small changes, and one spike that lasts a microsecond.
fn busy_second() -> Vec<u8> {
    let mut forge = Forge::new();
    let (gpu, host) = (forge.pool("gpu0"), forge.pool("local"));
    let site = forge.site("", "Fft.hs", 12);
    let [weights, scratch] =
        ["weights", "scratch"].map(|label| forge.holder(gpu, label, SiteId::NONE));
    let (spike, staging) = (
        forge.holder(gpu, "workspace", site),
        forge.holder(host, "staging", site),
    );
    forge.alloc(weights, 100 * MIB);
    for step in 1..=100_000 {
        forge.now = step * 10_000;
        forge.alloc(scratch, 4096);
        forge.now += 1000;
        forge.free(scratch, 4096);
        match step {
            20_000 => forge.alloc(staging, 3 * MIB),
            31_337 => {
                forge.alloc(spike, 700 * MIB);
                forge.now += 1000;
                forge.free(spike, 700 * MIB);
            }
            60_000 => forge.put(Event::OutOfMemory {
                pool: gpu,
                bytes: 950 * MIB,
            }),
            70_000 => forge.put(Event::Count {
                counter: Counter::RemoteGcs,
                amount: 1,
            }),
            80_000 => forge.evict(weights, 100 * MIB),
            _ => {}
        }
    }
    forge.exit()
}

fn pointing_and_zooming(browser: &mut Browser) {
    const SPIKE: u64 = 313_371_000;
    assert!(is_painted(browser, SPIKE, 700 * MIB));
    assert!(!is_painted(browser, 400 * MS, 700 * MIB));
    assert!(is_painted(browser, 400 * MS, 50 * MIB));
    assert!(!is_painted(browser, 900 * MS, 50 * MIB));
    assert!(
        is_painted(browser, 600 * MS, 400 * MIB),
        "out of memory is marked"
    );

    point(browser, 0, 100 * MS);
    let panel = browser.text(".panel");
    assert_has(&panel, "weights\n100 MiB");
    assert!(!panel.contains("workspace"), "{panel}");
    assert!(!browser.text(".chart + .chart .panel").contains("staging"));
    for (time, shown) in [
        (SPIKE, "workspace at Fft.hs:12\n700 MiB"),
        (600 * MS, "out of memory: 950 MiB wanted"),
        (700 * MS, "1 remote GC"),
        (800 * MS, "1 eviction, 100 MiB: weights"),
    ] {
        point(browser, 0, time);
        assert_has(&browser.text(".panel"), shown);
    }
    assert_has(
        &browser.text(".chart + .chart .panel"),
        "staging at Fft.hs:12\n3 MiB",
    );

    let range = "charts.map(({ plot }) => [plot.scales.x.min, plot.scales.x.max].map(time => Math.round(time / 1e7)))";
    let whole = browser.eval(range);
    let [from, to] = [250, 350].map(|time| place(browser, 0, time * MS, 0.5));
    browser.mouse("Moved", from, false);
    browser.mouse("Pressed", from, true);
    browser.mouse("Moved", to, true);
    browser.mouse("Released", to, false);
    assert_eq!(browser.eval(range), json!([[25, 35], [25, 35]]));
    assert!(is_painted(browser, SPIKE, 700 * MIB));
    browser.eval("document.getElementById('reset').click()");
    assert_eq!(browser.eval(range), whole);
}

fn gpu_work() -> Vec<u8> {
    let mut forge = Forge::new();
    forge.sample("cuda0", "power_watts", 80.0);
    forge.now = 50 * MS;
    forge.sample("cuda0", "power_watts", 412.5);
    forge.now = 100 * MS;
    forge.kernel("cuda0 stream 7", "gemm", (10 * MS, 50 * MS), (3, 8));
    forge.kernel("cuda0 stream 13", "fold", (40 * MS, 40 * MS), (0, 0));
    forge.exit()
}

fn kernels_and_samples(browser: &mut Browser) {
    point(browser, 0, 55 * MS);
    let panel = browser.text(".lanes .panel");
    assert_has(&panel, "cuda0 stream 7, graph 3 launch 8\ngemm\n50 ms");
    assert_has(&panel, "fold\n40 ms");
    assert_has(&browser.text(".series .panel"), "412.5");
    point(browser, 0, 70 * MS);
    assert_has(
        &browser.text(".lanes .panel"),
        "cuda0 stream 7: nothing timed",
    );
    assert_has(&browser.text("#tables"), "gemm");
}

fn hostile_names() -> Vec<u8> {
    let mut forge = Forge::new();
    let (pool, site) = (forge.pool(HOSTILE), forge.site(HOSTILE, HOSTILE, 1));
    let holder = forge.holder(pool, HOSTILE, site);
    forge.alloc(holder, 100);
    forge.put(Event::ZoneBegin {
        zone: 1,
        site,
        task: 0,
    });
    forge.sample(HOSTILE, HOSTILE, 1.0);
    forge.kernel(HOSTILE, HOSTILE, (0, 2 * MS), (1, 1));
    forge.now = MS;
    forge.put(Event::Mark { name: HOSTILE });
    forge.exit()
}

fn names_stay_text(browser: &mut Browser) {
    point(browser, 0, MS);
    for place in [
        "#findings",
        ".legend",
        ".pool .panel",
        ".lanes .panel",
        ".series h3",
        "#tables",
    ] {
        assert_has(&browser.text(place), HOSTILE);
    }
    assert_eq!(
        browser.eval("[document.images.length, document.scripts.length, 'hacked' in window]"),
        json!([0, 3, false])
    );
}
