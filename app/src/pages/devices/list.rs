//! The table of devices, with sortable live values and a selection for bulk actions.

use leptos::prelude::*;
use muster_model::fleet::Device;
use serde::{Deserialize, Serialize};

use crate::{
    components::{Ago, Empty, Pager, PresenceBadge, link},
    error::AppError,
    format,
    live::{self, loaded, part},
    viewer::may_command,
};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    /// Properties by name and label. With none, each row has its own first few.
    columns: Vec<(String, String)>,
    /// Each with its readings by label.
    rows: Vec<(Device, Vec<(String, String)>)>,
    next: Option<String>,
}

#[server(prefix = "/ui", endpoint = "devices")]
async fn list_devices(
    #[server(default)] filter: String,
    #[server(default)] cursor: String,
) -> Result<Listing, AppError> {
    use muster_model::{filter::Order, thing::PropertyType};

    use crate::server::{all_products, page_of, read_filter, signed_in};
    const COLUMNS: usize = 5;

    let ((platform, actor), filter) = (signed_in()?, read_filter(&filter)?);
    let states = platform.device_states(&actor, &filter, &page_of(cursor, 50), None).await?;
    let mut models = all_products(&platform, &actor).await?;
    models.retain(|model| filter.product.as_ref().is_none_or(|key| *key == model.key));
    let mut names = Vec::from_iter(filter.columns().into_iter().map(String::from));
    if let ([only], true) = (&models[..], names.is_empty()) {
        let plain =
            only.properties.iter().filter(|(_, property)| property.kind != PropertyType::Json);
        names.extend(plain.take(COLUMNS).map(|(name, _)| name.clone()));
    }
    let sorted_by =
        if let Order::Value(name) = filter.order()?.0 { Some(name.to_owned()) } else { None };
    for name in
        filter.conditions()?.into_iter().map(|condition| condition.property).chain(sorted_by)
    {
        names.extend(Some(name).filter(|name| !names.contains(name)));
    }
    let label_of = |name: &String| {
        let property = models.iter().find_map(|model| model.properties.get(name));
        property.map_or(name.clone(), |property| format::property_label(name, property))
    };
    let mut rows = Vec::new();
    for state in states.items {
        let Some(model) = models.iter().find(|model| model.key == state.device.product_key) else {
            continue;
        };
        let reading = |name: &String| {
            let property = model.properties.get(name)?;
            let value = format::reading_with_unit(state.shadow.reported.get(name)?, property);
            Some((format::property_label(name, property), value.chars().take(40).collect()))
        };
        let readings = match names.is_empty() {
            true => model.properties.keys().filter_map(reading).take(3).collect(),
            false => names.iter().map(|name| reading(name).unwrap_or_default()).collect(),
        };
        rows.push((state.device, readings));
    }
    let columns = names.iter().map(|name| (name.clone(), label_of(name))).collect();
    Ok(Listing { columns, rows, next: states.next })
}

pub fn section(filter: Memo<String>) -> AnyView {
    let [cursor, sort] = ["cursor", "sort"].map(live::query);
    let (selected, may_change) = (RwSignal::new(Vec::<String>::new()), may_command());
    // What a new filter hides must not stay selected.
    Effect::new(move || filter.with(|_| selected.set(Vec::new())));
    let heading = move |key: String, label: String| {
        let order = match sort.get().as_str() {
            "" if key == "name" => Some("ascending"),
            sort if sort == key => Some("ascending"),
            sort if sort.strip_prefix('-') == Some(&key) => Some("descending"),
            _ => None,
        };
        let (filter, wanted) =
            (filter.get(), if order == Some("ascending") { format!("-{key}") } else { key });
        let others =
            filter.split('&').filter(|pair| !pair.is_empty() && !pair.starts_with("sort="));
        let href = others
            .fold(format::with_query("/devices", "sort", &wanted), |href, pair| href + "&" + pair);
        view! { <th scope="col" aria-sort=order><a href=href>{label}</a></th> }.into_any()
    };
    let body = move |listing: Memo<Listing>| {
        let logins = part(listing, |listing| {
            Vec::from_iter(listing.rows.iter().map(|(device, _)| device.login()))
        });
        let (columns, is_empty) =
            (part(listing, |listing| listing.columns.clone()), part(logins, Vec::is_empty));
        let headings = move || {
            let values = columns
                .get()
                .into_iter()
                .map(|(name, label)| heading(format!("value.{name}"), label));
            let plain = |label: &'static str| view! { <th scope="col">{label}</th> }.into_any();
            let first = [heading("name".into(), "Device".into()), plain("Status")];
            let latest = columns.with(Vec::is_empty).then(|| plain("Latest"));
            let last = [plain("Product"), heading("lastSeen".into(), "Last seen".into())];
            Vec::from_iter(first.into_iter().chain(values).chain(latest).chain(last))
        };
        let rows = move || {
            let Listing { columns, rows, .. } = listing.get();
            let box_for = |device: &Device| {
                may_change.then(|| {
                    selector(
                        format!("Select {}", device.title()),
                        Signal::stored(vec![device.login()]),
                        selected,
                    )
                })
            };
            rows.into_iter()
                .map(|(device, readings)| {
                    row(box_for(&device), device, readings, !columns.is_empty())
                })
                .collect_view()
        };
        let table = move || {
            match (is_empty.get(), is_empty.get() && filter.with(String::is_empty)) {
            (_, true) => view! { <Empty title="No devices yet">"The " <a href="/">"overview"</a> " leads you to the first one."</Empty> }.into_any(),
            (true, _) => view! { <Empty title="No device matches">"Change the filters, or " <a href="/devices">"show all devices"</a> "."</Empty> }.into_any(),
            _ => view! {
                {may_change.then(|| bulk_bar(filter, logins, selected))}
                <table class="sortable"><thead><tr>{headings}</tr></thead><tbody>{rows}</tbody></table>
            }
            .into_any(),
        }
        };
        view! {
            <div class="card flush">{table}</div>
            <Pager next=part(listing, |listing| listing.next.clone()) />
        }
    };
    loaded(
        move || (filter.get(), cursor.get()),
        |(filter, cursor)| list_devices(filter, cursor),
        body,
    )
}

fn bulk_bar(
    filter: Memo<String>,
    logins: Memo<Vec<String>>,
    selected: RwSignal<Vec<String>>,
) -> AnyView {
    let of_selection = move || {
        let chosen = selected.get();
        let (href, label) = (
            format::with_query("/bulk/new", "devices", &chosen.join(",")),
            format!("Change {} selected", chosen.len()),
        );
        (!chosen.is_empty()).then(|| link("button primary", href, label))
    };
    view! {
        <div class="actions bulk-bar">
            {selector("Select this page".into(), logins.into(), selected)}
            {of_selection}
            {move || link("button", format!("/bulk/new?{}", filter.get()), "Change all that match".into())}
        </div>
    }
    .into_any()
}

/// Ticked while all of `logins` are selected.
fn selector(
    label: String,
    logins: Signal<Vec<String>>,
    selected: RwSignal<Vec<String>>,
) -> AnyView {
    let is_ticked = move || {
        selected.with(|selected| {
            logins.with(|logins| logins.iter().all(|login| selected.contains(login)))
        })
    };
    let change = move |event| {
        let logins = logins.get();
        selected.update(|selected| {
            selected.retain(|login| !logins.contains(login));
            selected.extend(logins.into_iter().filter(|_| event_target_checked(&event)));
        });
    };
    view! { <input type="checkbox" class="selector needs-wasm" aria-label=label.clone() title=label prop:checked=is_ticked on:change=change /> }.into_any()
}

fn row(
    selector: Option<AnyView>,
    device: Device,
    readings: Vec<(String, String)>,
    in_columns: bool,
) -> AnyView {
    let values = match in_columns {
        true => {
            let cell = |(label, value): (String, String)| view! { <td class="number" class:absent=value.is_empty() data-label=label>{value.clone()}</td> };
            readings.into_iter().map(cell).collect_view().into_any()
        }
        false => {
            let reading = |(label, value): (String, String)| view! { <span class="reading"><small>{label}</small> " " {value}</span> };
            view! { <td class="wide">{readings.into_iter().map(reading).collect_view()}</td> }
                .into_any()
        }
    };
    view! {
        <tr>
            <td class="named">
                {selector}
                {link("", format::device_path(&device.product_key, &device.name), device.title().to_owned())}
                <small class="below">{(!device.label.is_empty()).then(|| device.name.clone())}</small>
            </td>
            <td class="short"><PresenceBadge device=device.clone() /></td>
            {values}
            <td class="short muted">{device.product_key.clone()}</td>
            <td class="short muted">{device.last_seen.map_or_else(|| "Never".into_any(), |time_ms| view! { <Ago time_ms /> }.into_any())}</td>
        </tr>
    }
    .into_any()
}
