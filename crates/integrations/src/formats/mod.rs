//! Values as JSON, XML and CSV.

mod csv_in;
pub mod rows;
pub mod weight;
pub mod xml_in;
pub mod xml_out;

use axum::http::{HeaderMap, header};
use encoding_rs::{Encoding, UTF_8};
use mime::Mime;
use muster_model::{excerpt, limits};

use crate::{
    data::{self, Data, Val},
    definition::{AnswerSettings, Endpoint, Field, Format},
    failure::Outcome,
};

/// What a `Content-Type` says.
#[derive(Clone, Copy)]
pub struct Media {
    pub format: Format,
    pub charset: Option<&'static Encoding>,
    /// It names no format, and JSON is only presumed.
    pub is_vague: bool,
}

/// A value, with the separator if it was CSV.
pub struct Parsed(pub Val, pub Option<u8>);

fn format_of(media: &Mime) -> Option<Format> {
    match (media.suffix().unwrap_or(media.subtype()).as_str(), media.subtype().as_str()) {
        ("json", _) => Some(Format::Json),
        ("xml", subtype) if !matches!(subtype, "xhtml" | "svg") => Some(Format::Xml),
        // Windows gives a .csv file the type of a workbook.
        ("csv" | "tab-separated-values" | "comma-separated-values" | "vnd.ms-excel", _) => {
            Some(Format::Csv)
        }
        _ => None,
    }
}

impl Media {
    pub fn plain(format: Format) -> Self {
        Self { format, charset: None, is_vague: false }
    }

    /// JSON unless it says otherwise. `curl -d` calls any body a form.
    pub fn of(headers: &HeaderMap) -> Result<Self, String> {
        let Some(named) = headers.get(header::CONTENT_TYPE) else {
            return Ok(Self { is_vague: true, ..Self::plain(Format::Json) });
        };
        let named = String::from_utf8_lossy(named.as_bytes());
        let unknown = || format!("the content type {} is not JSON, XML or CSV", excerpt(&named));
        let media: Mime = named.parse().map_err(|_| unknown())?;
        let is_vague =
            matches!(media.essence_str(), "application/x-www-form-urlencoded" | "text/plain");
        let charset = media.get_param(mime::CHARSET).map(|label| {
            Encoding::for_label(label.as_str().as_bytes())
                .ok_or_else(|| format!("the charset {} is not known", excerpt(label.as_str())))
        });
        Ok(Self {
            format: format_of(&media).or(is_vague.then_some(Format::Json)).ok_or_else(unknown)?,
            charset: charset.transpose()?,
            is_vague,
        })
    }

    /// `what` names the text in messages.
    pub fn decode(self, bytes: &[u8], what: &str) -> Result<String, String> {
        let declared = || xml_in::declared_encoding(bytes).filter(|_| self.format == Format::Xml);
        match self.charset.or_else(declared).unwrap_or(UTF_8).decode(bytes) {
            (text, _, false) => Ok(text.into()),
            (_, encoding, true) => Err(format!(
                "{what} is not {} text: name its charset in Content-Type",
                encoding.name()
            )),
        }
    }

    /// `expected` helps to find a CSV's header.
    pub fn parse(self, bytes: &[u8], what: &str, expected: &[Field]) -> Result<Parsed, String> {
        let text = self.decode(bytes, what)?;
        if text.trim().is_empty() {
            return Ok(Parsed(Val::Null, None));
        }
        let value = match self.format {
            Format::Csv => return csv_in::read(&text, what, expected),
            Format::Xml => xml_in::read(&text, what)?.into_value(),
            Format::Json => read_json(&text)
                .map_err(|cause| format!("{what} could not be read as JSON: {cause}"))?,
        };
        Ok(Parsed(value, None))
    }
}

fn read_json(text: &str) -> Result<Val, String> {
    weight::check_json(text.as_bytes())?;
    serde_json::from_str(text).map_err(|cause| match text.trim_start().starts_with(['{', '[']) {
        true => cause.to_string(),
        false => format!("{cause}; if it is XML or CSV, say so in its content type"),
    })
}

/// The format that `Accept` likes best, of those on offer.
pub fn accepted(headers: &HeaderMap, offered: &[Format]) -> Option<Format> {
    let ranges = headers.get_all(header::ACCEPT).iter().filter_map(|value| value.to_str().ok());
    let ranges = Vec::from_iter(
        ranges
            .flat_map(|list| list.split(','))
            .filter_map(|range| range.trim().parse::<Mime>().ok()),
    );
    if ranges.is_empty() {
        return offered.first().copied();
    }
    let liking = |format: Format| {
        let matching = ranges.iter().enumerate().filter_map(|(place, range)| {
            let exactness = match (range.type_().as_str(), range.subtype().as_str()) {
                ("*", _) => 0,
                ("text", "*") if format != Format::Json => 1,
                ("application", "*") if format != Format::Csv => 1,
                _ => format_of(range).filter(|named| *named == format).map(|_| 2)?,
            };
            let quality = range
                .get_param("q")
                .and_then(|quality| quality.as_str().parse().ok())
                .unwrap_or(1.0_f32);
            Some((exactness, (quality * 1000.0) as u32, std::cmp::Reverse(place)))
        });
        matching
            .max()
            .filter(|(_, quality, _)| *quality > 0)
            .map(|(exactness, quality, place)| (quality, exactness, place))
    };
    let liked = offered.iter().rev().filter_map(|format| Some((liking(*format)?, *format)));
    liked.max_by_key(|(liking, _)| *liking).map(|(_, format)| format)
}

pub fn write(
    value: &Val,
    format: Format,
    root: &str,
    settings: &AnswerSettings,
) -> Outcome<String> {
    value.size_within(limits::RESULT_BYTES).ok_or_else(|| data::too_large("the answer"))?;
    match format {
        Format::Json => Ok(value.json()),
        Format::Xml => xml_out::document(root, &settings.item, value),
        Format::Csv => rows::Rows::of(value, settings.shape.as_ref())?.as_csv(settings.separator),
    }
}

pub fn content_type(format: Format) -> &'static str {
    match format {
        Format::Json => "application/json",
        Format::Xml => "application/xml; charset=utf-8",
        Format::Csv => "text/csv; charset=utf-8",
    }
}

pub async fn answer(value: Val, format: Format, endpoint: &Endpoint) -> Outcome<String> {
    if !value.is_heavy() {
        return write(&value, format, endpoint.root(), &endpoint.answer);
    }
    let (root, settings) = (endpoint.root().to_owned(), endpoint.answer.clone());
    data::compute(true, move || write(&value, format, &root, &settings)).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn accept_is_read_as_clients_write_it() {
        for (accept, expected) in [
            ("*/*", Some(Format::Json)),
            ("text/xml", Some(Format::Xml)),
            ("TEXT/CSV; charset=utf-8", Some(Format::Csv)),
            ("text/csv, application/json", Some(Format::Csv)),
            ("*/*, application/xml", Some(Format::Xml)),
            ("application/json;q=0.1, text/csv;q=0.5", Some(Format::Csv)),
            ("application/json;q=0, */*", Some(Format::Xml)),
            ("text/html, image/gif, image/jpeg, *; q=.2, */*; q=.2", Some(Format::Json)),
            ("image/png", None),
        ] {
            let headers = HeaderMap::from_iter([(header::ACCEPT, accept.parse().unwrap())]);
            assert_eq!(accepted(&headers, &Format::ALL), expected, "{accept}");
        }
    }

    #[test]
    fn no_body_causes_a_panic() {
        let xml = r#"<?xml version="1.0" encoding="UTF-8"?><s:a xmlns:s="u" id="1"><b>x &amp; &#233;</b><b/><_x0031_c><![CDATA[<]]></_x0031_c></s:a>"#;
        for (format, seed) in
            [(Format::Xml, xml), (Format::Csv, "id;when\r\n1;\"a \"\"b\"\"\"\r\n2;3,5\r\n")]
        {
            muster_testbed::fuzz(&[seed], |body| {
                let parsed = Media::plain(format).parse(body, "the body", &[]);
                parsed
                    .map(|Parsed(value, _)| {
                        write(&value, format, "root", &AnswerSettings::default())
                    })
                    .is_ok()
            });
        }
    }
}
