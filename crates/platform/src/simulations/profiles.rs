//! The profile loaders that read Muster's own devices, and a table.

use std::sync::Arc;

use async_trait::async_trait;
use muster_model::{
    Json, JsonObject, Problem, ProblemKind, ProductId, TenantId, excerpt, limits,
    simulation::Profiles,
};
use muster_simulator::{ProfileLoader, Seeded, Twin};
use muster_store::{devices, profile_table::ProfileDatabase};

use crate::{Actor, Platform, Result};

const READ_STEP: usize = 2_000;
/// One more than a run may have, so that too many are noticed.
const MOST_READ: usize = limits::TWINS + 1;

struct OwnDevices {
    platform: Arc<Platform>,
    tenant: TenantId,
    product: Option<ProductId>,
}

struct Table {
    database: ProfileDatabase,
    name: String,
    id_column: String,
}

impl Platform {
    pub(super) async fn loader_for(
        self: &Arc<Self>,
        actor: &Actor,
        profiles: &Profiles,
        product: Option<&str>,
    ) -> Result<Arc<dyn ProfileLoader>> {
        Ok(match profiles {
            Profiles::Seed => Arc::new(Seeded),
            Profiles::Devices => {
                let product = match product {
                    Some(key) => Some(self.find_product(actor, key).await?.id),
                    None => None,
                };
                Arc::new(OwnDevices { platform: self.clone(), tenant: actor.tenant, product })
            }
            Profiles::Table { table, id_column } => {
                actor.require_server_admin().map_err(|_| {
                    ProblemKind::Forbidden
                        .because("only an admin of the whole server may read profiles from a table")
                })?;
                let database = self.services.simulating.profile_database.clone();
                let database = database.ok_or_else(|| {
                    Problem::invalid("profiles from a table need a server with --profile-database")
                })?;
                Arc::new(Table {
                    database,
                    name: table.clone(),
                    id_column: id_column.clone().unwrap_or("user_id".into()),
                })
            }
        })
    }
}

/// Oldest first, and only those that are real and whose product has something to measure.
#[async_trait]
impl ProfileLoader for OwnDevices {
    async fn load(&self, wanted: Option<usize>) -> Result<Vec<Twin>> {
        let (platform, wanted) = (&self.platform, wanted.unwrap_or(MOST_READ));
        platform.feed.catch_up(&platform.feed.shadow).await;
        let (mut twins, mut after) = (Vec::new(), 0);
        while twins.len() < wanted {
            let rows = devices::real_after(&platform.db, self.tenant, after, READ_STEP).await?;
            let Some(last) = rows.last() else { break };
            after = last.id;
            for row in rows
                .iter()
                .filter(|row| self.product.is_none_or(|product| product == row.product_id))
            {
                let product = platform.registry.product(&row.product_key).await?;
                let Some(product) = product.filter(|product| !product.model.properties.is_empty())
                else {
                    continue;
                };
                let mut parameters: JsonObject = platform.shadows.with_readings(|readings| {
                    // A reading from before the model was changed may no longer fit it.
                    let fitting = product.model.properties.iter().filter_map(|(name, property)| {
                        let value = readings.get(row.id, name).filter(|value| {
                            value.as_number().is_none_or(|number| number.abs() <= 1e15)
                        })?;
                        Some((
                            name.clone(),
                            property.read_desired(&value.to_json()).ok()?.to_json(),
                        ))
                    });
                    fitting.collect()
                });
                parameters.insert("product".into(), row.product_key.as_str().into());
                twins.push(Twin {
                    user_id: format!("{}.{}", row.product_key, row.name),
                    parameters,
                    ..Twin::default()
                });
            }
        }
        twins.truncate(wanted);
        Ok(twins)
    }
}

#[async_trait]
impl ProfileLoader for Table {
    async fn load(&self, wanted: Option<usize>) -> Result<Vec<Twin>> {
        let refuse = |cause: &dyn std::fmt::Display| {
            Problem::invalid(format!("the table {}: {cause}", excerpt(&self.name)))
        };
        let rows =
            self.database.rows(&self.name, &self.id_column, wanted.unwrap_or(MOST_READ)).await;
        let twin = |parameters| {
            let twin = Twin { parameters, ..Twin::default() };
            let user_id = match twin.parameter(&self.id_column) {
                Some(Json::String(id)) => id.clone(),
                Some(id) => id.to_string(),
                None => return Err(refuse(&format!("a row has no {}", excerpt(&self.id_column)))),
            };
            Ok(Twin { user_id, ..twin })
        };
        rows.map_err(|cause| refuse(&cause))?.into_iter().map(twin).collect()
    }
}
