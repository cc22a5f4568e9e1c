//! Which endpoint a request is for.

use axum::http::{self, header};
use muster_model::Problem;
use percent_encoding::percent_decode_str;

use crate::{
    definition::{Endpoint, Method, placeholder},
    failure::{Failure, Outcome},
};

type InPath<'a> = Vec<(&'a str, String)>;

fn matching<'a>(endpoint: &'a Endpoint, segments: &[String]) -> Option<InPath<'a>> {
    let (mut given, mut values) = (segments.iter(), Vec::new());
    for own in endpoint.segments() {
        match (placeholder(own), given.next()?) {
            (Some(name), value) => values.push((name, value.clone())),
            (None, value) => (value == own).then_some(())?,
        }
    }
    given.next().is_none().then_some(values)
}

/// Where two match, a fixed segment wins over a parameter, from the left.
pub fn find<'a>(
    endpoints: &'a [Endpoint],
    method: &http::Method,
    path: &str,
) -> Outcome<(&'a Endpoint, InPath<'a>)> {
    let parts = path.strip_suffix('/').unwrap_or(path).split('/').skip(1);
    let segments = parts.map(|part| percent_decode_str(part).decode_utf8().map(String::from));
    let segments: Vec<_> = segments
        .collect::<Result<_, _>>()
        .map_err(|_| Failure::invalid("the path is not UTF-8"))?;
    let found =
        endpoints.iter().filter_map(|endpoint| Some((endpoint, matching(endpoint, &segments)?)));
    let is_meant =
        |own: Method| method == own.name() || own == Method::Get && method == http::Method::HEAD;
    let (meant, others): (Vec<_>, Vec<_>) =
        found.partition(|(endpoint, _)| is_meant(endpoint.method));
    if let Some(best) = meant.into_iter().min_by_key(|(endpoint, _)| {
        Vec::from_iter(endpoint.segments().map(|own| placeholder(own).is_some()))
    }) {
        return Ok(best);
    }
    let allowed = Method::ALL
        .into_iter()
        .filter(|method| others.iter().any(|(endpoint, _)| endpoint.method == *method));
    match Vec::from_iter(allowed.map(Method::name)).join(", ") {
        allowed if allowed.is_empty() => Err(Problem::not_found("endpoint at", path).into()),
        allowed => Err(wrong_method(&allowed)),
    }
}

pub fn wrong_method(allowed: &str) -> Failure {
    Failure::new(405, format!("this path takes {allowed}")).with_header(header::ALLOW, allowed)
}
