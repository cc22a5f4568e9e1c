//! Making and changing a product: as a form, or as the JSON that the API takes.

use leptos::prelude::*;
use leptos_router::hooks::{use_navigate, use_params_map};
use muster_model::{people::Role, thing::ThingModel};

use super::form::{ModelFields, ModelForm};
use crate::{
    components::{Confirm, Field, PageHead, Toggle, on_success, outcome, submit},
    error::AppError,
    format,
    live::{loaded, part},
    viewer::{has_role, only_for},
};

#[server(prefix = "/ui", endpoint = "product")]
async fn read_product(key: String) -> Result<ThingModel, AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    Ok(platform.product(&actor, &key).await?)
}

/// `existing` is empty for a new product. Returns where to go next, as the two below do.
#[server(prefix = "/ui", endpoint = "save-product")]
async fn save_product(
    #[server(default)] existing: String,
    form: ModelForm,
) -> Result<String, AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    let before = if existing.is_empty() {
        ThingModel::default()
    } else {
        platform.product(&actor, &existing).await?
    };
    save(&existing, form.applied_to(before)?).await
}

#[server(prefix = "/ui", endpoint = "save-product-json")]
async fn save_product_json(
    #[server(default)] existing: String,
    json: String,
) -> Result<String, AppError> {
    crate::server::signed_in()?;
    save(&existing, crate::server::parse_json("the model", &json)?).await
}

#[server(prefix = "/ui", endpoint = "delete-product")]
async fn delete_product(key: String) -> Result<String, AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    platform.delete_product(&actor, &key).await?;
    Ok(crate::server::continue_at("/products".into()))
}

#[cfg(feature = "ssr")]
async fn save(existing: &str, model: ThingModel) -> Result<String, AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    Ok(crate::server::continue_at(if existing.is_empty() {
        format::with_query(
            "/devices/new",
            "product",
            &platform.create_product(&actor, model).await?.key,
        )
    } else {
        format::product_path(&platform.replace_product(&actor, existing, model).await?.key)
    }))
}

#[component]
pub fn NewProductPage() -> impl IntoView {
    view! {
        <PageHead title="New product" />
        {only_for(Role::Operator, view! { <Editor model=Memo::new(|_| ThingModel::default()) /> })}
    }
    .into_any()
}

#[component]
pub fn ProductPage() -> impl IntoView {
    let key = part(use_params_map(), |params| params.get("key").unwrap_or_default());
    let body = |model: Memo<ThingModel>| {
        let key = model.with(|model| model.key.clone());
        let (delete, navigate) = (ServerAction::<DeleteProduct>::new(), use_navigate());
        on_success(delete, move |path| navigate(&path, Default::default()));
        let devices_href = format::with_query("/devices", "product", &key);
        let delete_button = has_role(Role::Operator).then(|| {
            view! {
                <Confirm id="delete" label="Delete" question=format!("Delete the product {key}?") consequence="Its key can never be used again.">
                    <ActionForm action=delete>
                        <input type="hidden" name="key" value=key />
                        {submit(delete, "danger", "Delete product")}
                    </ActionForm>
                </Confirm>
            }
        });
        view! {
            <PageHead title=part(model, |model| model.name.clone())>
                <a class="button" href=devices_href>"Its devices"</a>
                {delete_button}
            </PageHead>
            {outcome(delete, "")}
            <Editor model />
        }
    };
    // Another product is another form, not new data for this one.
    move || {
        let key = key.get();
        untrack(|| loaded(move || key.clone(), read_product, body))
    }
}

#[component]
fn Editor(model: Memo<ThingModel>) -> impl IntoView {
    let (by_form, by_json) =
        (ServerAction::<SaveProduct>::new(), ServerAction::<SaveProductJson>::new());
    let existing = StoredValue::new(model.with_untracked(|model| model.key.clone()));
    let (is_new, is_locked) = (existing.with_value(String::is_empty), !has_role(Role::Operator));
    let (label, done) = if is_new { ("Create product", "") } else { ("Save", "Saved.") };
    if is_new {
        let [after_form, after_json] = [use_navigate(), use_navigate()];
        on_success(by_form, move |path| after_form(&path, Default::default()));
        on_success(by_json, move |path| after_json(&path, Default::default()));
    }
    let target =
        move || view! { <input type="hidden" name="existing" value=existing.get_value() /> };
    let json = part(model, |model| serde_json::to_string_pretty(model).unwrap_or_default());
    // Leptos writes a textarea's text unescaped, so what HTML would read is spelt the other way that JSON has.
    let inert_json = json.get_untracked().replace('<', "\\u003c").replace('&', "\\u0026");
    // Keyed by the model, so that the fields start anew when it has been saved or has learnt.
    let fields = move || view! { <For each=move || [(json.get(), model.get())] key=|(json, _)| json.clone() children=move |(_, model)| view! { <ModelFields model is_new /> } /> };
    view! {
        <ActionForm action=by_form>
            <fieldset class="stack" disabled=is_locked>
                {target()}
                {fields()}
                {outcome(by_form, done)}
                <div class="actions" hidden=is_locked>{submit(by_form, "primary", label)}</div>
            </fieldset>
        </ActionForm>
        <Toggle summary="As JSON, with events and methods">
            <ActionForm action=by_json>
                <fieldset class="card stack" disabled=is_locked>
                    {target()}
                    <Field label="Thing model">
                        <textarea name="json" class="code" rows="18" spellcheck="false" prop:value=json>{inert_json}</textarea>
                    </Field>
                    {outcome(by_json, done)}
                    <div class="actions" hidden=is_locked>{submit(by_json, "", "Save JSON")}</div>
                </fieldset>
            </ActionForm>
        </Toggle>
    }
    .into_any()
}
