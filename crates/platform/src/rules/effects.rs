//! What turns lead to: alerts, notices and commands, all in one transaction with the states behind them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use muster_model::{
    DeviceId, Problem, ProblemKind, TenantId,
    alert::Severity,
    command::{Command, MethodCall, ShadowPatch},
    notification::{Happening, Notice},
    people::Role,
    record::{Change, Entry},
    rule::{RuleCommand, RuleId},
};
use muster_store::{
    Tx,
    alerts::{self, NewAlert, silences},
    journal, rules,
};

use super::{
    binding::Active,
    engine::{Engine, SERVER},
    loops::{self, Chain},
    track::Turn,
};
use crate::{Actor, Result, registry::Known};

pub enum Effect {
    Live(Turn, Chain),
    /// Of late records. It tells nobody and commands nothing.
    Past(Turn),
    /// The rule is no longer for the device.
    Abandoned(Arc<Active>),
}

/// One transaction, and what is to follow it.
struct Acting {
    tx: Tx,
    now_ms: i64,
    head: u64,
    entries: Vec<Entry>,
    calls: Vec<(Known, Command)>,
}

impl Effect {
    fn rule(&self) -> &Arc<Active> {
        match self {
            Self::Live(turn, _) | Self::Past(turn) => &turn.rule,
            Self::Abandoned(active) => active,
        }
    }
}

fn new_alert(turn: &Turn, device: DeviceId, severity: Severity) -> NewAlert<'_> {
    NewAlert {
        tenant: turn.rule.tenant,
        rule: turn.rule.rule.id,
        rule_name: &turn.rule.rule.name,
        device,
        is_loop: false,
        historical: false,
        severity,
        message: &turn.message,
        properties: turn.rule.properties().collect(),
        opened_ms: turn.at_ms,
    }
}

impl Engine<'_> {
    pub async fn commit(&mut self) -> Result<()> {
        if self.effects.is_empty() {
            return Ok(());
        }
        self.commit_with(self.platform.db.begin().await?).await
    }

    pub async fn commit_with(&mut self, mut tx: Tx) -> Result<()> {
        let (platform, effects) = (self.platform, std::mem::take(&mut self.effects));
        let (now_ms, head) = (platform.clock.now_ms(), journal::head(&mut tx).await?);
        let devices = BTreeSet::from_iter(effects.iter().map(|(device, _)| *device));
        let tenants =
            BTreeSet::<TenantId>::from_iter(effects.iter().map(|(_, effect)| effect.rule().tenant));

        let mut fired = BTreeMap::<(RuleId, i64), bool>::new();
        for (_, effect) in &effects {
            *fired.entry((effect.rule().rule.id, effect.rule().revision)).or_default() |=
                matches!(effect, Effect::Live(Turn { ends: None, .. }, _));
        }
        let mut standing = BTreeSet::new();
        for ((id, revision), has_fired) in fired {
            if rules::confirm(&mut tx, id, revision, has_fired.then_some(now_ms)).await? {
                standing.insert(id);
            }
        }

        let mut acting =
            Acting { tx, now_ms, head: head.position, entries: Vec::new(), calls: Vec::new() };
        for (device, effect) in effects {
            if standing.contains(&effect.rule().rule.id) {
                self.act(&mut acting, device, effect).await?;
            }
        }
        let Acting { mut tx, entries, calls, .. } = acting;
        let states =
            devices.iter().filter_map(|device| Some((*device, &self.devices.get(device)?.state)));
        rules::save_states(&mut tx, states.collect()).await?;
        platform.commit_entries(tx, head, entries).await?;

        platform.touch(devices.into_iter().chain(calls.iter().map(|(device, _)| device.id())));
        tenants.into_iter().for_each(|tenant| platform.live.touch_tenant(tenant));
        for (device, call) in calls {
            platform.send_call(&device, &platform.gateway_of(&device).await?, &call, false);
        }
        Ok(())
    }

    async fn act(&mut self, acting: &mut Acting, device: DeviceId, effect: Effect) -> Result<()> {
        let (tx, known) = (&mut acting.tx, self.platform.registry.by_id(device).await?);
        match effect {
            Effect::Abandoned(active) => {
                let by = "Muster, as the rule is no longer for this device";
                alerts::abandon(tx, active.rule.id, Some(device), by, acting.now_ms).await?
            }
            _ if known.is_none() && device != SERVER => {}
            Effect::Past(turn) => match (turn.ends, turn.rule.rule.severity) {
                (Some(opened_ms), _) => {
                    alerts::end_historical(tx, turn.rule.rule.id, device, opened_ms, turn.at_ms)
                        .await?
                }
                (None, Some(severity)) => {
                    alerts::open(
                        tx,
                        NewAlert { historical: true, ..new_alert(&turn, device, severity) },
                    )
                    .await?;
                }
                (None, None) => {}
            },
            Effect::Live(turn, chain) => {
                self.tell(acting, device, known.as_ref(), &turn).await?;
                self.command(acting, device, known, &turn, chain).await?;
            }
        }
        Ok(())
    }

    async fn tell(
        &self,
        acting: &mut Acting,
        device: DeviceId,
        known: Option<&Known>,
        turn: &Turn,
    ) -> Result<()> {
        let (platform, tx, Active { rule, tenant, .. }) =
            (self.platform, &mut acting.tx, &*turn.rule);
        if turn.ends.is_some()
            && let Some(alert) = alerts::active(tx, rule.id, device).await?
        {
            return platform.end_alert(tx, rule, alert, None, &turn.message).await;
        }
        match rule.severity {
            Some(_) if turn.ends.is_some() => Ok(()),
            Some(severity) => {
                platform.raise_alert(tx, rule, new_alert(turn, device, severity)).await
            }
            None if silences::until(tx, *tenant, rule.id, device, acting.now_ms)
                .await?
                .is_some() =>
            {
                Ok(())
            }
            None => {
                let row = known.map(|known| &known.row);
                let notice = Notice {
                    rollout_id: None,
                    event: if turn.ends.is_some() { Happening::Cleared } else { Happening::Fired },
                    timestamp: turn.at_ms,
                    alert_id: None,
                    rule_id: rule.id,
                    rule_name: rule.name.clone(),
                    severity: None,
                    product_key: row.map(|row| row.product_key.clone()),
                    device_id: row.map(|row| row.name.clone()),
                    device_title: row
                        .map(|row| if row.label.is_empty() { &row.name } else { &row.label })
                        .cloned(),
                    message: turn.message.clone(),
                };
                platform.notify(tx, &rule.notify, device, &notice).await
            }
        }
    }

    async fn command(
        &mut self,
        acting: &mut Acting,
        device: DeviceId,
        known: Option<Known>,
        turn: &Turn,
        mut chain: Chain,
    ) -> Result<()> {
        let rule = &turn.rule.rule;
        let due = Vec::from_iter(
            rule.commands.iter().filter(|command| command.on_clear == turn.ends.is_some()),
        );
        if !due.is_empty() && loops::is_loop(&chain, rule.id) {
            let involved = BTreeSet::from_iter(chain);
            let names = involved
                .iter()
                .filter_map(|id| Some(format!("\"{}\"", self.rules.get(id)?.rule.name)));
            let message = format!(
                "a loop of commands was stopped, in which these rules kept setting each other off: {}",
                Vec::from_iter(names).join(", ")
            );
            rules::note_fault(&mut acting.tx, rule.id, &message).await?;
            let alert = NewAlert {
                is_loop: true,
                message: &message,
                ..new_alert(turn, device, Severity::Warning)
            };
            return self.platform.raise_alert(&mut acting.tx, rule, alert).await;
        }
        chain.push(rule.id);
        for command in due {
            match self.send(acting, &turn.rule, known.as_ref(), command, &chain).await {
                Err(problem) if problem.kind != ProblemKind::Unavailable => {
                    let target = known.as_ref().filter(|_| command.device.is_none());
                    let target =
                        target.map(|known| format!(" on {}", known.row.name)).unwrap_or_default();
                    let fault = format!("it could not {}{target}: {problem}", command.words());
                    tracing::warn!(rule = rule.name, "{fault}");
                    rules::note_fault(&mut acting.tx, rule.id, &fault).await?;
                }
                sent => sent?,
            }
        }
        Ok(())
    }

    /// Writes nothing if it is refused.
    async fn send(
        &mut self,
        acting: &mut Acting,
        active: &Active,
        known: Option<&Known>,
        command: &RuleCommand,
        chain: &Chain,
    ) -> Result<()> {
        let actor =
            Actor::new(format!("rule: {}", active.rule.name), Role::Operator, active.tenant);
        let target = match &command.device {
            Some(address) => self.platform.find_device(&actor, address).await?,
            None => known.cloned().ok_or_else(|| Problem::invalid("it names no device"))?,
        };
        if known.is_some_and(|known| known.row.simulation.is_some())
            && target.row.simulation.is_none()
        {
            return Err(Problem::conflict(
                "a simulated device set it off, and that device is real",
            ));
        }
        let RuleCommand { desired, method, params, .. } = command.clone();
        let mut wishes = Vec::new();
        if let Some(desired) = desired {
            let (patch, position) = (
                ShadowPatch { desired, ..ShadowPatch::default() },
                acting.head + acting.entries.len() as u64 + 1,
            );
            let entry = self
                .platform
                .stage_desired(&mut acting.tx, &actor, &target, patch, position)
                .await?;
            if let Change::Desired(patch) = &entry.change {
                wishes.clone_from(&patch.set);
            }
            acting.entries.push(entry);
        } else {
            let call =
                MethodCall { method: method.unwrap_or_default(), params, ..MethodCall::default() };
            let call = self.platform.stage_call(&mut acting.tx, &actor, &target, call).await?;
            acting.calls.push((target.clone(), call));
        }
        self.causes.note(target.id(), chain.clone(), wishes, acting.now_ms);
        Ok(())
    }
}
