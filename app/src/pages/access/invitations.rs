use leptos::prelude::*;
use muster_model::{
    Page,
    people::{Invitation, Role},
};

use super::{limit_fields, reach, role_options};
use crate::{
    components::{
        Ago, Copyable, Empty, Field, Pager, Post, PostForm, Table, hidden, outcome, submit,
    },
    error::AppError,
    live::{self, loaded, part},
};

#[server(prefix = "/ui", endpoint = "invitations")]
async fn list_invitations(#[server(default)] cursor: String) -> Result<Page<Invitation>, AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    Ok(platform.people.invitations(&actor, &crate::server::page_of(cursor, 50)).await?)
}

/// Returns the link.
#[server(prefix = "/ui", endpoint = "invite")]
async fn invite(
    #[server(default)] note: String,
    #[server(default)] email: String,
    role: Role,
    #[server(default)] limited: bool,
    #[server(default)] groups: Vec<i64>,
) -> Result<String, AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    let (groups, email) = (limited.then_some(groups), crate::server::given(email));
    let new = muster_model::people::NewInvitation { note, role, groups, email };
    let token = platform.people.invite(&actor, new).await?.token.unwrap_or_default();
    let link = format!("{}/join?token={token}", crate::server::origin()?);
    crate::server::show_once("Invitation", "/access?tab=invitations".into(), || {
        new_link(link.clone())
    });
    Ok(link)
}

#[server(prefix = "/ui", endpoint = "revoke-invitation")]
async fn revoke_invitation(id: i64) -> Result<(), AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    Ok(platform.people.revoke_invitation(&actor, id).await?)
}

fn new_link(link: String) -> impl IntoView {
    view! {
        <p>"Pass it on now, unless it was mailed: it is not shown again. It works once, within 7 days."</p>
        <Copyable label="Invitation link" text=link />
    }
}

pub fn tab() -> AnyView {
    let cursor = live::query("cursor");
    let body = |page: Memo<Page<Invitation>>| {
        let (invite, revoke) = (Post::<Invite>::new(), Post::<RevokeInvitation>::new());
        let row = move |Invitation { id, note, role, groups, created_by, expires_at, .. }| {
            view! {
                <tr>
                    <td class="wide"><strong>{note}</strong><small class="below">"by " {created_by}</small></td>
                    <td class="short">{reach(role, &groups)}</td>
                    <td class="short muted"><Ago time_ms=expires_at /></td>
                    <td class="short"><PostForm action=revoke>{hidden("id", id)}{submit(revoke, "", "Revoke")}</PostForm></td>
                </tr>
            }
        };
        let rows = move || {
            match page.get().items {
            open if open.is_empty() => view! { <Empty title="No open invitations">"With a link from below, a person chooses their own username and password."</Empty> }.into_any(),
            open => view! { <Table columns=&["For", "Role", "Expires", "Actions"]>{open.into_iter().map(row).collect_view()}</Table> }.into_any(),
        }
        };
        view! {
            <div class="card flush">{rows}</div>
            {outcome(revoke, "")}
            <Pager next=part(page, |page| page.next.clone()) />
            <PostForm action=invite class="card stack narrow">
                <h2>"Invite someone"</h2>
                <Field label="For" hint="A note for this list."><input name="note" required autocomplete="off" /></Field>
                <Field label="Mail it to" hint="Optional. It needs a server that sends mail."><input name="email" type="email" autocomplete="off" /></Field>
                <Field label="Role"><select name="role">{role_options(Role::Viewer)}</select></Field>
                {limit_fields(None)}
                {outcome(invite, "")}
                <div class="actions">{submit(invite, "primary", "Make link")}</div>
                {move || invite.output().map(new_link)}
            </PostForm>
        }
    };
    loaded(move || cursor.get(), list_invitations, body)
}
