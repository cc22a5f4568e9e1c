use leptos::prelude::*;
use muster_model::{
    Page,
    people::{Role, User},
};

use super::{limit_fields, role_options};
use crate::{
    components::{
        Ago, Confirm, Field, Pager, Post, PostForm, Table, hidden, link, outcome, submit,
    },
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
async fn create_user(
    username: String,
    password: String,
    role: Role,
    #[server(default)] limited: bool,
    #[server(default)] groups: Vec<i64>,
) -> Result<(), AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    platform
        .people
        .create_user(
            &actor,
            muster_model::people::NewUser {
                username,
                password,
                role,
                groups: limited.then_some(groups),
            },
        )
        .await?;
    Ok(())
}

#[server(prefix = "/ui", endpoint = "edit-user")]
async fn edit_user(id: i64, role: Option<Role>, password: Option<String>) -> Result<(), AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    platform
        .people
        .update_user(&actor, id, muster_model::people::UserPatch { role, password, groups: None })
        .await?;
    Ok(())
}

#[server(prefix = "/ui", endpoint = "limit-user")]
async fn limit_user(
    id: i64,
    #[server(default)] limited: bool,
    #[server(default)] groups: Vec<i64>,
) -> Result<(), AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    let patch = muster_model::people::UserPatch {
        groups: Some(limited.then_some(groups)),
        ..Default::default()
    };
    platform.people.update_user(&actor, id, patch).await?;
    Ok(())
}

fn limit_form(user: User) -> AnyView {
    let action = Post::<LimitUser>::new();
    view! {
        <PostForm action class="card stack narrow">
            <h2>"What " {user.username} " has"</h2>
            {hidden("id", user.id)}
            {limit_fields(user.groups)}
            {outcome(action, "The limit is saved.")}
            <div class="actions">{submit(action, "primary", "Save limit")} <a href="/access">"Close"</a></div>
        </PostForm>
    }
    .into_any()
}

#[server(prefix = "/ui", endpoint = "delete-user")]
async fn delete_user(id: i64) -> Result<(), AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    Ok(platform.people.delete_user(&actor, id).await?)
}

pub fn tab() -> AnyView {
    let cursor = live::query("cursor");
    let wanted = live::query("user");
    let body = move |page: Memo<Page<User>>| {
        let (create, edit, delete) =
            (Post::<CreateUser>::new(), Post::<EditUser>::new(), Post::<DeleteUser>::new());
        let chosen =
            move || page.get().items.into_iter().find(|user| user.id.to_string() == wanted.get());
        view! {
            <For each=chosen key=|user| user.id children=limit_form />
            <div class="card flush">
                <Table columns=&["User", "Role", "Has", "Added", "Actions"]>
                    <For each=move || page.get().items key=|user| (user.id, user.role.name(), user.groups.clone()) children=move |user| row(user, cursor.get_untracked(), edit, delete) />
                </Table>
            </div>
            {outcome(edit, "Saved.")}
            {outcome(delete, "")}
            <Pager next=part(page, |page| page.next.clone()) />
            <PostForm action=create resets=true class="card stack narrow">
                <h2>"Add a user"</h2>
                <Field label="Username"><input name="username" required autocapitalize="none" autocomplete="off" /></Field>
                <NewPassword label="Password" />
                <Field label="Role"><select name="role">{role_options(Role::Viewer)}</select></Field>
                {limit_fields(None)}
                {outcome(create, "Added.")}
                <div class="actions">{submit(create, "primary", "Add user")}</div>
            </PostForm>
        }
    };
    loaded(move || cursor.get(), list_users, body)
}

fn row(
    User { id, username, role, groups, created_at }: User,
    cursor: String,
    edit: Post<EditUser>,
    delete: Post<DeleteUser>,
) -> AnyView {
    let target = move || view! { <input type="hidden" name="id" value=id /> };
    let reach = match groups.map(|groups| groups.len()) {
        None => "All devices".into(),
        Some(1) => "1 group".into(),
        Some(count) => format!("{count} groups"),
    };
    let href = format!(
        "/access?{}",
        crate::format::query(&[("user", id.to_string()), ("cursor", cursor)])
    );
    let reach = if role == Role::Admin { reach.into_any() } else { link("", href, reach) };
    let [role_label, set_question, delete_question] = [
        format!("Role of {username}"),
        format!("Set a new password for {username}?"),
        format!("Delete {username}?"),
    ];
    view! {
        <tr>
            <td class="wide"><strong>{username}</strong></td>
            <td class="short">
                <PostForm action=edit class="actions">
                    {target()}
                    <select name="role" aria-label=role_label>{role_options(role)}</select>
                    {submit(edit, "", "Save")}
                </PostForm>
            </td>
            <td class="short">{reach}</td>
            <td class="short muted"><Ago time_ms=created_at /></td>
            <td class="short">
                <div class="actions">
                    <Confirm id=format!("password-{id}") label="Set password" question=set_question consequence="Every session of this user ends.">
                        <PostForm action=edit class="stack whole">
                            {target()}
                            <NewPassword label="New password" />
                            {submit(edit, "primary", "Set password")}
                        </PostForm>
                    </Confirm>
                    <Confirm id=format!("delete-{id}") label="Delete" question=delete_question consequence="Every session of this user ends, and they cannot sign in again.">
                        <PostForm action=delete>{target()}{submit(delete, "danger", "Delete user")}</PostForm>
                    </Confirm>
                </div>
            </td>
        </tr>
    }
    .into_any()
}
