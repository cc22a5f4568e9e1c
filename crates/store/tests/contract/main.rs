//! What each store promises, checked on both of its adapters. The outside ones are real servers.

#![allow(clippy::unwrap_used)]

/// Makes a test of each function for each adapter.
macro_rules! on_both {
    ($built_in:ident, $outside:ident: $($test:ident),* $(,)?) => {
        mod $built_in {
            $(#[tokio::test] async fn $test() { super::$test(super::Fixture::$built_in().await).await })*
        }
        mod $outside {
            $(#[tokio::test] async fn $test() { super::$test(super::Fixture::$outside().await).await })*
        }
    };
}

mod history;
mod shadows;
mod sql;

use muster_model::{
    DeviceId,
    record::{Change, Entry, Freshness, Record},
    thing::ThingModel,
};
use muster_store::{
    DEFAULT_TENANT, Db,
    devices::{self, DeviceRow},
    products,
};

/// Makes the product too, if need be.
async fn add_device(db: &Db, product_key: &str, name: &str) -> DeviceId {
    products::insert(
        db,
        DEFAULT_TENANT,
        &ThingModel { key: product_key.into(), ..ThingModel::default() },
    )
    .await
    .unwrap();
    let product_id = products::by_key(db, product_key).await.unwrap().unwrap().id;
    let mut tx = db.begin().await.unwrap();
    let row = DeviceRow {
        tenant_id: DEFAULT_TENANT,
        product_id,
        name: name.into(),
        ..DeviceRow::default()
    };
    let id = devices::insert(&mut tx, &row).await.unwrap().unwrap();
    tx.commit().await.unwrap();
    id
}

/// Returns the entry that tells the projections.
async fn remove_device(db: &Db, device: DeviceId) -> Entry {
    let mut tx = db.begin().await.unwrap();
    devices::delete(&mut tx, device).await.unwrap();
    tx.commit().await.unwrap();
    Entry { device, received_ms: 0, change: Change::DeviceRemoved }
}

fn reported(device: DeviceId, record: Record) -> Entry {
    Entry {
        device,
        received_ms: record.time_ms,
        change: Change::Reported { record, freshness: Freshness::Current },
    }
}
