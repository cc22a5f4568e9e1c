//! Consumers as they are served, kept in memory so that a request needs no SQL.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
};

use jiff::tz::TimeZone;
use muster_model::TenantId;
use muster_platform::named_zone;
use muster_store::consumers::{self, KeyRow, endpoints};
use parking_lot::{Mutex, RwLock};

use crate::{
    Integrations, Result,
    auth::{Authority, Issuer},
    definition::{Consumer, Endpoint, OAuth},
    jq::Pool,
    log::{Strangers, Unsaved},
    serve::Allowance,
};

pub(crate) struct Live {
    pub id: i64,
    pub tenant: TenantId,
    pub definition: Consumer,
    pub zone: Option<TimeZone>,
    /// Those that are published.
    pub endpoints: Vec<Endpoint>,
    pub keys: Vec<KeyRow>,
    pub issuer: Arc<Issuer>,
    pub authority: Option<Authority>,
    pub gate: Arc<Gate>,
}

/// What a consumer keeps through changes of its definition.
#[derive(Default)]
pub(crate) struct Gate {
    pub allowance: Allowance,
    pub programs: Pool,
    pub log: Mutex<Unsaved>,
    pub strangers: Mutex<Strangers>,
    pub is_exporting: AtomicBool,
    /// The documents' own, since strangers may be let at them.
    pub documents: Allowance,
    /// With the issuer and key set that it is for.
    issuer: Mutex<(Option<[String; 2]>, Arc<Issuer>)>,
}

#[derive(Default)]
pub(crate) struct Cache {
    consumers: RwLock<HashMap<String, Arc<Live>>>,
    /// Rises with each change, so that what was loaded before one is not kept.
    changes: AtomicU64,
    gates: Mutex<HashMap<i64, Arc<Gate>>>,
    /// So that entries are numbered in their order.
    pub saving_logs: tokio::sync::Mutex<()>,
}

impl Gate {
    /// The keys that have been fetched stay, since the issuer may be down.
    fn issuer_for(&self, settings: Option<&OAuth>) -> Arc<Issuer> {
        let wanted = settings
            .map(|oauth| [oauth.issuer.clone(), oauth.jwks_url.clone().unwrap_or_default()]);
        let mut held = self.issuer.lock();
        if held.0 != wanted {
            *held = (wanted, Arc::default());
        }
        held.1.clone()
    }
}

impl Cache {
    pub fn outdate(&self, name: &str) {
        let mut consumers = self.consumers.write();
        self.changes.fetch_add(1, Ordering::SeqCst);
        consumers.remove(name);
    }

    pub fn forget_gate(&self, id: i64) {
        self.gates.lock().remove(&id);
    }

    pub fn gates(&self) -> Vec<(i64, Arc<Gate>)> {
        self.gates.lock().iter().map(|(id, gate)| (*id, gate.clone())).collect()
    }
}

impl Integrations {
    pub(crate) async fn live(&self, name: &str) -> Result<Option<Arc<Live>>> {
        let cached = self.cache.consumers.read().get(name).cloned();
        match cached {
            Some(live) => Ok(Some(live)),
            None => Box::pin(self.load(name)).await,
        }
    }

    async fn load(&self, name: &str) -> Result<Option<Arc<Live>>> {
        let changes = self.cache.changes.load(Ordering::SeqCst);
        let Some(row) = consumers::by_name::<Consumer>(self.db(), name).await? else {
            return Ok(None);
        };
        let (endpoints, keys) = (
            endpoints::list(self.db(), row.id, None).await?,
            consumers::keys(self.db(), row.id).await?,
        );
        let certificates = row.definition.authentication.certificate.as_ref();
        let gate = self.cache.gates.lock().entry(row.id).or_default().clone();
        let live = Arc::new(Live {
            id: row.id,
            tenant: row.tenant,
            zone: row.definition.time_zone.as_deref().map(named_zone).transpose()?,
            endpoints: endpoints.into_iter().filter_map(|row| Some(row.published?.1)).collect(),
            keys,
            issuer: gate.issuer_for(row.definition.authentication.oauth.as_ref()),
            authority: certificates.map(Authority::new).transpose()?,
            gate,
            definition: row.definition,
        });
        let mut consumers = self.cache.consumers.write();
        if changes == self.cache.changes.load(Ordering::SeqCst) {
            consumers.insert(name.into(), live.clone());
        }
        Ok(Some(live))
    }
}
