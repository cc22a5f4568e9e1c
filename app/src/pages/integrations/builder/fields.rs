//! The rows in which parameters and a body's fields are declared.

use leptos::prelude::*;
use muster_integrations::definition::{Field, FieldType, Place};
use muster_model::{Problem, limits};

use crate::{
    components::checkbox,
    format,
    pages::{
        alerts::pairs,
        integrations::{choice, input, number},
    },
    served::{Fields, button},
    server::comma_list,
};

const TYPES: [FieldType; 7] = [
    FieldType::String,
    FieldType::Integer,
    FieldType::Number,
    FieldType::Boolean,
    FieldType::Time,
    FieldType::Object,
    FieldType::Any,
];

/// With the row that the pressed button adds, and without the one that it removes.
pub fn read(form: &Fields, prefix: &str) -> Result<Vec<Field>, Problem> {
    if prefix.matches("field").count() > limits::ENDPOINT_DEPTH {
        return Ok(Vec::new());
    }
    let rows = form.numbered(prefix).into_iter().map(|number| format!("{prefix}.{number}"));
    let rows = rows.filter(|row| form.get("remove-field") != row).map(|row| {
        let name = |key: &str| format!("{row}.{key}");
        let kind = form.choice(&name("type"))?.unwrap_or_default();
        Ok(Field {
            name: form.get(&name("name")).trim().into(),
            kind,
            place: form.choice(&name("in"))?.unwrap_or_default(),
            list: form.has(&name("list")),
            required: form.has(&name("required")),
            default: form.get(&name("default")).trim().into(),
            values: comma_list(form.get(&name("values"))),
            minimum: number::<f64>(form, &name("minimum"), "a minimum")?,
            maximum: number::<f64>(form, &name("maximum"), "a maximum")?,
            description: form.get(&name("description")).trim().into(),
            fields: if kind == FieldType::Object {
                read(form, &name("field"))?
            } else {
                Vec::new()
            },
        })
    });
    rows.chain((form.get("add-field") == prefix).then(|| Ok(Field::default()))).collect()
}

fn hidden_named(name: String, value: String) -> AnyView {
    view! { <input type="hidden" name=name value=value /> }.into_any()
}

fn row(field: &Field, place: String, is_parameter: bool) -> AnyView {
    let name = |key: &str| format!("{place}.{key}");
    let types = TYPES
        .into_iter()
        .take(if is_parameter { 5 } else { 7 })
        .map(|kind| (format::api_name(kind), kind.name().to_owned()));
    let is_in_path = is_parameter && field.place == Place::Path;
    let source = match (is_parameter, is_in_path) {
        (_, true) => Some(hidden_named(name("in"), "path".into())),
        (true, _) => Some(choice(
            "In",
            &name("in"),
            pairs(&[("query", "the query"), ("header", "a header")]),
            &format::api_name(field.place),
            "",
        )),
        _ => None,
    };
    let title = match is_in_path {
        true => view! { <div class="field"><span class="label">"In the path"</span><code class="fixed">{field.name.clone()}</code>{hidden_named(name("name"), field.name.clone())}</div> }.into_any(),
        false => input(if is_parameter { "Parameter" } else { "Field" }, &name("name"), &field.name, ""),
    };
    let bound = |bound: Option<f64>| bound.map(|bound| bound.to_string()).unwrap_or_default();
    let has_more = !field.default.is_empty()
        || !field.values.is_empty()
        || field.minimum.or(field.maximum).is_some()
        || !field.description.is_empty();
    let inside = (!is_parameter)
        .then(|| view! { <div class="inside">{rows(&field.fields, &name("field"), false)}</div> });
    view! {
        <div class="declared" role="group" aria-label=if field.name.is_empty() { "New".into() } else { field.name.clone() }>
            <div class="row">{title}{choice("Type", &name("type"), types.collect(), &format::api_name(field.kind), "")}{source}</div>
            <div class="line">
                {(!is_in_path).then(|| checkbox(name("required"), "Required", field.required))}
                {checkbox(name("list"), "A list", field.list)}
                {(!is_in_path).then(|| button("link", "remove-field", &place, "Remove"))}
            </div>
            <details open=has_more>
                <summary>"Default, bounds and description"</summary>
                <div class="row">
                    {input("Default", &name("default"), &field.default, "")}
                    {input("Allowed values", &name("values"), field.values.join(", "), "")}
                    {input("Minimum", &name("minimum"), bound(field.minimum), "")}
                    {input("Maximum", &name("maximum"), bound(field.maximum), "")}
                </div>
                {input("Description", &name("description"), &field.description, "")}
            </details>
            {inside}
        </div>
    }
    .into_any()
}

pub fn rows(fields: &[Field], prefix: &str, are_parameters: bool) -> AnyView {
    let rows = fields
        .iter()
        .enumerate()
        .map(|(number, field)| row(field, format!("{prefix}.{number}"), are_parameters));
    let label = match prefix {
        _ if are_parameters => "Add a parameter",
        "field" => "Add a field",
        _ => "Add a field inside",
    };
    // Rows are named by their places, so what has been typed must go when their count changes.
    let id = format!("{prefix}-of-{}", fields.len());
    view! { <div id=id class="stack">{rows.collect_view()}<div class="actions">{button("", "add-field", prefix, label)}</div></div> }.into_any()
}
