//! Dashboards: how they are laid out, and what they show at one moment.

use serde::{Deserialize, Serialize};

use crate::{
    DeviceAddress, Json, Problem,
    alert::{AlertState, Severity},
    check_label,
    filter::GroupId,
    fleet::{Device, Presences},
    history::Series,
    limits,
    thing::Property,
};

pub const GRID_COLUMNS: u8 = 4;
pub const TALLEST_ROWS: u8 = 3;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Dashboard {
    /// Given by the server.
    pub id: i64,
    pub name: String,
    /// With a product, widgets that name no device show whichever of its devices is chosen.
    pub product: Option<String>,
    /// They fill the grid in this order.
    pub widgets: Vec<Widget>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Widget {
    #[serde(rename = "type")]
    pub kind: WidgetKind,
    pub title: String,
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub device: Option<DeviceAddress>,
    /// For a table, any number with commas between.
    pub property: String,
    /// With `group`, the devices of a table, a summary or a list of alerts.
    pub product: Option<String>,
    pub group: Option<GroupId>,
    /// How far back a chart goes.
    pub hours: u32,
    /// From 1 to 4 columns.
    pub width: u8,
    /// From 1 to 3 rows.
    pub height: u8,
}

impl Default for Widget {
    fn default() -> Self {
        Self {
            kind: WidgetKind::Value,
            title: String::new(),
            device: None,
            property: String::new(),
            product: None,
            group: None,
            hours: 24,
            width: 1,
            height: 1,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub enum WidgetKind {
    Value,
    Gauge,
    Chart,
    Switch,
    Slider,
    Table,
    Summary,
    Alerts,
}

impl WidgetKind {
    pub fn is_of_one_device(self) -> bool {
        !matches!(self, Self::Table | Self::Summary | Self::Alerts)
    }
}

impl Widget {
    /// Whether they differ only in how they look.
    pub fn shows_same_as(&self, other: &Self) -> bool {
        let Self { title, width, height, .. } = other.clone();
        Self { title, width, height, ..self.clone() } == *other
    }
}

impl Dashboard {
    /// `chosen` is the name of a device of the dashboard's product.
    pub fn device_of(
        &self,
        widget: &Widget,
        chosen: Option<&str>,
    ) -> Result<DeviceAddress, Problem> {
        match (&widget.device, self.product.as_ref().zip(chosen)) {
            (Some(address), _) => Ok(address.clone()),
            (None, Some((key, name))) => DeviceAddress::new(key, name),
            (None, None) => Err(Problem::invalid("choose a device")),
        }
    }
    pub fn validate(&self) -> Result<(), Problem> {
        if self.widgets.len() > limits::WIDGETS_PER_DASHBOARD {
            let most = limits::WIDGETS_PER_DASHBOARD;
            return Err(Problem::invalid(format!("a dashboard has at most {most} widgets")));
        }
        for widget in &self.widgets {
            check_label("a widget's title", &widget.title)?;
            check_label("a widget's property", &widget.property)?;
            let cause = if !(1..=GRID_COLUMNS).contains(&widget.width) {
                "a widget's width must be from 1 to 4"
            } else if !(1..=TALLEST_ROWS).contains(&widget.height) {
                "a widget's height must be from 1 to 3"
            } else if !(1..=limits::RETENTION_DAYS * 24).contains(&widget.hours) {
                "a chart goes back at least an hour, and at most a hundred years"
            } else if widget.kind.is_of_one_device()
                && widget.device.is_none()
                && self.product.is_none()
            {
                "the widget needs a device, unless its dashboard is for a product"
            } else {
                continue;
            };
            return Err(Problem::invalid(cause));
        }
        Ok(())
    }
}

/// A dashboard with its data, and with nothing else of the devices that it shows.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct DashboardData {
    pub name: String,
    /// The title of the chosen device, on a product's dashboard.
    pub device: Option<String>,
    pub widgets: Vec<WidgetData>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct WidgetData {
    #[serde(rename = "type")]
    pub kind: WidgetKind,
    pub title: String,
    pub width: u8,
    pub height: u8,
    pub content: WidgetContent,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub enum WidgetContent {
    Reading {
        property: Property,
        #[cfg_attr(feature = "openapi", schema(value_type = Option<serde_json::Value>))]
        value: Option<Json>,
        timestamp: Option<i64>,
        online: bool,
    },
    Chart {
        property: Property,
        from: i64,
        to: i64,
        series: Series,
    },
    Table {
        columns: Vec<String>,
        rows: Vec<TableRow>,
        /// Of all that match, of which the rows are the first.
        total: u64,
    },
    Summary(Presences),
    /// Those that are open or acknowledged.
    Alerts {
        rows: Vec<AlertLine>,
        /// Of all that match, of which the rows are the newest.
        total: u64,
    },
    /// Why there is nothing to show.
    Problem(String),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct TableRow {
    pub title: String,
    pub online: bool,
    #[cfg_attr(feature = "openapi", schema(value_type = Vec<Object>))]
    pub values: Vec<Json>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct AlertLine {
    pub rule_name: String,
    pub device_title: Option<String>,
    pub severity: Severity,
    pub state: AlertState,
    pub opened_at: i64,
}

impl TableRow {
    pub fn of(device: &Device, columns: &[&str]) -> Self {
        let value = |name: &&str| device.values.as_ref()?.get(*name).cloned();
        Self {
            title: device.title().into(),
            online: device.online,
            values: columns.iter().map(|name| value(name).unwrap_or_default()).collect(),
        }
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams, utoipa::ToSchema), into_params(parameter_in = Query))]
pub struct ChosenDevice {
    /// A device's name, on a product's dashboard.
    pub device: Option<String>,
}

/// Lets anyone who has its token read one dashboard.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct SharedLink {
    pub id: i64,
    pub device: Option<String>,
    pub created_by: String,
    pub created_at: i64,
    /// Only in the answer that makes the link. Its page is `/shared/{token}`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
}
