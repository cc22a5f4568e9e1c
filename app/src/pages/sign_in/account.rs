use leptos::prelude::*;

use super::{NewPassword, start_over_at};
use crate::{
    components::{Field, PageHead, Post, PostForm, failure, on_success, outcome, submit},
    error::AppError,
    served::served,
    viewer::{self, Viewer},
};

#[server(prefix = "/ui", endpoint = "sign-out")]
async fn sign_out() -> Result<String, AppError> {
    crate::server::Visit::current()?.close_session().await?;
    Ok(crate::server::continue_at("/login".into()))
}

#[server(prefix = "/ui", endpoint = "change-password")]
async fn change_password(current: String, password: String) -> Result<(), AppError> {
    let ((platform, actor), visit) =
        (crate::server::signed_in()?, crate::server::Visit::current()?);
    Ok(visit
        .open_session(platform.people.change_password(&actor, current, password, visit.peer).await?)
        .await?)
}

#[component]
pub fn AccountPage() -> impl IntoView {
    let (leave, change) = (Post::<SignOut>::new(), Post::<ChangePassword>::new());
    on_success(leave, start_over_at);
    let Viewer { name, role, .. } = viewer::current();
    view! {
        <PageHead title="Your account">
            <PostForm action=leave>{submit(leave, "", "Sign out")}</PostForm>
        </PageHead>
        <p class="muted">{role.map(|role| format!("Signed in as {name}, with the {} role.", role.name()))}</p>
        {failure(leave)}
        {served(Memo::new(|_| ("/parts/push".into(), String::new())))}
        <PostForm action=change class="card stack narrow">
            <h2>"Change your password"</h2>
            <Field label="Current password">
                <input name="current" type="password" required autocomplete="current-password" />
            </Field>
            <NewPassword label="New password" />
            {outcome(change, "Changed. Your other sessions have ended.")}
            <div class="actions">{submit(change, "primary", "Change password")}</div>
        </PostForm>
    }
    .into_any()
}
