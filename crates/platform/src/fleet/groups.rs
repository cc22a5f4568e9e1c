//! Named sets of devices: groups, saved views and favourites.

use muster_model::{
    DeviceAddress, Json, Problem, excerpt,
    filter::{Group, GroupId, SavedView},
    limits,
    people::Role,
};
use muster_store::{On, groups, views};
use serde_json::json;

use super::{check_room, checked_name};
use crate::{Actor, Platform, Result, rules::check_unused};

fn taken(name: &str) -> Problem {
    Problem::conflict(format!("a group is named {}", excerpt(name)))
}

impl Platform {
    pub async fn create_group(&self, actor: &Actor, name: &str) -> Result<Group> {
        actor.require(Role::Operator)?;
        let (name, mut tx) = (checked_name("a group", name)?, self.db.begin().await?);
        let id = groups::insert(&mut tx, actor.tenant, &name).await?.ok_or_else(|| taken(&name))?;
        check_room("groups", groups::count(&mut tx, actor.tenant).await?, limits::NAMED_THINGS)?;
        self.commit_change(tx, actor, "group.create", &name, Json::Null).await?;
        Ok(Group { id, name, devices: 0 })
    }

    pub async fn rename_group(&self, actor: &Actor, id: GroupId, name: &str) -> Result<()> {
        actor.require(Role::Operator)?;
        let (name, mut tx) = (checked_name("a group", name)?, self.db.begin().await?);
        let former = self.find_group(&mut tx, actor, id).await?;
        if !groups::rename(&mut tx, actor.tenant, id, &name).await? {
            return Err(taken(&name));
        }
        self.commit_change(tx, actor, "group.rename", &name, json!({"from": former})).await
    }

    /// Its devices stay. Someone who was limited to it loses them.
    pub async fn delete_group(&self, actor: &Actor, id: GroupId) -> Result<()> {
        actor.require(Role::Operator)?;
        let mut tx = self.db.begin().await?;
        let name = self.find_group(&mut tx, actor, id).await?;
        check_unused(&mut tx, actor, |rule| rule.group == Some(id)).await?;
        groups::delete(&mut tx, id).await?;
        self.commit_change(tx, actor, "group.delete", name, Json::Null).await
    }

    /// By name. With a device, those that it is in.
    pub async fn groups(&self, actor: &Actor, of: Option<&DeviceAddress>) -> Result<Vec<Group>> {
        let device = match of {
            Some(address) => Some(self.find_device(actor, address).await?.id()),
            None => None,
        };
        let mut found = groups::list(&self.db, actor.tenant, device).await?;
        found.retain(|group| actor.reaches_group(group.id));
        Ok(found)
    }

    pub async fn set_member(
        &self,
        actor: &Actor,
        group: GroupId,
        address: &DeviceAddress,
        is_member: bool,
    ) -> Result<()> {
        actor.require(Role::Operator)?;
        let device = self.find_device(actor, address).await?.id();
        let mut tx = self.db.begin().await?;
        let details = json!({"group": self.find_group(&mut tx, actor, group).await?});
        if !groups::set_member(&mut tx, group, device, is_member).await? {
            return Ok(());
        }
        let action = if is_member { "device.joinGroup" } else { "device.leaveGroup" };
        let committed = self.commit_change(tx, actor, action, address, details).await;
        self.rules.outdate_device(device);
        committed
    }

    /// Returns its name.
    pub(crate) async fn find_group(
        &self,
        on: impl Into<On<'_>>,
        actor: &Actor,
        id: GroupId,
    ) -> Result<String> {
        let name = groups::name(on, actor.tenant, id).await?.filter(|_| actor.reaches_group(id));
        name.ok_or_else(|| Problem::not_found("group", id))
    }

    pub async fn set_favourite(
        &self,
        actor: &Actor,
        address: &DeviceAddress,
        is_favourite: bool,
    ) -> Result<()> {
        let device = self.find_device(actor, address).await?.id();
        Ok(groups::set_favourite(&self.db, actor.owner, device, is_favourite).await?)
    }

    pub async fn is_favourite(&self, actor: &Actor, address: &DeviceAddress) -> Result<bool> {
        let device = self.find_device(actor, address).await?.id();
        Ok(groups::favourites(&self.db, actor.owner).await?.contains(&device))
    }

    /// One of the same name is replaced.
    pub async fn save_view(&self, actor: &Actor, mut view: SavedView) -> Result<SavedView> {
        actor.require(Role::Operator)?;
        view.name = checked_name("a view", &view.name)?;
        self.devices(actor, &view.filter, &muster_model::PageQuery::first(1)).await?;
        let mut tx = self.db.begin().await?;
        view.id = views::save(&mut tx, actor.tenant, &view).await?;
        let saved = views::list(&mut tx, actor.tenant).await?.len();
        check_room("saved views", saved as i64, limits::NAMED_THINGS)?;
        self.commit_change(tx, actor, "view.save", &view.name, Json::Null).await?;
        Ok(view)
    }

    /// By name. Someone who is limited to groups has none, since views name other devices.
    pub async fn views(&self, actor: &Actor) -> Result<Vec<SavedView>> {
        if actor.is_limited() {
            return Ok(Vec::new());
        }
        Ok(views::list(&self.db, actor.tenant).await?)
    }

    pub async fn delete_view(&self, actor: &Actor, id: i64) -> Result<()> {
        actor.require(Role::Operator)?;
        let mut tx = self.db.begin().await?;
        let name = views::delete(&mut tx, actor.tenant, id).await?;
        let name = name.ok_or_else(|| Problem::not_found("view", id))?;
        self.commit_change(tx, actor, "view.delete", name, Json::Null).await
    }
}
