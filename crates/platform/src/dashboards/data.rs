//! What a dashboard's widgets show.

use muster_model::{
    DeviceAddress, PageQuery, Problem, ProblemKind,
    alert::{Alert, AlertFilter},
    dashboard::{
        AlertLine, Dashboard, DashboardData, TableRow, Widget, WidgetContent, WidgetData,
        WidgetKind,
    },
    filter::DeviceFilter,
    history::ChartQuery,
    limits,
    people::Role,
    time::HOUR_MS,
};
use muster_store::dashboards;
use tokio::sync::watch;

use crate::{Actor, Platform, Result, actor::Reach, secrets};

impl Platform {
    pub async fn dashboard_data(
        &self,
        actor: &Actor,
        id: i64,
        device: Option<&str>,
    ) -> Result<DashboardData> {
        self.data_of(actor, &self.dashboard(actor, id).await?, device).await
    }

    /// All that a link gives.
    pub async fn shared_data(&self, token: &str) -> Result<DashboardData> {
        let (visitor, dashboard, device) = self.open_link(token).await?;
        let mut data = self.data_of(&visitor, &dashboard, device.as_deref()).await?;
        for widget in &mut data.widgets {
            match &mut widget.content {
                WidgetContent::Problem(cause) => *cause = "this cannot be shown at present".into(),
                WidgetContent::Reading { property, .. } | WidgetContent::Chart { property, .. } => {
                    (property.aliases, property.scale, property.offset) = Default::default();
                }
                _ => {}
            }
        }
        Ok(data)
    }

    /// Signals each change to a device that the link's dashboard names.
    pub async fn watch_shared(&self, token: &str) -> Result<watch::Receiver<()>> {
        let (visitor, dashboard, chosen) = self.open_link(token).await?;
        let mut devices = Vec::new();
        for widget in &dashboard.widgets {
            if let Ok(address) = dashboard.device_of(widget, chosen.as_deref()) {
                devices.extend(
                    self.find_device(&visitor, &address).await.ok().map(|device| device.id()),
                );
            }
        }
        Ok(self.live.watch_devices(devices))
    }

    pub async fn check_link(&self, token: &str) -> Result<()> {
        self.open_link(token).await.map(drop)
    }

    /// The actor may read more than the widgets show, and so must never leave this module.
    async fn open_link(&self, token: &str) -> Result<(Actor, Dashboard, Option<String>)> {
        let found = dashboards::by_link(&self.db, &secrets::digest(token)).await?;
        let (tenant, dashboard, device) = found.ok_or_else(|| {
            ProblemKind::NotFound.because("this link is wrong, or has been revoked")
        })?;
        let mut visitor = Actor::new(String::new(), Role::Viewer, tenant);
        if let Some(chosen) = &device {
            visitor.reach = Some(self.reach_of_link(&dashboard, chosen).await?.into());
        }
        Ok((visitor, dashboard, device))
    }

    /// A link for one device must not list its neighbours in a table.
    async fn reach_of_link(&self, dashboard: &Dashboard, chosen: &str) -> Result<Reach> {
        let mut reach = Reach::default();
        for widget in dashboard.widgets.iter().chain([&Widget::default()]) {
            reach.groups.extend(widget.group);
            if let Some(device) =
                self.registry.by_address(&dashboard.device_of(widget, Some(chosen))?).await?
            {
                reach.devices.insert(device.id());
                reach.products.insert(device.product.id);
            }
        }
        Ok(reach)
    }

    async fn data_of(
        &self,
        actor: &Actor,
        dashboard: &Dashboard,
        chosen: Option<&str>,
    ) -> Result<DashboardData> {
        let device = match dashboard.product.as_ref().zip(chosen) {
            Some((key, name)) => {
                Some(self.device(actor, &DeviceAddress::new(key, name)?).await?.title().to_owned())
            }
            None => None,
        };
        let mut widgets = Vec::new();
        for widget in &dashboard.widgets {
            let shown = match widget.kind.is_of_one_device() {
                true => self.of_device(actor, dashboard, widget, chosen).await,
                false => self.of_fleet(actor, dashboard, widget).await,
            };
            let (usual_title, content) = shown.unwrap_or_else(|problem| {
                (widget.property.clone(), WidgetContent::Problem(problem.message))
            });
            let title = if widget.title.is_empty() { usual_title } else { widget.title.clone() };
            let Widget { kind, width, height, .. } = *widget;
            widgets.push(WidgetData { kind, title, width, height, content });
        }
        Ok(DashboardData { name: dashboard.name.clone(), device, widgets })
    }

    async fn of_device(
        &self,
        actor: &Actor,
        dashboard: &Dashboard,
        widget: &Widget,
        chosen: Option<&str>,
    ) -> Result<(String, WidgetContent)> {
        let address = dashboard.device_of(widget, chosen)?;
        let (known, device) =
            (self.find_device(actor, &address).await?, self.device(actor, &address).await?);
        let (name, property) = known.product.declared(&widget.property)?;
        let label = property.label.as_ref().unwrap_or(name);
        let title = if widget.device.is_some() {
            format!("{} · {label}", device.title())
        } else {
            label.clone()
        };
        let property = property.clone();
        if widget.kind == WidgetKind::Chart {
            let (query, now_ms) =
                (ChartQuery { property: name.clone(), points: None }, self.clock.now_ms());
            let (from, to) = (now_ms - i64::from(widget.hours) * HOUR_MS, now_ms + 1);
            let mut series = self.series(actor, &address, &query, from..to).await?;
            series.losses.clear();
            return Ok((title, WidgetContent::Chart { property, from, to, series }));
        }
        self.feed.catch_up(&self.feed.shadow).await;
        let held = self.shadows.get(known.id()).reported.remove(name);
        let (value, timestamp) = held.map(|held| (held.value.to_json(), held.time_ms)).unzip();
        Ok((title, WidgetContent::Reading { property, value, timestamp, online: device.online }))
    }

    async fn of_fleet(
        &self,
        actor: &Actor,
        dashboard: &Dashboard,
        widget: &Widget,
    ) -> Result<(String, WidgetContent)> {
        let filter = filter_of(dashboard, widget);
        if widget.kind == WidgetKind::Alerts {
            return Ok(("Alerts".into(), self.active_alerts(actor, filter).await?));
        }
        let presences = self.presences(actor, &filter).await?;
        if widget.kind == WidgetKind::Summary {
            return Ok(("Fleet".into(), WidgetContent::Summary(presences)));
        }
        let listed =
            self.devices(actor, &filter, &PageQuery::first(limits::TABLE_ROWS)).await?.items;
        let (names, mut columns) = (filter.columns(), Vec::new());
        for name in &names {
            let model = match &filter.product {
                Some(key) => self
                    .find_product(actor, key)
                    .await?
                    .property(name)
                    .map(|(_, property)| property.clone()),
                None => None,
            };
            let (label, unit) =
                model.map(|property| (property.label, property.unit)).unwrap_or_default();
            columns.push(
                unit.iter().fold(label.unwrap_or(name.to_string()), |label, unit| {
                    format!("{label}, {unit}")
                }),
            );
        }
        let rows = listed.iter().map(|device| TableRow::of(device, &names)).collect();
        Ok(("Devices".into(), WidgetContent::Table { columns, rows, total: presences.total() }))
    }

    async fn active_alerts(&self, actor: &Actor, of: DeviceFilter) -> Result<WidgetContent> {
        if let Some(key) = &of.product {
            self.find_product(actor, key).await?;
        }
        let filter = AlertFilter {
            active: Some(true),
            product: of.product,
            group: of.group,
            ..AlertFilter::default()
        };
        let line = |Alert { rule_name, device_title, severity, state, opened_at, .. }| AlertLine {
            rule_name,
            device_title,
            severity,
            state,
            opened_at,
        };
        let rows = self
            .alerts(actor, &filter, &PageQuery::first(limits::TABLE_ROWS))
            .await?
            .map(line)
            .items;
        Ok(WidgetContent::Alerts { rows, total: self.count_alerts(actor, &filter).await? })
    }

    pub(super) async fn check_widget(
        &self,
        actor: &Actor,
        dashboard: &Dashboard,
        widget: &Widget,
    ) -> Result<()> {
        if !widget.kind.is_of_one_device() {
            return self.of_fleet(actor, dashboard, widget).await.map(drop);
        }
        let product = match (&widget.device, &dashboard.product) {
            (Some(address), _) => self.find_device(actor, address).await?.product,
            (None, key) => self.find_product(actor, key.as_deref().unwrap_or_default()).await?,
        };
        let (name, property) = product.declared(&widget.property)?;
        let has_range = property.min.zip(property.max).is_some_and(|(min, max)| min < max);
        let need = match widget.kind {
            WidgetKind::Gauge if !has_range => {
                "a gauge needs a number with a minimum and a maximum"
            }
            WidgetKind::Chart if !property.kind.is_rolled_up() => {
                "a chart needs a number, a bool or an enum"
            }
            WidgetKind::Switch if !property.writable || property.switch_positions().is_none() => {
                "a switch needs a writable bool, or an enum of on and off or of open and closed"
            }
            WidgetKind::Slider if !(property.writable && has_range) => {
                "a slider needs a writable number with a minimum and a maximum"
            }
            _ => return Ok(()),
        };
        Err(Problem::invalid(format!("{need}, and \"{name}\" is not one")))
    }
}

fn filter_of(dashboard: &Dashboard, widget: &Widget) -> DeviceFilter {
    DeviceFilter {
        product: widget.product.clone().or(dashboard.product.clone()),
        group: widget.group,
        columns: Some(widget.property.clone()),
        ..DeviceFilter::default()
    }
}
