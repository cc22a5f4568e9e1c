use std::collections::HashSet;

use csv::StringRecord;
use muster_model::{check_label, limits, spreadsheet::unguarded};
use muster_platform::table::{Table, simplified};

use super::{Parsed, weight::Weight};
use crate::{
    data::{self, Map, Val},
    definition::Field,
};

/// A list of objects. A column such as `site.name` goes inside `site` if that is an expected object.
pub fn read(text: &str, what: &str, expected: &[Field]) -> Result<Parsed, String> {
    let names = HashSet::<_>::from_iter(expected.iter().map(|field| simplified(&field.name)));
    let is_expected = |title: &str| names.contains(&simplified(title));
    let inside = |title: &str| {
        let (outer, inner) = title.split_once('.').filter(|_| !is_expected(title))?;
        is_expected(outer).then(|| (data::text(outer), data::text(inner)))
    };
    let rank = |titles: &StringRecord| {
        let known =
            titles.iter().filter(|title| is_expected(title) || inside(title).is_some()).count();
        (known > 0).then_some(known)
    };
    let wanted =
        format!("any of {}", Vec::from_iter(expected.iter().map(|field| &*field.name)).join(", "));
    let table = match expected {
        [] => Table::read_unknown(text.as_bytes(), what),
        _ => Table::read_even_empty(text.as_bytes(), what, &wanted, rank),
    };
    let table = table.map_err(|problem| problem.message)?;
    // Each row repeats the titles.
    table
        .header
        .iter()
        .try_for_each(|title| check_label("a column's title", title))
        .map_err(|problem| problem.message)?;
    for (place, title) in table.header.iter().enumerate().filter(|(_, title)| !title.is_empty()) {
        if let Some(earlier) = table.header.iter().take(place).position(|other| other == title) {
            return Err(table.same_meaning([earlier, place]));
        }
    }
    let columns =
        Vec::from_iter(table.header.iter().map(|title| (data::text(title), inside(title))));
    let (mut rows, mut weight) = (Vec::new(), Weight::default());
    for (line, cells) in table.rows() {
        let refuse = |cause: &str| format!("line {line} of {what}: {cause}");
        table.check_width(&cells).map_err(|cause| refuse(&cause))?;
        if rows.len() == limits::RESULT_ITEMS {
            return Err(refuse(&format!("there may be at most {} rows", limits::RESULT_ITEMS)));
        }
        weight.add_row(cells.len()).map_err(|cause| refuse(&cause))?;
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Data;

    #[test]
    fn with_no_fields_to_go_by_no_row_of_data_passes_for_the_header() {
        let long = format!("a,{}\n1,2", "x".repeat(201));
        for (text, expected) in [
            ("a,b\n1,x\n2,x;y;z\n", r#"[{"a":"1","b":"x"},{"a":"2","b":"x;y;z"}]"#),
            ("a;b\n1;1,5\n2;2,5\n", r#"[{"a":"1","b":"1,5"},{"a":"2","b":"2,5"}]"#),
            ("Lots, March;;\n\na;b\n1;2\n", r#"[{"a":"1","b":"2"}]"#),
            ("a\n1\n2;3\n", r#"[{"a":"1"},{"a":"2;3"}]"#),
            ("a,b\n", "[]"),
            (",a,b\n0,x,1\n1,y,2\n", "line 2 of it: it has a value in a column with no name"),
            ("a,b\nx,1\ny,2,5\nz,3\n", "line 3 of it: it has more cells"),
            (&long, "a column's title is longer than 200"),
        ] {
            let found = read(text, "it", &[]).map_or_else(|cause| cause, |parsed| parsed.0.json());
            assert!(found.starts_with(expected), "{text} gave {found}");
        }
    }
}
