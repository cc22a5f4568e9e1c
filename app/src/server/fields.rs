//! What a form's or a URL's text means.

use axum::{extract::Query, http::Uri};
use muster_model::{PageQuery, Problem, excerpt, filter::DeviceFilter};

/// A form sends "" for what was left empty.
pub fn given(text: String) -> Option<String> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

pub fn page_of(cursor: String, limit: usize) -> PageQuery {
    PageQuery { cursor: given(cursor), limit: Some(limit) }
}

pub fn comma_list(text: &str) -> Vec<String> {
    text.split(',').filter_map(|item| given(item.into())).collect()
}

pub fn whole_number(what: &str, text: String) -> Result<Option<u32>, Problem> {
    let refuse =
        |text: &str| Problem::invalid(format!("{what} is {}: use a whole number", excerpt(text)));
    given(text).map(|text| text.parse().map_err(|_| refuse(&text))).transpose()
}

pub fn parse_json<T: serde::de::DeserializeOwned>(what: &str, text: &str) -> Result<T, Problem> {
    serde_json::from_str(text)
        .map_err(|cause| Problem::invalid(format!("{what} could not be read as JSON: {cause}")))
}

pub fn read_filter(query: &str) -> Result<DeviceFilter, Problem> {
    read_query("the filter", query)
}

pub fn read_query<T: serde::de::DeserializeOwned>(what: &str, query: &str) -> Result<T, Problem> {
    let refuse = |cause: &dyn std::error::Error| {
        Problem::invalid(format!("{what} could not be read: {}", cause.source().unwrap_or(cause)))
    };
    let uri: Uri = format!("/?{query}").parse().map_err(|cause| refuse(&cause))?;
    Ok(Query::try_from_uri(&uri).map_err(|cause| refuse(&cause))?.0)
}
