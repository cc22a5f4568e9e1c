//! Making, changing and sharing dashboards.

mod data;

use muster_model::{
    DeviceAddress, Json, Problem,
    dashboard::{Dashboard, SharedLink},
    limits,
    people::Role,
};
use muster_store::{On, dashboards};
use serde_json::json;

use crate::{
    Actor, Platform, Result,
    fleet::{check_room, checked_name},
    secrets,
};

impl Platform {
    pub async fn create_dashboard(&self, actor: &Actor, new: Dashboard) -> Result<Dashboard> {
        actor.require(Role::Operator)?;
        let mut dashboard = self.checked_dashboard(actor, new, &Dashboard::default()).await?;
        let mut tx = self.db.begin().await?;
        dashboard.id = dashboards::insert(&mut tx, actor.tenant, &dashboard).await?;
        check_room(
            "dashboards",
            dashboards::count(&mut tx, actor.tenant).await?,
            limits::NAMED_THINGS,
        )?;
        self.commit_change(tx, actor, "dashboard.create", &dashboard.name, Json::Null).await?;
        Ok(dashboard)
    }

    /// With `unless_changed_from`, it is refused if someone else has changed the dashboard since.
    pub async fn replace_dashboard(
        &self,
        actor: &Actor,
        new: Dashboard,
        unless_changed_from: Option<&Dashboard>,
    ) -> Result<Dashboard> {
        actor.require(Role::Operator)?;
        let before = find(&self.db, actor, new.id).await?;
        if new.product != before.product {
            return Err(Problem::invalid(
                "a dashboard's product cannot change, since its links depend on it",
            ));
        }
        let dashboard = self.checked_dashboard(actor, new, &before).await?;
        let mut tx = self.db.begin().await?;
        let current = find(&mut tx, actor, dashboard.id).await?;
        if unless_changed_from.is_some_and(|seen| *seen != current) {
            return Err(Problem::conflict(
                "someone else has just changed the dashboard: try again",
            ));
        }
        dashboards::update(&mut tx, &dashboard).await?;
        self.commit_change(tx, actor, "dashboard.change", &dashboard.name, Json::Null).await?;
        Ok(dashboard)
    }

    /// Its links end with it.
    pub async fn delete_dashboard(&self, actor: &Actor, id: i64) -> Result<()> {
        actor.require(Role::Operator)?;
        let mut tx = self.db.begin().await?;
        let name = find(&mut tx, actor, id).await?.name;
        dashboards::delete(&mut tx, id).await?;
        self.commit_change(tx, actor, "dashboard.delete", name, Json::Null).await
    }

    pub async fn dashboard(&self, actor: &Actor, id: i64) -> Result<Dashboard> {
        let dashboard = find(&self.db, actor, id).await?;
        match self.is_within_reach(actor, &dashboard).await? {
            true => Ok(dashboard),
            false => Err(Problem::not_found("dashboard", id)),
        }
    }

    /// By name.
    pub async fn dashboards(&self, actor: &Actor) -> Result<Vec<Dashboard>> {
        let mut found = Vec::new();
        for dashboard in dashboards::list(&self.db, actor.tenant).await? {
            if self.is_within_reach(actor, &dashboard).await? {
                found.push(dashboard);
            }
        }
        found.sort_by_cached_key(|dashboard| dashboard.name.to_lowercase());
        Ok(found)
    }

    /// A product's dashboard is shared for one of its devices.
    pub async fn share_dashboard(
        &self,
        actor: &Actor,
        id: i64,
        device: Option<String>,
    ) -> Result<SharedLink> {
        actor.require(Role::Operator)?;
        let dashboard = find(&self.db, actor, id).await?;
        let chosen = match (&dashboard.product, &device) {
            (Some(key), Some(name)) => {
                Some(self.find_device(actor, &DeviceAddress::new(key, name)?).await?.id())
            }
            (None, None) => None,
            _ => {
                return Err(Problem::invalid(
                    "a link names a device if, and only if, its dashboard is for a product",
                ));
            }
        };
        let (token, details) = (secrets::token(32), json!({"device": device}));
        let (hash, created_by, created_at) =
            (secrets::digest(&token), actor.name.clone(), self.clock.now_ms());
        let mut link = SharedLink { id: 0, device, created_by, created_at, token: Some(token) };
        let mut tx = self.db.begin().await?;
        link.id = dashboards::insert_link(&mut tx, id, chosen, &link, &hash).await?;
        let links = dashboards::links(&mut tx, id).await?.len();
        check_room("links to a dashboard", links as i64, limits::LINKS_PER_DASHBOARD)?;
        self.commit_change(tx, actor, "dashboard.share", dashboard.name, details).await?;
        Ok(link)
    }

    pub async fn shared_links(&self, actor: &Actor, id: i64) -> Result<Vec<SharedLink>> {
        actor.require(Role::Operator)?;
        find(&self.db, actor, id).await?;
        Ok(dashboards::links(&self.db, id).await?)
    }

    pub async fn revoke_link(&self, actor: &Actor, id: i64, link: i64) -> Result<()> {
        actor.require(Role::Operator)?;
        let mut tx = self.db.begin().await?;
        let name = find(&mut tx, actor, id).await?.name;
        if !dashboards::delete_link(&mut tx, id, link).await? {
            return Err(Problem::not_found("link", link));
        }
        self.commit_change(tx, actor, "dashboard.revokeLink", name, json!({"link": link})).await
    }

    /// A widget that was there before is not checked again, so that one whose device has gone blocks no other change.
    async fn checked_dashboard(
        &self,
        actor: &Actor,
        mut new: Dashboard,
        before: &Dashboard,
    ) -> Result<Dashboard> {
        new.name = checked_name("a dashboard", &new.name)?;
        new.validate()?;
        if let Some(key) = new.product.as_ref().filter(|_| new.product != before.product) {
            self.find_product(actor, key).await?;
        }
        for widget in new
            .widgets
            .iter()
            .filter(|new| !before.widgets.iter().any(|old| old.shows_same_as(new)))
        {
            self.check_widget(actor, &new, widget).await?;
        }
        Ok(new)
    }

    /// Someone who is limited to groups has a dashboard only if they have all that it names, which must be something.
    async fn is_within_reach(&self, actor: &Actor, dashboard: &Dashboard) -> Result<bool> {
        if !actor.is_limited() {
            return Ok(true);
        }
        let (widgets, mut reached) = (&dashboard.widgets, Vec::new());
        for key in widgets
            .iter()
            .flat_map(|widget| &widget.product)
            .chain(&dashboard.product)
            .collect::<Vec<_>>()
        {
            reached.push(
                self.registry
                    .product(key)
                    .await?
                    .is_some_and(|product| actor.reaches_product(product.id)),
            );
        }
        for widget in widgets {
            reached.extend(widget.group.map(|group| actor.reaches_group(group)));
            if let Some(address) = &widget.device {
                reached.push(
                    self.registry
                        .by_address(address)
                        .await?
                        .is_some_and(|device| actor.reaches_device(device.id())),
                );
            }
        }
        Ok(!reached.is_empty() && !reached.contains(&false))
    }
}

async fn find(on: impl Into<On<'_>>, actor: &Actor, id: i64) -> Result<Dashboard> {
    dashboards::read(on, actor.tenant, id).await?.ok_or_else(|| Problem::not_found("dashboard", id))
}
