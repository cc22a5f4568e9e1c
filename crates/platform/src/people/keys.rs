use muster_model::{
    Page, PageQuery, Problem, ProblemKind, check_label,
    people::{ApiKey, IssuedApiKey, NewApiKey, Role},
};
use muster_store::api_keys;

use super::People;
use crate::{Actor, Result, secrets};

const SHOWN_CHARS: usize = 8;

impl People {
    pub async fn create_key(&self, actor: &Actor, mut new: NewApiKey) -> Result<IssuedApiKey> {
        actor.require(Role::Admin)?;
        new.name = new.name.trim().into();
        check_label("the key's name", &new.name)?;
        if new.name.is_empty() {
            return Err(Problem::invalid("a key needs a name"));
        }
        let key = format!("mk_{}", secrets::token(40));
        let mut tx = self.db.begin().await?;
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
        api_keys::delete(&self.db, actor.tenant, id)
            .await?
            .then_some(())
            .ok_or_else(|| Problem::not_found("API key", id))
    }

    pub async fn actor_for_key(&self, key: &str) -> Result<Actor> {
        let row = api_keys::by_hash(&self.db, &secrets::digest(key)).await?;
        let row = row.ok_or_else(|| {
            ProblemKind::Unauthenticated.because("the API key is wrong or has been revoked")
        })?;
        Ok(Actor {
            name: format!("key {}", row.name),
            role: row.role,
            user: None,
            tenant: row.tenant_id,
        })
    }
}
