//! What an endpoint must be before it runs. A draft need not be any of it.

use muster_model::{Problem, check_label, excerpt, limits};

use super::{GIVEN, upstream::header_of};
use crate::{
    Integrations, Result,
    data::Val,
    definition::{
        Action, Endpoint, Field, FieldType, Method, Place, Step, all_steps, check_name,
        check_range, earlier_steps, placeholder,
    },
    jq::mentions,
    live::Live,
    reference::{Piece, identifier, pieces},
    serve::OWN_PATHS,
    typing::Reading,
};

/// Credentials, which no step may see or send on by itself.
const PRIVATE_HEADERS: [&str; 4] = ["authorization", "proxy-authorization", "cookie", "x-api-key"];
const FRAMING_HEADERS: [&str; 4] = ["host", "content-length", "transfer-encoding", "connection"];
const CHECK_TIME: std::time::Duration = std::time::Duration::from_secs(30);

/// A step's setting.
struct Setting<'a> {
    name: &'static str,
    text: &'a str,
    is_program: bool,
    is_required: bool,
    /// It is worked out for each `$item`.
    has_item: bool,
}

fn settings(step: &Step) -> Vec<Setting<'_>> {
    let has_item = !step.each.trim().is_empty();
    let text = |name, text| Setting { name, text, is_program: false, is_required: false, has_item };
    let program = |name, source| Setting { is_program: true, ..text(name, source) };
    let needed = |setting| Setting { is_required: true, ..setting };
    let key = |name, source| Setting { has_item: true, ..needed(program(name, source)) };
    let mut all = match &step.action {
        Action::Devices(it) => vec![
            text("product", &it.product),
            text("group", &it.group),
            text("tag", &it.tag),
            text("status", &it.status),
            text("search", &it.search),
        ],
        Action::Shadow(it) => vec![needed(text("device", &it.device))],
        Action::History(it) => vec![
            needed(text("device", &it.device)),
            needed(text("property", &it.property)),
            text("from", &it.from),
            text("to", &it.to),
            text("every", &it.every),
            text("agg", &it.agg),
        ],
        Action::Alerts(it) => vec![
            text("state", &it.state),
            text("severity", &it.severity),
            text("product", &it.product),
            text("device", &it.device),
        ],
        Action::Reconciliation(it) => {
            vec![text("gateway", &it.gateway), text("from", &it.from), text("to", &it.to)]
        }
        Action::Call(it) => (it.headers.values().map(|value| text("headers", value)))
            .chain([text("path", &it.path), program("body", &it.body)])
            .collect(),
        Action::Reshape(it) => vec![needed(program("program", &it.program))],
        Action::Filter(it) => vec![program("from", &it.from), key("keep", &it.keep)],
        Action::Join(it) => vec![
            program("from", &it.from),
            key("on", &it.on),
            needed(program("with", &it.with)),
            key("equals", &it.equals),
            needed(text("field", &it.field)),
        ],
        Action::Group(it) => vec![program("from", &it.from), key("by", &it.by)],
        Action::Sort(it) => vec![program("from", &it.from), key("by", &it.by)],
        Action::Branch(it) => vec![needed(program("if", &it.condition))],
        Action::Stop(it) => {
            vec![Setting { is_required: it.status >= 400, ..text("message", &it.message) }]
        }
        Action::Validate(it) => vec![program("from", &it.from)],
        Action::SaveDevices(it) => {
            vec![program("from", &it.from), needed(text("product", &it.product))]
        }
        Action::Report(it) => vec![
            program("from", &it.from),
            Setting { has_item: true, ..text("device", &it.device) },
        ],
        Action::Desire(it) => {
            vec![needed(text("device", &it.device)), program("values", &it.values)]
        }
    };
    all.push(Setting { has_item: false, ..program("each", &step.each) });
    all
}

fn ensure(holds: bool, otherwise: impl Into<String>) -> Result<()> {
    holds.then_some(()).ok_or_else(|| Problem::invalid(otherwise))
}

/// Whether it has a lone `=` outside its strings.
fn assigns(program: &str) -> bool {
    let code = String::from_iter(program.replace("\\\"", "").split('"').step_by(2));
    ["==", "!=", "<=", ">="].iter().fold(code, |code, sign| code.replace(sign, "")).contains('=')
}

fn depth(steps: &[Step]) -> usize {
    let inner = steps.iter().map(|step| match &step.action {
        Action::Branch(branch) => 1 + depth(&branch.then).max(depth(&branch.otherwise)),
        _ => 0,
    });
    inner.max().unwrap_or(0)
}

impl Endpoint {
    /// What even a draft must keep to.
    pub(crate) fn check_size(&self) -> Result<()> {
        check_name("an endpoint", &self.name, "_-")?;
        let bytes = serde_json::to_vec(self).map_or(usize::MAX, |json| json.len());
        ensure(
            bytes <= limits::ENDPOINT_BYTES,
            format!("an endpoint may take {} KiB", limits::ENDPOINT_BYTES >> 10),
        )?;
        ensure(
            depth(&self.steps) <= limits::ENDPOINT_DEPTH,
            format!("branches may be nested {} deep", limits::ENDPOINT_DEPTH),
        )?;
        ensure(
            all_steps(&self.steps).count() <= limits::STEPS_PER_ENDPOINT,
            format!("an endpoint has at most {} steps", limits::STEPS_PER_ENDPOINT),
        )
    }

    fn check_request(&self, consumer: &Live) -> Result<()> {
        check_label("the summary", &self.summary)?;
        check_label("the path", &self.path)?;
        ensure(
            !OWN_PATHS.contains(&&*self.path),
            format!("the path {} is Muster's own", self.path),
        )?;
        let mut named = std::collections::HashSet::new();
        for segment in self.segments() {
            let is_plain = segment
                .chars()
                .all(|letter| letter.is_ascii_alphanumeric() || "-_.~".contains(letter))
                && !segment.starts_with('.');
            let is_fit = placeholder(segment).map_or(is_plain, |name| named.insert(name));
            ensure(
                is_fit,
                format!(
                    "{} cannot be part of the path: use letters, digits and any of -_.~, or one parameter in braces, each once",
                    excerpt(segment)
                ),
            )?;
        }
        ensure(
            self.parameters.iter().all(|field| !field.name.is_empty()),
            "a parameter of the request has no name",
        )?;
        Field::check_all(&self.parameters, 0)?;
        for field in &self.parameters {
            check_name("a parameter", &field.name, "_-")?;
            let (name, lower) = (&field.name, field.name.to_lowercase());
            ensure(
                !matches!(field.kind, FieldType::Object | FieldType::Any),
                format!("the parameter {name} needs a simple type"),
            )?;
            ensure(
                lower != "body"
                    && !(field.place == Place::Header && PRIVATE_HEADERS.contains(&&*lower)),
                format!("a parameter cannot be named {name}"),
            )?;
        }
        check_defaults(consumer, &self.parameters)?;
        ensure(matches!(self.answer.status, 200 | 201), "the answer's status must be 200 or 201")?;
        ensure(
            ",;\t|".contains(self.answer.separator),
            "the separator must be a comma, a semicolon, a tab or |",
        )?;
        [self.root(), &self.answer.item]
            .into_iter()
            .try_for_each(|name| check_name("an XML element", name, "_-."))
    }

    fn check_step(&self, consumer: &Live, step: &Step, earlier: &[&str]) -> Result<()> {
        check_name("a step", &step.name, "_")?;
        ensure(
            !earlier.contains(&&*step.name) && !["item", "ENV"].contains(&&*step.name),
            "its name is taken",
        )?;
        let repeats = !step.each.trim().is_empty();
        ensure(
            step.action.can_repeat() || !(repeats || step.optional),
            "a step of its type takes neither each nor optional",
        )?;
        ensure(repeats || step.into.is_empty(), "into needs each")?;
        step.concurrency
            .map(|count| check_range("concurrency", count, 1..=limits::EACH_CONCURRENCY))
            .transpose()?;
        ensure(
            self.method != Method::Get || !step.action.changes_anything(),
            "it writes, so the endpoint's method cannot be GET",
        )?;
        let scope = &consumer.definition.scope;
        ensure(
            scope.write || !step.action.writes_to_muster(),
            "it writes, and the consumer may only read: allow writing in its settings",
        )?;
        match &step.action {
            Action::Call(call) => {
                ensure(!call.upstream.is_empty(), "it needs an upstream")?;
                ensure(
                    consumer.definition.upstream(&call.upstream).is_some(),
                    format!("the consumer has no upstream {}", excerpt(&call.upstream)),
                )?;
                ensure(
                    !call.path.contains("://") || call.path.contains('?'),
                    "its path is added to the upstream's URL, so it has no host",
                )?;
                call.headers.keys().try_for_each(|name| {
                    let is_fit = header_of(name, "")
                        .is_some_and(|(name, _)| !FRAMING_HEADERS.contains(&name.as_str()));
                    ensure(is_fit, format!("{} cannot be set as a header", excerpt(name)))
                })
            }
            Action::Stop(stop) => ensure(
                matches!(stop.status, 200 | 201 | 400..=599),
                "its status must be 200, 201, or from 400 to 599",
            ),
            Action::Validate(validate) => {
                ensure(!validate.fields.is_empty(), "it needs a field")?;
                Field::check_all(&validate.fields, 0)?;
                check_defaults(consumer, &validate.fields)
            }
            Action::Reconciliation(_) => ensure(
                scope.groups.is_none(),
                "reconciliation is for a consumer that is not limited to groups",
            ),
            _ => Ok(()),
        }
    }

    fn check_setting(&self, setting: &Setting<'_>, known: &[&str]) -> Result<()> {
        ensure(!setting.is_required || !setting.text.trim().is_empty(), "is needed")?;
        let mut mentioned = Vec::new();
        if setting.is_program {
            let is_condition = matches!(setting.name, "keep" | "if");
            ensure(
                !(is_condition && assigns(setting.text)),
                "has =, which sets a value: compare with ==",
            )?;
            mentioned.extend(mentions(setting.text));
        } else {
            for piece in pieces(setting.text).map_err(Problem::invalid)? {
                let reference = match piece {
                    Piece::Value(reference) => reference,
                    Piece::Literal(text) => {
                        let bare = mentions(text).find(|(name, rest)| {
                            known.contains(name) && rest.starts_with(['.', '['])
                        });
                        bare.map_or(Ok(()), |(name, _)| {
                            ensure(
                                false,
                                format!("has ${name} with no braces: write it as {{${name}…}}"),
                            )
                        })?;
                        continue;
                    }
                };
                let name = reference.variable.unwrap_or(GIVEN[0]);
                ensure(
                    known.contains(&name),
                    format!("uses ${name}, and there is only ${}", known.join(", $")),
                )?;
                mentioned.extend(mentions(reference.text));
            }
        }
        let parameters = mentioned
            .iter()
            .filter(|(name, _)| *name == "params")
            .filter_map(|(_, rest)| identifier(rest.strip_prefix('.')?));
        parameters.into_iter().try_for_each(|(name, _)| {
            ensure(
                self.parameters.iter().any(|field| field.name == name),
                format!("uses $params.{name}, which the request does not declare"),
            )
        })
    }
}

fn check_defaults(consumer: &Live, fields: &[Field]) -> Result<()> {
    let reading = Reading { zone: consumer.zone.clone(), ..Reading::default() };
    fields.iter().try_for_each(|field| {
        if !field.default.is_empty() {
            reading
                .value(field, &Val::Null, &format!("the default of {}", field.name))
                .map_err(Problem::invalid)?;
        }
        check_defaults(consumer, &field.fields)
    })
}

impl Integrations {
    pub(crate) async fn check(&self, consumer: &Live, endpoint: &Endpoint) -> Result<()> {
        endpoint.check_size()?;
        endpoint.check_request(consumer)?;
        ensure(!endpoint.steps.is_empty(), "the endpoint needs a step")?;
        let mut taken = Vec::from(GIVEN);
        for step in all_steps(&endpoint.steps) {
            let name = excerpt(&step.name);
            endpoint
                .check_step(consumer, step, &taken)
                .map_err(|cause| Problem::invalid(format!("the step {name}: {cause}")))?;
            let known = [&GIVEN[..], &earlier_steps(&endpoint.steps, step)].concat();
            for setting in settings(step) {
                let known =
                    Vec::from_iter(known.iter().copied().chain(setting.has_item.then_some("item")));
                let place = format!("in the step {name}, \"{}\"", setting.name);
                endpoint
                    .check_setting(&setting, &known)
                    .map_err(|cause| Problem::invalid(format!("{place} {cause}")))?;
                if setting.is_program && !setting.text.trim().is_empty() {
                    let checking =
                        consumer.gate.programs.check(&self.settings.worker, setting.text, &known);
                    let checked = tokio::time::timeout(CHECK_TIME, checking).await;
                    let checked = checked.map_err(|_| {
                        Problem::unavailable("the consumer's programs are busy: try again")
                    })?;
                    checked.map_err(|failure| {
                        Problem::invalid(format!("{place} is no program: {}", failure.in_full()))
                    })?;
                }
            }
            taken.push(&step.name);
        }
        Ok(())
    }
}
