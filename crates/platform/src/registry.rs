//! Devices and products as ingest needs them, cached so that no message waits for SQL.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use jiff::tz::TimeZone;
use muster_broker::Login;
use muster_model::{
    DeviceAddress, DeviceId, Json, Problem, ProductId, TenantId, Value, limits,
    thing::{Property, ThingModel},
    time::SECOND_MS,
};
use muster_store::{
    Db,
    devices::{self, DeviceRow},
    products::{self, ProductRow},
};
use parking_lot::RwLock;

use crate::Result;

const REMEMBERED_ABSENCES: usize = 20_000;
const REMEMBERED_CHILDREN: usize = 200_000;

pub struct Product {
    pub id: ProductId,
    pub tenant: TenantId,
    pub model: ThingModel,
    pub zone: Option<TimeZone>,
    /// Each name and alias, with the place of its property in the model.
    spellings: HashMap<String, usize>,
}

/// A registered device with its product.
#[derive(Clone)]
pub struct Known {
    pub row: Arc<DeviceRow>,
    pub product: Arc<Product>,
}

pub struct Registry {
    db: Db,
    cache: RwLock<Cache>,
}

#[derive(Default)]
struct Cache {
    devices: HashMap<DeviceId, Arc<DeviceRow>>,
    ids: HashMap<DeviceAddress, DeviceId>,
    products: HashMap<String, Arc<Product>>,
    /// On an external broker, devices that are not registered can publish as often as any other.
    absent: HashSet<DeviceAddress>,
    /// By gateway and name, also those that there are not. Any change to a device empties it.
    children: HashMap<(DeviceId, String), Option<DeviceId>>,
    /// Rises with each change, so that a row read before one is not cached after it.
    epoch: u64,
}

impl From<ProductRow> for Product {
    fn from(ProductRow { id, tenant_id, model }: ProductRow) -> Self {
        let spellings =
            model.properties.iter().enumerate().flat_map(|(place, (name, property))| {
                std::iter::once(name)
                    .chain(&property.aliases)
                    .map(move |spelling| (spelling.clone(), place))
            });
        let zone = model.time_zone.as_deref().and_then(|name| TimeZone::get(name).ok());
        Self { id, tenant: tenant_id, spellings: spellings.collect(), zone, model }
    }
}

impl Product {
    /// Finds a property by its name or an alias.
    pub fn property(&self, spelling: &str) -> Option<(&String, &Property)> {
        self.model.properties.get_index(*self.spellings.get(spelling)?)
    }

    /// The same, for a name that someone has asked for.
    pub fn declared(&self, spelling: &str) -> Result<(&String, &Property)> {
        self.property(spelling).ok_or_else(|| Problem::not_found("property", spelling))
    }

    pub fn would_learn(&self, name: &str) -> bool {
        self.model.learn
            && self.model.properties.len() < limits::PROPERTIES_PER_PRODUCT
            && self.property(name).is_none()
    }

    pub fn silence_limit_ms(&self) -> i64 {
        i64::from(self.model.offline_after_seconds) * SECOND_MS
    }
}

impl Known {
    pub fn id(&self) -> DeviceId {
        self.row.id
    }

    pub fn address(&self) -> Result<DeviceAddress> {
        DeviceAddress::new(&self.row.product_key, &self.row.name)
    }

    /// A stored value as the device would send it.
    pub fn in_own_units(&self, name: &str, value: &Value) -> Json {
        let property = self.product.model.properties.get(name);
        property.map_or_else(
            || value.to_json(),
            |property| property.for_device(value, self.row.overrides.get(name)),
        )
    }

    pub fn login(&self) -> Result<Login> {
        Ok(Login { device: self.id(), address: self.address()? })
    }
}

impl Registry {
    pub fn new(db: Db) -> Self {
        Self { db, cache: RwLock::default() }
    }

    pub async fn by_id(&self, id: DeviceId) -> Result<Option<Known>> {
        let epoch = {
            let cache = self.cache.read();
            if let Some(row) = cache.devices.get(&id)
                && let Some(product) = cache.products.get(&row.product_key)
            {
                return Ok(Some(Known { row: row.clone(), product: product.clone() }));
            }
            cache.epoch
        };
        // Boxed, because every message awaits this function and few get this far.
        Box::pin(async { self.remember(devices::by_id(&self.db, id).await?, epoch).await }).await
    }

    pub fn cached_tenant(&self, id: DeviceId) -> Option<TenantId> {
        self.cache.read().devices.get(&id).map(|row| row.tenant_id)
    }

    pub async fn by_address(&self, address: &DeviceAddress) -> Result<Option<Known>> {
        let (id, epoch) = {
            let cache = self.cache.read();
            if cache.absent.contains(address) {
                return Ok(None);
            }
            (cache.ids.get(address).copied(), cache.epoch)
        };
        match id {
            Some(id) => self.by_id(id).await,
            None => Box::pin(self.look_up(address, epoch)).await,
        }
    }

    async fn look_up(&self, address: &DeviceAddress, epoch: u64) -> Result<Option<Known>> {
        let found = self.remember(devices::by_address(&self.db, address).await?, epoch).await?;
        let mut cache = self.cache.write();
        if found.is_none() && cache.epoch == epoch {
            if cache.absent.len() >= REMEMBERED_ABSENCES {
                cache.absent.clear();
            }
            cache.absent.insert(address.clone());
        }
        Ok(found)
    }

    /// The gateway's child of that name, in whichever product.
    pub async fn child(&self, gateway: DeviceId, name: &str) -> Result<Option<Known>> {
        let key = (gateway, name.to_owned());
        let (cached, epoch) = {
            let cache = self.cache.read();
            (cache.children.get(&key).copied(), cache.epoch)
        };
        match cached {
            Some(Some(id)) => return self.by_id(id).await,
            Some(None) => return Ok(None),
            None => {}
        }
        let row = Box::pin(devices::child_by_name(&self.db, gateway, name)).await?;
        let found = Box::pin(self.remember(row, epoch)).await?;
        let mut cache = self.cache.write();
        if cache.epoch == epoch {
            if cache.children.len() >= REMEMBERED_CHILDREN {
                cache.children.clear();
            }
            cache.children.insert(key, found.as_ref().map(Known::id));
        }
        Ok(found)
    }

    pub async fn product(&self, key: &str) -> Result<Option<Arc<Product>>> {
        let epoch = {
            let cache = self.cache.read();
            if let Some(product) = cache.products.get(key) {
                return Ok(Some(product.clone()));
            }
            cache.epoch
        };
        let Some(row) = products::by_key(&self.db, key).await? else { return Ok(None) };
        let product = Arc::new(Product::from(row));
        let mut cache = self.cache.write();
        if cache.epoch == epoch {
            cache.products.insert(key.into(), product.clone());
        }
        Ok(Some(product))
    }

    async fn remember(&self, row: Option<DeviceRow>, epoch: u64) -> Result<Option<Known>> {
        let Some(row) = row else { return Ok(None) };
        let Some(product) = self.product(&row.product_key).await? else { return Ok(None) };
        let known = Known { row: Arc::new(row), product };
        let address = known.address()?;
        let mut cache = self.cache.write();
        if cache.epoch == epoch {
            cache.ids.insert(address, known.id());
            cache.devices.insert(known.id(), known.row.clone());
        }
        Ok(Some(known))
    }

    /// Call these after the commit, also after one that failed: it may have taken effect.
    pub fn forget_absence(&self, address: &DeviceAddress) {
        let mut cache = self.cache.write();
        cache.epoch += 1;
        cache.absent.remove(address);
        cache.children = HashMap::default();
    }

    pub fn forget_absences(&self) {
        let mut cache = self.cache.write();
        cache.epoch += 1;
        cache.absent = HashSet::default();
    }

    pub fn forget_device(&self, id: DeviceId) {
        let mut cache = self.cache.write();
        cache.epoch += 1;
        cache.children = HashMap::default();
        if let Some(Ok(address)) =
            cache.devices.remove(&id).map(|row| DeviceAddress::new(&row.product_key, &row.name))
        {
            cache.ids.remove(&address);
        }
    }

    pub fn forget_product(&self, key: &str) {
        let mut cache = self.cache.write();
        cache.epoch += 1;
        cache.products.remove(key);
    }
}
