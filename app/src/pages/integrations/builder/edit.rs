//! What the builder's form does to a draft. Every button sends the whole form, so nothing typed is lost.
//!
//! A place is `request`, `answer`, or a step's JSON pointer such as `/steps/2/then/0`. With `+` before
//! it, it is the gap where a new step would have that pointer.

use muster_integrations::definition::{Endpoint, TrialRequest, all_steps};
use muster_model::{Json, JsonObject, Problem, excerpt};
use serde_json::json;

use super::{
    fields,
    kinds::{ANSWER, Control, REPEATING, REQUEST, Setting, kind},
};
use crate::{
    error::AppError,
    format,
    pages::integrations::{CHANGED_ELSEWHERE, admin, number, path_of},
    served::{Fields, Typed},
    server::continue_at,
};

use leptos::prelude::*;

#[server(prefix = "/ui", endpoint = "served/edit-endpoint")]
async fn edit_endpoint(#[server(flatten)] typed: Typed) -> Result<String, AppError> {
    let ((hub, actor), form) = (admin()?, Fields(typed));
    let (consumer, name) = (form.get("consumer"), form.get("endpoint"));
    let state = hub.endpoint(&actor, consumer, name).await?;
    let mut draft = json!(state.draft);
    take_panel(&mut draft, &form)?;
    // A form that is older than the draft does no harm if it has nothing new, and publishes nothing unseen.
    let is_harmless = read(&draft)? == state.draft && !form.has("publish");
    if !is_harmless && form.parsed("revision")? != Some(state.revision) {
        return Err(Problem::conflict(CHANGED_ELSEWHERE).into());
    }
    let place = rearrange(&mut draft, &form, &state.draft).unwrap_or(form.get("at").into());
    let mut draft = read(&draft)?;
    if draft.steps != state.draft.steps {
        draft.answer.shape = None;
    }
    let has_shape = hub
        .save_draft(&actor, consumer, draft, Some(state.revision))
        .await?
        .draft
        .answer
        .shape
        .is_some();
    if form.has("try") || form.has("publish") && !has_shape {
        let run = hub.try_draft(&actor, consumer, name, trial_request(&form)?).await?;
        let served = hub.describe(&actor, consumer, "").await?.endpoints;
        let is_described =
            served.iter().any(|endpoint| endpoint.name == name && endpoint.answer.shape.is_some());
        match &run.error {
            // Clients that were made from the documents would lose their types.
            Some(cause) if form.has("publish") && is_described => {
                let message = format!(
                    "the steps have changed, so the docs need a trial that succeeds, and this one failed: {cause}"
                );
                return Err(Problem::invalid(message).into());
            }
            Some(_) if form.has("publish") => {}
            _ => drop(hub.keep_trial(&actor, consumer, name, run).await?),
        }
    }
    if form.has("publish") {
        hub.publish(&actor, consumer, name, None).await?;
    }
    Ok(continue_at(format::with_query(
        &path_of(consumer, &format!("endpoints/{name}")),
        "at",
        &place,
    )))
}

fn read(draft: &Json) -> Result<Endpoint, Problem> {
    serde_json::from_value(draft.clone()).map_err(|cause| Problem::invalid(cause.to_string()))
}

fn trial_request(form: &Fields) -> Result<TrialRequest, Problem> {
    let given = form.0.iter().filter(|(_, value)| !value.is_empty());
    Ok(TrialRequest {
        parameters: given
            .filter_map(|(name, value)| Some((name.strip_prefix("given.")?.into(), value.clone())))
            .collect(),
        body: form.get("trial.body").into(),
        body_format: form.choice("trial.bodyFormat")?.unwrap_or_default(),
        answer_format: form.choice("trial.answerFormat")?.unwrap_or_default(),
        token: form.text("trial.token"),
    })
}

/// `None` leaves the setting at its default.
fn typed_value(
    form: &Fields,
    &(key, label, control, _): &Setting,
) -> Result<Option<Json>, Problem> {
    let name = format!("set.{key}");
    let text = form.get(&name).replace("\r\n", "\n");
    Ok(match control {
        Control::Tick => form.has(&name).then_some(true.into()),
        Control::Number => number::<u32>(form, &name, label)?.map(Json::from),
        Control::Choice(_) => {
            (!text.is_empty()).then(|| text.parse::<u16>().map_or(text.into(), Json::from))
        }
        Control::Headers => {
            let header = |line: &str| {
                let (name, value) = line.split_once(':').ok_or_else(|| {
                    Problem::invalid(format!(
                        "{} is not a header such as X-Plant: 7",
                        excerpt(line)
                    ))
                })?;
                Ok((name.trim().to_owned(), value.trim().into()))
            };
            Some(
                text.lines()
                    .filter(|line| !line.trim().is_empty())
                    .map(header)
                    .collect::<Result<JsonObject, Problem>>()?
                    .into(),
            )
        }
        _ => (!text.trim().is_empty()).then(|| text.trim().into()),
    })
}

fn take_settings(
    part: &mut JsonObject,
    form: &Fields,
    settings: &[Setting],
) -> Result<(), Problem> {
    for setting in settings {
        match typed_value(form, setting)? {
            Some(value) => part.insert(setting.0.into(), value),
            None => part.remove(setting.0),
        };
    }
    Ok(())
}

/// Lays the open panel's fields over its part of the draft.
fn take_panel(draft: &mut Json, form: &Fields) -> Result<(), Problem> {
    let (pointer, settings) = match form.get("at") {
        "request" => ("", REQUEST),
        "answer" => ("/answer", ANSWER),
        step if step.starts_with("/steps/") => (step, REPEATING),
        _ => return Ok(()),
    };
    let Some(part) = draft.pointer_mut(pointer).and_then(Json::as_object_mut) else {
        return Ok(());
    };
    take_settings(part, form, settings)?;
    if pointer.is_empty() {
        part.insert("parameters".into(), json!(fields::read(form, "field")?));
    }
    let Some(kind) = part.get("type").and_then(Json::as_str).and_then(kind) else { return Ok(()) };
    take_settings(part, form, kind.settings)?;
    if kind.name == "validate" {
        part.insert("fields".into(), json!(fields::read(form, "field")?));
    }
    let new = form.get("set.name").trim().trim_start_matches('$');
    if let Some(Json::String(old)) = part.insert("name".into(), new.into()).filter(|old| old != new)
    {
        let names = Vec::from_iter(all_steps(&read(draft)?.steps).map(|step| step.name.clone()));
        // A name that is empty or not its own alone would take others' references along.
        let is_own = |name: &str, count| {
            !["", "params", "body", "caller", "item"].contains(&name)
                && names.iter().filter(|own| *own == name).count() == count
        };
        if is_own(&old, 0) && is_own(new, 1) {
            rename(&mut draft["steps"], &old, new);
        }
    }
    Ok(())
}

/// Makes each `$old` in the steps `$new`.
fn rename(part: &mut Json, old: &str, new: &str) {
    match part {
        Json::String(text) => {
            let renamed = text.split('$').enumerate().map(|(place, piece)| {
                let rest = piece.strip_prefix(old).filter(|rest| {
                    place > 0
                        && !rest.starts_with(|next: char| next.is_alphanumeric() || next == '_')
                });
                rest.map_or(piece.into(), |rest| format!("{new}{rest}"))
            });
            *text = Vec::from_iter(renamed).join("$");
        }
        Json::Array(items) => items.iter_mut().for_each(|item| rename(item, old, new)),
        Json::Object(members) => members.values_mut().for_each(|member| rename(member, old, new)),
        _ => {}
    }
}

/// The list that holds a step, and its place in it.
fn lane<'a>(draft: &'a mut Json, pointer: &str) -> Option<(&'a mut Vec<Json>, String, usize)> {
    let (list, index) = pointer.rsplit_once('/')?;
    let (owner, key) =
        list.rsplit_once('/').filter(|(_, key)| ["steps", "then", "else"].contains(key))?;
    let steps = draft
        .pointer_mut(owner)?
        .as_object_mut()?
        .entry(key)
        .or_insert(json!([]))
        .as_array_mut()?;
    let index = index.parse().ok().filter(|index| *index <= steps.len())?;
    Some((steps, list.into(), index))
}

/// Does what the pressed button asks, and returns the place to open next.
fn rearrange(draft: &mut Json, form: &Fields, before: &Endpoint) -> Option<String> {
    if let Some(place) = form.0.get("open") {
        return Some(place.clone());
    }
    let (steps, list, index) = lane(draft, form.get("at").trim_start_matches('+'))?;
    if let Some(kind) = kind(form.get("add")) {
        let names = (1..).map(|number| {
            if number == 1 { kind.result.to_owned() } else { format!("{}{number}", kind.result) }
        });
        let name = names
            .into_iter()
            .find(|name| all_steps(&before.steps).all(|step| step.name != *name))?;
        let mut step = json!({"name": name, "type": kind.name});
        match kind.name {
            "stop" => step["status"] = 404.into(),
            "validate" => step["fields"] = json!([{}]),
            _ => {}
        }
        steps.insert(index, step);
        return Some(format!("{list}/{index}"));
    }
    steps.get(index)?;
    let other = match form.get("move") {
        "out" => return Some(steps.remove(index)).map(|_| String::new()),
        "up" => index.checked_sub(1)?,
        "down" => Some(index + 1).filter(|next| *next < steps.len())?,
        _ => return None,
    };
    steps.swap(index, other);
    Some(format!("{list}/{other}"))
}
