use muster_model::{
    Page, PageQuery, Problem, UserId, check_label,
    people::{NewUser, Role, User, UserPatch},
};
use muster_store::{
    Tx, sign_in,
    users::{self, UserRow},
};

use super::{People, sign_in::account_subject};
use crate::{Actor, Result, secrets};

impl People {
    pub async fn create_user(&self, actor: &Actor, new: NewUser) -> Result<User> {
        actor.require(Role::Admin)?;
        let (username, hash) =
            (checked_username(&new.username)?, self.passwords.hash(new.password).await?);
        let mut tx = self.db.begin().await?;
        let row =
            users::insert(&mut tx, actor.tenant, &username, &hash, new.role, self.clock.now_ms())
                .await?;
        tx.commit().await?;
        row.map(User::from)
            .ok_or_else(|| Problem::conflict(format!("the username \"{username}\" is taken")))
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
        if let Some(role) = patch.role.filter(|role| *role != row.role) {
            keep_an_admin(&mut tx, &row).await?;
            users::set_role(&mut tx, id, role).await?;
            row.role = role;
        }
        if let Some(hash) = hash {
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
        Ok(tx.commit().await?)
    }

    /// Gives the user a random password, and returns it. It also lifts a lock-out.
    pub async fn reset_password(&self, actor: &Actor, username: &str) -> Result<String> {
        actor.require(Role::Admin)?;
        let row = users::by_name(&self.db, &fold(username))
            .await?
            .ok_or_else(|| Problem::not_found("user", username))?;
        let password = secrets::token(20);
        self.update_user(actor, row.id, UserPatch { role: None, password: Some(password.clone()) })
            .await?;
        Ok(password)
    }
}

async fn find(tx: &mut Tx, actor: &Actor, id: UserId) -> Result<UserRow> {
    users::by_id(tx, id)
        .await?
        .filter(|row| row.tenant_id == actor.tenant)
        .ok_or_else(|| Problem::not_found("user", id))
}

async fn keep_an_admin(tx: &mut Tx, leaving: &UserRow) -> Result<()> {
    if leaving.role == Role::Admin && users::count_admins(tx, leaving.tenant_id).await? <= 1 {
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
