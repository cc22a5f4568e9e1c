//! The form that adds a widget, or changes what one shows.

use leptos::prelude::*;
use leptos_router::hooks::use_navigate;
use serde::{Deserialize, Serialize};

use super::board::Board;
use crate::{
    components::{Empty, Field, Post, PostForm, hidden, options, options_or, outcome, submit},
    error::AppError,
    live::{self, loaded},
};

const KINDS: [(&str, &str); 8] = [
    ("value", "Value"),
    ("gauge", "Gauge"),
    ("chart", "Chart"),
    ("switch", "Switch"),
    ("slider", "Slider"),
    ("table", "Table"),
    ("summary", "Fleet summary"),
    ("alerts", "Alerts"),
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

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WidgetForm {
    kind: String,
    title: String,
    device: String,
    property: String,
    product: String,
    group: String,
    hours: Option<u32>,
}

#[cfg(feature = "ssr")]
impl WidgetForm {
    pub fn of(widget: muster_model::dashboard::Widget) -> Self {
        Self {
            kind: crate::format::value(&serde_json::json!(widget.kind)),
            title: widget.title,
            device: widget.device.map(|address| address.to_string()).unwrap_or_default(),
            property: widget.property,
            product: widget.product.unwrap_or_default(),
            group: widget.group.map(|id| id.to_string()).unwrap_or_default(),
            hours: Some(widget.hours),
        }
    }

    /// Without the fields that the form hides for its kind.
    fn widget(self) -> Result<muster_model::dashboard::Widget, muster_model::Problem> {
        use muster_model::dashboard::{Widget, WidgetKind};

        use crate::server::given;

        let kind: WidgetKind = serde_json::from_value(self.kind.into())
            .map_err(|_| muster_model::Problem::invalid("choose a kind of widget"))?;
        let size = if matches!(kind, WidgetKind::Chart | WidgetKind::Table | WidgetKind::Alerts) {
            2
        } else {
            1
        };
        let is_of_one = kind.is_of_one_device();
        Ok(Widget {
            kind,
            title: self.title.trim().into(),
            device: given(self.device)
                .filter(|_| is_of_one)
                .map(|login| login.parse())
                .transpose()?,
            property: if matches!(kind, WidgetKind::Summary | WidgetKind::Alerts) {
                ""
            } else {
                self.property.trim()
            }
            .into(),
            product: given(self.product).filter(|_| !is_of_one),
            group: self.group.parse().ok().filter(|_| !is_of_one),
            hours: self.hours.unwrap_or(24),
            width: size,
            height: size,
        })
    }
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

/// With a `place`, it replaces the widget there and keeps its size.
#[server(prefix = "/ui", endpoint = "save-widget")]
async fn save_widget(id: i64, place: Option<usize>, form: WidgetForm) -> Result<(), AppError> {
    use muster_model::{Problem, dashboard::Widget};

    super::editor::edit(id, |dashboard| {
        let widget = form.widget()?;
        match place {
            None => dashboard.widgets.push(widget),
            Some(place) => {
                let old =
                    dashboard.widgets.get_mut(place).ok_or(Problem::not_found("widget", place))?;
                *old = Widget { width: old.width, height: old.height, ..widget };
            }
        }
        Ok(())
    })
    .await
}

pub fn for_new(id: i64, is_for_product: bool) -> AnyView {
    let save = Post::<SaveWidget>::new();
    view! {
        <PostForm action=save class="card stack narrow widget-form">
            <h2>"Add a widget"</h2>
            {[fields(id, is_for_product, WidgetForm::default()), outcome(save, "")]}
            <div class="actions">{submit(save, "primary", "Add widget")}</div>
        </PostForm>
    }
    .into_any()
}

/// Of the widget whose `place` is in the URL.
pub fn for_change(id: i64, board: Board, then_path: String) -> AnyView {
    let place = live::query("place").get().parse().unwrap_or(usize::MAX);
    let Some(form) = board.forms.into_iter().nth(place) else {
        return view! { <Empty title="No such widget">"It may have been removed."</Empty> }
            .into_any();
    };
    let (save, navigate) = (Post::<SaveWidget>::new(), use_navigate());
    save.after_success(Box::new(move || navigate(&then_path, Default::default())));
    view! {
        <PostForm action=save class="card stack narrow widget-form">
            <h2>"Change a widget"</h2>
            {[hidden("place", place), fields(id, board.is_for_product, form), outcome(save, "")]}
            <div class="actions">{submit(save, "primary", "Save widget")}</div>
        </PostForm>
    }
    .into_any()
}

fn fields(id: i64, is_for_product: bool, form: WidgetForm) -> AnyView {
    let owned = |pairs: &[(&str, &str)]| {
        Vec::from_iter(pairs.iter().map(|(value, label)| (value.to_string(), label.to_string())))
    };
    let (hours, mut periods) = (form.hours.unwrap_or(24).to_string(), owned(&PERIODS));
    // The API takes any number of hours.
    if !periods.iter().any(|(value, _)| *value == hours) {
        periods.push((hours.clone(), format!("{hours} hours")));
    }
    let (kinds, title) = (options(owned(&KINDS), &form.kind), form.title.clone());
    let typed = RwSignal::new(form.device.clone());
    let sources = move |choices: Memo<Choices>| {
        let WidgetForm { device, property, product, group, .. } = form.clone();
        let [devices, properties, products, groups] =
            [0, 1, 2, 3].map(|list| live::part(choices, move |choices| choices[list].clone()));
        let (hint, any_product) = match is_for_product {
            true => ("Empty for whichever device is shown.", "This dashboard's"),
            false => ("Such as plug.plug-01.", "Any product"),
        };
        view! {
            <div class="row">
                <div class="if-device"><Field label="Device" hint>
                    <input name="form[device]" value=device list="devices" autocomplete="off" autocapitalize="none" on:input=move |event| typed.set(event_target_value(&event)) />
                </Field></div>
                <div class="if-fleet"><Field label="Product"><select name="form[product]">{move || options_or(any_product, products.get(), &product)}</select></Field></div>
                <div class="if-fleet"><Field label="Group"><select name="form[group]">{move || options_or("Any group", groups.get(), &group)}</select></Field></div>
                <div class="if-property"><Field label="Property" hint="A table takes several, with commas.">
                    <input name="form[property]" value=property list="properties" autocomplete="off" autocapitalize="none" />
                </Field></div>
            </div>
            <datalist id="devices">{move || options(devices.get(), "")}</datalist>
            <datalist id="properties">{move || options(properties.get(), "")}</datalist>
        }
    };
    view! {
        {hidden("id", id)}
        <div class="row">
            <Field label="Widget"><select name="form[kind]">{kinds}</select></Field>
            <Field label="Title"><input name="form[title]" value=title placeholder="Optional" autocomplete="off" /></Field>
            <div class="if-chart"><Field label="Period"><select name="form[hours]">{options(periods, &hours)}</select></Field></div>
        </div>
        {loaded(move || typed.get(), move |typed| list_choices(id, typed), sources)}
    }
    .into_any()
}
