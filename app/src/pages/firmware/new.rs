//! The form that starts a rollout. It starts only what it has just shown.

use leptos::prelude::*;
use muster_model::{
    PageQuery, Problem,
    filter::DeviceFilter,
    firmware::{FirmwareQuery, NewRollout, RolloutPreview},
    limits,
    people::Role,
};
use muster_platform::{Actor, Platform};

use super::{path_of, plan};
use crate::{
    components::{Empty, Field, Toggle, hidden, options, options_or},
    error::AppError,
    format,
    served::{Asked, Fields, Typed},
    server::{continue_at, signed_in},
};

#[server(prefix = "/ui", endpoint = "served/start-rollout")]
async fn start_rollout(#[server(flatten)] typed: Typed) -> Result<String, AppError> {
    let (platform, actor) = signed_in()?;
    let new = read(&platform, &actor, &Fields(typed)).await?;
    Ok(continue_at(path_of(platform.start_rollout(&actor, new).await?.id)))
}

async fn read(platform: &Platform, actor: &Actor, fields: &Fields) -> Result<NewRollout, Problem> {
    actor.require(Role::Operator)?;
    let image = platform.firmware(actor, fields.parsed("image")?.unwrap_or_default()).await?;
    let filter = DeviceFilter {
        group: fields.parsed("group")?,
        tag: fields.text("tag"),
        search: fields.text("search"),
        conditions: fields.text("where"),
        ..DeviceFilter::default()
    };
    Ok(NewRollout {
        product: image.product_key,
        version: image.version,
        filter: Some(filter),
        plan: plan::read(fields)?,
        expect: fields.parsed("expect")?,
    })
}

fn review(platform: &Platform, new: &NewRollout, preview: RolloutPreview) -> AnyView {
    let RolloutPreview { devices, waves, already_running, without_version, without_way_back } =
        preview;
    let sizes = Vec::from_iter(waves.iter().map(|size| format::count(*size))).join(" + ");
    let summary = match devices {
        0 => "No device would be updated.".into(),
        _ => format!(
            "{} will be updated to {}, in waves of {sizes}.",
            format::devices(devices),
            new.version
        ),
    };
    let remarks = [
        (already_running, "", "Left out, as they already run it"),
        (without_version, "notice warn", "Waiting until they report a version"),
        (
            without_way_back,
            "notice warn",
            "Cannot be rolled back until the version that they run now is uploaded",
        ),
    ];
    let remarks = remarks.map(|(count, class, what)| {
        (count > 0)
            .then(|| view! { <p class=class>{format!("{what}: {}.", format::devices(count))}</p> })
    });
    let origin = platform.download_origin().to_owned();
    let is_local = ["://127.", "://[::1]", "://localhost"].iter().any(|host| origin.contains(host));
    view! {
        <div role="status"><h2>{summary}</h2></div>
        {remarks}
        {is_local.then(|| view! { <p class="muted">"Download links start with " {origin.clone()} ". For devices on other machines that download over HTTP, start Muster with " <code>"--public-url"</code> "."</p> })}
        {hidden("expect", devices)}
        {(devices > 0).then(|| view! { <div class="actions"><button type="submit" class="primary" formmethod="post" formaction="/ui/served/start-rollout">"Start rollout"</button></div> })}
    }.into_any()
}

pub async fn page(asked: Asked) -> Result<(String, AnyView), Problem> {
    let Asked { platform, actor, fields, .. } = &asked;
    actor.require(Role::Operator)?;
    let images = platform
        .firmware_list(actor, &FirmwareQuery::default(), &PageQuery::first(limits::LIST_PAGE))
        .await?
        .items;
    let images =
        Vec::from_iter(images.into_iter().map(|image| {
            (image.id.to_string(), format!("{} {}", image.product_key, image.version))
        }));
    let groups = Vec::from_iter(
        platform
            .groups(actor, None)
            .await?
            .into_iter()
            .map(|group| (group.id.to_string(), group.name)),
    );
    let reviewed = async {
        let new = read(platform, actor, fields).await?;
        let preview = platform.preview_rollout(actor, &new).await?;
        Ok::<_, Problem>(review(platform, &new, preview))
    };
    let reviewed = match fields.has("review") {
        true => Some(reviewed.await.unwrap_or_else(|problem| view! { <p class="notice bad" role="alert">{format::sentence(&problem.message)}</p> }.into_any())),
        false => None,
    };
    let plan_fields = plan::fields(&asked, platform.channels(actor).await?);
    let (has_none, now_ms) = (images.is_empty(), platform.clock.now_ms());
    let (images, groups) = (
        options(images, fields.get("image")),
        options_or("All of the image's product", groups, fields.get("group")),
    );
    let [tag, search, conditions] =
        ["tag", "search", "where"].map(|name| fields.get(name).to_owned());
    let content = match has_none {
        true => view! { <div class="card"><Empty title="Nothing to roll out">"First " <a href="/firmware/images/new">"upload an image"</a> "."</Empty></div> }.into_any(),
        false => view! {
            <form id="plan" class="card stack narrow" action="/firmware/rollouts/new">
                <Field label="Image"><select name="image">{images}</select></Field>
                <Field label="Devices"><select name="group">{groups}</select></Field>
                <Toggle summary="Only some of them"><div class="stack">
                    <div class="row">
                        <Field label="With the tag"><input name="tag" value=tag autocomplete="off" /></Field>
                        <Field label="Name or label holds"><input name="search" value=search autocomplete="off" /></Field>
                    </div>
                    <Field label="Current values" hint="Such as battery > 40, valve = closed"><input name="where" value=conditions autocomplete="off" /></Field>
                </div></Toggle>
                {plan_fields}
                // Its value makes each review a new address, and so a new result.
                <div class="actions"><button type="submit" name="review" value=now_ms>"Review"</button><a class="button" href="/firmware/rollouts">"Cancel"</a></div>
                {reviewed.map(|reviewed| view! { <div class="result review stack">{reviewed}</div> })}
                <output></output>
            </form>
        }
        .into_any(),
    };
    let page = view! { <div class="page-head"><h1>"New rollout"</h1></div> {content} };
    Ok(("New rollout".into(), page.into_any()))
}
