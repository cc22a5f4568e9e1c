use muster_model::{Problem, check_label, limits};
use muster_platform::{Actor, secrets};
use muster_store::consumers::{self, KeyRow};
use serde_json::json;

use crate::{
    Integrations, Result,
    auth::KEY_PREFIX,
    definition::{ConsumerKey, check_room},
};

const SHOWN_CHARS: usize = 8;

fn described(row: &KeyRow) -> ConsumerKey {
    ConsumerKey {
        id: row.id,
        name: row.name.clone(),
        prefix: row.prefix.clone(),
        created_at: row.created_ms,
        key: None,
    }
}

impl Integrations {
    pub async fn create_key(
        &self,
        actor: &Actor,
        consumer: &str,
        name: &str,
    ) -> Result<ConsumerKey> {
        let (mut tx, owner) = self.begin(actor, consumer).await?;
        check_label("the name of a key", name)?;
        if name.trim().is_empty() {
            return Err(Problem::invalid("a key needs a name"));
        }
        let key = format!("{KEY_PREFIX}{}", secrets::token(40));
        let mut row = KeyRow {
            id: 0,
            name: name.trim().into(),
            prefix: key[..SHOWN_CHARS].into(),
            hash: secrets::digest(&key),
            created_ms: self.now_ms(),
        };
        row.id = consumers::insert_key(&mut tx, owner.id, &row).await?;
        check_room(
            "keys",
            consumers::keys(&mut tx, owner.id).await?.len(),
            limits::PARTS_PER_CONSUMER,
        )?;
        self.commit(tx, actor, "consumer.createKey", consumer, json!({"key": row.name})).await?;
        Ok(ConsumerKey { key: Some(key), ..described(&row) })
    }

    pub async fn keys(&self, actor: &Actor, consumer: &str) -> Result<Vec<ConsumerKey>> {
        Ok(self.find(actor, consumer).await?.keys.iter().map(described).collect())
    }

    pub async fn revoke_key(&self, actor: &Actor, consumer: &str, id: i64) -> Result<()> {
        let (mut tx, owner) = self.begin(actor, consumer).await?;
        let name = consumers::delete_key(&mut tx, owner.id, id)
            .await?
            .ok_or_else(|| Problem::not_found("key", id))?;
        self.commit(tx, actor, "consumer.revokeKey", consumer, json!({"key": name})).await
    }
}
