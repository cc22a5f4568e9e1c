//! Adding widgets, and renaming or deleting the dashboard.

use leptos::prelude::*;
use muster_model::dashboard::WidgetKind;
use serde::{Deserialize, Serialize};

use super::board::Board;
use crate::{
    components::{
        Confirm, Field, Post, PostForm, failure, follow_answer, hidden, options, options_or,
        outcome, submit,
    },
    error::AppError,
    live::{self, loaded},
};

const KINDS: [(&str, &str); 7] = [
    ("value", "Value"),
    ("gauge", "Gauge"),
    ("chart", "Chart"),
    ("switch", "Switch"),
    ("slider", "Slider"),
    ("table", "Table"),
    ("summary", "Fleet summary"),
];
const PERIODS: [(&str, &str); 5] = [
    ("1", "1 hour"),
    ("24", "24 hours"),
    ("168", "7 days"),
    ("720", "30 days"),
    ("8760", "1 year"),
];

/// Devices, properties, products and groups, each as values with their labels.
type Choices = [Vec<(String, String)>; 4];

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct WidgetForm {
    title: String,
    device: String,
    property: String,
    product: String,
    group: String,
    hours: Option<u32>,
}

#[cfg(feature = "ssr")]
pub async fn edit(
    id: i64,
    change: impl FnOnce(&mut muster_model::dashboard::Dashboard) -> Result<(), muster_model::Problem>,
) -> Result<(), AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    actor.require(muster_model::people::Role::Operator)?;
    let before = platform.dashboard(&actor, id).await?;
    let mut after = before.clone();
    change(&mut after)?;
    platform.replace_dashboard(&actor, after, Some(&before)).await?;
    Ok(())
}

/// `typed` is what stands in the device field.
#[server(prefix = "/ui", endpoint = "widget-choices")]
async fn list_choices(id: i64, #[server(default)] typed: String) -> Result<Choices, AppError> {
    use muster_model::{PageQuery, filter::DeviceFilter};

    let (platform, actor) = crate::server::signed_in()?;
    let (own, models) = (
        platform.dashboard(&actor, id).await?.product,
        crate::server::all_products(&platform, &actor).await?,
    );
    let named =
        typed.split_once('.').filter(|(key, _)| models.iter().any(|model| model.key == *key));
    let (product, search) =
        named.map_or((None, typed.as_str()), |(key, name)| (Some(key.to_owned()), name));
    let filter = DeviceFilter {
        search: Some(search.into()),
        product: product.clone(),
        ..DeviceFilter::default()
    };
    let devices = platform.devices(&actor, &filter, &PageQuery::first(50)).await?.items;
    let wanted = product.or(own);
    let relevant =
        models.iter().filter(|model| wanted.as_ref().is_none_or(|key| *key == model.key));
    let properties = relevant
        .flat_map(|model| &model.properties)
        .map(|(name, property)| (name.clone(), crate::format::property_label(name, property)));
    let properties = std::collections::BTreeMap::from_iter(properties);
    Ok([
        devices.iter().map(|device| (device.login(), device.title().to_owned())).collect(),
        properties.into_iter().collect(),
        models.into_iter().map(|model| (model.key, model.name)).collect(),
        platform
            .groups(&actor, None)
            .await?
            .into_iter()
            .map(|group| (group.id.to_string(), group.name))
            .collect(),
    ])
}

#[server(prefix = "/ui", endpoint = "add-widget")]
async fn add_widget(id: i64, kind: WidgetKind, form: WidgetForm) -> Result<(), AppError> {
    use crate::server::given;

    let (width, height) =
        if matches!(kind, WidgetKind::Chart | WidgetKind::Table) { (2, 2) } else { (1, 1) };
    let is_of_one = kind.is_of_one_device();
    let widget = muster_model::dashboard::Widget {
        kind,
        title: form.title.trim().into(),
        device: given(form.device).filter(|_| is_of_one).map(|login| login.parse()).transpose()?,
        property: if kind == WidgetKind::Summary {
            String::new()
        } else {
            form.property.trim().into()
        },
        product: given(form.product).filter(|_| !is_of_one),
        group: form.group.parse().ok().filter(|_| !is_of_one),
        hours: form.hours.unwrap_or(24),
        width,
        height,
    };
    edit(id, |dashboard| {
        dashboard.widgets.push(widget);
        Ok(())
    })
    .await
}

#[server(prefix = "/ui", endpoint = "rename-dashboard")]
async fn rename_dashboard(id: i64, name: String) -> Result<(), AppError> {
    edit(id, |dashboard| {
        dashboard.name = name;
        Ok(())
    })
    .await
}

#[server(prefix = "/ui", endpoint = "delete-dashboard")]
async fn delete_dashboard(id: i64) -> Result<String, AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    platform.delete_dashboard(&actor, id).await?;
    Ok(crate::server::continue_at("/dashboards".into()))
}

pub fn section(id: i64, board: Memo<Board>) -> AnyView {
    let (add, rename, delete) =
        (Post::<AddWidget>::new(), Post::<RenameDashboard>::new(), Post::<DeleteDashboard>::new());
    follow_answer(delete);
    let (Board { name, is_for_product, .. }, typed) = (board.get(), RwSignal::new(String::new()));
    let owned = |pairs: &[(&str, &str)]| {
        Vec::from_iter(pairs.iter().map(|(value, label)| (value.to_string(), label.to_string())))
    };
    let fields = move |choices: Memo<Choices>| {
        let [devices, properties, products, groups] =
            [0, 1, 2, 3].map(|list| live::part(choices, move |choices| choices[list].clone()));
        let (hint, any_product) = match is_for_product {
            true => ("Empty for whichever device is shown.", "This dashboard's"),
            false => ("As productKey.deviceName.", "Any product"),
        };
        view! {
            <div class="row">
                <div class="if-device"><Field label="Device" hint>
                    <input name="form[device]" list="devices" autocomplete="off" autocapitalize="none" on:input=move |event| typed.set(event_target_value(&event)) />
                </Field></div>
                <div class="if-fleet"><Field label="Product"><select name="form[product]">{move || options_or(any_product, products.get(), "")}</select></Field></div>
                <div class="if-fleet"><Field label="Group"><select name="form[group]">{move || options_or("Any group", groups.get(), "")}</select></Field></div>
                <div class="if-property"><Field label="Property" hint="A table takes several, with commas.">
                    <input name="form[property]" list="properties" autocomplete="off" autocapitalize="none" />
                </Field></div>
            </div>
            <datalist id="devices">{move || options(devices.get(), "")}</datalist>
            <datalist id="properties">{move || options(properties.get(), "")}</datalist>
        }
    };
    let question = format!("Delete the dashboard {name}?");
    view! {
        <PostForm action=add class="card stack narrow new-widget">
            <h2>"Add a widget"</h2>
            {hidden("id", id)}
            <div class="row">
                <Field label="Widget"><select name="kind">{options(owned(&KINDS), "")}</select></Field>
                <Field label="Title"><input name="form[title]" placeholder="Optional" autocomplete="off" /></Field>
                <div class="if-chart"><Field label="Period"><select name="form[hours]">{options(owned(&PERIODS), "24")}</select></Field></div>
            </div>
            {loaded(move || typed.get(), move |typed| list_choices(id, typed), fields)}
            {outcome(add, "")}
            <div class="actions">{submit(add, "primary", "Add widget")}</div>
        </PostForm>
        <section class="card stack narrow">
            <PostForm action=rename class="row">
                {hidden("id", id)}
                <Field label="Dashboard name"><input name="name" required value=name /></Field>
                {submit(rename, "", "Rename")}
            </PostForm>
            <div class="actions">
                <Confirm id="delete" label="Delete dashboard" question consequence="Its links stop working. Its devices are not touched.">
                    <PostForm action=delete>{hidden("id", id)}{submit(delete, "danger", "Delete")}</PostForm>
                </Confirm>
            </div>
            {[outcome(rename, ""), failure(delete)]}
        </section>
    }
    .into_any()
}
