//! The first admin, signing in, and the limit on wrong guesses.

use std::net::IpAddr;

use muster_model::{Problem, ProblemKind, UserId, limits, people::Role, time::MINUTE_MS};
use muster_store::{
    DEFAULT_TENANT, sign_in,
    users::{self, UserRow},
};

use super::{
    People,
    users::{checked_username, fold, taken},
};
use crate::{Actor, Result, secrets};

/// What a session keeps: the user, and which of their passwords opened it.
pub type SignIn = (UserId, i64);

impl People {
    pub async fn needs_setup(&self) -> Result<bool> {
        Ok(users::count_admins(&self.db, DEFAULT_TENANT).await? == 0)
    }

    /// A token for the set-up link, unless there is an admin already.
    pub async fn new_setup_token(&self) -> Result<Option<String>> {
        if !self.needs_setup().await? {
            return Ok(None);
        }
        let token = secrets::token(32);
        sign_in::insert_setup_link(
            &self.db,
            &secrets::digest(&token),
            self.clock.now_ms() + limits::SETUP_LINK_MS,
        )
        .await?;
        Ok(Some(token))
    }

    pub async fn check_setup_token(&self, token: &str) -> Result<()> {
        if !self.needs_setup().await? {
            return Err(already_set_up());
        }
        let is_valid =
            sign_in::is_setup_link(&self.db, &secrets::digest(token), self.clock.now_ms()).await?;
        is_valid.then_some(()).ok_or_else(|| {
            ProblemKind::Forbidden
                .because("this set-up link is wrong or has expired: restart Muster for a new one")
        })
    }

    pub async fn set_up(&self, token: &str, username: &str, password: String) -> Result<SignIn> {
        self.check_setup_token(token).await?;
        let (username, hash) = (checked_username(username)?, self.passwords.hash(password).await?);
        let mut tx = self.db.begin().await?;
        if users::count_admins(&mut tx, DEFAULT_TENANT).await? > 0 {
            return Err(already_set_up());
        }
        let row = users::insert(
            &mut tx,
            DEFAULT_TENANT,
            &username,
            &hash,
            Role::Admin,
            self.clock.now_ms(),
        )
        .await?
        .ok_or_else(|| taken(&username))?;
        self.record(&mut tx, &Actor::local(&username), "user.setUp", &username, Default::default())
            .await?;
        tx.commit().await?;
        Ok((row.id, row.epoch))
    }

    pub async fn sign_in(&self, username: &str, password: String, from: IpAddr) -> Result<SignIn> {
        let row = self.check_password(&fold(username), password, from).await?;
        let row = row.ok_or_else(|| {
            ProblemKind::Unauthenticated.because("the username or password is wrong")
        })?;
        Ok((row.id, row.epoch))
    }

    /// `None` once the user has been deleted or has a new password.
    pub async fn actor_for(&self, (user, epoch): SignIn) -> Result<Option<Actor>> {
        let row = users::by_id(&self.db, user).await?.filter(|row| row.epoch == epoch);
        let Some(row) = row else { return Ok(None) };
        let actor = Actor::new(row.username, row.role, row.tenant_id);
        let actor = Actor { user: Some(row.id), owner: row.id, ..actor };
        self.limited_to(actor, row.group_ids).await.map(Some)
    }

    /// Ends the user's other sessions.
    pub async fn change_password(
        &self,
        actor: &Actor,
        current: String,
        new: String,
        from: IpAddr,
    ) -> Result<SignIn> {
        let row = self
            .check_password(&actor.name, current, from)
            .await?
            .filter(|row| Some(row.id) == actor.user);
        let row = row.ok_or_else(|| Problem::invalid("the current password is wrong"))?;
        let hash = self.passwords.hash(new).await?;
        let mut tx = self.db.begin().await?;
        users::set_password(&mut tx, row.id, &hash).await?;
        let at_home = Actor { tenant: row.tenant_id, ..actor.clone() };
        self.record(&mut tx, &at_home, "user.newPassword", &row.username, Default::default())
            .await?;
        tx.commit().await?;
        Ok((row.id, row.epoch + 1))
    }

    async fn check_password(
        &self,
        username: &str,
        password: String,
        from: IpAddr,
    ) -> Result<Option<UserRow>> {
        let (account, address) = (account_subject(username), address_subject(from));
        // Counted before the check, so that guesses sent together cannot all slip under the limit.
        self.count_attempt(
            [
                (&account, limits::LOGIN_FAILURES_PER_ACCOUNT),
                (&address, limits::LOGIN_FAILURES_PER_ADDRESS),
            ],
            "wrong passwords",
        )
        .await?;
        let row = users::by_name(&self.db, username).await?;
        if !self
            .passwords
            .verify(password, row.as_ref().map(|row| row.password_hash.clone()))
            .await?
        {
            tracing::info!(%from, "sign-in refused");
            return Ok(None);
        }
        let mut tx = self.db.begin().await?;
        sign_in::forgive_attempts(&mut tx, &account, u32::MAX).await?;
        sign_in::forgive_attempts(&mut tx, &address, 1).await?;
        tx.commit().await?;
        Ok(row)
    }

    pub(super) async fn count_attempt(&self, subjects: [(&str, u32); 2], what: &str) -> Result<()> {
        let now_ms = self.clock.now_ms();
        let mut tx = self.db.begin().await?;
        for (subject, most) in subjects {
            let (made, ends_ms) = sign_in::attempts(&mut tx, subject, now_ms)
                .await?
                .unwrap_or((0, now_ms + limits::LOGIN_WINDOW_MS));
            if made >= most {
                let minutes = (ends_ms - now_ms + MINUTE_MS - 1) / MINUTE_MS;
                return Err(ProblemKind::TooMany
                    .because(format!("too many {what}: try again in {minutes} min")));
            }
            sign_in::set_attempts(&mut tx, subject, made + 1, ends_ms).await?;
        }
        Ok(tx.commit().await?)
    }
}

fn already_set_up() -> Problem {
    ProblemKind::Forbidden.because("Muster has been set up already: sign in")
}

/// Hashed, because people type passwords into the wrong field.
pub(super) fn account_subject(username: &str) -> String {
    format!("account {}", hex::encode(secrets::digest(username)))
}

/// One IPv6 subscriber has a whole /64 to choose from.
pub(super) fn address_subject(from: IpAddr) -> String {
    match from.to_canonical() {
        IpAddr::V4(address) => format!("address {address}"),
        IpAddr::V6(address) => format!("address {:016x}", address.to_bits() >> 64),
    }
}
