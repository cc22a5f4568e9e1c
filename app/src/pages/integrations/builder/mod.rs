//! The page on which an endpoint is built, tried and published.

mod edit;
mod fields;
mod flow;
mod kinds;
mod versions;

use leptos::prelude::*;
use muster_integrations::definition::{Action, Endpoint, Step, TrialRun};
use muster_model::Problem;

use self::{flow::Drawing, kinds::FORMATS};
use super::{About, area, choice, endpoints::state_badges, input, requests::status_badge};
use crate::{components::hidden, format, pages::alerts::pairs, served::button};

fn place_of(name: &str, steps: &[Step], list: &str) -> Option<String> {
    steps.iter().enumerate().find_map(|(index, step)| match &step.action {
        _ if step.name == name => Some(format!("{list}/{index}")),
        Action::Branch(branch) => place_of(name, &branch.then, &format!("{list}/{index}/then"))
            .or_else(|| place_of(name, &branch.otherwise, &format!("{list}/{index}/else"))),
        _ => None,
    })
}

fn trial(about: &About, draft: &Endpoint, revision: i64, last: Option<&TrialRun>) -> AnyView {
    let request = last.map(|run| run.request.clone()).unwrap_or_default();
    let parameters = draft.parameters.iter().filter(|field| !field.name.is_empty()).map(|field| {
        let (name, value) = (format!("given.{}", field.name), request.parameters.get(&field.name).cloned());
        view! {
            <div id=name.clone() class="field">
                <label><span class="label">{field.name.clone()}</span><input name=name.clone() value=value placeholder=field.default.clone() autocomplete="off" autocapitalize="none" /></label>
            </div>
        }
    });
    let body = draft.body().map(|_| {
        let format = choice("The body is", "trial.bodyFormat", pairs(FORMATS), &format::api_name(request.body_format), "");
        view! { <div id="trial-body" class="stack">{area("Request body", "trial.body", request.body.clone(), "", 4)}{format}</div> }
    });
    let token = about.consumer.upstreams.iter().any(|upstream| upstream.pass_token);
    let token = token.then(|| view! { <div id="trial-token">{input("Bearer token", "trial.token", "", "For upstreams that are passed the caller's. It is not kept.")}</div> });
    let format = draft.answer.format.is_none().then(|| {
        view! { <div id="trial-format">{choice("Answer as", "trial.answerFormat", pairs(FORMATS), &format::api_name(request.answer_format), "")}</div> }
    });
    let result = last.map(|run| {
        let total_ms = run.steps.iter().fold(0.0, |sum, step| sum + step.duration_ms);
        let shown = match &run.error {
            Some(error) => view! { <p class="notice bad">{error.clone()}</p> }.into_any(),
            None => view! { <pre class="shown" tabindex="0" role="group" aria-label="Trial answer">{run.answer.clone()}</pre> }.into_any(),
        };
        let outdated = (run.revision != revision).then_some(", before the last change");
        view! { <div id="trial-result" class="stack"><p role="status">{status_badge(run.status)}<span class="muted">{format!(" in {total_ms:.1} ms")}{outdated}</span></p>{shown}</div> }
    });
    view! {
        <section id="trial" class="card stack trial" aria-label="Trial">
            <div><h2>"Try it"</h2><p class="muted">"It reads and looks up for real, and writes nothing."</p></div>
            {parameters.collect_view()}{body}{token}{format}
            <div class="actions">{button("", "try", 1, "Run trial")}</div>
            {result}
        </section>
    }
    .into_any()
}

pub async fn page(about: &About, name: &str) -> Result<(String, AnyView), Problem> {
    let (actor, consumer, asked) = (&about.asked.actor, &about.consumer, &about.asked.fields);
    let (state, last) = (
        about.hub.endpoint(actor, &consumer.name, name).await?,
        about.hub.last_trial(actor, &consumer.name, name).await?,
    );
    let named = asked.text("step").and_then(|step| place_of(&step, &state.draft.steps, "/steps"));
    let open = named.unwrap_or(asked.get("at").into());
    let drawing = Drawing { consumer, draft: &state.draft, trial: last.as_ref(), open: &open };
    let is_untried = state.draft.answer.shape.is_none() && !state.draft.steps.is_empty();
    let advice = is_untried.then_some("Run a trial, so that the docs can describe the answer.");
    let page = view! {
        <form id=format!("builder-{name}") method="post" action="/ui/served/edit-endpoint" class="stack" data-stays novalidate>
            // Enter presses the first button, which must only save.
            <button type="submit" hidden></button>
            {hidden("consumer", &consumer.name)}{hidden("endpoint", name)}{hidden("revision", state.revision)}{hidden("at", &open)}
            <div class="builder-head">
                <div class="page-head">
                    <h1>{name.to_owned()}</h1>
                    <button type="submit">"Save draft"</button>
                    {button("primary", "publish", 1, "Publish")}
                </div>
                <output></output>
            </div>
            <p class="facts"><a href=about.path("")>{consumer.name.clone()}</a><span>{state_badges(&state)}</span><span>{advice}</span></p>
            <div class="builder">{drawing.whole()}{trial(about, &state.draft, state.revision, last.as_ref())}</div>
        </form>
        {versions::section(about, &state).await?}
    };
    Ok((name.into(), page.into_any()))
}
