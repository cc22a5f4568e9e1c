use leptos::prelude::*;

/// Text to take elsewhere. The button shows only where the browser lets a page copy.
#[component]
pub fn Copyable(label: &'static str, text: String) -> impl IntoView {
    let (can_copy, is_copied, kept) =
        (RwSignal::new(false), RwSignal::new(false), StoredValue::new(text.clone()));
    Effect::new(move || can_copy.set(window().is_secure_context()));
    let copy = move |_| {
        let written = window().navigator().clipboard().write_text(&kept.get_value());
        leptos::task::spawn_local(async move {
            is_copied.try_set(written.await.is_ok());
        });
    };
    view! {
        <div class="copyable" role="group" aria-label=label>
            <span class="label">{label}</span>
            <code>{text}</code>
            <button type="button" hidden=move || !can_copy.get() on:click=copy on:blur=move |_| is_copied.set(false)>
                {move || if is_copied.get() { "Copied" } else { "Copy" }}
            </button>
        </div>
    }
}
