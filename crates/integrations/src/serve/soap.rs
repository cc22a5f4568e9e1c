//! Every endpoint as an operation of SOAP 1.1 and 1.2, in the wrapped document style.

use axum::{
    body::Body,
    http::{HeaderMap, header},
    response::Response,
};
use indexmap::IndexMap;
use muster_model::{Problem, excerpt, limits};

use super::{Exchange, failed, typed};
use crate::{
    auth::Caller,
    data::{self, Data},
    definition::{Field, Format},
    describe::{FAULT_NAMESPACE, namespace},
    failure::{Failure, Outcome},
    flow::{Input, named_parameters},
    formats::{
        Media, Parsed,
        xml_in::{self, Element},
        xml_out::{DECLARATION, INSTANCE, Writer, escaped},
    },
};

const WRONG_VERSION: &str = "the envelope is neither of SOAP 1.1 nor of SOAP 1.2";
const NOT_UNDERSTOOD: &str = "must be understood, and is not: send credentials in HTTP headers";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Version {
    One,
    Two,
}

impl Version {
    /// Until the envelope has been read.
    pub fn of(headers: &HeaderMap) -> Self {
        let named = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
        if named.is_some_and(|named| named.to_lowercase().contains("soap+xml")) {
            Self::Two
        } else {
            Self::One
        }
    }

    fn namespace(self) -> &'static str {
        match self {
            Self::One => "http://schemas.xmlsoap.org/soap/envelope/",
            Self::Two => "http://www.w3.org/2003/05/soap-envelope",
        }
    }

    fn content_type(self) -> &'static str {
        match self {
            Self::One => "text/xml; charset=utf-8",
            Self::Two => "application/soap+xml; charset=utf-8",
        }
    }

    fn envelope(self, content: &str) -> String {
        let namespace = self.namespace();
        format!(
            "{DECLARATION}<soap:Envelope xmlns:soap=\"{namespace}\" {INSTANCE}><soap:Body>{content}</soap:Body></soap:Envelope>\n"
        )
    }
}

fn operation_in(envelope: Element) -> Outcome<Element> {
    let blocks = envelope
        .children
        .iter()
        .filter(|part| part.name == "Header")
        .flat_map(|header| &header.children);
    let insists = |block: &&Element| {
        block
            .attributes
            .iter()
            .any(|(name, value)| name == "mustUnderstand" && matches!(&**value, "1" | "true"))
    };
    if let Some(block) = blocks.into_iter().find(insists) {
        return Err(Failure::invalid(format!(
            "the header {} {NOT_UNDERSTOOD}",
            excerpt(&block.name)
        )));
    }
    let body = envelope.children.into_iter().find(|part| part.name == "Body");
    match body.map(|body| <[Element; 1]>::try_from(body.children)) {
        Some(Ok([operation])) => Ok(operation),
        _ => Err(Failure::invalid(
            "the envelope needs a Body with one element, which is named as the operation",
        )),
    }
}

impl Exchange<'_> {
    pub(super) async fn serve_soap(
        &mut self,
        body: &mut Body,
        caller: Caller,
    ) -> Outcome<Response> {
        let (bytes, charset) = (
            self.read_body(body).await?,
            Media::of(&self.head.headers).map_err(|cause| Failure::new(415, cause))?.charset,
        );
        let envelope = data::compute(data::is_long(&bytes), move || {
            let text = Media { charset, ..Media::plain(Format::Xml) }.decode(&bytes, "the request");
            text.and_then(|text| xml_in::read(&text, "the request")).map_err(Failure::invalid)
        });
        let envelope = envelope.await?;
        let version = [Version::One, Version::Two].into_iter().find(|version| {
            envelope.name == "Envelope" && envelope.namespace == version.namespace()
        });
        let version = *self.soap.insert(version.ok_or_else(|| Failure::invalid(WRONG_VERSION))?);
        let operation = operation_in(envelope)?;
        let endpoint =
            self.consumer.endpoints.iter().find(|endpoint| endpoint.name == operation.name);
        let endpoint = endpoint.ok_or_else(|| Problem::not_found("operation", &operation.name))?;
        self.endpoint = Some(endpoint.name.clone());
        let arguments = data::compute(true, move || Ok(operation.into_members())).await?;
        let mut given = IndexMap::from_iter(
            arguments.members().map(|(name, value)| (name.into_owned(), value.clone())),
        );
        let body = endpoint.body().and_then(|_| given.shift_remove("body")).unwrap_or_default();
        let parameters = named_parameters(self.consumer, endpoint, &given, true)?;
        let input = Input {
            parameters,
            body: Parsed(body, None),
            caller: caller.as_value(),
            token: caller.token,
        };
        let (_, answer) =
            self.hub.run(self.consumer, endpoint, input, self.time_left(), None).await?;
        let (name, shape) =
            (endpoint.name.clone(), endpoint.answer.shape.clone().unwrap_or_else(Field::anything));
        let text =
            format!("<{name}Response xmlns=\"{}\">", namespace(&self.consumer.definition.name));
        let written = data::compute(answer.is_heavy(), move || {
            answer
                .size_within(limits::RESULT_BYTES)
                .ok_or_else(|| data::too_large("the answer"))?;
            let mut writer = Writer { text, item: "item" };
            writer.shaped("result", &shape, &answer)?;
            Ok(version.envelope(&format!("{}</{name}Response>", writer.text)))
        });
        Ok(typed(200, version.content_type(), written.await?))
    }
}

/// The HTTP status is SOAP's own, unless the refusal is about HTTP. The detail has the endpoint's.
pub fn fault(version: Version, failure: &Failure) -> Response {
    let is_senders = failure.status < 500;
    let code = match version {
        _ if failure.step.is_none() && failure.message == WRONG_VERSION => "VersionMismatch",
        _ if failure.step.is_none() && failure.message.ends_with(NOT_UNDERSTOOD) => {
            "MustUnderstand"
        }
        Version::One if is_senders => "Client",
        Version::One => "Server",
        Version::Two if is_senders => "Sender",
        Version::Two => "Receiver",
    };
    let step = failure
        .step
        .as_ref()
        .map(|step| format!("<step>{}</step>", escaped(step)))
        .unwrap_or_default();
    let detail = format!(
        "<problem xmlns=\"{FAULT_NAMESPACE}\"><status>{}</status>{step}</problem>",
        failure.status
    );
    let reason = escaped(&failure.message);
    let content = match version {
        Version::One => format!(
            "<faultcode>soap:{code}</faultcode><faultstring>{reason}</faultstring><detail>{detail}</detail>"
        ),
        Version::Two => format!(
            "<soap:Code><soap:Value>soap:{code}</soap:Value></soap:Code><soap:Reason><soap:Text xml:lang=\"en\">{reason}</soap:Text></soap:Reason><soap:Detail>{detail}</soap:Detail>"
        ),
    };
    let status = match failure.status {
        401 | 403 | 408 | 413 | 415 | 429 if failure.step.is_none() => failure.status,
        _ if code == "Sender" => 400,
        _ => 500,
    };
    failed(
        failure,
        status,
        version.content_type(),
        version.envelope(&format!("<soap:Fault>{content}</soap:Fault>")),
    )
}
