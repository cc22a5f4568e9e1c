use muster_model::{
    Json, Page, PageQuery, Problem, UserId, check_label,
    people::{NewUser, Role, User, UserPatch},
};
use muster_store::{
    DEFAULT_TENANT, Tx, sign_in,
    users::{self, UserRow},
};

use serde_json::json;

use super::{People, differences, reach::check_limit, sign_in::account_subject};
use crate::{Actor, Result, secrets};

impl People {
    pub async fn create_user(&self, actor: &Actor, new: NewUser) -> Result<User> {
        actor.require(Role::Admin)?;
        let (username, hash) =
            (checked_username(&new.username)?, self.passwords.hash(new.password).await?);
        let mut tx = self.db.begin().await?;
        check_limit(&mut tx, actor, new.role, &new.groups).await?;
        let row =
            users::insert(&mut tx, actor.tenant, &username, &hash, new.role, self.clock.now_ms());
        let row = row.await?.ok_or_else(|| taken(&username))?;
        users::set_access(&mut tx, row.id, new.role, &new.groups).await?;
        let details = json!({"role": new.role, "groups": new.groups});
        self.record(&mut tx, actor, "user.create", &username, details).await?;
        tx.commit().await?;
        Ok(User { groups: new.groups, ..row.into() })
    }

    pub async fn users(&self, actor: &Actor, page: &PageQuery) -> Result<Page<User>> {
        actor.require(Role::Admin)?;
        let (limit, [after]) = (page.limit()?, page.position()?.unwrap_or([0]));
        let rows = users::list(&self.db, actor.tenant, after, limit + 1).await?;
        Ok(Page::cut(rows, limit, |row| row.id.to_string()).map(User::from))
    }

    pub async fn update_user(&self, actor: &Actor, id: UserId, patch: UserPatch) -> Result<User> {
        actor.require(Role::Admin)?;
        let hash = match patch.password {
            Some(password) => Some(self.passwords.hash(password).await?),
            None => None,
        };
        let mut tx = self.db.begin().await?;
        let mut row = find(&mut tx, actor, id).await?;
        let role = patch.role.unwrap_or(row.role);
        let groups = patch.groups.clone().unwrap_or_else(|| row.group_ids.clone());
        if (role, &groups) != (row.role, &row.group_ids) {
            if role != row.role {
                keep_an_admin(&mut tx, &row).await?;
            }
            // A limit that stays as it is may name a group that has gone.
            let checked = patch.groups.unwrap_or(groups.as_ref().map(|_| Vec::new()));
            check_limit(&mut tx, actor, role, &checked).await?;
            users::set_access(&mut tx, id, role, &groups).await?;
            let before = json!({"role": row.role, "groups": row.group_ids});
            let changed = differences(&before, &json!({"role": role, "groups": groups}));
            self.record(&mut tx, actor, "user.change", &row.username, changed).await?;
            (row.role, row.group_ids) = (role, groups);
        }
        if let Some(hash) = hash {
            self.record(&mut tx, actor, "user.newPassword", &row.username, Json::Null).await?;
            users::set_password(&mut tx, id, &hash).await?;
            sign_in::forgive_attempts(&mut tx, &account_subject(&row.username), u32::MAX).await?;
        }
        tx.commit().await?;
        Ok(row.into())
    }

    pub async fn delete_user(&self, actor: &Actor, id: UserId) -> Result<()> {
        actor.require(Role::Admin)?;
        let mut tx = self.db.begin().await?;
        let row = find(&mut tx, actor, id).await?;
        keep_an_admin(&mut tx, &row).await?;
        users::delete(&mut tx, id).await?;
        self.record(&mut tx, actor, "user.delete", &row.username, Json::Null).await?;
        Ok(tx.commit().await?)
    }

    /// Gives the user a random password, and returns it. It also lifts a lock-out.
    pub async fn reset_password(&self, actor: &Actor, username: &str) -> Result<String> {
        actor.require(Role::Admin)?;
        let row = users::by_name(&self.db, &fold(username))
            .await?
            .ok_or_else(|| Problem::not_found("user", username))?;
        let password = secrets::token(20);
        let patch = UserPatch { password: Some(password.clone()), ..UserPatch::default() };
        self.update_user(&self.enter(actor.clone(), row.tenant_id).await?, row.id, patch).await?;
        Ok(password)
    }
}

async fn find(tx: &mut Tx, actor: &Actor, id: UserId) -> Result<UserRow> {
    users::by_id(tx, id)
        .await?
        .filter(|row| row.tenant_id == actor.tenant)
        .ok_or_else(|| Problem::not_found("user", id))
}

pub(super) fn taken(username: &str) -> Problem {
    Problem::conflict(format!("the username \"{username}\" is taken"))
}

/// Any other tenant has the server's admins to fall back on.
async fn keep_an_admin(tx: &mut Tx, leaving: &UserRow) -> Result<()> {
    if (leaving.role, leaving.tenant_id) == (Role::Admin, DEFAULT_TENANT)
        && users::count_admins(tx, leaving.tenant_id).await? <= 1
    {
        return Err(Problem::conflict("this is the only admin: make another one first"));
    }
    Ok(())
}

/// Phones capitalise the first letter and add a space after a suggestion.
pub(super) fn fold(username: &str) -> String {
    username.trim().to_lowercase()
}

pub(super) fn checked_username(username: &str) -> Result<String> {
    let username = fold(username);
    check_label("the username", &username)?;
    if username.is_empty() || username.contains(char::is_control) {
        return Err(Problem::invalid(
            "a username needs at least one character, and no control characters",
        ));
    }
    Ok(username)
}
