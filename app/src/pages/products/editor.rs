//! Making and changing a product: as a form, or as the JSON that the API takes.

use leptos::prelude::*;
use leptos_router::hooks::{use_location, use_params_map};
use muster_model::{people::Role, thing::ThingModel};

use super::form::{ModelFields, ModelForm};
use crate::{
    components::{
        Confirm, Field, PageHead, Post, PostForm, Posting, follow_answer, links, outcome, submit,
    },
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

#[server(prefix = "/ui", endpoint = "templates")]
async fn list_templates() -> Result<Vec<ThingModel>, AppError> {
    crate::server::signed_in()?;
    Ok(muster_platform::templates()?)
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
    let chosen = live::query("template");
    let body = move |templates: Memo<Vec<ThingModel>>| {
        move || {
            let (chosen, templates) = (chosen.get(), templates.get());
            let named = templates.iter().map(|model| (model.key.clone(), model.name.clone()));
            let choice = |(key, name): (String, String)| {
                (format::with_query("/products/new", "template", &key), name, key == chosen)
            };
            let choices =
                [(String::new(), "Blank".into())].into_iter().chain(named).map(choice).collect();
            // Keys are unique on the server, so each product is given its own.
            let model = templates.into_iter().find(|model| model.key == chosen).unwrap_or_default();
            let model = ThingModel { key: String::new(), ..model };
            untrack(
                || view! { {links("chips", "Start from", choices)} <Editor model=Memo::new(move |_| model.clone()) /> },
            )
        }
    };
    view! {
        <PageHead title="New product" />
        {only_for(Role::Operator, move || loaded(|| (), |()| list_templates(), body))}
    }
    .into_any()
}

#[component]
pub fn ProductPage() -> impl IntoView {
    let key = part(use_params_map(), |params| params.get("key").unwrap_or_default());
    let body = |model: Memo<ThingModel>| {
        let key = model.with(|model| model.key.clone());
        let delete = Post::<DeleteProduct>::new();
        follow_answer(delete);
        let [devices_href, export_href] =
            ["/devices", "/ui/model.json"].map(|path| format::with_query(path, "product", &key));
        let reprocess =
            has_role(Role::Operator).then(|| super::reprocess::form(key.clone(), String::new()));
        let delete_button = has_role(Role::Operator).then(|| {
            view! {
                <Confirm id="delete" label="Delete" question=format!("Delete the product {key}?") consequence="Its key can never be used again.">
                    <PostForm action=delete>
                        <input type="hidden" name="key" value=key />
                        {submit(delete, "danger", "Delete product")}
                    </PostForm>
                </Confirm>
            }
        });
        view! {
            <PageHead title=part(model, |model| model.name.clone())>
                <a class="button" href=devices_href>"Its devices"</a>
                <a class="button" rel="external" download href=export_href>"Export"</a>
                {delete_button}
            </PageHead>
            {outcome(delete, "")}
            <Editor model />
            {reprocess}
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
    let (path, [shown, template]) = (use_location().pathname, ["as", "template"].map(live::query));
    let tab = move |(name, label): (&str, &str)| {
        let query = format::query(&[("as", name.into()), ("template", template.get())]);
        (format!("{}?{query}", path.get()), label.to_owned(), shown.get() == name)
    };
    let tabs = [("", "Form"), ("json", "JSON, with events and methods"), ("file", "Import")];
    view! {
        {move || links("tabs", "Editor", tabs.map(tab).into())}
        {move || {
            let editor = match shown.get().as_str() {
                "json" => json_editor,
                "file" => super::file::form,
                _ => form_editor,
            };
            untrack(|| editor(model))
        }}
    }
    .into_any()
}

fn form_editor(model: Memo<ThingModel>) -> AnyView {
    let action = Posting::from(Post::<SaveProduct>::new());
    let fields =
        |model: ThingModel| view! { <ModelFields is_new=model.key.is_empty() model /> }.into_any();
    view! { <PostForm action>{editing(action, model, fields)}</PostForm> }.into_any()
}

fn json_editor(model: Memo<ThingModel>) -> AnyView {
    let action = Posting::from(Post::<SaveProductJson>::new());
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
    view! { <PostForm action>{editing(action, model, fields)}</PostForm> }.into_any()
}

/// The fields follow the model, which may learn at any time, until someone starts to edit them.
fn editing(action: Posting, model: Memo<ThingModel>, fields: fn(ThingModel) -> AnyView) -> AnyView {
    let existing = model.with_untracked(|model| model.key.clone());
    let (is_new, is_locked) = (existing.is_empty(), !has_role(Role::Operator));
    let (label, done) = if is_new { ("Create product", "") } else { ("Save", "Saved.") };
    let is_edited = RwSignal::new(false);
    match is_new {
        true => follow_answer(action),
        false => action.after_success(Box::new(move || is_edited.set(false))),
    }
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
