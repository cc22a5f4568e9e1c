//! A request's parameters, with their types.

use axum::http::request::Parts;
use indexmap::IndexMap;
use muster_model::excerpt;

use crate::{
    data::{self, Data, Val},
    definition::{Endpoint, Field, Place},
    failure::{Failure, Outcome},
    live::Live,
    typing::Reading,
};

fn with_types(
    consumer: &Live,
    endpoint: &Endpoint,
    keeps_texts_whole: bool,
    given: impl Fn(&Field) -> Val,
) -> Outcome<Val> {
    let reading = Reading { zone: consumer.zone.clone(), keeps_texts_whole, ..Reading::default() };
    let typed = endpoint.parameters.iter().map(|field| {
        let place = format!("the parameter {}", field.name);
        Ok((&field.name, reading.value(field, &given(field), &place).map_err(Failure::invalid)?))
    });
    Ok(data::object(typed.collect::<Outcome<Vec<_>>>()?))
}

/// Names in the query may be in any letter case. Those that the endpoint lacks are passed over.
pub fn read_parameters(
    consumer: &Live,
    endpoint: &Endpoint,
    in_path: &[(&str, String)],
    request: &Parts,
) -> Outcome<Val> {
    with_types(consumer, endpoint, false, |field| {
        let mut texts: Vec<Val> = match field.place {
            Place::Path => in_path
                .iter()
                .filter(|(name, _)| *name == field.name)
                .map(|(_, text)| data::text(text))
                .collect(),
            Place::Header => {
                let values = request.headers.get_all(&field.name).iter();
                values.map(|value| data::text(String::from_utf8_lossy(value.as_bytes()))).collect()
            }
            Place::Query => {
                url::form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes())
                    .filter(|(name, _)| name.eq_ignore_ascii_case(&field.name))
                    .map(|(_, text)| data::text(text))
                    .collect()
            }
        };
        if texts.len() > 1 { Val::from_iter(texts) } else { texts.pop().unwrap_or_default() }
    })
}

/// As they are typed for a trial or an export.
pub fn typed_parameters(
    consumer: &Live,
    endpoint: &Endpoint,
    given: &IndexMap<String, String>,
) -> Outcome<Val> {
    let given = given.iter().map(|(name, text)| (name.clone(), data::text(text)));
    named_parameters(consumer, endpoint, &given.collect(), false)
}

/// `are_elements` if they are SOAP's, where a list is a repeated element.
pub fn named_parameters(
    consumer: &Live,
    endpoint: &Endpoint,
    given: &IndexMap<String, Val>,
    are_elements: bool,
) -> Outcome<Val> {
    let is_declared =
        |name: &str| endpoint.parameters.iter().any(|field| field.name.eq_ignore_ascii_case(name));
    if let Some((other, _)) =
        given.iter().find(|(name, value)| !is_declared(name) && !value.listed().is_empty())
    {
        return Err(Failure::invalid(format!(
            "the endpoint {} has no parameter {}",
            endpoint.name,
            excerpt(other)
        )));
    }
    with_types(consumer, endpoint, are_elements, |field| {
        let found = given.iter().find(|(name, _)| name.eq_ignore_ascii_case(&field.name));
        found.map(|(_, value)| value.clone()).unwrap_or_default()
    })
}
