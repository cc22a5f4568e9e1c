//! Making and changing a product: as a form, or as the JSON that the API takes.

use leptos::{prelude::*, server_fn::ServerFn};
use leptos_router::hooks::{use_location, use_navigate, use_params_map};
use muster_model::{people::Role, thing::ThingModel};

use super::form::{ModelFields, ModelForm};
use crate::{
    components::{Confirm, Field, FormAction, PageHead, on_success, outcome, submit},
    error::AppError,
    format,
    live::{self, loaded, part},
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
    let (path, as_json) = (use_location().pathname, part(live::query("as"), |view| view == "json"));
    view! {
        <nav class="tabs" aria-label="Editor">
            <a href=path aria-current=move || (!as_json.get()).then_some("page")>"Form"</a>
            <a href=move || format::with_query(&path.get(), "as", "json") aria-current=move || as_json.get().then_some("page")>
                "JSON, with events and methods"
            </a>
        </nav>
        {move || {
            let editor = if as_json.get() { json_editor } else { form_editor };
            untrack(|| editor(model))
        }}
    }
    .into_any()
}

fn form_editor(model: Memo<ThingModel>) -> AnyView {
    let action = ServerAction::<SaveProduct>::new();
    let fields =
        |model: ThingModel| view! { <ModelFields is_new=model.key.is_empty() model /> }.into_any();
    view! { <ActionForm action>{editing(action, model, fields)}</ActionForm> }.into_any()
}

fn json_editor(model: Memo<ThingModel>) -> AnyView {
    let action = ServerAction::<SaveProductJson>::new();
    let fields = |model: ThingModel| {
        let json = serde_json::to_string_pretty(&model).unwrap_or_default();
        // Leptos writes a textarea's text unescaped, so these two get JSON's other spelling.
        let inert = json.replace('<', "\\u003c").replace('&', "\\u0026");
        view! {
            <Field label="Thing model">
                <textarea name="json" class="code" rows="24" spellcheck="false" prop:value=json>{inert}</textarea>
            </Field>
        }
        .into_any()
    };
    view! { <ActionForm action>{editing(action, model, fields)}</ActionForm> }.into_any()
}

/// The fields follow the model, which may learn at any time, until someone starts to edit them.
fn editing<S>(
    action: ServerAction<S>,
    model: Memo<ThingModel>,
    fields: fn(ThingModel) -> AnyView,
) -> AnyView
where
    S: FormAction + ServerFn<Output = String>,
{
    let existing = model.with_untracked(|model| model.key.clone());
    let (is_new, is_locked) = (existing.is_empty(), !has_role(Role::Operator));
    let (label, done) = if is_new { ("Create product", "") } else { ("Save", "Saved.") };
    let (is_edited, navigate) = (RwSignal::new(false), use_navigate());
    on_success(action, move |path| {
        if is_new { navigate(&path, Default::default()) } else { is_edited.set(false) }
    });
    let shown = Memo::new(move |last: Option<&ThingModel>| match (is_edited.get(), last) {
        (true, Some(last)) => last.clone(),
        _ => model.get(),
    });
    view! {
        <fieldset class="stack" disabled=is_locked on:input=move |_| is_edited.set(true) on:click=move |_| is_edited.set(true)>
            <input type="hidden" name="existing" value=existing />
            <For each=move || [shown.get()] key=|model| format!("{model:?}") children=fields />
            {outcome(action, done)}
            <div class="actions" hidden=is_locked>{submit(action, "primary", label)}</div>
        </fieldset>
    }
    .into_any()
}
