//! The server's time, shown in the browser's zone. A phone with a wrong clock still shows true ages.

use std::time::Duration;

use jiff::{Timestamp, tz::Offset};
use leptos::prelude::*;

#[derive(Clone, Copy)]
pub struct PageClock {
    pub now_ms: RwSignal<i64>,
    /// The server knows no zone, so times are in UTC until the page is hydrated.
    in_browser: RwSignal<bool>,
}

pub fn provide() {
    let rendered_ms = SharedValue::new(|| {
        #[cfg(feature = "ssr")]
        if let Ok(visit) = crate::server::Visit::current() {
            return visit.platform.clock.now_ms();
        }
        0_i64
    });
    let clock = PageClock {
        now_ms: RwSignal::new(rendered_ms.into_inner()),
        in_browser: RwSignal::new(false),
    };
    provide_context(clock);
    Effect::new(move || {
        clock.in_browser.set(true);
        set_interval(
            move || clock.now_ms.update(|now_ms| *now_ms += 1_000),
            Duration::from_secs(1),
        );
        // Marks the moment from which the page is interactive.
        document().document_element().map(|root| root.set_attribute("data-hydrated", ""));
    });
}

/// For a served page, whose times the server writes in the browser's zone.
#[cfg(feature = "ssr")]
pub fn provide_in(zone: jiff::tz::TimeZone, now_ms: i64) {
    provide_context(zone);
    provide_context(PageClock { now_ms: RwSignal::new(now_ms), in_browser: RwSignal::new(false) });
}

impl PageClock {
    /// The browser's IANA zone. Empty until the page is hydrated.
    pub fn zone_name(self) -> String {
        let ask = || {
            let settings = js_sys::Intl::DateTimeFormat::default().resolved_options();
            js_sys::Reflect::get(&settings, &"timeZone".into()).ok()?.as_string()
        };
        self.in_browser.get().then(ask).flatten().unwrap_or_default()
    }

    /// Formats as `strftime` does.
    pub fn format(self, time_ms: i64, pattern: &str) -> String {
        let minutes_west = if self.in_browser.get() {
            js_sys::Date::new(&(time_ms as f64).into()).get_timezone_offset()
        } else {
            0.0
        };
        let offset = Offset::from_seconds(-60 * minutes_west as i32).unwrap_or(Offset::UTC);
        let zone = if cfg!(feature = "ssr") { use_context() } else { None }
            .unwrap_or(offset.to_time_zone());
        Timestamp::from_millisecond(time_ms)
            .map(|time| time.to_zoned_datetime(zone).strftime(pattern).to_string())
            .unwrap_or_default()
    }
}
