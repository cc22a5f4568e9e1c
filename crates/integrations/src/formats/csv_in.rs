use csv::StringRecord;
use muster_model::{limits, spreadsheet::unguarded};
use muster_platform::table::{Table, simplified};

use super::Parsed;
use crate::{
    data::{self, Map, Val},
    definition::Field,
};

/// A list of objects. A column such as `site.name` goes inside `site` if that is an expected object.
pub fn read(text: &str, what: &str, expected: &[Field]) -> Result<Parsed, String> {
    let is_expected =
        |title: &str| expected.iter().any(|field| simplified(&field.name) == simplified(title));
    let inside = |title: &str| {
        let (outer, inner) = title.split_once('.').filter(|_| !is_expected(title))?;
        is_expected(outer).then(|| (data::text(outer), data::text(inner)))
    };
    let rank = |titles: &StringRecord| {
        let known =
            titles.iter().filter(|title| is_expected(title) || inside(title).is_some()).count();
        (known > 0 || expected.is_empty()).then_some(known)
    };
    let wanted =
        format!("any of {}", Vec::from_iter(expected.iter().map(|field| &*field.name)).join(", "));
    let table = Table::read_even_empty(text.as_bytes(), what, &wanted, rank)
        .map_err(|problem| problem.message)?;
    for (place, title) in table.header.iter().enumerate().filter(|(_, title)| !title.is_empty()) {
        if let Some(earlier) = table.header.iter().take(place).position(|other| other == title) {
            return Err(table.same_meaning([earlier, place]));
        }
    }
    let columns =
        Vec::from_iter(table.header.iter().map(|title| (data::text(title), inside(title))));
    let mut rows = Vec::new();
    for (line, cells) in table.rows() {
        let refuse = |cause: &str| format!("line {line} of {what}: {cause}");
        table.check_width(&cells).map_err(|cause| refuse(&cause))?;
        if rows.len() == limits::RESULT_ITEMS {
            return Err(refuse(&format!("there may be at most {} rows", limits::RESULT_ITEMS)));
        }
        let (mut row, mut nested) = (Map::default(), Map::<Val, Map>::default());
        for (((title, inside), named), cell) in columns.iter().zip(&table.header).zip(&cells) {
            let value = data::text(unguarded(cell));
            match inside {
                _ if cell.is_empty() && (named.is_empty() || inside.is_some()) => None,
                _ if named.is_empty() => {
                    return Err(refuse("it has a value in a column with no name"));
                }
                Some((outer, inner)) => {
                    nested.entry(outer.clone()).or_default().insert(inner.clone(), value)
                }
                None => row.insert(title.clone(), value),
            };
        }
        row.extend(nested.into_iter().map(|(outer, members)| (outer, Val::obj(members))));
        rows.push(Val::obj(row));
    }
    Ok(Parsed(Val::from_iter(rows), Some(table.separator)))
}
