use muster_model::{Json, Problem, alert::Silence, check_label, limits, people::Role};
use muster_store::alerts::silences;
use serde_json::json;

use crate::{Actor, Platform, Result, fleet::check_room, rules::check_scope};

impl Platform {
    pub async fn create_silence(&self, actor: &Actor, silence: Silence) -> Result<Silence> {
        actor.require(Role::Operator)?;
        check_label("the reason", &silence.reason)?;
        let now_ms = self.clock.now_ms();
        let mut silence =
            Silence { from: silence.from.max(now_ms), created_by: actor.name.clone(), ..silence };
        if silence.until <= now_ms {
            return Err(Problem::invalid("the silence would be over already"));
        }
        check_scope(&silence.product_key, &silence.device)?;
        if silence.until <= silence.from || silence.until > now_ms + limits::SILENCE_MS {
            return Err(Problem::invalid(
                "a silence must end after it starts, and within a year from now",
            ));
        }
        let (mut product, mut device) = (None, None);
        if let Some(key) = &silence.product_key {
            product = Some(self.find_product(actor, key).await?.id);
        }
        if let Some(address) = &silence.device {
            device = Some(self.find_device(actor, address).await?.id());
        }
        let mut tx = self.db.begin().await?;
        if let Some(rule) = silence.rule {
            self.find_rule(&mut tx, actor, rule).await?;
        }
        if let Some(group) = silence.group {
            self.find_group(&mut tx, actor, group).await?;
        }
        silence.id = silences::insert(&mut tx, actor.tenant, &silence, product, device).await?;
        check_room(
            "silences",
            silences::list(&mut tx, actor.tenant, now_ms).await?.len() as i64,
            limits::SILENCES,
        )?;
        self.commit_change(tx, actor, "silence.create", &silence.reason, json!(silence)).await?;
        Ok(silence)
    }

    /// Those that have not ended. Someone who is limited to groups has none, since they name other devices.
    pub async fn silences(&self, actor: &Actor) -> Result<Vec<Silence>> {
        if actor.is_limited() {
            return Ok(Vec::new());
        }
        Ok(silences::list(&self.db, actor.tenant, self.clock.now_ms()).await?)
    }

    pub async fn end_silence(&self, actor: &Actor, id: i64) -> Result<()> {
        actor.require(Role::Operator)?;
        let (mut tx, now_ms) = (self.db.begin().await?, self.clock.now_ms());
        let found = silences::list(&mut tx, actor.tenant, now_ms)
            .await?
            .into_iter()
            .find(|silence| silence.id == id);
        let silence = found.ok_or_else(|| Problem::not_found("silence", id))?;
        silences::delete(&mut tx, actor.tenant, &silence, now_ms).await?;
        self.commit_change(tx, actor, "silence.end", silence.reason, Json::Null).await
    }
}
