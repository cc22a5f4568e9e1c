use muster_model::{
    Json, Page, PageQuery, Problem, ProblemKind, check_label, limits,
    notification::Message,
    people::{Invitation, NewInvitation, Role},
};
use muster_store::{
    On,
    invitations::{self, InvitationRow},
    users,
};
use serde_json::json;

use super::{
    People, SignIn,
    reach::check_limit,
    users::{checked_username, taken},
};
use crate::{Actor, Result, secrets};

impl People {
    pub async fn invite(&self, actor: &Actor, new: NewInvitation) -> Result<Invitation> {
        actor.require(Role::Admin)?;
        let NewInvitation { note, role, groups, email } = new;
        check_label("the note", &note)?;
        let mut tx = self.db.begin().await?;
        check_limit(&mut tx, actor, role, &groups).await?;
        let details = json!({"role": role, "groups": groups, "email": email});
        self.record(&mut tx, actor, "invitation.create", &note, details).await?;
        let (token, expires_at) = (secrets::token(32), self.clock.now_ms() + limits::INVITATION_MS);
        if let Some(address) = email {
            let text = format!(
                "{} invites you to Muster, with the {} role. With this link you choose how you will sign in. It works once, within 7 days.",
                actor.name,
                role.name()
            );
            let (subject, path) =
                ("You are invited to Muster".into(), format!("/join?token={token}"));
            self.mail(
                &mut tx,
                actor.tenant,
                address.trim(),
                Message { subject, text, path, ..Message::default() },
            )
            .await?;
        }
        let (hash, created_by) = (secrets::digest(&token), actor.name.clone());
        let mut invitation =
            Invitation { id: 0, note, role, groups, created_by, expires_at, token: Some(token) };
        invitation.id = invitations::insert(&mut tx, actor.tenant, &invitation, &hash).await?;
        tx.commit().await?;
        Ok(invitation)
    }

    /// Those that can still be used.
    pub async fn invitations(&self, actor: &Actor, page: &PageQuery) -> Result<Page<Invitation>> {
        actor.require(Role::Admin)?;
        let (limit, [after]) = (page.limit()?, page.position()?.unwrap_or([0]));
        let now_ms = self.clock.now_ms();
        let rows = invitations::list(&self.db, actor.tenant, now_ms, after, limit + 1).await?;
        Ok(Page::cut(rows, limit, |row| row.id.to_string()).map(Invitation::from))
    }

    pub async fn revoke_invitation(&self, actor: &Actor, id: i64) -> Result<()> {
        actor.require(Role::Admin)?;
        let mut tx = self.db.begin().await?;
        let note = invitations::delete(&mut tx, actor.tenant, id).await?;
        let note = note.ok_or_else(|| Problem::not_found("invitation", id))?;
        self.record(&mut tx, actor, "invitation.revoke", note, Json::Null).await?;
        Ok(tx.commit().await?)
    }

    /// The role that it gives.
    pub async fn check_invitation(&self, token: &str) -> Result<Role> {
        Ok(self.open_invitation(&self.db, token).await?.role)
    }

    pub async fn join(&self, token: &str, username: &str, password: String) -> Result<SignIn> {
        self.check_invitation(token).await?;
        let (username, hash) = (checked_username(username)?, self.passwords.hash(password).await?);
        let mut tx = self.db.begin().await?;
        let InvitationRow { id, tenant_id, role, group_ids, created_by, .. } =
            self.open_invitation(&mut tx, token).await?;
        let user = users::insert(&mut tx, tenant_id, &username, &hash, role, self.clock.now_ms());
        let user = user.await?.ok_or_else(|| taken(&username))?;
        users::set_access(&mut tx, user.id, role, &group_ids).await?;
        invitations::delete(&mut tx, tenant_id, id).await?;
        let details = json!({"role": role, "groups": group_ids, "invitedBy": created_by});
        let actor = Actor::new(user.username, role, tenant_id);
        self.record(&mut tx, &actor, "user.join", &username, details).await?;
        tx.commit().await?;
        Ok((user.id, user.epoch))
    }

    async fn open_invitation(&self, on: impl Into<On<'_>>, token: &str) -> Result<InvitationRow> {
        let row = invitations::by_hash(on, &secrets::digest(token), self.clock.now_ms()).await?;
        row.ok_or_else(|| {
            ProblemKind::Forbidden
                .because("this invitation has been used, revoked or has expired: ask for a new one")
        })
    }
}
