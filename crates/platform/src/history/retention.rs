//! How long each product's history is kept. Reads apply it exactly, and deletion follows later.

use muster_model::{rollup::Level, thing::ThingModel, time::DAY_MS};
use muster_store::{
    devices,
    history::{History, LocalHistory},
    products::{self, ProductRow},
    unrolled,
};

use crate::{Platform, Result};

impl Platform {
    /// Of raw readings for `None`. Rollups go a whole day at a time.
    pub(crate) fn kept_from_ms(&self, model: &ThingModel, level: Option<Level>) -> i64 {
        self.start_of(
            model.retention.unwrap_or_default().days(level, self.settings.retention_days),
            level,
        )
    }

    fn start_of(&self, days: u32, level: Option<Level>) -> i64 {
        let start_ms = (self.clock.now_ms() - i64::from(days) * DAY_MS).max(0);
        level.map_or(start_ms, |_| Level::Day.around(start_ms).start)
    }

    fn longest_days(&self, products: &[ProductRow], level: Option<Level>) -> u32 {
        muster_store::history::longest_days(products, level, self.settings.retention_days)
    }

    pub(crate) async fn adopt_retention(&self) -> Result<()> {
        if let History::Influx(influx) = &self.history {
            influx.keep_for_products(self.settings.retention_days).await?;
        }
        Ok(())
    }

    pub(super) async fn prune_history(&self) -> Result<()> {
        let products = products::all(&self.db).await?;
        let influx = match &self.history {
            History::Local(local) => return self.prune_local(local, &products).await,
            History::Influx(influx) => influx,
        };
        // A shard goes up to a week after its retention has ended.
        let gone_ms = self.start_of(self.longest_days(&products, None), None) - 8 * DAY_MS;
        if let hours @ 1.. = unrolled::abandon_before(&self.db, gone_ms).await? {
            tracing::warn!(hours, "readings expired from InfluxDB before they could be rolled up");
        }
        for ProductRow { model, .. } in &products {
            for level in Level::ALL {
                influx
                    .prune_rollups(&model.key, level, self.kept_from_ms(model, Some(level)))
                    .await?;
            }
        }
        Ok(())
    }

    async fn prune_local(&self, local: &LocalHistory, products: &[ProductRow]) -> Result<()> {
        let unrolled = unrolled::before(&self.db, i64::MAX, 1).await?.pop();
        for level in [None].into_iter().chain(Level::ALL.map(Some)) {
            // Readings stay until they are rolled up, and go a whole hour at a time.
            let before_ms = |start_ms: i64| match (level, unrolled) {
                (None, Some(oldest)) => Level::Hour.around(start_ms).start.min(oldest.hour_ms),
                _ => Level::Hour.around(start_ms).start,
            };
            let longest_ms = before_ms(self.start_of(self.longest_days(products, level), level));
            match level {
                Some(level) => local.prune_rollups(level, longest_ms).await?,
                None => local.prune(longest_ms).await?,
            }
            for product in products {
                let own_ms = before_ms(self.kept_from_ms(&product.model, level));
                if own_ms > longest_ms {
                    let members = devices::ids_in_product(&self.db, product.id).await?;
                    local.prune_devices(&members, level, own_ms).await?;
                }
            }
        }
        Ok(())
    }
}
