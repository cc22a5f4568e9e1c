use leptos::prelude::*;
use muster_model::{
    Problem, limits,
    people::Role,
    rule::{Day, RuleId},
    thing::ThingModel,
};

use super::{
    controls::{line, words},
    fields::{of_rule, to_rule},
    then, trial, when,
};
use crate::{
    components::{Confirm, Field, hidden},
    error::AppError,
    format,
    pages::alerts::{device_list, group_choices, product_choices},
    served::{Asked, Fields, Typed, button, form},
    server::{all_products, continue_at, is_plain_form, signed_in},
};

const LIST: &str = "/alerts/rules";

#[server(prefix = "/ui", endpoint = "served/save-rule")]
async fn save_rule(#[server(flatten)] typed: Typed) -> Result<String, AppError> {
    let ((platform, actor), fields) = (signed_in()?, Fields(typed));
    actor.require(Role::Operator)?;
    let id: Option<RuleId> = fields.parsed("rule")?;
    let saved = match (to_rule(&fields), id) {
        (Ok(rule), Some(id)) => platform.replace_rule(&actor, id, rule).await,
        (Ok(rule), None) => platform.create_rule(&actor, rule).await,
        (refused, _) => refused,
    };
    match saved {
        // With no wasm the page is loaded anew, so what was typed goes along.
        Err(problem) if is_plain_form() => {
            let typed = fields.0.iter().map(|(name, value)| format::pair(name, value));
            let query =
                Vec::from_iter(typed.chain([format::pair("refused", &problem.message)])).join("&");
            Ok(continue_at(format!(
                "{LIST}/{}?{query}",
                id.map_or("new".into(), |id| id.to_string())
            )))
        }
        saved => Ok(saved.map(|_| continue_at(LIST.into()))?),
    }
}

#[server(prefix = "/ui", endpoint = "served/delete-rule")]
async fn delete_rule(id: i64) -> Result<String, AppError> {
    let (platform, actor) = signed_in()?;
    platform.delete_rule(&actor, id).await?;
    Ok(continue_at(LIST.into()))
}

/// What the form sent, after what its pressed button asks for, with a start for whatever has just appeared.
fn draft(asked: &Asked, mut fields: Fields) -> Fields {
    let removed = format!("{}.", fields.get("remove"));
    fields.0.retain(|name, _| !name.starts_with(&removed));
    let is_scheduled = fields.get("trigger") == "schedule";
    if is_scheduled && !fields.0.contains_key("at") {
        fields.set("at", "22:00");
        let is_blank = |number: &i64| !fields.has(&format!("if.{number}.what"));
        if fields.numbered("if").iter().all(is_blank) {
            fields.0.retain(|name, _| !name.starts_with("if.") && name != "severity");
        }
    }
    let lacks_condition = !is_scheduled && fields.numbered("if").is_empty();
    let has_nothing_to_do = !fields.has("severity")
        && fields.numbered("do").is_empty()
        && fields.numbered("notify").is_empty();
    if lacks_condition && has_nothing_to_do {
        fields.set("severity", "warning");
    }
    for prefix in ["if", "do"] {
        let numbers = fields.numbered(prefix);
        if (fields.get("add") == prefix || prefix == "if" && lacks_condition)
            && numbers.len() < limits::PARTS_PER_RULE
        {
            fields.set(
                format!(
                    "{prefix}.{}.what",
                    numbers.last().map_or(0, |last| last.saturating_add(1))
                ),
                "",
            );
        }
    }
    if !fields.0.contains_key("zone") {
        fields.set("zone", asked.zone.iana_name().unwrap_or("UTC"));
        Day::ALL.into_iter().for_each(|day| fields.set(format!("day.{}", day as i64), "on"));
    }
    for (name, usual) in [("from", "08:00"), ("to", "18:00")] {
        fields.0.entry(name.into()).or_insert(usual.into());
    }
    fields
}

fn suggestions<'a>(id: &'static str, names: impl Iterator<Item = &'a String>) -> AnyView {
    let names = std::collections::BTreeSet::from_iter(names).into_iter();
    view! { <datalist id=id>{names.map(|name| view! { <option value=name.clone()></option> }).collect_view()}</datalist> }.into_any()
}

pub async fn page(asked: Asked, id: Option<RuleId>) -> Result<(String, AnyView), Problem> {
    let Asked { platform, actor, .. } = &asked;
    actor.require(Role::Operator)?;
    let mut fields = asked.fields.clone();
    let saved = match id {
        Some(id) => Some(platform.rule(actor, id).await?),
        None => None,
    };
    match &saved {
        _ if fields.0.contains_key("name") => {}
        Some(rule) => fields = of_rule(rule),
        None => fields.set("severity", "warning"),
    }
    let (fields, all) = (draft(&asked, fields), all_products(platform, actor).await?);
    let key =
        fields.get("device").trim().split_once('.').map_or(fields.get("product"), |(key, _)| key);
    let own: Vec<&ThingModel> =
        all.iter().filter(|model| key.is_empty() || model.key == key).collect();
    let mut scope = vec![
        words("For"),
        fields.select("product", "Product", product_choices(&asked, "every product").await?),
    ];
    let groups = group_choices(&asked, "any group").await?;
    if groups.len() > 1 {
        scope.extend([words("in"), fields.select("group", "Group", groups)]);
    }
    scope.extend([words("or only"), fields.input("device", "Device", "devices", "one device")]);
    let (channels, devices) = (platform.channels(actor).await?, device_list(&asked).await?);
    let trial = trial::section(&asked, &fields).await;

    let (title, name) =
        (if saved.is_some() { "Edit rule" } else { "New rule" }, fields.get("name").to_owned());
    let delete = saved.map(|rule| {
        let question = format!("Delete the rule {}?", rule.name);
        view! {
            <Confirm id="delete" label="Delete" question consequence="Its alerts are cleared, and stay on record.">
                {form("deleting", "delete-rule", "inline", button("danger", "id", rule.id, "Delete rule"))}
            </Confirm>
        }
    });
    let page = view! {
        <div class="page-head"><h1>{title}</h1>{delete}</div>
        <form id=format!("rule-{}", id.unwrap_or(0)) action=asked.path.clone() class="stack sentence" novalidate>
            // Enter presses the first button, which must not be one that removes a line.
            <button type="submit" hidden></button>
            <section id="scope" class="card stack">
                <Field label="Name"><input name="name" autocomplete="off" placeholder="Greenhouse too warm" value=name /></Field>
                {line("whom", scope)}
            </section>
            {when::section(&fields, &own, actor.is_server_admin)}
            {then::section(&fields, &all, &own, &channels, actor.role == Role::Admin)}
            {trial}
            {id.map(|id| hidden("rule", id))} {hidden("disabled", fields.get("disabled"))} {devices}
            {suggestions("events", own.iter().flat_map(|model| model.events.keys()))}
            {suggestions("methods", all.iter().flat_map(|model| model.methods.keys()))}
            {fields.text("refused").map(|cause| view! { <p class="notice bad" role="alert">{format::sentence(&cause)}</p> })}
            <output></output>
            <div id="save" class="actions">
                <button type="submit" class="primary" formmethod="post" formaction="/ui/served/save-rule">"Save rule"</button>
                <button type="submit" class="without-wasm">"Update the form"</button>
                <a class="button" href=LIST>"Cancel"</a>
            </div>
        </form>
    };
    Ok((title.into(), page.into_any()))
}
