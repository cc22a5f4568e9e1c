//! A value as a table: for CSV, and for a database.

use indexmap::IndexSet;
use muster_model::{limits, spreadsheet::guarded};

use crate::{
    data::{self, Data, Val},
    definition::{Field, FieldType},
    failure::{Failure, Outcome},
};

/// The column of a row that is no object.
const LONE_COLUMN: &str = "value";

#[derive(Default)]
pub struct Rows {
    pub columns: IndexSet<String>,
    /// Each cell with the place of its column.
    pub rows: Vec<Vec<(usize, Val)>>,
    bytes: usize,
}

/// A minus sign before digits begins no formula.
fn is_number(text: &str) -> bool {
    text.parse::<serde_json::Number>().is_ok()
}

fn joined(outer: &str, name: &str) -> String {
    if outer.is_empty() { name.into() } else { format!("{outer}.{name}") }
}

/// The one list of objects in an object. With the shape, also one that happens to be empty.
fn repeating<'a>(value: &'a Val, shape: Option<&Field>) -> Option<(String, &'a [Val])> {
    let is_declared = |key: &str| {
        let mut fields = shape.into_iter().flat_map(|shape| &shape.fields);
        fields.any(|field| field.name == key && field.list && field.kind == FieldType::Object)
    };
    let mut lists = value.members().filter(|(key, member)| match member {
        Val::Arr(items) => {
            items.first().map_or(is_declared(key), |first| matches!(first, Val::Obj(_)))
        }
        _ => false,
    });
    lists.next().filter(|_| lists.next().is_none()).map(|(key, list)| (key.into(), list.items()))
}

impl Rows {
    /// Each item is a row, and nested objects give columns such as `material.name`. An item with one list
    /// of objects has a row for each of those. The shape's columns come first, so that they stay put.
    pub fn of(value: &Val, shape: Option<&Field>) -> Outcome<Self> {
        let mut table = Self::default();
        if let Some(shape) = shape {
            let lists =
                shape.fields.iter().filter(|field| field.list && field.kind == FieldType::Object);
            table.declare("", &shape.fields, lists.count() == 1);
        }
        for item in value.items() {
            let mut outer = Vec::new();
            let Some((key, inner)) = repeating(item, shape) else {
                table.flatten("", item, &mut outer)?;
                table.push(outer)?;
                continue;
            };
            for (name, member) in item.members().filter(|(name, _)| *name != key) {
                table.flatten(&name, member, &mut outer)?;
            }
            for one in inner {
                let mut row = outer.clone();
                table.flatten(&key, one, &mut row)?;
                table.push(row)?;
            }
            if inner.is_empty() && !outer.is_empty() {
                table.push(outer)?;
            }
        }
        Ok(table)
    }

    fn declare(&mut self, outer: &str, fields: &[Field], spreads_list: bool) {
        for field in fields {
            let name = joined(outer, &field.name);
            match field.kind {
                FieldType::Object if !field.list || spreads_list => {
                    self.declare(&name, &field.fields, false)
                }
                _ => drop(self.columns.insert(name)),
            }
        }
    }

    fn flatten(&mut self, name: &str, value: &Val, row: &mut Vec<(usize, Val)>) -> Outcome<()> {
        if let Val::Obj(_) = value {
            return value
                .members()
                .try_for_each(|(key, member)| self.flatten(&joined(name, &key), member, row));
        }
        let name = if name.is_empty() { LONE_COLUMN } else { name };
        let is_missing_object = || {
            self.columns
                .iter()
                .any(|column| column.strip_prefix(name).is_some_and(|rest| rest.starts_with('.')))
        };
        let place = match self.columns.get_index_of(name) {
            Some(place) => place,
            None if value.is_null() && is_missing_object() => return Ok(()),
            None => self.columns.insert_full(name.into()).0,
        };
        if self.columns.len() > limits::ANSWER_COLUMNS {
            return Err(Failure::new(
                500,
                format!("the answer has over {} columns", limits::ANSWER_COLUMNS),
            ));
        }
        let cell = match value {
            Val::Arr(items) if items.iter().all(|item| item.scalar().is_some()) => {
                data::text(Vec::from_iter(items.iter().map(Data::shown)).join("; "))
            }
            Val::Arr(_) => data::text(value.json()),
            _ => value.clone(),
        };
        row.push((place, cell));
        Ok(())
    }

    fn push(&mut self, row: Vec<(usize, Val)>) -> Outcome<()> {
        let sizes = row.iter().map(|(_, cell)| cell.size_within(usize::MAX).unwrap_or_default());
        self.bytes += sizes.sum::<usize>();
        if self.bytes + self.rows.len() * self.columns.len() > limits::RESULT_BYTES {
            return Err(data::too_large("the answer"));
        }
        self.rows.push(row);
        Ok(())
    }

    pub fn as_csv(&self, separator: char) -> Outcome<String> {
        let mut builder = csv::WriterBuilder::new();
        builder.delimiter(separator as u8).terminator(csv::Terminator::CRLF);
        let mut table = builder.from_writer(Vec::new());
        let header = Vec::from_iter(self.columns.iter().map(|column| guarded(column).into_owned()));
        let rows = self.rows.iter().map(|row| {
            let mut cells = vec![String::new(); self.columns.len()];
            for (place, cell) in row {
                let text = cell.shown();
                cells[*place] = if is_number(&text) { text.into() } else { guarded(&text).into() };
            }
            cells
        });
        let failed = |cause: &dyn std::error::Error| Failure::internal(cause.to_string());
        for cells in [header].into_iter().chain(rows).filter(|cells| !cells.is_empty()) {
            table.write_record(cells).map_err(|cause| failed(&cause))?;
        }
        String::from_utf8(table.into_inner().map_err(|cause| failed(&cause))?)
            .map_err(|cause| failed(&cause))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::typing::shape_of;

    fn csv(json: &str, example: Option<&str>) -> String {
        let read = |json| serde_json::from_str::<Val>(json).unwrap();
        let shape = example.map(|example| shape_of(&read(example)));
        Rows::of(&read(json), shape.as_ref()).unwrap().as_csv(',').unwrap().replace("\r\n", "|")
    }

    #[test]
    fn nested_values_become_columns_and_rows() {
        let lots =
            r#"{"site": "A", "lots": [{"id": 1, "of": {"name": "=x"}}, {"id": -2.5, "of": null}]}"#;
        assert_eq!(csv(lots, None), "site,lots.id,lots.of.name|A,1,'=x|A,-2.5,|");
        assert_eq!(
            csv(r#"{"site": "B", "lots": []}"#, Some(lots)),
            "site,lots.id,lots.of.name|B,,|"
        );
        assert_eq!(
            csv(r#"[{"b": 1, "tags": ["x", "y"]}, {"a": "p,q"}]"#, None),
            "b,tags,a|1,x; y,|,,\"p,q\"|"
        );
        assert_eq!(csv("[]", Some(r#"[{"b": 1, "a": 2}]"#)), "b,a|");
        assert_eq!(csv("[1, 2]", None), "value|1|2|");
        assert_eq!(csv("null", None), "");
    }
}
