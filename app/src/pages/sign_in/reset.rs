//! A new password by mail: asking for the link, and following it.

use leptos::prelude::*;
use muster_model::Problem;

use super::NewPassword;
use crate::{
    components::{Field, hidden},
    error::AppError,
    served::{Fields, form},
    server::{Visit, continue_at},
};

#[server(prefix = "/ui", endpoint = "served/ask-for-reset")]
async fn ask_for_reset(username: String) -> Result<String, AppError> {
    let visit = Visit::current()?;
    visit.platform.people.ask_for_reset(&username, visit.peer).await?;
    Ok(continue_at("/reset?asked=yes".into()))
}

#[server(prefix = "/ui", endpoint = "served/finish-reset")]
async fn finish_reset(token: String, password: String) -> Result<String, AppError> {
    let visit = Visit::current()?;
    visit.open_session(visit.platform.people.finish_reset(&token, password).await?).await?;
    Ok(continue_at("/".into()))
}

pub async fn page(fields: &Fields) -> Result<(String, AnyView), Problem> {
    let platform = Visit::current()?.platform;
    let content = if let Some(token) = fields.text("token") {
        let username = platform.people.check_reset(&token).await?;
        view! {
            <form method="post" action="/ui/served/finish-reset" class="card stack" data-signs-in>
                <p>"For " <strong>{username}</strong> "."</p>
                {hidden("token", token)}
                <NewPassword label="New password" />
                <button type="submit" class="primary">"Set password"</button>
                <output></output>
            </form>
        }
        .into_any()
    } else if fields.has("asked") {
        view! { <p class="notice good" role="status">"If that address is a username here, a link is on its way to it."</p> }.into_any()
    } else if platform.people.can_mail() {
        let content = view! {
            <Field label="Mail address" hint="If your username is not one, ask an admin for a new password.">
                <input name="username" type="email" required autofocus autocomplete="username" />
            </Field>
            <button type="submit" class="primary">"Send a link"</button>
        };
        form("ask", "ask-for-reset", "card stack", content)
    } else {
        view! { <p class="notice">"This server sends no mail, so ask an admin for a new password."</p> }.into_any()
    };
    Ok((
        "New password".into(),
        view! { <h1>"New password"</h1> {content} <a href="/login">"Sign in"</a> }.into_any(),
    ))
}
