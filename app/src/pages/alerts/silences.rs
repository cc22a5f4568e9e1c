use leptos::prelude::*;
use muster_model::{
    Problem,
    alert::Silence,
    people::Role,
    time::{self, MINUTE_MS},
};

use super::{device_list, framed, group_choices, pairs, product_choices, rule_choices};
use crate::{
    clock::PageClock,
    components::{Empty, Field, Table, hidden, options},
    error::AppError,
    served::{Asked, Fields, Typed, button, form},
    server::signed_in,
};

/// In minutes.
const LENGTHS: [(&str, &str); 7] = [
    ("30", "30 minutes"),
    ("60", "1 hour"),
    ("240", "4 hours"),
    ("480", "8 hours"),
    ("1440", "1 day"),
    ("4320", "3 days"),
    ("10080", "1 week"),
];

#[server(prefix = "/ui", endpoint = "served/add-silence")]
async fn add_silence(#[server(flatten)] typed: Typed) -> Result<String, AppError> {
    let ((platform, actor), fields) = (signed_in()?, Fields(typed));
    let zone = muster_platform::named_zone(fields.get("zone")).unwrap_or(jiff::tz::TimeZone::UTC);
    let start = |text: String| {
        time::parse(&text.into(), Some(&zone))
            .map_err(|cause| Problem::invalid(format!("the start: {cause}")))
    };
    let from = fields.text("from").map(start).transpose()?.unwrap_or(platform.clock.now_ms());
    let silence = Silence {
        reason: fields.get("reason").into(),
        rule: fields.parsed("rule")?,
        product_key: fields.text("product"),
        group: fields.parsed("group")?,
        device: fields.text("device").map(|login| login.parse()).transpose()?,
        from,
        until: from
            .saturating_add(i64::from(fields.parsed::<u32>("minutes")?.unwrap_or(0)) * MINUTE_MS),
        ..Silence::default()
    };
    platform.create_silence(&actor, silence).await?;
    Ok("Added.".into())
}

#[server(prefix = "/ui", endpoint = "served/end-silence")]
async fn end_silence(id: i64) -> Result<String, AppError> {
    let (platform, actor) = signed_in()?;
    platform.end_silence(&actor, id).await?;
    Ok(String::new())
}

pub async fn page(asked: Asked) -> Result<(String, AnyView), Problem> {
    let Asked { platform, actor, fields, zone, .. } = &asked;
    let (silences, may_manage) =
        (platform.silences(actor).await?, actor.require(Role::Operator).is_ok());
    let (rules, groups) =
        (rule_choices(&asked, "Every rule").await?, group_choices(&asked, "Every group").await?);
    let (products, devices) =
        (product_choices(&asked, "Every product").await?, device_list(&asked).await?);
    let (clock, now_ms) = (expect_context::<PageClock>(), platform.clock.now_ms());
    let row = |silence: Silence| {
        let named = |choices: &[(String, String)], id: Option<i64>| {
            choices
                .iter()
                .find(|(value, _)| Some(value.clone()) == id.map(|id| id.to_string()))
                .map(|(_, name)| name.clone())
        };
        let parts = [
            named(&rules, silence.rule),
            silence.product_key,
            named(&groups, silence.group),
            silence.device.map(String::from),
        ];
        let covers = Vec::from_iter(parts.into_iter().flatten()).join(", ");
        let [from, until] = [silence.from, silence.until]
            .map(|time_ms| clock.format(time_ms, "%a %-d %b %H:%M %Z"));
        view! {
            <tr id=format!("silence-{}", silence.id)>
                <td><strong>{silence.reason}</strong><small class="below">"by " {silence.created_by}</small></td>
                <td class="wide">{if covers.is_empty() { "Every alert".into() } else { covers }}</td>
                <td class="short">{from} " to " {until}</td>
                <td class="short">{may_manage.then(|| button("", "id", silence.id, if silence.from > now_ms { "Cancel" } else { "End now" }))}</td>
            </tr>
        }
    };
    let rows = match silences.into_iter().map(row).collect_view() {
        none if none.is_empty() => view! { <Empty title="Nothing is silenced">"During maintenance, a silence keeps alerts from reaching anyone."</Empty> }.into_any(),
        rows => view! { <Table columns=&["Reason", "Covers", "When", "Actions"]>{rows}</Table> }.into_any(),
    };
    let choose = |name: &'static str, label, choices| {
        let options = options(choices, fields.get(name));
        view! { <Field label><select name=name>{options}</select></Field> }
    };
    let (device, zone) =
        (fields.get("device").to_owned(), zone.iana_name().unwrap_or("UTC").to_owned());
    let new = view! {
        <h2>"Add a silence"</h2>
        <p class="muted">"Alerts still open and rules still command. If an alert is still open at the end, its notice goes out then."</p>
        <Field label="Reason"><input name="reason" required autocomplete="off" /></Field>
        <div class="row">{choose("rule", "Rule", rules)} {choose("product", "Product", products)} {choose("group", "Group", groups)}</div>
        <Field label="Device" hint="Leave it empty for every device."><input name="device" list="devices" autocomplete="off" value=device /></Field>
        <div class="row">
            <Field label="Starts" hint="Leave it empty to start at once."><input name="from" type="datetime-local" /></Field>
            <Field label="Lasts"><select name="minutes">{options(pairs(&LENGTHS), "60")}</select></Field>
        </div>
        {hidden("zone", zone)} {devices}
        <div class="actions"><button type="submit" class="primary">"Add silence"</button></div>
    };
    let new = may_manage.then(|| form("new-silence", "add-silence", "card stack narrow", new));
    Ok(framed(&asked, (form("silences", "end-silence", "card flush", rows), new)))
}
