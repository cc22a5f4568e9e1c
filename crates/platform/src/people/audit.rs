//! Who changed or commanded what. An entry is written in the transaction of its change.

use std::fmt::Display;

use muster_model::{
    Json, Page, PageQuery, check_label,
    people::Role,
    tenant::{AuditEntry, AuditQuery},
};
use muster_store::{Tx, audit};

use super::People;
use crate::{Actor, Result};

impl People {
    /// `details` is an object or null, and must hold no secret.
    pub(crate) async fn record(
        &self,
        tx: &mut Tx,
        actor: &Actor,
        action: &str,
        subject: impl Display,
        details: Json,
    ) -> Result<()> {
        let entry = AuditEntry {
            id: 0,
            timestamp: self.clock.now_ms(),
            actor: actor.name.clone(),
            action: action.into(),
            subject: subject.to_string(),
            details: serde_json::from_value(details).unwrap_or_default(),
        };
        Ok(audit::insert(tx, actor.tenant, &entry).await?)
    }

    /// For a change that has no one transaction.
    pub(crate) async fn record_apart(
        &self,
        actor: &Actor,
        action: &str,
        subject: impl Display,
        details: Json,
    ) -> Result<()> {
        let mut tx = self.db.begin().await?;
        self.record(&mut tx, actor, action, subject, details).await?;
        Ok(tx.commit().await?)
    }

    /// Newest first.
    pub async fn audit_log(
        &self,
        actor: &Actor,
        query: &AuditQuery,
        page: &PageQuery,
    ) -> Result<Page<AuditEntry>> {
        actor.require(Role::Admin)?;
        let (limit, [before]) = (page.limit()?, page.position()?.unwrap_or([i64::MAX]));
        let search = query.search.as_deref().unwrap_or_default().trim();
        check_label("search", search)?;
        let entries = audit::list(&self.db, actor.tenant, search, before, limit + 1).await?;
        Ok(Page::cut(entries, limit, |entry| entry.id.to_string()))
    }
}

/// The members of two objects that differ, each as its `from` and `to`.
pub(crate) fn differences(before: &Json, after: &Json) -> Json {
    let keys = [before, after].into_iter().filter_map(Json::as_object).flat_map(|side| side.keys());
    let changed = keys.filter(|key| before[key] != after[key]).map(|key| {
        let change = match (&before[key], &after[key]) {
            (from @ Json::Object(_), to @ Json::Object(_)) => differences(from, to),
            (from, to) => serde_json::json!({"from": from, "to": to}),
        };
        (key.clone(), change)
    });
    Json::Object(changed.collect())
}
