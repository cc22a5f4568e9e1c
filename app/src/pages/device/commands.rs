use leptos::prelude::*;
use muster_model::{Page, command::Command};

use super::{Summary, records::listing};
use crate::{
    components::{Ago, CommandBadge, Field, Post, PostForm, options, outcome, submit},
    error::AppError,
    format,
    viewer::may_command,
};

#[server(prefix = "/ui", endpoint = "commands")]
async fn list_commands(
    device: String,
    #[server(default)] cursor: String,
) -> Result<Page<Command>, AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    Ok(platform
        .commands(&actor, &device.parse()?, &crate::server::page_of(cursor, super::records::ROWS))
        .await?)
}

#[server(prefix = "/ui", endpoint = "call-method")]
async fn call_method(
    device: String,
    method: String,
    #[server(default)] params: String,
    ttl_seconds: u64,
) -> Result<(), AppError> {
    use muster_model::command::{MethodCall, Ttl};

    use crate::server::{given, parse_json, signed_in};

    let (platform, actor) = signed_in()?;
    let params = given(params).map(|text| parse_json("the parameters", &text)).transpose()?;
    platform
        .call_method(
            &actor,
            &device.parse()?,
            MethodCall { method, params, ttl_seconds: Ttl(Some(ttl_seconds)) },
        )
        .await?;
    Ok(())
}

pub fn tab(login: String, summary: Memo<Summary>) -> AnyView {
    let empty = (
        "No commands yet",
        "Each change of a control and each method call shows here, with what became of it.",
    );
    view! {
        {may_command().then(|| call_form(login.clone(), summary))}
        {listing(login, list_commands, &["Status", "Command", "By", "When"], row, empty)}
    }
    .into_any()
}

fn call_form(login: String, summary: Memo<Summary>) -> AnyView {
    let action = Post::<CallMethod>::new();
    let methods = summary.with(|summary| summary.model.methods.clone());
    let chosen = RwSignal::new(methods.keys().next().cloned().unwrap_or_default());
    let method = if methods.is_empty() {
        view! { <input name="method" required autocapitalize="none" placeholder="reboot" /> }
            .into_any()
    } else {
        let choices = options(methods.keys().map(|name| (name.clone(), name.clone())), "");
        view! { <select name="method" on:change=move |event| chosen.set(event_target_value(&event))>{choices}</select> }.into_any()
    };
    let example = Memo::new(move |_| {
        methods
            .get(&chosen.get())
            .and_then(|method| method.params.as_ref().map(ToString::to_string))
            .unwrap_or_default()
    });
    let lifetimes = [("60", "1 minute"), ("3600", "1 hour"), ("86400", "24 hours")]
        .map(|(seconds, label)| (seconds.into(), label.into()));
    view! {
        <PostForm action class="card stack">
            <input type="hidden" name="device" value=login />
            <div class="row">
                <Field label="Method">{method}</Field>
                <Field label="Parameters, as JSON">
                    <input name="params" class="code" autocapitalize="none" placeholder="{}" value=example prop:value=example />
                </Field>
                <Field label="Expires after"><select name="ttl_seconds">{options(lifetimes, "3600")}</select></Field>
                {submit(action, "primary", "Call")}
            </div>
            {outcome(action, "")}
        </PostForm>
    }
    .into_any()
}

fn row(command: Command) -> AnyView {
    let request = match (&command.request.method, &command.request.desired) {
        (Some(method), _) => format!(
            "{method} {}",
            command.request.params.as_ref().map(format::value).unwrap_or_default()
        ),
        (None, desired) => desired
            .iter()
            .flatten()
            .map(|(name, value)| format!("{name} → {}", format::value(value)))
            .collect::<Vec<_>>()
            .join(", "),
    };
    let answer = command
        .error
        .iter()
        .map(|error| ("Error", error))
        .chain(command.result.iter().map(|result| ("Result", result)));
    let answer: Vec<_> = answer.map(|(kind, said)| view! { <small class="below">{format!("{kind}: {}", format::value(said))}</small> }).collect();
    view! {
        <tr>
            <td class="short"><CommandBadge status=command.status /></td>
            <td class="wide"><code>{request}</code>{answer}</td>
            <td class="short muted">{command.created_by}</td>
            <td class="short muted"><Ago time_ms=command.created_at /></td>
        </tr>
    }
    .into_any()
}
