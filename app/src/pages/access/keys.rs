use leptos::prelude::*;
use muster_model::{
    Page,
    people::{ApiKey, Role},
};

use super::{limit_fields, reach, role_options};
use crate::{
    components::{
        Ago, Confirm, Copyable, Empty, Field, Pager, Post, PostForm, Table, outcome, submit,
    },
    error::AppError,
    live::{self, loaded, part},
};

#[server(prefix = "/ui", endpoint = "keys")]
async fn list_keys(#[server(default)] cursor: String) -> Result<Page<ApiKey>, AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    Ok(platform.people.keys(&actor, &crate::server::page_of(cursor, 50)).await?)
}

#[server(prefix = "/ui", endpoint = "create-key")]
async fn create_key(
    name: String,
    role: Role,
    #[server(default)] limited: bool,
    #[server(default)] groups: Vec<i64>,
) -> Result<String, AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    let key = platform
        .people
        .create_key(
            &actor,
            muster_model::people::NewApiKey { name, role, groups: limited.then_some(groups) },
        )
        .await?
        .key;
    crate::server::show_once("New API key", "/access?tab=keys".into(), || new_key(key.clone()));
    Ok(key)
}

#[server(prefix = "/ui", endpoint = "revoke-key")]
async fn revoke_key(id: i64) -> Result<(), AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    Ok(platform.people.delete_key(&actor, id).await?)
}

fn new_key(key: String) -> impl IntoView {
    view! {
        <p>"Save it now: it is not shown again. Send it as " <code>"Authorization: Bearer KEY"</code> "."</p>
        <Copyable label="API key" text=key />
    }
}

pub fn tab() -> AnyView {
    let cursor = live::query("cursor");
    let body = |page: Memo<Page<ApiKey>>| {
        let (create, revoke) = (Post::<CreateKey>::new(), Post::<RevokeKey>::new());
        let rows = move || {
            match page.get().items {
            keys if keys.is_empty() => view! { <Empty title="No API keys">"Make one below for each script or system that uses the API."</Empty> }.into_any(),
            keys => view! { <Table columns=&["Name", "Key", "Role", "Made", "Actions"]>{keys.into_iter().map(|key| row(key, revoke)).collect_view()}</Table> }.into_any(),
        }
        };
        view! {
            <div class="card flush">{rows}</div>
            {outcome(revoke, "")}
            <Pager next=part(page, |page| page.next.clone()) />
            <PostForm action=create class="card stack narrow">
                <h2>"Make a key"</h2>
                <Field label="Name" hint="What will use it."><input name="name" required autocomplete="off" /></Field>
                <Field label="Role"><select name="role">{role_options(Role::Viewer)}</select></Field>
                {limit_fields(None)}
                {outcome(create, "")}
                <div class="actions">
                    {submit(create, "primary", "Make key")}
                    <a href="/api/v1/openapi.json" rel="external">"The API's description"</a>
                </div>
                {move || create.output().map(new_key)}
            </PostForm>
        }
    };
    loaded(move || cursor.get(), list_keys, body)
}

fn row(
    ApiKey { id, name, role, groups, prefix, created_at }: ApiKey,
    revoke: Post<RevokeKey>,
) -> AnyView {
    let question = format!("Revoke the key {name}?");
    view! {
        <tr>
            <td class="wide"><strong>{name}</strong></td>
            <td class="short"><code>{prefix} "…"</code></td>
            <td class="short">{reach(role, &groups)}</td>
            <td class="short muted"><Ago time_ms=created_at /></td>
            <td class="short">
                <Confirm id=format!("revoke-{id}") label="Revoke" question consequence="Whatever uses it stops working at once.">
                    <PostForm action=revoke>
                        <input type="hidden" name="id" value=id />
                        {submit(revoke, "danger", "Revoke key")}
                    </PostForm>
                </Confirm>
            </td>
        </tr>
    }
    .into_any()
}
