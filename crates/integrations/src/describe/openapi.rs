use muster_model::{Json, JsonObject};
use serde_json::json;

use super::Description;
use crate::{
    data::{AsJson, Val},
    definition::{AuthenticationMode, Endpoint, Field, FieldType, Format, Place, placeholder},
    typing::Reading,
};

const FAILURES: [(&str, &str); 6] = [
    ("400", "A parameter or the body is wrong, and `detail` names it"),
    ("401", "The credentials are missing or wrong"),
    ("404", "What was asked for does not exist"),
    ("429", "Over the rate or the concurrency: wait as `Retry-After` says"),
    ("504", "The time limit was reached"),
    ("default", "Any other failure, such as an upstream service's"),
];

/// An answer's shape comes from examples, so any part of it may be null or absent.
fn schema(field: &Field, is_answer: bool) -> Json {
    let typed = |name: &str| {
        if is_answer { json!({"type": [name, "null"]}) } else { json!({"type": name}) }
    };
    let mut one = match field.kind {
        FieldType::String | FieldType::Time => typed("string"),
        FieldType::Integer => typed("integer"),
        FieldType::Number => typed("number"),
        FieldType::Boolean => typed("boolean"),
        FieldType::Object => typed("object"),
        FieldType::Any => json!({}),
    };
    let required =
        Vec::from_iter(field.fields.iter().filter(|own| own.is_needed()).map(|own| &own.name));
    let properties = JsonObject::from_iter(
        field.fields.iter().map(|own| (own.name.clone(), schema(own, is_answer))),
    );
    let facts = [
        ("format", (field.kind == FieldType::Time).then(|| json!("date-time"))),
        ("minLength", (field.kind == FieldType::String && field.is_needed()).then(|| json!(1))),
        ("enum", (!field.values.is_empty()).then(|| json!(field.values))),
        ("minimum", field.minimum.map(Json::from)),
        ("maximum", field.maximum.map(Json::from)),
        ("required", (!required.is_empty()).then(|| json!(required))),
        ("properties", (!properties.is_empty()).then(|| properties.into())),
    ];
    facts
        .into_iter()
        .filter_map(|(key, fact)| Some((key, fact?)))
        .for_each(|(key, fact)| one[key] = fact);
    let mut whole = one;
    if field.list {
        let items = std::mem::replace(&mut whole, typed("array"));
        whole["items"] = items;
    }
    if !field.description.is_empty() {
        whole["description"] = json!(field.description);
    }
    if let Some(default) =
        Reading::default().value(field, &Val::Null, "").ok().filter(|_| !field.default.is_empty())
    {
        whole["default"] = json!(AsJson(&default));
    }
    whole
}

fn content(formats: &[Format], schema: &Json, root: &str, item: &str) -> JsonObject {
    fn wrap_lists(schema: &mut Json, item: &str) {
        if let Some(items) = schema.get_mut("items") {
            wrap_lists(items, item);
            items["xml"] = json!({"name": item});
            schema["xml"] = json!({"wrapped": true});
        }
        let properties = schema.get_mut("properties").and_then(Json::as_object_mut);
        properties
            .into_iter()
            .flat_map(|all| all.values_mut())
            .for_each(|own| wrap_lists(own, item));
    }
    let described = formats.iter().map(|format| {
        let mut schema =
            if *format == Format::Csv { json!({"type": "string"}) } else { schema.clone() };
        if *format == Format::Xml {
            wrap_lists(&mut schema, item);
            schema["xml"]["name"] = json!(root);
        }
        (format.media_type().to_owned(), json!({"schema": schema}))
    });
    described.collect()
}

/// `names` are those under which the document lists the path's parameters.
fn operation(endpoint: &Endpoint, names: &[(&str, &str)]) -> Json {
    let parameters = endpoint.parameters.iter().map(|field| {
        let listed = names.iter().find(|(own, _)| field.place == Place::Path && *own == field.name);
        let name = listed.map_or(&*field.name, |(_, listed)| listed);
        let required = field.is_needed() || field.place == Place::Path;
        json!({"name": name, "in": field.place, "required": required, "description": field.description, "schema": schema(field, false)})
    });
    let answer = schema(endpoint.answer.shape.as_ref().unwrap_or(&Field::anything()), true);
    let answer = json!({"description": "The answer", "content": content(&endpoint.formats(), &answer, endpoint.root(), &endpoint.answer.item)});
    let failures = FAILURES.map(|(status, description)| {
        let problem = json!({"schema": {"$ref": "#/components/schemas/Problem"}});
        let content =
            json!({"application/problem+json": problem, "application/problem+xml": problem});
        (status.to_owned(), json!({"description": description, "content": content}))
    });
    let successes =
        endpoint.statuses().into_iter().map(|status| (status.to_string(), answer.clone()));
    let mut operation = json!({
        "operationId": endpoint.name,
        "summary": endpoint.summary,
        "parameters": Vec::from_iter(parameters),
        "responses": JsonObject::from_iter(successes.chain(failures)),
    });
    if let Some(body) = endpoint.body() {
        operation["requestBody"] = json!({"required": body.required, "content": content(&Format::ALL, &schema(&body, false), "body", "item")});
    }
    operation
}

impl Description {
    pub fn openapi(&self) -> Json {
        let mut paths = json!({});
        for endpoint in &self.endpoints {
            // OpenAPI takes two paths that differ only in their parameters' names for one.
            let first = self
                .endpoints
                .iter()
                .find(|other| other.pattern() == endpoint.pattern())
                .unwrap_or(endpoint);
            let names = Vec::from_iter(
                endpoint
                    .segments()
                    .filter_map(placeholder)
                    .zip(first.segments().filter_map(placeholder)),
            );
            paths[&first.path][endpoint.method.name().to_lowercase()] = operation(endpoint, &names);
        }
        let token = self.oauth.as_ref().map(|oauth| {
            let about = format!("From {}, for the audience {}", oauth.issuer, oauth.audience);
            ("token", json!({"type": "http", "scheme": "bearer", "bearerFormat": "JWT", "description": about}), oauth.scopes.clone())
        });
        let certificate = self.certificate_port.map(|port| {
            (
                "certificate",
                json!({"type": "mutualTLS", "description": format!("On port {port}")}),
                Vec::new(),
            )
        });
        let key =
            ("key", json!({"type": "apiKey", "in": "header", "name": "X-API-Key"}), Vec::new());
        let ways = Vec::from_iter(
            [key]
                .into_iter()
                .chain(token)
                .chain(certificate)
                .filter(|_| self.mode != AuthenticationMode::None),
        );
        let anonymous = (self.mode == AuthenticationMode::Optional).then(|| json!({}));
        let text = json!({"type": "string"});
        json!({
            "openapi": "3.1.0",
            "info": {"title": self.name, "description": self.about, "version": "1"},
            "servers": [{"url": self.url}],
            "security": Vec::from_iter(ways.iter().map(|(name, _, scopes)| json!({*name: scopes})).chain(anonymous)),
            "paths": paths,
            "components": {
                "securitySchemes": JsonObject::from_iter(ways.into_iter().map(|(name, scheme, _)| (name.into(), scheme))),
                "schemas": {"Problem": {
                    "type": "object",
                    "required": ["status", "detail"],
                    "properties": {"type": text, "title": text, "status": {"type": "integer"}, "detail": text, "step": text},
                    "xml": {"name": "problem", "namespace": "urn:ietf:rfc:7807"},
                }},
            },
        })
    }
}
