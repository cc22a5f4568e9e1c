use muster_model::{
    Page, PageQuery, Problem, ProblemKind,
    people::{ApiKey, IssuedApiKey, NewApiKey, Role},
};
use muster_store::api_keys;

use super::{People, reach::check_limit};
use crate::{Actor, Result, fleet::checked_name, secrets};

const SHOWN_CHARS: usize = 8;

impl People {
    pub async fn create_key(&self, actor: &Actor, mut new: NewApiKey) -> Result<IssuedApiKey> {
        actor.require(Role::Admin)?;
        new.name = checked_name("a key", &new.name)?;
        let key = format!("mk_{}", secrets::token(40));
        let mut tx = self.db.begin().await?;
        check_limit(&mut tx, actor, new.role, &new.groups).await?;
        let details = serde_json::json!({"role": new.role, "groups": new.groups});
        self.record(&mut tx, actor, "key.create", &new.name, details).await?;
        let row = api_keys::insert(
            &mut tx,
            actor.tenant,
            &new,
            &key[..SHOWN_CHARS],
            &secrets::digest(&key),
            self.clock.now_ms(),
        )
        .await?;
        tx.commit().await?;
        Ok(IssuedApiKey { about: row.into(), key })
    }

    pub async fn keys(&self, actor: &Actor, page: &PageQuery) -> Result<Page<ApiKey>> {
        actor.require(Role::Admin)?;
        let (limit, [after]) = (page.limit()?, page.position()?.unwrap_or([0]));
        let rows = api_keys::list(&self.db, actor.tenant, after, limit + 1).await?;
        Ok(Page::cut(rows, limit, |row| row.id.to_string()).map(ApiKey::from))
    }

    pub async fn delete_key(&self, actor: &Actor, id: i64) -> Result<()> {
        actor.require(Role::Admin)?;
        let mut tx = self.db.begin().await?;
        let name = api_keys::delete(&mut tx, actor.tenant, id).await?;
        let name = name.ok_or_else(|| Problem::not_found("API key", id))?;
        self.record(&mut tx, actor, "key.revoke", name, Default::default()).await?;
        Ok(tx.commit().await?)
    }

    pub async fn actor_for_key(&self, key: &str) -> Result<Actor> {
        let row = api_keys::by_hash(&self.db, &secrets::digest(key)).await?;
        let row = row.ok_or_else(|| {
            ProblemKind::Unauthenticated.because("the API key is wrong or has been revoked")
        })?;
        let actor = Actor::new(format!("key {}", row.name), row.role, row.tenant_id);
        self.limited_to(Actor { owner: -row.id, ..actor }, row.group_ids).await
    }
}
