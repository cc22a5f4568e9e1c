use leptos::prelude::*;
use muster_model::{
    Problem,
    notification::{Channel, ChannelKind},
    people::Role,
};

use super::framed;
use crate::{
    components::{Confirm, Empty, Field, Table, hidden, link, links},
    error::AppError,
    format,
    served::{Asked, Fields, Typed, button, form},
    server::{comma_list, show_once, signed_in, whole_number},
};

/// A field's name, label and hint.
type Part = (&'static str, &'static str, &'static str);

/// What a kind is called, and its fields.
fn described(kind: ChannelKind) -> (&'static str, &'static [Part]) {
    match kind {
        ChannelKind::Email => ("Email", &[("recipients", "Addresses", "With commas between.")]),
        ChannelKind::Push => (
            "Phone push",
            &[(
                "recipients",
                "Users",
                "Leave it empty for all. Each turns push on under Your account.",
            )],
        ),
        ChannelKind::Webhook => {
            ("Webhook", &[("url", "URL", "It gets signed JSON. The signing key is shown once.")])
        }
        ChannelKind::Slack => (
            "Slack",
            &[("url", "Incoming webhook URL", "From your Slack app's Incoming Webhooks page.")],
        ),
        ChannelKind::Telegram => (
            "Telegram",
            &[
                ("secret", "Bot token", "From BotFather."),
                ("recipients", "Chat ids", "With commas between."),
            ],
        ),
        ChannelKind::Twilio => (
            "Twilio SMS",
            &[
                ("account", "Account SID", "From the Twilio console."),
                ("secret", "Auth token", "From the same page."),
                ("sender", "From number", "One of the account's."),
                ("recipients", "To numbers", "With + and the country code, and commas between."),
            ],
        ),
        ChannelKind::Http => (
            "Other SMS or HTTP",
            &[
                ("url", "URL", "It may hold {to} and {text}."),
                ("body", "Body", "JSON or a form, with {to} and {text}. Leave it empty for a GET."),
                ("secret", "Header", "Optional, such as Authorization: Bearer KEY."),
                ("recipients", "Recipients", "One request for each, with commas between."),
            ],
        ),
    }
}

#[server(prefix = "/ui", endpoint = "served/save-channel")]
async fn save_channel(#[server(flatten)] typed: Typed) -> Result<String, AppError> {
    let ((platform, actor), fields) = (signed_in()?, Fields(typed));
    let usual = Channel::default();
    let channel = Channel {
        name: fields.get("name").into(),
        kind: fields.choice("type")?.unwrap_or_default(),
        recipients: comma_list(&fields.get("recipients").replace(';', ",")),
        gather_seconds: whole_number("the gathering time", fields.get("gather").into())?
            .unwrap_or(usual.gather_seconds),
        url: fields.text("url"),
        secret: fields.text("secret"),
        body: fields.text("body"),
        account: fields.text("account"),
        sender: fields.text("sender"),
        ..usual
    };
    if let Some(id) = fields.parsed("id")? {
        platform.replace_channel(&actor, id, channel).await?;
        return Ok(crate::server::continue_at("/alerts/channels".into()));
    }
    let Some(key) = platform.create_channel(&actor, channel).await?.secret else {
        return Ok("Added. Choose it in a rule.".into());
    };
    let text = format!("Added. Copy its signing key now, because it is not shown again: {key}");
    show_once("Webhook", "/alerts/channels".into(), || view! { <p>{text.clone()}</p> });
    Ok(text)
}

#[server(prefix = "/ui", endpoint = "served/test-channel")]
async fn test_channel(id: i64) -> Result<String, AppError> {
    let (platform, actor) = signed_in()?;
    let tried = platform.test_channel(&actor, id).await?;
    let failures = tried.iter().filter_map(|delivery| {
        let to =
            Some(&delivery.recipient).filter(|to| !to.is_empty()).map(|to| format!(" for {to}"));
        Some(format!("the test failed{}: {}", to.unwrap_or_default(), delivery.error.as_ref()?))
    });
    match &Vec::from_iter(failures)[..] {
        [] => {
            show_once("Test", "/alerts/channels".into(), || view! { <p>"The test was sent."</p> });
            Ok("The test was sent.".into())
        }
        failures => Err(Problem::conflict(failures.join("; ")).into()),
    }
}

#[server(prefix = "/ui", endpoint = "served/delete-channel")]
async fn delete_channel(id: i64) -> Result<String, AppError> {
    let (platform, actor) = signed_in()?;
    platform.delete_channel(&actor, id).await?;
    Ok(String::new())
}

fn row(channel: &Channel) -> impl IntoView + use<> {
    let (id, question) = (channel.id, format!("Delete the channel {}?", channel.name));
    let target = Vec::from_iter(channel.recipients.iter().chain(&channel.host).cloned()).join(", ");
    view! {
        <tr id=format!("channel-{id}")>
            <td><strong>{channel.name.clone()}</strong><small class="below clamped">{described(channel.kind).0} {(!target.is_empty()).then(|| format!(": {target}"))}</small></td>
            <td class="wide">
                <div class="actions at-end">
                    {form(format!("test-{id}"), "test-channel", "inline", button("", "id", id, "Send a test"))}
                    {link("button", format!("/alerts/channels?edit={id}"), "Edit".into())}
                    <Confirm id=format!("delete-{id}") label="Delete" question consequence="Messages that still wait for it are given up.">
                        {form(format!("deleting-{id}"), "delete-channel", "inline", button("danger", "id", id, "Delete channel"))}
                    </Confirm>
                </div>
            </td>
        </tr>
    }
}

fn editor(channel: Channel, can_mail: bool) -> AnyView {
    let (is_new, kind) = (channel.id == 0, format::api_name(channel.kind));
    let field = |&(name, label, hint): &Part| {
        let value = match name {
            "recipients" => Some(channel.recipients.join(", ")),
            "account" => channel.account.clone(),
            "sender" => channel.sender.clone(),
            _ => None,
        };
        let kept = (!is_new && value.is_none()).then_some("Kept unless you type another");
        view! { <Field label hint><input name=name value=value placeholder=kept autocomplete="off" autocapitalize="none" spellcheck="false" /></Field> }
    };
    let choice = |other: ChannelKind| {
        (
            format!("/alerts/channels?type={}", format::api_name(other)),
            described(other).0.into(),
            other == channel.kind,
        )
    };
    let (name, gather) = (channel.name.clone(), channel.gather_seconds);
    let content = view! {
        <h2>{if is_new { "Add a channel" } else { "Edit the channel" }}</h2>
        {is_new.then(|| links("chips", "Type", ChannelKind::ALL.map(choice).into()))}
        {(channel.kind == ChannelKind::Email && !can_mail).then(|| view! { <p class="notice warn">"The server sends no mail yet. Start it with " <code>"--smtp-url"</code> " and " <code>"--mail-from"</code> "."</p> })}
        {hidden("type", &kind)} {(!is_new).then(|| hidden("id", channel.id))}
        <Field label="Name"><input name="name" required autocomplete="off" value=name /></Field>
        {described(channel.kind).1.iter().map(field).collect_view()}
        <Field label="Gather for, in seconds" hint="Notices that come within this of each other go as one message.">
            <input name="gather" type="number" min="0" max=muster_model::limits::GATHER_SECONDS value=gather />
        </Field>
        <div class="actions">
            <button type="submit" class="primary">{if is_new { "Add channel" } else { "Save channel" }}</button>
            {(!is_new).then(|| link("button", "/alerts/channels".into(), "Cancel".into()))}
        </div>
    };
    form(format!("channel-{kind}-{}", channel.id), "save-channel", "card stack narrow", content)
}

pub async fn page(asked: Asked) -> Result<(String, AnyView), Problem> {
    let Asked { platform, actor, fields, .. } = &asked;
    actor.require(Role::Admin)?;
    let (channels, edited) = (platform.channels(actor).await?, fields.parsed("edit")?);
    let blank = Channel { kind: fields.choice("type")?.unwrap_or_default(), ..Channel::default() };
    let edited = channels.iter().find(|channel| Some(channel.id) == edited).cloned();
    let rows = match channels.iter().map(row).collect_view() {
        none if none.is_empty() => view! { <Empty title="No channels yet">"A channel is where a rule sends its notices. Add the first below."</Empty> }.into_any(),
        rows => view! { <Table columns=&["Channel", "Actions"]>{rows}</Table> }.into_any(),
    };
    let list =
        edited.is_none().then(|| view! { <div id="channels" class="card flush">{rows}</div> });
    Ok(framed(&asked, (list, editor(edited.unwrap_or(blank), platform.people.can_mail()))))
}
