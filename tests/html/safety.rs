//! Hostile names and poor files.

use accmon::internal::model::Event;
use serde_json::json;

use crate::command_support::forge::Forge;
use crate::command_support::{assert_has, fixture};
use crate::page::{MS, Page};

const HOSTILE: &str = r#"</script><img src=x onerror="window.hacked=1"><!--<script>&amp;{data}"#;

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
    forge.put(Event::ZoneEnd { zone: 1 });
    forge.exit()
}

pub fn names_stay_text(page: &mut Page) {
    page.show(&[hostile_names()]);
    page.point(0, MS);
    for place in [
        "#findings",
        "#pinned",
        ".legend",
        ".pool .panel",
        ".lanes .panel",
        ".zones .panel",
        ".series h3",
        "#flame-detail",
        "#holders-body",
        "#holder h3",
        "#tables",
    ] {
        assert_has(&page.text(place), HOSTILE);
    }
    page.search(HOSTILE);
    assert_eq!(page.holders(&["held"]), [["100"]]);
    assert_eq!(
        page.eval("[document.images.length, document.scripts.length, 'hacked' in window]"),
        json!([0, 3, false])
    );
}

pub fn old_and_empty_files_open(page: &mut Page) {
    page.show(&[fixture()]);
    assert_has(&page.text("#findings"), "ran out of memory");
    page.show(&[Forge::new().bytes]);
    assert_has(&page.text("#findings"), "cut off");
    assert!(!page.text("body").contains("Flame graph"));
}
