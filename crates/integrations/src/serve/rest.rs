//! An endpoint at its own method and path.

use axum::{
    body::Body,
    http::{HeaderMap, HeaderValue, header},
    response::Response,
};
use muster_model::excerpt;

use super::{Exchange, failed, route, typed};
use crate::{
    auth::Caller,
    data::{self, Data, Val},
    definition::{Endpoint, Format},
    failure::{Failure, Outcome},
    flow::{Input, read_parameters},
    formats::{self, Media, Parsed, xml_out},
};

impl Exchange<'_> {
    pub(super) async fn serve_rest(
        &mut self,
        body: &mut Body,
        caller: Caller,
    ) -> Outcome<Response> {
        let (endpoint, in_path) =
            route::find(&self.consumer.endpoints, &self.head.method, self.path)?;
        self.endpoint = Some(endpoint.name.clone());
        let format = self.format_for(endpoint)?;
        self.wants_xml = format == Format::Xml;
        let parameters = read_parameters(self.consumer, endpoint, &in_path, self.head)?;
        let body = match endpoint.body() {
            Some(expected) => {
                let bytes = self.read_body(body).await?;
                let media = if bytes.is_empty() {
                    Ok(Media::plain(Format::Json))
                } else {
                    Media::of(&self.head.headers)
                };
                let media = media.map_err(|cause| Failure::new(415, cause))?;
                data::compute(data::is_long(&bytes), move || {
                    media.parse(&bytes, "the body", &expected.fields).map_err(Failure::invalid)
                })
                .await?
            }
            None => Parsed(Val::Null, None),
        };
        let input = Input { parameters, body, caller: caller.as_value(), token: caller.token };
        let (status, answer) =
            self.hub.run(self.consumer, endpoint, input, self.time_left(), None).await?;
        let mut response = typed(
            status,
            formats::content_type(format),
            formats::answer(answer, format, endpoint).await?,
        );
        response.headers_mut().insert(header::VARY, HeaderValue::from_static("accept"));
        Ok(response)
    }

    /// The setting, or `?format=` for callers that cannot send a header, or `Accept`.
    fn format_for(&self, endpoint: &Endpoint) -> Outcome<Format> {
        let is_free =
            endpoint.parameters.iter().all(|field| !field.name.eq_ignore_ascii_case("format"));
        let mut query =
            url::form_urlencoded::parse(self.head.uri.query().unwrap_or_default().as_bytes());
        match (endpoint.answer.format, query.find(|(name, _)| is_free && name == "format")) {
            (Some(format), _) => Ok(format),
            (_, Some((_, asked))) => Format::of_extension(&asked).ok_or_else(|| {
                Failure::invalid(format!(
                    "the parameter format is {}: use json, xml or csv",
                    excerpt(&asked)
                ))
            }),
            _ => formats::accepted(&self.head.headers, &Format::ALL).ok_or_else(|| {
                Failure::new(406, "Accept must allow application/json, application/xml or text/csv")
            }),
        }
    }
}

pub fn prefers_xml(headers: &HeaderMap) -> bool {
    formats::accepted(headers, &Format::ALL) == Some(Format::Xml)
}

/// An RFC 9457 problem document.
pub fn refusal(failure: &Failure, as_xml: bool) -> Response {
    let title = failure.status_code().canonical_reason().unwrap_or_default();
    let members = [
        ("type", data::text("about:blank")),
        ("title", data::text(title)),
        ("status", data::integer(failure.status.into())),
        ("detail", data::text(&failure.message)),
    ];
    let problem = data::object(
        members.into_iter().chain(failure.step.iter().map(|step| ("step", data::text(step)))),
    );
    if !as_xml {
        return failed(failure, failure.status, "application/problem+json", problem.json());
    }
    let inner = String::from_iter(
        problem
            .members()
            .map(|(name, value)| format!("<{name}>{}</{name}>", xml_out::escaped(&value.shown()))),
    );
    let text =
        format!("{}<problem xmlns=\"urn:ietf:rfc:7807\">{inner}</problem>\n", xml_out::DECLARATION);
    failed(failure, failure.status, "application/problem+xml; charset=utf-8", text)
}
