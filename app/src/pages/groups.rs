use leptos::prelude::*;
use muster_model::{filter::Group, people::Role};

use crate::{
    components::{
        Confirm, Empty, Field, PageHead, Post, PostForm, Table, hidden, link, outcome, submit,
    },
    error::AppError,
    format,
    live::loaded,
    viewer::has_role,
};

#[server(prefix = "/ui", endpoint = "groups")]
pub async fn list_groups() -> Result<Vec<Group>, AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    Ok(platform.groups(&actor, None).await?)
}

/// With no id it makes a new one.
#[server(prefix = "/ui", endpoint = "save-group")]
async fn save_group(id: Option<i64>, name: String) -> Result<(), AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    match id {
        Some(id) => platform.rename_group(&actor, id, &name).await?,
        None => drop(platform.create_group(&actor, &name).await?),
    }
    Ok(())
}

#[server(prefix = "/ui", endpoint = "delete-group")]
async fn delete_group(id: i64) -> Result<(), AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    Ok(platform.delete_group(&actor, id).await?)
}

#[component]
pub fn GroupsPage() -> impl IntoView {
    let may_manage = has_role(Role::Operator);
    let body = move |groups: Memo<Vec<Group>>| {
        let (create, rename, delete) =
            (Post::<SaveGroup>::new(), Post::<SaveGroup>::new(), Post::<DeleteGroup>::new());
        let row = move |Group { id, name, devices }: Group| {
            let questions = [format!("Rename {name}?"), format!("Delete the group {name}?")];
            let ([rename_question, delete_question], former) = (questions, name.clone());
            let actions = may_manage.then(|| view! {
                <Confirm id=format!("rename-{id}") label="Rename" question=rename_question consequence="Its devices and its people stay.">
                    <PostForm action=rename class="stack whole">
                        {hidden("id", id)}
                        <Field label="New name"><input name="name" required value=former /></Field>
                        {submit(rename, "primary", "Rename group")}
                    </PostForm>
                </Confirm>
                <Confirm id=format!("delete-{id}") label="Delete" question=delete_question consequence="Its devices stay. People who are limited to it lose them.">
                    <PostForm action=delete>{hidden("id", id)}{submit(delete, "danger", "Delete group")}</PostForm>
                </Confirm>
            });
            view! {
                <tr>
                    <td class="wide"><strong>{name}</strong></td>
                    <td class="short">{link("", format!("/devices?group={id}"), format::devices(devices))}</td>
                    <td class="short"><div class="actions">{actions}</div></td>
                </tr>
            }
        };
        let rows = move || {
            match groups.get() {
            groups if groups.is_empty() => view! { <Empty title="No groups yet">"A group is a room, a flat or a site. A person can be limited to groups."</Empty> }.into_any(),
            groups => view! { <Table columns=&["Group", "Devices", "Actions"]>{groups.into_iter().map(row).collect_view()}</Table> }.into_any(),
        }
        };
        let form = may_manage.then(|| view! {
            <PostForm action=create resets=true class="card stack narrow">
                <h2>"Add a group"</h2>
                <Field label="Name" hint="Then choose devices in the device list, and add them to it."><input name="name" required autocomplete="off" /></Field>
                {outcome(create, "")}
                <div class="actions">{submit(create, "primary", "Add group")}</div>
            </PostForm>
        });
        view! { <div class="card flush">{rows}</div> {outcome(rename, "")} {outcome(delete, "")} {form} }
    };
    view! { <PageHead title="Groups" /> {loaded(|| (), |()| list_groups(), body)} }.into_any()
}
