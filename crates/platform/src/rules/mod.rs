//! Rules as people make and change them. `engine` runs them.

mod binding;
mod check;
mod effects;
mod engine;
mod facts;
mod loops;
mod state;
mod timers;
mod track;
mod trial;
mod window;

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicBool, Ordering},
};

pub use check::check_scope;
pub use engine::Engine;
use muster_model::{
    DeviceId, Json, Problem, excerpt, limits,
    people::Role,
    rule::{Rule, RuleId},
};
use muster_store::{DEFAULT_TENANT, On, Tx, alerts, rules};
use parking_lot::Mutex;
use serde_json::json;

use crate::{Actor, Platform, Result, fleet::check_room, people::differences};

const FIRST_RULES: &str = include_str!("first_rules.json");

/// What the engine has yet to hear of.
#[derive(Default)]
pub struct News {
    rules: Mutex<BTreeSet<RuleId>>,
    devices: Mutex<BTreeSet<DeviceId>>,
    is_ending: AtomicBool,
    /// When an outage of the database began that no rule has seen yet.
    outage_ms: Mutex<Option<i64>>,
}

impl News {
    /// Call it after a commit that may have changed which rules are for the device, also after one that failed.
    pub fn outdate_device(&self, device: DeviceId) {
        self.devices.lock().insert(device);
    }

    /// Likewise.
    pub fn outdate(&self, rules: impl IntoIterator<Item = RuleId>) {
        self.rules.lock().extend(rules);
    }

    pub fn note_outage(&self, now_ms: i64) {
        self.outage_ms.lock().get_or_insert(now_ms);
    }

    /// From now on, devices go offline because the server is stopping.
    pub fn announce_end(&self) {
        self.is_ending.store(true, Ordering::Release);
    }

    fn is_ending(&self) -> bool {
        self.is_ending.load(Ordering::Acquire)
    }

    fn take_changes(&self) -> (Vec<RuleId>, BTreeSet<DeviceId>) {
        let rules = std::mem::take(&mut *self.rules.lock());
        (rules.into_iter().collect(), std::mem::take(&mut self.devices.lock()))
    }
}

impl Platform {
    pub async fn create_rule(&self, actor: &Actor, rule: Rule) -> Result<Rule> {
        actor.require(Role::Operator)?;
        let mut rule = self.checked_rule(actor, rule).await?;
        let mut tx = self.db.begin().await?;
        rule.id = rules::insert(&mut tx, actor.tenant, &rule, self.clock.now_ms()).await?;
        check_room("rules", rules::count(&mut tx, actor.tenant).await?, limits::RULES)?;
        self.commit_rule(tx, actor, "rule.create", &rule, json!(rule)).await?;
        Ok(rule)
    }

    /// If it now fires at other moments, it starts afresh and its alerts are cleared.
    pub async fn replace_rule(&self, actor: &Actor, id: RuleId, rule: Rule) -> Result<Rule> {
        actor.require(Role::Operator)?;
        self.find_own_rule(&self.db, actor, id).await?;
        let rule = Rule { id, ..self.checked_rule(actor, rule).await? };
        self.change_rule(actor, id, |_| rule).await
    }

    /// Switching off asks nothing of the rule, which may name a device that has gone.
    pub async fn enable_rule(&self, actor: &Actor, id: RuleId, enabled: bool) -> Result<Rule> {
        actor.require(Role::Operator)?;
        self.change_rule(actor, id, |rule| Rule { enabled, ..rule }).await
    }

    async fn change_rule(
        &self,
        actor: &Actor,
        id: RuleId,
        change: impl FnOnce(Rule) -> Rule,
    ) -> Result<Rule> {
        let (mut tx, now_ms) = (self.db.begin().await?, self.clock.now_ms());
        let before =
            Rule { status: Default::default(), ..self.find_own_rule(&mut tx, actor, id).await? };
        let rule = change(before.clone());
        rules::update(&mut tx, &rule).await?;
        if !rule.fires_like(&before) {
            rules::start_revision(&mut tx, id, now_ms).await?;
            alerts::abandon(
                &mut tx,
                id,
                None,
                &format!("{}, who changed the rule", actor.name),
                now_ms,
            )
            .await?;
        }
        self.commit_rule(
            tx,
            actor,
            "rule.change",
            &rule,
            differences(&json!(before), &json!(rule)),
        )
        .await?;
        self.rule(actor, id).await
    }

    /// Its alerts stay, cleared.
    pub async fn delete_rule(&self, actor: &Actor, id: RuleId) -> Result<()> {
        actor.require(Role::Operator)?;
        let mut tx = self.db.begin().await?;
        let rule = self.find_own_rule(&mut tx, actor, id).await?;
        rules::delete(&mut tx, id).await?;
        let by = format!("{}, who deleted the rule", actor.name);
        alerts::abandon(&mut tx, id, None, &by, self.clock.now_ms()).await?;
        self.commit_rule(tx, actor, "rule.delete", &rule, Json::Null).await
    }

    async fn commit_rule(
        &self,
        tx: Tx,
        actor: &Actor,
        action: &str,
        rule: &Rule,
        details: Json,
    ) -> Result<()> {
        let committed = self.commit_change(tx, actor, action, &rule.name, details).await;
        self.rules.outdate([rule.id]);
        committed
    }

    /// Oldest first. Someone who is limited to groups has none, since rules name other devices.
    pub async fn rules(&self, actor: &Actor) -> Result<Vec<Rule>> {
        if actor.is_limited() {
            return Ok(Vec::new());
        }
        self.feed.catch_up(&self.feed.rules).await;
        Ok(rules::list(&self.db, actor.tenant).await?)
    }

    pub async fn rule(&self, actor: &Actor, id: RuleId) -> Result<Rule> {
        self.feed.catch_up(&self.feed.rules).await;
        self.find_rule(&self.db, actor, id).await
    }

    pub(crate) async fn find_rule(
        &self,
        on: impl Into<On<'_>>,
        actor: &Actor,
        id: RuleId,
    ) -> Result<Rule> {
        let row = rules::by_id(on, id)
            .await?
            .filter(|row| row.tenant_id == actor.tenant && !actor.is_limited());
        row.map(Rule::from).ok_or_else(|| Problem::not_found("rule", id))
    }

    /// One that the actor may change.
    async fn find_own_rule(
        &self,
        on: impl Into<On<'_>>,
        actor: &Actor,
        id: RuleId,
    ) -> Result<Rule> {
        let rule = self.find_rule(on, actor, id).await?;
        if rule.is_about_server() {
            actor.require_server_admin()?;
        }
        Ok(rule)
    }

    /// Gives each new tenant the rules with which Muster watches itself.
    pub(crate) async fn add_first_rules(&self) -> Result<()> {
        let first: Vec<Rule> =
            serde_json::from_str(FIRST_RULES).map_err(muster_store::Error::from)?;
        let (mut tx, mut ids) = (self.db.begin().await?, Vec::new());
        for tenant in rules::claim_new_tenants(&mut tx).await? {
            for rule in
                first.iter().filter(|rule| tenant == DEFAULT_TENANT || !rule.is_about_server())
            {
                ids.push(rules::insert(&mut tx, tenant, rule, self.clock.now_ms()).await?);
            }
        }
        let committed = tx.commit().await;
        self.rules.outdate(ids);
        Ok(committed?)
    }
}

/// Keeps a rule from quietly losing what it depends on.
pub(crate) async fn check_unused(
    tx: &mut Tx,
    actor: &Actor,
    uses: impl Fn(&Rule) -> bool,
) -> Result<()> {
    match rules::list(tx, actor.tenant).await?.into_iter().find(uses) {
        Some(rule) => Err(Problem::conflict(format!(
            "the rule {} uses it: change that first",
            excerpt(&rule.name)
        ))),
        None => Ok(()),
    }
}
