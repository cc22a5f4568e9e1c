//! A model from a file. The file goes as it is, since only the server knows how to read it.

use leptos::{ev::SubmitEvent, html, prelude::*};
use muster_model::{people::Role, thing::ThingModel};

use crate::{
    components::{Field, Posting, follow_answer, outcome, submit},
    format,
    viewer::only_for,
};

pub fn form(model: Memo<ThingModel>) -> AnyView {
    let (action, existing) =
        (Posting::to("/ui/import-model"), model.with_untracked(|model| model.key.clone()));
    follow_answer(action);
    let (key, file) = (NodeRef::<html::Input>::new(), NodeRef::<html::Input>::new());
    let is_new = existing.is_empty();
    let send = move |event: SubmitEvent| {
        event.prevent_default();
        if let Some((key, file)) = key.get().zip(file.get().and_then(|input| input.files()?.get(0)))
        {
            let query = format::query(&[("key", key.value()), ("new", is_new.to_string())]);
            action.send(format!("?{query}"), file.into());
        }
    };
    let form = view! {
        <noscript><p class="notice warn">"Importing needs JavaScript here. The API can do it too."</p></noscript>
        <form class="card stack narrow needs-wasm" on:submit=send>
            <Field label="Model file" hint="JSON as it is exported here, or CSV with a property on each row and columns such as name, type, unit, min and max.">
                <input type="file" required accept=".json,.csv,.tsv,.txt" node_ref=file />
            </Field>
            <Field label="Key" hint="In place of any that the file names."><input node_ref=key value=existing readonly=!is_new autocapitalize="none" /></Field>
            {outcome(action, "")}
            <div class="actions">{submit(action, "primary", if is_new { "Create product" } else { "Replace the model" })}</div>
        </form>
    };
    only_for(Role::Operator, form)
}
