use leptos::prelude::*;
use leptos_meta::Title;
use muster_model::people::Role;

use super::{new_account, start_over_at};
use crate::{
    components::{Brand, Post, on_success},
    error::AppError,
    live::{self, loaded},
};

#[server(prefix = "/ui", endpoint = "check-invitation")]
async fn check_invitation(#[server(default)] token: String) -> Result<Role, AppError> {
    Ok(crate::server::Visit::current()?.platform.people.check_invitation(&token).await?)
}

#[server(prefix = "/ui", endpoint = "join")]
async fn join(token: String, username: String, password: String) -> Result<String, AppError> {
    let visit = crate::server::Visit::current()?;
    visit.open_session(visit.platform.people.join(&token, &username, password).await?).await?;
    Ok(crate::server::continue_at("/".into()))
}

#[component]
pub fn JoinPage() -> impl IntoView {
    let (action, token) = (Post::<Join>::new(), live::query("token"));
    on_success(action, start_over_at);
    let form = move |role: Memo<Role>| {
        let welcome = format!(
            "You are invited with the {} role. Choose how you will sign in.",
            role.get().name()
        );
        new_account(action.into(), token.get(), welcome, "Join")
    };
    view! {
        <Title text="Join" />
        <main class="entrance">
            <Brand />
            <h1>"Join Muster"</h1>
            {loaded(move || token.get(), check_invitation, form)}
        </main>
    }
    .into_any()
}
