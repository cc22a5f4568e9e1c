use leptos::prelude::*;
use muster_model::{
    Page,
    people::{Role, User},
};

use super::role_options;
use crate::{
    components::{Ago, Confirm, Field, Pager, Table, on_success, outcome, submit},
    error::AppError,
    live::{self, loaded, part},
    pages::sign_in::NewPassword,
};

#[server(prefix = "/ui", endpoint = "users")]
async fn list_users(#[server(default)] cursor: String) -> Result<Page<User>, AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    Ok(platform.people.users(&actor, &crate::server::page_of(cursor, 50)).await?)
}

#[server(prefix = "/ui", endpoint = "create-user")]
async fn create_user(username: String, password: String, role: Role) -> Result<(), AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    platform
        .people
        .create_user(&actor, muster_model::people::NewUser { username, password, role })
        .await?;
    Ok(())
}

#[server(prefix = "/ui", endpoint = "edit-user")]
async fn edit_user(id: i64, role: Option<Role>, password: Option<String>) -> Result<(), AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    platform
        .people
        .update_user(&actor, id, muster_model::people::UserPatch { role, password })
        .await?;
    Ok(())
}

#[server(prefix = "/ui", endpoint = "delete-user")]
async fn delete_user(id: i64) -> Result<(), AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    Ok(platform.people.delete_user(&actor, id).await?)
}

pub fn tab() -> AnyView {
    let cursor = live::query("cursor");
    let body = |page: Memo<Page<User>>| {
        let (create, edit, delete) = (
            ServerAction::<CreateUser>::new(),
            ServerAction::<EditUser>::new(),
            ServerAction::<DeleteUser>::new(),
        );
        let form = NodeRef::<leptos::html::Form>::new();
        on_success(create, move |()| form.get().iter().for_each(|form| form.reset()));
        view! {
            <div class="card flush">
                <Table columns=&["User", "Role", "Added", "Actions"]>
                    <For each=move || page.get().items key=|user| (user.id, user.role.name()) children=move |user| row(user, edit, delete) />
                </Table>
            </div>
            {outcome(edit, "Saved.")}
            {outcome(delete, "")}
            <Pager next=part(page, |page| page.next.clone()) />
            <ActionForm action=create node_ref=form attr:class="card stack narrow">
                <h2>"Add a user"</h2>
                <Field label="Username"><input name="username" required autocapitalize="none" autocomplete="off" /></Field>
                <NewPassword label="Password" />
                <Field label="Role"><select name="role">{role_options(Role::Viewer)}</select></Field>
                {outcome(create, "Added.")}
                <div class="actions">{submit(create, "primary", "Add user")}</div>
            </ActionForm>
        }
    };
    loaded(move || cursor.get(), list_users, body)
}

fn row(
    User { id, username, role, created_at }: User,
    edit: ServerAction<EditUser>,
    delete: ServerAction<DeleteUser>,
) -> AnyView {
    let target = move || view! { <input type="hidden" name="id" value=id /> };
    let [role_label, set_question, delete_question] = [
        format!("Role of {username}"),
        format!("Set a new password for {username}?"),
        format!("Delete {username}?"),
    ];
    view! {
        <tr>
            <td class="wide"><strong>{username}</strong></td>
            <td class="short">
                <ActionForm action=edit attr:class="actions">
                    {target()}
                    <select name="role" aria-label=role_label>{role_options(role)}</select>
                    {submit(edit, "", "Save")}
                </ActionForm>
            </td>
            <td class="short muted"><Ago time_ms=created_at /></td>
            <td class="short">
                <div class="actions">
                    <Confirm id=format!("password-{id}") label="Set password" question=set_question consequence="Every session of this user ends.">
                        <ActionForm action=edit attr:class="stack whole">
                            {target()}
                            <NewPassword label="New password" />
                            {submit(edit, "primary", "Set password")}
                        </ActionForm>
                    </Confirm>
                    <Confirm id=format!("delete-{id}") label="Delete" question=delete_question consequence="Every session of this user ends, and they cannot sign in again.">
                        <ActionForm action=delete>{target()}{submit(delete, "danger", "Delete user")}</ActionForm>
                    </Confirm>
                </div>
            </td>
        </tr>
    }
    .into_any()
}
