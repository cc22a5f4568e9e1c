//! Who may connect, and under which client id.

use muster_model::{DeviceAddress, Problem, ProblemKind, excerpt, limits, topic::Uplink};
use rmqtt::{
    session::Session,
    types::{AuthResult, ConnectInfo, LastWill, Reason},
};

use crate::{
    Login,
    hooks::{Hooks, LONGEST_WAIT, brings_orders, is_harmless},
    link::Dialect,
};

impl Hooks {
    pub(crate) async fn authenticate(&self, connect: &ConnectInfo) -> AuthResult {
        let checked = async {
            let login = self.login(connect).await?;
            let checked = self.check_connection(&login, connect).await;
            if let Err(problem) = &checked {
                let _ = tokio::time::timeout(
                    LONGEST_WAIT,
                    self.backend.turned_away(&login, &problem.message),
                )
                .await;
            }
            checked
        };
        let Err(problem) = checked.await else { return AuthResult::Allow(false, None) };
        // A username that names no device might be a password typed in the wrong place.
        let device = address_of(connect).map(String::from);
        tracing::info!(device, from = connect.ipaddress().map(tracing::field::display), reason = %problem, "connection refused");
        match problem.kind {
            ProblemKind::Unauthenticated => AuthResult::BadUsernameOrPassword,
            _ => AuthResult::NotAuthorized,
        }
    }

    async fn login(&self, connect: &ConnectInfo) -> Result<Login, Problem> {
        let Some(address) = address_of(connect) else {
            let login = self
                .backend
                .authenticate_token(connect.username().map_or("", |username| username))
                .await;
            return login.map_err(|problem| match problem.kind {
                ProblemKind::Unauthenticated => problem.kind.because("the username must be productKey.deviceName with a password, or an access token"),
                _ => problem,
            });
        };
        let password = connect.password().map(|password| password.as_ref()).unwrap_or_default();
        Ok(Login { device: self.backend.authenticate(&address, password).await?, address })
    }

    async fn check_connection(&self, login: &Login, connect: &ConnectInfo) -> Result<(), Problem> {
        let forbidden = |reason: &str| Err(ProblemKind::Forbidden.because(reason));
        // Wills skip the publish check, so this is the only chance.
        let will_topic = connect.last_will().map(|will| match will {
            LastWill::V3(will) => &will.topic,
            LastWill::V5(will) => &will.topic,
        });
        let dialect = self.dialect(login, connect);
        let is_allowed = |topic: &str| match dialect {
            Dialect::Own => Uplink::parse(&login.address, topic).is_some(),
            Dialect::ThingsBoard => is_harmless(topic),
            Dialect::Mapped => self.is_in_mapping(login, topic),
        };
        if let Some(topic) = will_topic.filter(|topic| !is_allowed(topic)) {
            return forbidden(&format!(
                "the will's topic is not one that this device may publish to: {}",
                excerpt(topic)
            ));
        }
        let client_id: &str = connect.client_id();
        let is_held = || {
            self.links
                .holder_of(client_id)
                .is_some_and(|link| link.login.device != login.device && !link.is_revoked())
        };
        match client_id.parse::<DeviceAddress>() {
            Ok(named) if named == login.address => {}
            Ok(named) if self.backend.is_registered(&named).await? => {
                return forbidden("the client id is another device's");
            }
            _ if !client_id.is_empty() && !self.claims.claim(client_id, login.device, is_held) => {
                return forbidden("another device is using the client id");
            }
            _ => {}
        }
        let most = if dialect == Dialect::Mapped {
            limits::CONNECTIONS_PER_MAPPING
        } else {
            limits::CONNECTIONS_PER_DEVICE
        };
        if self.links.count_of(login.device) < most {
            return Ok(());
        }
        let mut others = self.links.of_device(login.device);
        others.retain(|link| link.session.client_id != client_id);
        if others.len() >= most {
            // Firmware that picks a new client id each time leaves old sessions behind: drop one.
            let oldest = others.iter().find(|link| !link.is_connected()).or(others.first());
            if let Some(oldest) = oldest {
                self.links.evict(oldest).await;
            }
        }
        Ok(())
    }

    pub(crate) async fn connected(&self, session: &Session) -> Option<()> {
        let connect = session.connect_info().await.ok()?;
        let tx = session.scx.extends.shared().await.entry(session.id.clone()).tx()?;
        let Ok(login) = self.login(&connect).await else {
            return tx
                .unbounded_send(rmqtt::types::Message::Closed(Reason::ConnectKicked(true)))
                .ok();
        };
        let dialect = self.dialect(&login, &connect);
        let link = self.links.open(
            login,
            dialect,
            session,
            tx,
            session.session_present().await.unwrap_or(false),
        );
        self.claims.release(&session.id.client_id);
        // From here on a revocation finds the link. One that came just before is caught by this.
        if self.login(&connect).await.is_err() {
            link.revoke();
            return None;
        }
        self.backend.heard(&link.login).await;
        if link.has_subscription(|filter| brings_orders(&link, filter)) {
            self.backend.listening(&link.login).await;
        }
        Some(())
    }

    fn dialect(&self, login: &Login, connect: &ConnectInfo) -> Dialect {
        match address_of(connect) {
            None => Dialect::ThingsBoard,
            Some(_) if self.backend.mapped_topics(login.device).is_some() => Dialect::Mapped,
            Some(_) => Dialect::Own,
        }
    }
}

/// `None` if the username can only be an access token.
fn address_of(connect: &ConnectInfo) -> Option<DeviceAddress> {
    connect.password().filter(|password| !password.is_empty())?;
    connect.username()?.parse().ok()
}
