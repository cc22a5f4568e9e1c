use serde::{Deserialize, Serialize};

use crate::{Problem, limits};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Pass it as `cursor` for the next page. Null on the last.
    pub next: Option<String>,
}

impl<T> Page<T> {
    /// Makes a page from up to `limit + 1` items: the extra one only proves that more follow.
    pub fn cut(mut items: Vec<T>, limit: usize, cursor_of: impl Fn(&T) -> String) -> Self {
        let has_more = items.len() > limit;
        items.truncate(limit);
        let next = items.last().filter(|_| has_more).map(cursor_of);
        Self { items, next }
    }

    pub fn map<U>(self, convert: impl FnMut(T) -> U) -> Page<U> {
        Page { items: self.items.into_iter().map(convert).collect(), next: self.next }
    }
}

/// A list that is always given whole.
impl<T> From<Vec<T>> for Page<T> {
    fn from(items: Vec<T>) -> Self {
        Self { items, next: None }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
#[serde(rename_all = "camelCase")]
pub struct PageQuery {
    /// The `next` of the page before.
    pub cursor: Option<String>,
    /// From 1 to 1,000; 100 unless given.
    pub limit: Option<usize>,
}

impl PageQuery {
    pub fn first(limit: usize) -> Self {
        Self { cursor: None, limit: Some(limit) }
    }

    pub fn limit(&self) -> Result<usize, Problem> {
        checked_limit(self.limit.unwrap_or(100), limits::LIST_PAGE)
    }

    /// The cursor of a list that is ordered by `N` numbers.
    pub fn position<const N: usize>(&self) -> Result<Option<[i64; N]>, Problem> {
        self.cursor.as_deref().map(parse_cursor).transpose()
    }
}

pub(crate) fn checked_limit(limit: usize, most: usize) -> Result<usize, Problem> {
    if (1..=most).contains(&limit) {
        Ok(limit)
    } else {
        Err(Problem::invalid(format!("limit must be from 1 to {most}")))
    }
}

pub(crate) fn parse_cursor<const N: usize>(cursor: &str) -> Result<[i64; N], Problem> {
    let numbers: Option<Vec<i64>> = cursor.split('_').map(|part| part.parse().ok()).collect();
    numbers
        .and_then(|numbers| numbers.try_into().ok())
        .ok_or_else(|| Problem::invalid("cursor must be the `next` of an earlier page"))
}
