//! Moving and sizing widgets: by dragging, by arrow keys, or with plain buttons. Each step is saved at once.

use leptos::{
    ev::{KeyboardEvent, MouseEvent, PointerEvent},
    prelude::*,
};
use wasm_bindgen::JsCast;
use web_sys::{Element, HtmlElement};

use crate::{
    components::{Icon, Post, PostForm, Symbol, hidden, outcome},
    error::AppError,
};

const BUTTONS: [(&str, &str, &str); 7] = [
    ("earlier", "Move earlier", "‹"),
    ("later", "Move later", "›"),
    ("narrower", "Narrower", "W−"),
    ("wider", "Wider", "W+"),
    ("shorter", "Shorter", "H−"),
    ("taller", "Taller", "H+"),
    ("remove", "Remove", "×"),
];

/// `change` names a button, or is the place to move to.
#[server(prefix = "/ui", endpoint = "arrange-widget")]
async fn arrange_widget(id: i64, place: usize, change: String) -> Result<(), AppError> {
    use muster_model::{
        Problem,
        dashboard::{GRID_COLUMNS, TALLEST_ROWS},
    };

    super::editor::edit(id, |dashboard| {
        let widgets = &mut dashboard.widgets;
        if place >= widgets.len() {
            return Err(Problem::not_found("widget", place));
        }
        let (mut widget, mut new_place) = (widgets.remove(place), place);
        match change.as_str() {
            "remove" => return Ok(()),
            "earlier" => new_place = place.saturating_sub(1),
            "later" => new_place += 1,
            "narrower" => widget.width = (widget.width - 1).max(1),
            "wider" => widget.width = (widget.width + 1).min(GRID_COLUMNS),
            "shorter" => widget.height = (widget.height - 1).max(1),
            "taller" => widget.height = (widget.height + 1).min(TALLEST_ROWS),
            other => new_place = other.parse().map_err(|_| Problem::not_found("change", other))?,
        }
        widgets.insert(new_place.min(widgets.len()), widget);
        Ok(())
    })
    .await
}

#[derive(Clone, Copy)]
pub struct Arranging {
    id: i64,
    action: Post<ArrangeWidget>,
    form_path: Memo<String>,
    /// The place that is being dragged, and the one that it is over.
    drag: RwSignal<Option<(usize, usize)>>,
}

impl Arranging {
    pub fn new(id: i64, form_path: Memo<String>) -> Self {
        Self { id, action: Post::new(), form_path, drag: RwSignal::new(None) }
    }

    pub fn instructions(self) -> AnyView {
        view! {
            <p class="muted" id="arranging">"Drag a widget by its handle. On the handle, arrow keys move it, and with Shift they size it."</p>
            {outcome(self.action, "")}
        }
        .into_any()
    }

    pub fn class_of(self, place: usize) -> &'static str {
        match self.drag.get() {
            Some((from, _)) if from == place => "dragged",
            Some((_, over)) if over == place => "target",
            _ => "",
        }
    }

    fn send(self, place: usize, change: String) {
        self.action.send_fields(&[
            ("id", self.id.to_string()),
            ("place", place.to_string()),
            ("change", change),
        ]);
    }

    /// The focus goes with the widget.
    fn move_to(self, place: usize, new_place: usize) {
        self.send(place, new_place.to_string());
        let handle = document()
            .query_selector(&format!("[data-place='{new_place}'] .handle"))
            .ok()
            .flatten();
        drop(handle.map(|handle| handle.unchecked_into::<HtmlElement>().focus()));
    }

    pub fn toolbar(self, place: usize, title: Memo<String>, count: Memo<usize>) -> AnyView {
        let Self { id, action, form_path, drag } = self;
        let press = move |event: PointerEvent| {
            drop(event.current_target().map(|handle| {
                handle.unchecked_into::<Element>().set_pointer_capture(event.pointer_id())
            }));
            drag.set(Some((place, place)));
        };
        let follow = move |event: PointerEvent| {
            let under = || {
                let element = document()
                    .element_from_point(event.client_x() as f32, event.client_y() as f32)?;
                element.closest("[data-place]").ok()??.get_attribute("data-place")?.parse().ok()
            };
            if let Some((from, over)) = drag.get() {
                drag.set(Some((from, under().unwrap_or(over))));
            }
        };
        let release = move |_| {
            if let Some((from, over)) =
                drag.try_update(Option::take).flatten().filter(|(from, over)| from != over)
            {
                self.move_to(from, over);
            }
        };
        let key = move |event: KeyboardEvent| {
            let (size, new_place) = match event.key().as_str() {
                "ArrowLeft" => ("narrower", place.checked_sub(1)),
                "ArrowUp" => ("shorter", place.checked_sub(1)),
                "ArrowRight" => ("wider", Some(place + 1)),
                "ArrowDown" => ("taller", Some(place + 1)),
                _ => return,
            };
            event.prevent_default();
            match new_place.filter(|new_place| *new_place < count.get()) {
                // Two steps on their way at once could be taken in either order.
                _ if action.pending.get() => {}
                _ if event.shift_key() => self.send(place, size.into()),
                Some(new_place) => self.move_to(place, new_place),
                None => {}
            }
        };
        let button = |(change, label, sign): (&'static str, &'static str, &'static str)| {
            // The second half of a double click would remove the widget that has moved up.
            let once = move |event: MouseEvent| {
                if change == "remove" && event.detail() > 1 {
                    event.prevent_default();
                }
            };
            view! { <button type="submit" name="change" value=change aria-label=label title=label on:click=once>{sign}</button> }
        };
        view! {
            <PostForm action class="toolbar">
                {[hidden("id", id), hidden("place", place)]}
                <button type="button" class="handle needs-wasm" aria-label=move || format!("Arrange {}", title.get()) aria-describedby="arranging"
                    on:pointerdown=press on:pointermove=follow on:pointerup=release on:pointercancel=move |_| drag.set(None) on:keydown=key>
                    <Icon symbol=Symbol::Grip />
                </button>
                <a href=move || format!("{}&place={place}", form_path.get()) class="button">"Change"</a>
                {BUTTONS.map(button)}
            </PostForm>
        }
        .into_any()
    }
}
