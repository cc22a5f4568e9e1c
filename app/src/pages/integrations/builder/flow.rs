//! The draft, drawn from the request down to the answer. One node at a time is open.

use leptos::prelude::*;
use muster_integrations::definition::{
    Action, Consumer, Endpoint, Step, StepRun, TrialRun, all_steps, earlier_steps,
};
use muster_model::Json;
use serde_json::json;

use super::{
    fields,
    kinds::{ANSWER, Control, FAMILIES, KINDS, Kind, REPEATING, REQUEST, Setting, kind},
};
use crate::{
    components::{Confirm, checkbox},
    format,
    pages::{
        alerts::pairs,
        integrations::{area, choice, docs::fields_table, endpoints::route, input, path_of},
    },
    served::button,
};

pub struct Drawing<'a> {
    pub consumer: &'a Consumer,
    pub draft: &'a Endpoint,

    pub trial: Option<&'a TrialRun>,
    /// The place that is open.
    pub open: &'a str,
}

fn text_of(value: &Json) -> String {
    match value {
        Json::Null => String::new(),
        Json::String(text) => text.clone(),
        Json::Object(headers) => {
            headers.iter().map(|(name, value)| format!("{name}: {}\n", text_of(value))).collect()
        }
        other => other.to_string(),
    }
}

/// A step's settings in one line.
fn gist(kind: &Kind, step: &Json) -> String {
    let told = kind.settings.iter().chain(&REPEATING[..1]).filter_map(|(key, _, control, _)| {
        let text = Some(text_of(&step[key])).filter(|text| !text.is_empty())?;
        match (control, *key) {
            (Control::Headers, _) => None,
            (Control::Tick, _) => Some((*key).to_owned()),
            (
                _,
                "program" | "upstream" | "path" | "method" | "device" | "if" | "message" | "status",
            ) => Some(text),
            _ => Some(format!("{key} {text}")),
        }
    });
    Vec::from_iter(told).join(" · ")
}

fn result(run: &StepRun) -> AnyView {
    let shown = match &run.error {
        Some(error) => view! { <p class="notice bad">{error.clone()}</p> }.into_any(),
        None => view! { <details><summary>"Output"</summary><pre class="shown" tabindex="0">{run.output.clone()}</pre></details> }.into_any(),
    };
    view! { <div class="ran">{run.note.clone().map(|note| view! { <small class="muted">{note}</small> })}{shown}</div> }.into_any()
}

impl Drawing<'_> {
    pub fn whole(&self) -> AnyView {
        let draft = json!(self.draft);
        let request = self.node("request", ("Request", None), route(self.draft), None, || {
            (self.controls(REQUEST, &draft), fields::rows(&self.draft.parameters, "field", true))
                .into_any()
        });
        let formats = Vec::from_iter(
            self.draft.formats().into_iter().map(|format| format.extension().to_uppercase()),
        )
        .join(", ");
        let answer = self.node("answer", ("Answer", None), format!("{} · {formats}, SOAP", self.draft.answer.status).into_any(), None, || {
            let shape = self.draft.answer.shape.as_ref().and_then(|shape| fields_table("As the docs describe it", &shape.fields, false));
            let about = view! { <p class="muted">"The answer is the last step's result. The docs take its shape from your trial runs."</p> };
            (about, self.controls(ANSWER, &draft["answer"]), shape).into_any()
        });
        view! { <div class="flow">{request}{self.lane(&self.draft.steps, "/steps")}{answer}</div> }
            .into_any()
    }

    fn lane(&self, steps: &[Step], list: &str) -> AnyView {
        let each = steps.iter().enumerate().map(|(index, step)| {
            (self.gap(format!("+{list}/{index}")), self.step(step, &format!("{list}/{index}")))
        });
        (each.collect_view(), self.gap(format!("+{list}/{}", steps.len()))).into_any()
    }

    fn gap(&self, place: String) -> AnyView {
        if self.open != place {
            return view! { <div class="gap" id=format!("gap{place}")><button type="submit" name="open" value=place.clone() aria-label="Add a step here" title="Add a step here">"+"</button></div> }.into_any();
        }
        let family = |family: &'static str| {
            let kinds = KINDS.iter().filter(|kind| kind.family == family);
            let kinds = kinds.map(|kind| view! { <button type="submit" name="add" value=kind.name title=kind.about>{kind.label}</button> });
            view! { <div><span class="label">{family}</span><div class="actions">{kinds.collect_view()}</div></div> }
        };
        view! {
            <div class="gap"></div>
            <div id="palette" class="card stack palette" role="group" aria-label="Add a step">{FAMILIES.map(family)}<div>{button("link", "open", "", "Cancel")}</div></div>
            <div class="gap"></div>
        }
        .into_any()
    }

    fn node(
        &self,
        place: &str,
        (title, name): (&'static str, Option<String>),
        gist: AnyView,
        run: Option<&StepRun>,
        panel: impl FnOnce() -> AnyView,
    ) -> AnyView {
        let is_open = self.open == place;
        let time = run.map(|run| {
            let class = if run.error.is_some() { "badge bad" } else { "badge good" };
            view! { <span class=class>{format!("{} ms", format::number(run.duration_ms))}</span> }
        });
        let label = name.clone().unwrap_or(title.into());
        let panel = is_open.then(|| view! { <div class="stack panel">{panel()}</div> });
        view! {
            <section id=format!("node{place}") class="card node" class:open=is_open aria-label=label>
                <button type="submit" class="node-head" name="open" value=if is_open { String::new() } else { place.into() } aria-expanded=is_open.to_string()>
                    <span class="node-title"><strong>{title}</strong>{name.map(|name| view! { <code>{format!("${name}")}</code> })}{time}</span>
                    <span class="gist">{gist}</span>
                </button>
                {panel}
                {run.map(result)}
            </section>
        }
        .into_any()
    }

    fn step(&self, step: &Step, place: &str) -> AnyView {
        let settings = json!(step);
        let Some(kind) = settings["type"].as_str().and_then(kind) else { return ().into_any() };
        let run =
            self.trial.and_then(|trial| trial.steps.iter().rfind(|run| run.name == step.name));
        let node = self.node(
            place,
            (kind.label, Some(step.name.clone())),
            gist(kind, &settings).into_any(),
            run,
            || self.panel(kind, step, &settings, place),
        );
        let Action::Branch(branch) = &step.action else { return node };
        let lane = |label: &'static str, key: &str, steps: &[Step]| {
            view! { <div class="lane" role="group" aria-label=format!("{label}, in {}", step.name)><span class="label">{label}</span>{self.lane(steps, &format!("{place}/{key}"))}</div> }
        };
        view! { {node}<div id=format!("lanes{place}") class="lanes">{lane("Yes", "then", &branch.then)}{lane("No", "else", &branch.otherwise)}</div> }.into_any()
    }

    fn panel(&self, kind: &Kind, step: &Step, settings: &Json, place: &str) -> AnyView {
        let parameters = self.draft.parameters.iter().map(|field| match field.name.contains('-') {
            true => format!("$params.\"{}\"", field.name),
            false => format!("$params.{}", field.name),
        });
        let earlier =
            earlier_steps(&self.draft.steps, step).into_iter().map(|name| format!("${name}"));
        let known = parameters
            .chain(self.draft.body().map(|_| "$body".into()))
            .chain(["$caller".into()])
            .chain(earlier);
        let declared = if let Action::Validate(validate) = &step.action {
            Some(fields::rows(&validate.fields, "field", false))
        } else {
            None
        };
        let repeating = step.action.can_repeat().then(|| {
            view! { <details open=!step.each.is_empty() || step.optional><summary>"Repeat, or allow for what is missing"</summary><div class="stack">{self.controls(REPEATING, settings)}</div></details> }
        });
        let siblings = place.rsplit_once('/').and_then(|(list, index)| {
            Some((json!(self.draft).pointer(list)?.as_array()?.len(), index.parse::<usize>().ok()?))
        });
        let (count, index) = siblings.unwrap_or_default();
        let question = match all_steps(std::slice::from_ref(step)).count() - 1 {
            0 => format!("Remove the step {}?", step.name),
            1 => format!("Remove the branch {} and the step in it?", step.name),
            inside => format!("Remove the branch {} and the {inside} steps in it?", step.name),
        };
        view! {
            <p class="muted">{kind.about}</p>
            {input("Name of its result", "set.name", &step.name, "")}
            {self.controls(kind.settings, settings)}
            {declared}
            {repeating}
            <p class="known"><small class="muted">"It can use, in braces in a text and as they are in jq: "</small>{known.map(|name| view! { <code>{name}</code>" " }).collect_view()}</p>
            <div class="actions">
                {button("primary", "open", "", "Done")}
                {(index > 0).then(|| button("", "move", "up", "Move up"))}
                {(index + 1 < count).then(|| button("", "move", "down", "Move down"))}
                <Confirm id="remove-step" label="Remove" question consequence="What is published stays as it is.">{button("danger", "move", "out", "Remove step")}</Confirm>
            </div>
        }
        .into_any()
    }

    fn controls(&self, settings: &[Setting], part: &Json) -> AnyView {
        let control = |&(key, label, control, hint): &Setting| {
            let (name, text) = (format!("set.{key}"), text_of(&part[key]));
            match control {
                Control::Text | Control::Number => input(label, &name, text, hint),
                Control::Expression | Control::Headers => area(label, &name, text, hint, 1),
                Control::Program => area(label, &name, text, hint, 6),
                Control::Tick => checkbox(name, label, text == "true"),
                Control::Choice(choices) => choice(label, &name, pairs(choices), &text, hint),
                Control::Upstream => {
                    let names =
                        self.consumer.upstreams.iter().map(|upstream| upstream.name.clone());
                    let gone = Some(text.clone())
                        .filter(|own| !own.is_empty() && self.consumer.upstream(own).is_none());
                    let none = self.consumer.upstreams.is_empty().then(|| {
                        view! { <p class="notice warn">"This consumer has no " <a href=path_of(&self.consumer.name, "upstreams")>"upstreams"</a> " yet."</p> }
                    });
                    (
                        none,
                        choice(
                            label,
                            &name,
                            names.chain(gone).map(|name| (name.clone(), name)).collect(),
                            &text,
                            hint,
                        ),
                    )
                        .into_any()
                }
            }
        };
        settings.iter().map(control).collect_view().into_any()
    }
}
