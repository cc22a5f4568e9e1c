//! Which field holds which values. The first type that a property has gets its plain name, and any
//! other a field of its own, so no two types ever meet in one field.

use std::sync::Arc;

use foldhash::HashMap;
use muster_model::Value;
use parking_lot::RwLock;
use reqwest::Method;

use super::{Client, line};
use crate::{Db, Result};

/// What InfluxDB or the tags already use.
const RESERVED: [&str; 4] = ["time", "productKey", "deviceId", "internalId"];

#[derive(Debug, Clone)]
pub(super) struct Field {
    pub kind: String,
    pub name: String,
}

/// One product's fields, by property.
pub(super) type ProductFields = HashMap<String, Vec<Field>>;

pub(super) struct Fields {
    db: Db,
    by_product: RwLock<HashMap<String, Arc<ProductFields>>>,
}

pub(super) fn kind_of(value: &Value) -> &'static str {
    match value {
        Value::Float(_) => "float",
        Value::Int(_) => "int",
        Value::Bool(_) => "bool",
        Value::Text(_) => "text",
        Value::Json(_) => "json",
    }
}

fn stored_type(value: &Value) -> &'static str {
    match value {
        Value::Float(_) => "float",
        Value::Int(_) => "integer",
        Value::Bool(_) => "boolean",
        Value::Text(_) | Value::Json(_) => "string",
    }
}

pub(super) fn field_for<'a>(
    fields: &'a ProductFields,
    property: &str,
    value: &Value,
) -> Option<&'a str> {
    Some(&fields.get(property)?.iter().find(|field| field.kind == kind_of(value))?.name)
}

impl Fields {
    pub async fn load(db: &Db) -> Result<Self> {
        let fields = Self { db: db.clone(), by_product: RwLock::default() };
        for (product_key, property, kind, name) in
            sql!("SELECT * FROM history_fields").all::<(String, String, _, _)>(db).await?
        {
            fields.remember(&product_key, &property, Field { kind, name });
        }
        Ok(fields)
    }

    pub fn of(&self, product_key: &str) -> Arc<ProductFields> {
        self.by_product.read().get(product_key).cloned().unwrap_or_default()
    }

    /// The product's fields, with one for each of `values`. A new one is on record before it is used.
    pub async fn covering(
        &self,
        client: &Client,
        product_key: &str,
        values: &[(String, Value)],
    ) -> Result<Arc<ProductFields>> {
        let known = self.of(product_key);
        if values.iter().all(|(property, value)| field_for(&known, property, value).is_some()) {
            return Ok(known);
        }
        Box::pin(self.add(client, product_key, values, &known)).await?;
        Ok(self.of(product_key))
    }

    async fn add(
        &self,
        client: &Client,
        product_key: &str,
        values: &[(String, Value)],
        known: &ProductFields,
    ) -> Result<()> {
        // An earlier installation or another program may have used a name. A missing database has none.
        let in_use = client
            .try_query(
                Method::GET,
                &format!("SHOW FIELD KEYS FROM \"{}\"", line::measurement(product_key)),
            )
            .await?;
        let in_use = in_use.unwrap_or_default().values;
        let clashes = |name: &str, value: &Value| {
            in_use.iter().any(|row| matches!(&row[..], [field, stored] if field == name && stored != stored_type(value)))
        };
        let mut tx = self.db.begin().await?;
        let mut added = Vec::new();
        for (property, value) in
            values.iter().filter(|(property, value)| field_for(known, property, value).is_none())
        {
            let kind = kind_of(value);
            let taken = sql!(
                "SELECT kind, field FROM history_fields WHERE product_key = $1 AND property = $2",
                product_key,
                property
            );
            let taken: Vec<(String, String)> = taken.all(&mut tx).await?;
            let is_plain = taken.is_empty()
                && !clashes(property, value)
                && !property.starts_with('_')
                && !RESERVED.contains(&property.as_str());
            // No property has an @ in its name.
            let fresh = if is_plain { property.clone() } else { format!("{kind}@{property}") };
            let name = taken.into_iter().find(|(of, _)| of == kind).map_or(fresh, |(_, name)| name);
            sql!(
                "INSERT INTO history_fields VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
                product_key,
                property,
                kind,
                &name
            )
            .run(&mut tx)
            .await?;
            added.push((property, Field { kind: kind.into(), name }));
        }
        tx.commit().await?;
        added.into_iter().for_each(|(property, field)| self.remember(product_key, property, field));
        Ok(())
    }

    fn remember(&self, product_key: &str, property: &str, field: Field) {
        let mut by_product = self.by_product.write();
        let fields = Arc::make_mut(by_product.entry(product_key.into()).or_default())
            .entry(property.into())
            .or_default();
        fields.retain(|known| known.kind != field.kind);
        fields.push(field);
    }
}
