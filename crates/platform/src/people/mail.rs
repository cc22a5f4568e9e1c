//! Mail about someone's account: an invitation, or a link to set a new password.

use std::net::IpAddr;

use muster_model::{Json, Problem, ProblemKind, TenantId, limits, notification::Message};
use muster_store::{
    On, Tx,
    outbox::deliveries::{self, NewDelivery},
    sign_in,
    users::{self, UserRow},
};

use super::{
    People, SignIn,
    sign_in::{account_subject, address_subject},
    users::fold,
};
use crate::{Actor, Mailer, Result, notifications::check_address, secrets};

impl People {
    pub fn can_mail(&self) -> bool {
        self.outlets.mailer.is_some()
    }

    pub(crate) fn mailer(&self) -> Result<&Mailer> {
        let missing =
            || Problem::invalid("the server sends no mail: its admin sets that up with --smtp-url");
        self.outlets.mailer.as_ref().ok_or_else(missing)
    }

    pub(super) async fn mail(
        &self,
        tx: &mut Tx,
        tenant: TenantId,
        to: &str,
        message: Message,
    ) -> Result<()> {
        self.mailer()?;
        check_address(to)?;
        let new = NewDelivery {
            tenant,
            message_id: secrets::message_id(),
            channel: None,
            channel_name: "Account mail",
            recipient: to,
            subscription: 0,
            message: &message,
        };
        Ok(deliveries::insert(tx, new, None, self.clock.now_ms()).await.map(drop)?)
    }

    /// For a user whose name is a mail address. The answer does not tell whether there is one.
    pub async fn ask_for_reset(&self, username: &str, from: IpAddr) -> Result<()> {
        let username = fold(username);
        self.mailer()?;
        check_address(&username)?;
        let [account, address] = [account_subject(&username), address_subject(from)]
            .map(|subject| format!("reset {subject}"));
        let subjects = [
            (&*account, limits::RESETS_PER_ACCOUNT),
            (&*address, limits::LOGIN_FAILURES_PER_ADDRESS),
        ];
        self.count_attempt(subjects, "requests for a link").await?;
        let Some(user) = users::by_name(&self.db, &username).await? else { return Ok(()) };
        let (mut tx, token) = (self.db.begin().await?, secrets::token(32));
        sign_in::insert_reset(
            &mut tx,
            &secrets::digest(&token),
            &user,
            self.clock.now_ms() + limits::RESET_LINK_MS,
        )
        .await?;
        let message = Message {
            subject: "Set a new password for Muster".into(),
            text: "This link sets a new password. It works once, within an hour. If you did not ask for it, ignore it.".into(),
            path: format!("/reset?token={token}"),
            ..Message::default()
        };
        self.mail(&mut tx, user.tenant_id, &username, message).await?;
        Ok(tx.commit().await?)
    }

    /// The username that the link is for.
    pub async fn check_reset(&self, token: &str) -> Result<String> {
        Ok(self.resetting(&self.db, token).await?.username)
    }

    /// Ends the user's sessions, and lifts a lock-out.
    pub async fn finish_reset(&self, token: &str, password: String) -> Result<SignIn> {
        self.check_reset(token).await?;
        let hash = self.passwords.hash(password).await?;
        let mut tx = self.db.begin().await?;
        let user = self.resetting(&mut tx, token).await?;
        users::set_password(&mut tx, user.id, &hash).await?;
        sign_in::forgive_attempts(&mut tx, &account_subject(&user.username), u32::MAX).await?;
        let actor = Actor::new(user.username.clone(), user.role, user.tenant_id);
        self.record(&mut tx, &actor, "user.newPassword", &user.username, Json::Null).await?;
        tx.commit().await?;
        Ok((user.id, user.epoch + 1))
    }

    async fn resetting(&self, on: impl Into<On<'_>>, token: &str) -> Result<UserRow> {
        let user = sign_in::resetting(on, &secrets::digest(token), self.clock.now_ms()).await?;
        user.ok_or_else(|| {
            ProblemKind::Forbidden
                .because("this link has been used or has expired: ask for a new one")
        })
    }
}
