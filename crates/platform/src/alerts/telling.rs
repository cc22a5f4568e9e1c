//! Who hears of an alert, and when. A notice is written in the transaction of what it tells.

use muster_model::{
    alert::Alert,
    notification::{Happening, Notice},
    rule::Rule,
    time::SECOND_MS,
};
use muster_store::{
    Tx,
    alerts::{self, AlertRow, ESCALATED, NewAlert, TOLD, UNTOLD, silences},
    rules,
};

use super::STEP;
use crate::{Platform, Result};

fn notice(row: AlertRow, event: Happening, timestamp: i64) -> Notice {
    let Alert {
        id,
        rule_id,
        rule_name,
        severity,
        product_key,
        device_id,
        device_title,
        message,
        ..
    } = row.into();
    let (alert_id, severity) = (Some(id), Some(severity));
    Notice {
        event,
        timestamp,
        alert_id,
        rollout_id: None,
        rule_id,
        rule_name,
        severity,
        product_key,
        device_id,
        device_title,
        message,
    }
}

impl Platform {
    /// Does nothing if the rule already has an active alert for the device.
    pub(crate) async fn raise_alert(
        &self,
        tx: &mut Tx,
        rule: &Rule,
        new: NewAlert<'_>,
    ) -> Result<()> {
        let Some(id) = alerts::open(tx, new).await? else { return Ok(()) };
        match alerts::by_id(&mut *tx, id).await? {
            Some(row) => self.tell_further(tx, rule, row).await,
            None => Ok(()),
        }
    }

    /// Those who were told of it hear that it is over, also during a silence.
    pub(crate) async fn end_alert(
        &self,
        tx: &mut Tx,
        rule: &Rule,
        row: AlertRow,
        by: Option<String>,
        message: &str,
    ) -> Result<()> {
        let (device, now_ms) = (row.device_id, self.clock.now_ms());
        alerts::clear(tx, row.id, by, now_ms).await?;
        let mut told = match row.stage {
            UNTOLD => Vec::new(),
            TOLD => rule.notify.clone(),
            _ => rule.channels().collect(),
        };
        told.sort_unstable();
        told.dedup();
        let notice = Notice { message: message.into(), ..notice(row, Happening::Cleared, now_ms) };
        self.notify(tx, &told, device, &notice).await
    }

    /// Tells of alerts whose silence has ended, and escalates those that nobody has acknowledged.
    pub(crate) async fn follow_up_alerts(&self) -> Result<()> {
        while !alerts::due(&self.db, self.clock.now_ms(), 1).await?.is_empty()
            && !self.stopping.is_cancelled()
        {
            let mut tx = self.db.begin().await?;
            let due = alerts::due(&mut tx, self.clock.now_ms(), STEP).await?;
            let concerned = Vec::from_iter(due.iter().map(|row| (row.tenant_id, row.device_id)));
            for row in due {
                let rule =
                    rules::by_id(&mut tx, row.rule_id).await?.map(Rule::from).unwrap_or_default();
                self.tell_further(&mut tx, &rule, row).await?;
            }
            tx.commit().await?;
            for (tenant, device) in concerned {
                self.live.touch_tenant(tenant);
                self.touch([device]);
            }
        }
        Ok(())
    }

    async fn tell_further(&self, tx: &mut Tx, rule: &Rule, row: AlertRow) -> Result<()> {
        let (id, device, now_ms) = (row.id, row.device_id, self.clock.now_ms());
        if let until_ms @ Some(_) =
            silences::until(tx, row.tenant_id, row.rule_id, device, now_ms).await?
        {
            return Ok(alerts::set_stage(tx, id, row.stage, until_ms).await?);
        }
        match (row.stage, &rule.escalation) {
            (UNTOLD, escalation) => {
                let due_ms = escalation
                    .as_ref()
                    .map(|later| now_ms + i64::from(later.after_seconds) * SECOND_MS);
                alerts::set_stage(tx, id, TOLD, due_ms).await?;
                let opened_ms = row.opened_ms;
                self.notify(tx, &rule.notify, device, &notice(row, Happening::Opened, opened_ms))
                    .await
            }
            (_, Some(escalation)) => {
                alerts::set_stage(tx, id, ESCALATED, None).await?;
                self.notify(
                    tx,
                    &escalation.notify,
                    device,
                    &notice(row, Happening::Escalated, now_ms),
                )
                .await
            }
            (stage, None) => Ok(alerts::set_stage(tx, id, stage, None).await?),
        }
    }
}
