//! The device list as CSV, which can be edited and imported again.

use std::sync::Arc;

use futures_util::{Stream, StreamExt, stream};
use muster_model::{
    PageQuery,
    fleet::{Device, DeviceFilter},
    limits,
    spreadsheet::guarded,
    time::rfc3339,
};

use crate::{Actor, Platform, Result, table};

const COLUMNS: [&str; 8] =
    ["product", "name", "label", "tags", "gateway", "via", "status", "lastSeen"];
pub(super) const BETWEEN_TAGS: &str = ", ";

impl Platform {
    pub async fn export_devices(
        self: Arc<Self>,
        actor: Actor,
        filter: DeviceFilter,
    ) -> Result<impl Stream<Item = Result<String>>> {
        // Live values would move devices from page to page.
        let filter = DeviceFilter { sort: None, columns: None, ..filter };
        let (first, next) = self.devices_as_csv(&actor, &filter, None).await?;
        let rest = stream::try_unfold(next, move |cursor| {
            let (platform, actor, filter) = (self.clone(), actor.clone(), filter.clone());
            async move {
                if cursor.is_none() {
                    return Ok(None);
                }
                platform.devices_as_csv(&actor, &filter, cursor).await.map(Some)
            }
        });
        Ok(stream::iter([Ok([table::BYTE_ORDER_MARK, &table::write([COLUMNS])?, &first].concat())])
            .chain(rest))
    }

    async fn devices_as_csv(
        &self,
        actor: &Actor,
        filter: &DeviceFilter,
        cursor: Option<String>,
    ) -> Result<(String, Option<String>)> {
        let page = self
            .devices(actor, filter, &PageQuery { cursor, limit: Some(limits::LIST_PAGE) })
            .await?;
        Ok((table::write(page.items.into_iter().map(row))?, page.next))
    }
}

fn row(device: Device) -> [String; 8] {
    let status = match device {
        Device { disabled: true, .. } => "disabled",
        Device { online: true, .. } => "online",
        _ => "offline",
    };
    let (tags, via) =
        (device.tags.join(BETWEEN_TAGS), device.via.map(String::from).unwrap_or_default());
    let last_seen = device.last_seen.map(rfc3339).unwrap_or_default();
    [
        device.product_key,
        device.name,
        device.label,
        tags,
        device.gateway.to_string(),
        via,
        status.into(),
        last_seen,
    ]
    .map(|cell| guarded(&cell).into_owned())
}
