//! Keeps an external broker's accounts in step with the registry.

use std::{sync::Arc, time::Duration};

use muster_broker::bridge::{self, Account, Bridge, Credential};
use muster_model::{DeviceAddress, Problem, signature, system::AccountProgress};
use muster_store::{Tx, account_changes, devices};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use crate::{Platform, Result, secrets};

/// Mosquitto rewrites its whole file for each change, and serves no device until a batch is done.
const BATCH: usize = 10;
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// How long a person's change waits for the broker before it is left to the background.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Accounts {
    noted: Notify,
    applied: watch::Sender<()>,
    pub progress: Mutex<AccountProgress>,
}

/// Why a device's account changes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Granted,
    /// Also when one password takes the place of another.
    Revoked,
}

fn credential(secret: &str) -> Option<Credential> {
    let password = signature::fixed_password(secret)?;
    Some(Credential { fingerprint: hex::encode(secrets::digest(&password).get(..8)?), password })
}

fn from_broker(cause: impl std::fmt::Display) -> Problem {
    Problem::unavailable(format!("the broker: {cause}"))
}

impl Platform {
    pub(crate) fn account_keeper(&self) -> Option<&bridge::Accounts> {
        self.broker.bridge().map(|bridge| &bridge.settings().accounts)
    }

    /// Returns the change to wait for, if the broker needs to hear of it.
    pub(crate) async fn note_access(
        &self,
        tx: &mut Tx,
        address: &DeviceAddress,
        access: Access,
    ) -> Result<Option<i64>> {
        match (self.account_keeper(), access) {
            (Some(bridge::Accounts::Mosquitto), _)
            | (Some(bridge::Accounts::Emqx(_)), Access::Revoked) => {
                Ok(Some(account_changes::note(tx, address, access == Access::Revoked).await?))
            }
            _ => Ok(None),
        }
    }

    /// The same for many new devices. Returns the last change.
    pub(crate) async fn note_new_logins(
        &self,
        tx: &mut Tx,
        addresses: &[DeviceAddress],
    ) -> Result<Option<i64>> {
        let Some((last, others)) = addresses.split_last() else { return Ok(None) };
        if matches!(self.account_keeper(), Some(bridge::Accounts::Mosquitto)) {
            account_changes::note_grants(tx, others).await?;
        }
        self.note_access(tx, last, Access::Granted).await
    }

    /// So that credentials work, or have stopped working, by the time a person is told.
    pub(crate) async fn await_access(&self, change: Option<i64>) {
        let Some(change) = change else { return };
        self.accounts.noted.notify_one();
        if self.accounts.progress.lock().fault.is_none() {
            let mut applied = self.accounts.applied.subscribe();
            let waiting = async {
                while account_changes::is_waiting(&self.db, change).await.unwrap_or(false)
                    && applied.changed().await.is_ok()
                {}
            };
            let _ = tokio::time::timeout(PATIENCE, waiting).await;
        }
    }

    pub(crate) async fn keep_accounts(self: Arc<Self>, bridge: Arc<Bridge>) {
        let (mut compared_session, mut was_idle) = (0, true);
        while let Some(step) = self
            .stopping
            .run_until_cancelled(self.account_step(&bridge, &mut compared_session, was_idle))
            .await
        {
            let fault = step.as_ref().err().map(|problem| problem.message.clone());
            if std::mem::replace(&mut self.accounts.progress.lock().fault, fault.clone()) != fault {
                self.log_failure("updating the broker's accounts", step.clone().map(drop));
                self.live.touch_all();
            }
            was_idle = step.as_ref().map_or(was_idle, |has_worked| !has_worked);
            if step != Ok(true) {
                self.stopping
                    .run_until_cancelled(tokio::time::timeout(
                        LOOK_EVERY,
                        self.accounts.noted.notified(),
                    ))
                    .await;
            }
        }
    }

    /// False if there was nothing to do.
    async fn account_step(
        &self,
        bridge: &Bridge,
        compared_session: &mut u64,
        was_idle: bool,
    ) -> Result<bool> {
        let session = bridge.status().borrow().session;
        let has_list = matches!(bridge.settings().accounts, bridge::Accounts::Mosquitto);
        if has_list && session == 0 {
            return Ok(false);
        }
        let must_compare = has_list && session != *compared_session;
        let changes = account_changes::next(&self.db, BATCH).await?;
        // Not before the differences are set right, since the count of waiting changes may be older than they are.
        if must_compare || changes.is_empty() || !has_list {
            self.accounts.progress.lock().compared = !must_compare;
        }
        if changes.is_empty() {
            if must_compare {
                self.note_drift(bridge).await?;
                *compared_session = session;
                self.live.touch_all();
            }
            return Ok(must_compare);
        }
        if was_idle {
            self.accounts.progress.lock().done = 0;
        }
        let mut accounts = Vec::new();
        for change in &changes {
            let row =
                devices::by_address(&self.db, &change.address).await?.filter(|row| !row.disabled);
            accounts.push(Account {
                address: change.address.clone(),
                credential: row.and_then(|row| credential(&row.secret)),
            });
        }
        bridge.apply_accounts(&accounts).await.map_err(from_broker)?;
        account_changes::clear(&self.db, &changes).await?;
        self.accounts.progress.lock().done += accounts.len() as u64;
        self.accounts.applied.send_replace(());
        self.live.touch_all();
        Ok(true)
    }

    async fn note_drift(&self, bridge: &Bridge) -> Result<()> {
        let mut on_broker = bridge.list_accounts().await.map_err(from_broker)?;
        let (mut drifted, mut last) = (Vec::new(), 0);
        while let rows @ [.., newest] = &devices::after_id(&self.db, last, 1000).await?[..] {
            for row in rows.iter().filter(|row| !row.disabled) {
                let address = DeviceAddress::new(&row.product_key, &row.name)?;
                if on_broker.remove(&address).flatten()
                    != credential(&row.secret).map(|credential| credential.fingerprint)
                {
                    drifted.push((address, false));
                }
            }
            last = newest.id;
        }
        drifted.extend(on_broker.into_keys().map(|address| (address, true)));
        if !drifted.is_empty() {
            tracing::info!(
                accounts = drifted.len(),
                "the broker's accounts differ from the registry, and are being set right"
            );
        }
        for step in drifted.chunks(500) {
            let mut tx = self.db.begin().await?;
            for (address, revokes) in step {
                account_changes::note(&mut tx, address, *revokes).await?;
            }
            tx.commit().await?;
        }
        Ok(())
    }
}
