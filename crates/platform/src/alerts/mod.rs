//! The inbox: reading alerts, acknowledging and clearing them, and notes.

mod silences;
mod telling;

use muster_model::{
    Page, PageQuery, Problem,
    alert::{Alert, AlertFilter, AlertSelection, AlertsChanged, Note},
    limits,
    rule::Rule,
};
use muster_store::{
    On,
    alerts::{self, AlertRow, query::Search},
    rules,
};
use serde_json::json;

use crate::{Actor, Platform, Result};

/// In one transaction.
const STEP: usize = 100;

#[derive(Clone, Copy, PartialEq)]
enum Deed {
    Acknowledge,
    Clear,
}

impl Platform {
    /// Newest first.
    pub async fn alerts(
        &self,
        actor: &Actor,
        filter: &AlertFilter,
        page: &PageQuery,
    ) -> Result<Page<Alert>> {
        let (limit, [before]) = (page.limit()?, page.position()?.unwrap_or([i64::MAX]));
        let search = self.search(actor, filter).await?;
        let rows = search.list(&self.db, before.saturating_sub(1), limit + 1).await?;
        Ok(Page::cut(rows, limit, |row| row.id.to_string()).map(Alert::from))
    }

    pub async fn count_alerts(&self, actor: &Actor, filter: &AlertFilter) -> Result<u64> {
        Ok(self.search(actor, filter).await?.count(&self.db).await?)
    }

    pub async fn alert(&self, actor: &Actor, id: i64) -> Result<Alert> {
        self.feed.catch_up(&self.feed.rules).await;
        Ok(find(&self.db, actor, id).await?.into())
    }

    /// An acknowledged alert is not escalated.
    pub async fn acknowledge_alerts(
        &self,
        actor: &Actor,
        selection: AlertSelection,
    ) -> Result<AlertsChanged> {
        self.change_alerts(actor, selection, Deed::Acknowledge).await
    }

    /// If its conditions still hold, the rule fires again only after they have ended.
    pub async fn clear_alerts(
        &self,
        actor: &Actor,
        selection: AlertSelection,
    ) -> Result<AlertsChanged> {
        self.change_alerts(actor, selection, Deed::Clear).await
    }

    pub async fn add_note(&self, actor: &Actor, id: i64, text: &str) -> Result<Alert> {
        actor.require_to_command()?;
        let text = text.trim().to_owned();
        if !(1..=limits::NOTE_CHARS).contains(&text.chars().count()) {
            return Err(Problem::invalid(format!(
                "a note has 1 to {} characters",
                limits::NOTE_CHARS
            )));
        }
        let mut tx = self.db.begin().await?;
        let row = find(&mut tx, actor, id).await?;
        let (device, mut alert) = (row.device_id, Alert::from(row));
        alert.notes.push(Note { timestamp: self.clock.now_ms(), author: actor.name.clone(), text });
        crate::fleet::check_room(
            "notes on an alert",
            alert.notes.len() as i64,
            limits::NOTES_PER_ALERT,
        )?;
        alerts::set_notes(&mut tx, id, &alert.notes).await?;
        self.commit_change(tx, actor, "alert.note", &alert.rule_name, json!({"alert": id})).await?;
        self.touch([device]);
        Ok(alert)
    }

    async fn search<'a>(&self, actor: &'a Actor, filter: &'a AlertFilter) -> Result<Search<'a>> {
        let device = match &filter.device {
            Some(address) => Some(self.find_device(actor, address).await?.id()),
            None => None,
        };
        if let Some(group) = filter.group {
            self.find_group(&self.db, actor, group).await?;
        }
        self.feed.catch_up(&self.feed.rules).await;
        Ok(Search {
            tenant: actor.tenant,
            groups: actor.reach.as_ref().map(|reach| &reach.groups[..]),
            filter,
            device,
        })
    }

    async fn change_alerts(
        &self,
        actor: &Actor,
        selection: AlertSelection,
        deed: Deed,
    ) -> Result<AlertsChanged> {
        actor.require_to_command()?;
        let mut changed = 0;
        match selection {
            AlertSelection::Ids(ids) if !(1..=limits::LIST_PAGE).contains(&ids.len()) => {
                return Err(Problem::invalid(format!("choose 1 to {} alerts", limits::LIST_PAGE)));
            }
            AlertSelection::Ids(ids) => {
                for id in &ids {
                    find(&self.db, actor, *id).await?;
                }
                for step in ids.chunks(STEP) {
                    changed += self.change_some(actor, step, deed).await?;
                }
            }
            AlertSelection::Filter(filter) => {
                let filter = AlertFilter { active: filter.active.or(Some(true)), ..filter };
                let (search, mut up_to) = (self.search(actor, &filter).await?, i64::MAX);
                while let rows @ [.., oldest] = &search.list(&self.db, up_to, STEP).await?[..] {
                    changed += self
                        .change_some(actor, &Vec::from_iter(rows.iter().map(|row| row.id)), deed)
                        .await?;
                    up_to = oldest.id - 1;
                }
            }
        }
        Ok(AlertsChanged { changed })
    }

    async fn change_some(&self, actor: &Actor, ids: &[i64], deed: Deed) -> Result<u64> {
        let (mut tx, mut changed, mut devices) = (self.db.begin().await?, Vec::new(), Vec::new());
        for id in ids {
            let Some(row) = alerts::by_id(&mut tx, *id).await?.filter(AlertRow::is_active) else {
                continue;
            };
            devices.push(row.device_id);
            if deed == Deed::Clear {
                let rule =
                    rules::by_id(&mut tx, row.rule_id).await?.map(Rule::from).unwrap_or_default();
                let message = format!("cleared by {}", actor.name);
                self.end_alert(&mut tx, &rule, row, Some(actor.name.clone()), &message).await?;
            } else if alerts::acknowledge(&mut tx, *id, &actor.name, self.clock.now_ms()).await?
                == 0
            {
                continue;
            }
            changed.push(*id);
        }
        if !changed.is_empty() {
            let action = if deed == Deed::Clear { "alert.clear" } else { "alert.acknowledge" };
            let subject =
                format!("{} alert{}", changed.len(), if changed.len() == 1 { "" } else { "s" });
            self.commit_change(tx, actor, action, subject, json!({"alerts": changed})).await?;
            self.touch(devices);
        }
        Ok(changed.len() as u64)
    }
}

async fn find(on: impl Into<On<'_>>, actor: &Actor, id: i64) -> Result<AlertRow> {
    let row = alerts::by_id(on, id).await?;
    let row =
        row.filter(|row| row.tenant_id == actor.tenant && actor.reaches_device(row.device_id));
    row.ok_or_else(|| Problem::not_found("alert", id))
}
