//! One record that stands for many: the mean of each number, and the last of anything else.

use std::collections::BTreeMap;

use muster_model::{Json, JsonObject};
use serde_json::json;

use super::append::Row;
use crate::reading::CONTENT_BYTES;

/// It has the time of the last, and an event with the count and each number's extremes.
pub(super) fn of(rows: &[Row]) -> Option<Row> {
    let (first, last) = (rows.first()?, rows.last()?);
    let contents: Vec<Json> =
        rows.iter().filter_map(|row| serde_json::from_str(&row.content).ok()).collect();
    let mut values: BTreeMap<&String, Vec<&Json>> = BTreeMap::new();
    for (name, value) in
        contents.iter().filter_map(|content| content["properties"].as_object()).flatten()
    {
        values.entry(name).or_default().push(value);
    }
    let [mut properties, mut min, mut max] = [(); 3].map(|()| JsonObject::new());
    for (name, values) in values {
        let Some(numbers) = values.iter().map(|value| value.as_f64()).collect::<Option<Vec<_>>>()
        else {
            properties.insert(name.clone(), (*values.last()?).clone());
            continue;
        };
        let mean: f64 = numbers.iter().map(|number| number / numbers.len() as f64).sum();
        // The model may want a whole number.
        properties.insert(
            name.clone(),
            if values.iter().all(|value| value.is_i64()) {
                json!(mean.round() as i64)
            } else {
                json!(mean)
            },
        );
        min.insert(name.clone(), json!(numbers.iter().copied().reduce(f64::min)));
        max.insert(name.clone(), json!(numbers.iter().copied().reduce(f64::max)));
    }
    let event = json!({"type": "summary", "count": rows.len(), "firstAt": first.received_ms, "min": min, "max": max});
    let content = json!({"timestamp": contents.last()?["timestamp"], "properties": properties, "events": [event]}).to_string();
    (content.len() <= CONTENT_BYTES).then(|| Row {
        content,
        quality: last.quality.clone(),
        ..*last
    })
}
