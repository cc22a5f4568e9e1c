use leptos::prelude::*;
use muster_model::{Page, tenant::Tenant};

use crate::{
    components::{
        Confirm, Field, Pager, Post, PostForm, Table, badge, failure, hidden, on_success, outcome,
        submit,
    },
    error::AppError,
    format,
    live::{self, loaded, part},
    pages::sign_in::start_over_at,
};

/// With the id of the one that is being worked in.
#[server(prefix = "/ui", endpoint = "tenants")]
async fn list_tenants(#[server(default)] cursor: String) -> Result<(Page<Tenant>, i64), AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    Ok((platform.tenants(&actor, &crate::server::page_of(cursor, 50)).await?, actor.tenant()))
}

/// With no id it makes a new one.
#[server(prefix = "/ui", endpoint = "save-tenant")]
async fn save_tenant(
    id: Option<i64>,
    name: String,
    #[server(default)] devices: String,
    #[server(default)] rate: String,
) -> Result<(), AppError> {
    use crate::server::{signed_in, whole_number};

    let (platform, actor) = signed_in()?;
    let (device_quota, messages_per_minute) =
        (whole_number("a quota", devices)?, whole_number("a quota", rate)?);
    let settings = muster_model::tenant::TenantSettings { name, device_quota, messages_per_minute };
    match id {
        Some(id) => platform.replace_tenant(&actor, id, settings).await?,
        None => platform.create_tenant(&actor, settings).await?,
    };
    Ok(())
}

#[server(prefix = "/ui", endpoint = "delete-tenant")]
async fn delete_tenant(id: i64) -> Result<(), AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    Ok(platform.delete_tenant(&actor, id).await?)
}

#[server(prefix = "/ui", endpoint = "enter-tenant")]
async fn enter_tenant(id: i64) -> Result<String, AppError> {
    crate::server::Visit::current()?.enter(id).await?;
    Ok(crate::server::continue_at("/".into()))
}

fn fields(name: String, devices: Option<u32>, rate: Option<u32>) -> AnyView {
    view! {
        <Field label="Name"><input name="name" required autocomplete="off" value=name /></Field>
        <div class="row">
            <Field label="Most devices"><input name="devices" type="number" min="0" placeholder="No limit" value=devices /></Field>
            <Field label="Messages a minute"><input name="rate" type="number" min="0" placeholder="No limit" value=rate /></Field>
        </div>
    }
    .into_any()
}

pub fn tab() -> AnyView {
    let cursor = live::query("cursor");
    let body = |data: Memo<(Page<Tenant>, i64)>| {
        let (create, change) = (Post::<SaveTenant>::new(), Post::<SaveTenant>::new());
        let (delete, enter) = (Post::<DeleteTenant>::new(), Post::<EnterTenant>::new());
        on_success(enter, start_over_at);
        let row = move |Tenant {
                            id,
                            name,
                            device_quota,
                            messages_per_minute,
                            devices,
                            over_quota,
                        }| {
            let of_quota = device_quota.map(|quota| format!(" of {}", format::count(quota.into())));
            let rate =
                messages_per_minute.map_or("No limit".into(), |quota| format::count(quota.into()));
            let turned_away =
                (over_quota > 0).then(|| format!("{} turned away", format::count(over_quota)));
            let way_in = match id == data.with(|data| data.1) {
                true => badge("good", "You are here"),
                false => view! { <PostForm action=enter>{hidden("id", id)}{submit(enter, "", "Work in it")}</PostForm> }.into_any(),
            };
            let (title, [change_question, delete_question]) =
                (name.clone(), [format!("Change {name}?"), format!("Delete {name}?")]);
            view! {
                <tr>
                    <td class="wide"><strong>{title}</strong></td>
                    <td class="short number" data-label="Devices">{format::count(devices)} {of_quota}</td>
                    <td class="short number" data-label="Messages a minute">{rate} <small class="below">{turned_away}</small></td>
                    <td class="short"><div class="actions">
                        {way_in}
                        <Confirm id=format!("change-{id}") label="Change" question=change_question consequence="Devices past a new quota stay.">
                            <PostForm action=change class="stack whole">
                                {hidden("id", id)}
                                {fields(name, device_quota, messages_per_minute)}
                                {submit(change, "primary", "Save")}
                            </PostForm>
                        </Confirm>
                        {(id != 1).then(|| view! {
                            <Confirm id=format!("delete-{id}") label="Delete" question=delete_question consequence="Its users, keys, products, dashboards and audit log go with it.">
                                <PostForm action=delete>{hidden("id", id)}{submit(delete, "danger", "Delete tenant")}</PostForm>
                            </Confirm>
                        })}
                    </div></td>
                </tr>
            }
        };
        view! {
            <div class="card flush">
                <Table columns=&["Tenant", "Devices", "Messages a minute", "Actions"]>{move || data.get().0.items.into_iter().map(row).collect_view()}</Table>
            </div>
            {[outcome(change, "Saved."), outcome(delete, ""), failure(enter)]}
            <Pager next=part(data, |data| data.0.next.clone()) />
            <PostForm action=create resets=true class="card stack narrow">
                <h2>"Add a tenant"</h2>
                <p class="muted">"It has its own products, devices, users and keys. Work in it to invite its first admin."</p>
                {fields(String::new(), None, None)}
                {outcome(create, "")}
                <div class="actions">{submit(create, "primary", "Add tenant")}</div>
            </PostForm>
        }
    };
    loaded(move || cursor.get(), list_tenants, body)
}
