//! A rule as the editor's fields, and back.

use muster_model::{
    DeviceAddress, Json, JsonObject, Problem, excerpt,
    rule::{ActiveHours, Condition, Day, Escalation, Rule, RuleCommand, Schedule, Subject},
};

use crate::{format::api_name, served::Fields, server::parse_json};

pub const UNITS: [(&str, &str); 4] =
    [("60", "minutes"), ("1", "seconds"), ("3600", "hours"), ("86400", "days")];

/// A comma may be the decimal mark.
fn number(fields: &Fields, name: &str) -> Result<Option<f64>, Problem> {
    let read = |text: String| {
        let is_ambiguous =
            text.rsplit_once(',').is_some_and(|(whole, rest)| rest.len() == 3 && whole != "0");
        let read = text
            .replace(',', ".")
            .replace('−', "-")
            .parse()
            .ok()
            .filter(|number: &f64| number.is_finite() && !is_ambiguous);
        read.ok_or_else(|| {
            Problem::invalid(format!(
                "{} is not a plain number, such as 30 or 1500.5",
                excerpt(&text)
            ))
        })
    };
    fields.text(name).map(read).transpose()
}

fn seconds(fields: &Fields, name: &str) -> Result<Option<u32>, Problem> {
    let unit = fields.parsed::<u32>(&format!("{name}.unit"))?.unwrap_or(60);
    match number(fields, name)? {
        Some(count) if count < 0.0 => Err(Problem::invalid("a length of time cannot be negative")),
        count => Ok(count.map(|count| (count * f64::from(unit)).round() as u32)),
    }
}

fn set_seconds(fields: &mut Fields, name: &str, seconds: u32) {
    let unit =
        [86_400, 3_600, 60].into_iter().find(|unit| seconds.is_multiple_of(*unit)).unwrap_or(1);
    if seconds > 0 {
        fields.set(name, seconds / unit);
        fields.set(format!("{name}.unit"), unit);
    }
}

fn days(fields: &Fields) -> Result<Vec<Day>, Problem> {
    let ticked = fields.numbered("day");
    let days = Vec::from_iter(Day::ALL.into_iter().filter(|day| ticked.contains(&(*day as i64))));
    match days.len() {
        0 => Err(Problem::invalid("tick at least one day")),
        7 => Ok(Vec::new()),
        _ => Ok(days),
    }
}

/// The form says which values are JSON. Any other is text, which the model reads as a device's would be.
fn value(fields: &Fields, place: &str) -> Result<Json, Problem> {
    let text = fields.get(&format!("{place}.value"));
    match fields.get(&format!("{place}.type")) {
        "json" => parse_json("a value", fields.get(&format!("{place}.json"))),
        "bool" => Ok((text == "true").into()),
        "number" if text.trim().parse::<i64>().is_ok() => {
            parse_json("a value", text).or(Ok(text.into()))
        }
        "number" => Ok(number(fields, &format!("{place}.value"))?
            .ok_or_else(|| Problem::invalid("a value is missing"))?
            .into()),
        _ => Ok(text.into()),
    }
}

/// In both spellings, since which one the form wants depends on the property.
fn set_value(fields: &mut Fields, place: &str, value: &Json) {
    fields.set(format!("{place}.json"), value);
    fields.set(
        format!("{place}.value"),
        value.as_str().map_or_else(|| value.to_string(), String::from),
    );
}

fn condition(fields: &Fields, place: &str) -> Result<Condition, Problem> {
    let name = |part: &str| format!("{place}.{part}");
    let needed = |part: &str| {
        number(fields, &name(part))?
            .ok_or_else(|| Problem::invalid("it needs a number to compare with"))
    };
    let length = || {
        seconds(fields, &name("length"))?
            .ok_or_else(|| Problem::invalid("it needs its length of time"))
    };
    let mut condition = Condition::default();
    let what = fields.get(&name("what"));
    match what.split_once(':').unwrap_or((what, "")) {
        ("event", _) => {
            let kind = fields
                .text(&name("event"))
                .ok_or_else(|| Problem::invalid("it needs its event's type"))?;
            return Ok(Condition { event: Some(kind), ..condition });
        }
        ("offline", _) => return Ok(Condition { offline: true, ..condition }),
        ("silent", _) => return Ok(Condition { silent_seconds: Some(length()?), ..condition }),
        ("watch", figure) => condition.watch = serde_json::from_value(figure.into()).ok(),
        ("property", property) => {
            (condition.property, condition.measure) =
                (Some(property.into()), fields.choice(&name("measure"))?);
            condition.window_seconds = condition.measure.map(|_| length()).transpose()?;
        }
        _ => return Err(Problem::invalid("choose what it watches, or remove it")),
    }
    let test = fields.get(&name("test"));
    if test == "equals" || fields.has(&name("is")) {
        return Ok(Condition { equals: Some(value(fields, place)?), ..condition });
    }
    let end = |side| needed(if test == "outside" { side } else { "limit" });
    if test != "below" {
        (condition.above, condition.clear_below) =
            (Some(end("above")?), number(fields, &name("clearBelow"))?);
    }
    if matches!(test, "below" | "outside") {
        (condition.below, condition.clear_above) =
            (Some(end("below")?), number(fields, &name("clearAbove"))?);
    }
    Ok(condition)
}

fn set_condition(fields: &mut Fields, place: &str, condition: &Condition) {
    let name = |part: &str| format!("{place}.{part}");
    let what = match condition.subject() {
        Subject::Latest(property) | Subject::Window(property, ..) => format!("property:{property}"),
        Subject::Event(_) => "event".into(),
        Subject::Offline => "offline".into(),
        Subject::Silent(_) => "silent".into(),
        Subject::Figure(figure) => format!("watch:{}", api_name(figure)),
    };
    let Condition { above, below, clear_below, clear_above, .. } = *condition;
    let test = match (above, below) {
        (Some(_), Some(_)) => "outside",
        (Some(_), None) => "above",
        (None, Some(_)) => "below",
        (None, None) => "equals",
    };
    fields.set(name("what"), what);
    fields.set(name("test"), test);
    fields.set(name("event"), condition.event.clone().unwrap_or_default());
    fields.set(name("measure"), condition.measure.map(api_name).unwrap_or_default());
    set_seconds(
        fields,
        &name("length"),
        condition.window_seconds.or(condition.silent_seconds).unwrap_or(0),
    );
    for (part, limit) in [
        ("above", above),
        ("below", below),
        ("limit", above.or(below)),
        ("clearBelow", clear_below),
        ("clearAbove", clear_above),
    ] {
        fields.set(name(part), limit.map(|limit| limit.to_string()).unwrap_or_default());
    }
    condition.equals.iter().for_each(|wanted| set_value(fields, place, wanted));
}

fn command(fields: &Fields, place: &str) -> Result<RuleCommand, Problem> {
    let name = |part: &str| format!("{place}.{part}");
    let device = fields.text(&name("device")).map(|login| login.parse()).transpose()?;
    let command =
        RuleCommand { device, on_clear: fields.has(&name("onClear")), ..RuleCommand::default() };
    let wish = |property: &str, value| Some(JsonObject::from_iter([(property.to_owned(), value)]));
    let what = fields.get(&name("what"));
    Ok(match what.split_once(':').unwrap_or((what, "")) {
        ("set", property) => {
            RuleCommand { desired: wish(property, value(fields, place)?), ..command }
        }
        ("withdraw", property) => RuleCommand { desired: wish(property, Json::Null), ..command },
        ("call", _) => {
            let params = fields
                .text(&name("params"))
                .map(|text| parse_json("the parameters", &text))
                .transpose()?;
            RuleCommand {
                method: Some(fields.get(&name("method")).trim().into()),
                params,
                ..command
            }
        }
        _ => return Err(Problem::invalid("choose what it does, or remove it")),
    })
}

/// An error names its line.
fn lines<T>(
    fields: &Fields,
    prefix: &str,
    what: &str,
    read: fn(&Fields, &str) -> Result<T, Problem>,
) -> Result<Vec<T>, Problem> {
    let one = |(order, number)| {
        read(fields, &format!("{prefix}.{number}"))
            .map_err(|cause| Problem::invalid(format!("{what} {order}: {cause}")))
    };
    (1..).zip(fields.numbered(prefix)).map(one).collect()
}

/// With a product chosen, a device's name is enough.
fn scope_device(fields: &Fields) -> Result<Option<DeviceAddress>, Problem> {
    let read = |typed: String| match fields.text("product") {
        Some(key) if !typed.contains('.') => DeviceAddress::new(&key, &typed),
        _ => typed.parse(),
    };
    fields.text("device").map(read).transpose()
}

pub fn to_rule(fields: &Fields) -> Result<Rule, Problem> {
    let time = |name: &str| fields.get(name).parse();
    let (is_scheduled, has_hours) = (fields.get("trigger") == "schedule", fields.has("hours"));
    let escalation = match seconds(fields, "escalate")? {
        Some(after_seconds) => Some(Escalation { after_seconds, notify: fields.numbered("later") }),
        None if fields.numbered("later").is_empty() => None,
        None => return Err(Problem::invalid("say how long to wait before escalating")),
    };
    Ok(Rule {
        name: fields.get("name").into(),
        enabled: !fields.has("disabled"),
        product_key: fields.text("product"),
        group: fields.parsed("group")?,
        device: scope_device(fields)?,
        conditions: lines(fields, "if", "condition", condition)?,
        needs: fields.choice("match")?.unwrap_or_default(),
        for_seconds: seconds(fields, "for")?.unwrap_or(0),
        schedule: if is_scheduled {
            Some(Schedule { at: time("at")?, days: days(fields)? })
        } else {
            None
        },
        active_hours: match has_hours && !is_scheduled {
            true => Some(ActiveHours { from: time("from")?, to: time("to")?, days: days(fields)? }),
            false => None,
        },
        time_zone: fields.text("zone").filter(|zone| (is_scheduled || has_hours) && zone != "UTC"),
        severity: fields.choice("severity")?,
        notify: fields.numbered("notify"),
        escalation,
        commands: lines(fields, "do", "command", command)?,
        ..Rule::default()
    })
}

pub fn of_rule(rule: &Rule) -> Fields {
    let mut fields = Fields::default();
    fields.set("name", &rule.name);
    fields.set("disabled", if rule.enabled { "" } else { "on" });
    fields.set("product", rule.product_key.clone().unwrap_or_default());
    fields.set("group", rule.group.map(|id| id.to_string()).unwrap_or_default());
    fields.set("device", rule.device.clone().map(String::from).unwrap_or_default());
    fields.set("match", api_name(rule.needs));
    fields.set("severity", rule.severity.map(api_name).unwrap_or_default());
    set_seconds(&mut fields, "for", rule.for_seconds);
    for (number, condition) in rule.conditions.iter().enumerate() {
        set_condition(&mut fields, &format!("if.{number}"), condition);
    }
    let mut days = None;
    if let Some(schedule) = &rule.schedule {
        fields.set("trigger", "schedule");
        fields.set("at", schedule.at);
        days = Some(&schedule.days);
    }
    if let Some(hours) = &rule.active_hours {
        fields.set("hours", "on");
        fields.set("from", hours.from);
        fields.set("to", hours.to);
        days = Some(&hours.days);
    }
    if let Some(days) = days {
        fields.set("zone", rule.time_zone.as_deref().unwrap_or("UTC"));
        let days = if days.is_empty() { &Day::ALL[..] } else { days };
        days.iter().for_each(|day| fields.set(format!("day.{}", *day as i64), "on"));
    }
    rule.notify.iter().for_each(|id| fields.set(format!("notify.{id}"), "on"));
    if let Some(escalation) = &rule.escalation {
        fields.set("escalate", 0);
        set_seconds(&mut fields, "escalate", escalation.after_seconds);
        escalation.notify.iter().for_each(|id| fields.set(format!("later.{id}"), "on"));
    }
    // A line sets one property.
    let lines = rule.commands.iter().flat_map(|command| {
        let wishes =
            command.desired.iter().flatten().map(Some).chain(command.method.iter().map(|_| None));
        wishes.map(move |wish| (command, wish))
    });
    for (number, (command, wish)) in lines.enumerate() {
        let place = format!("do.{number}");
        let what = match wish {
            Some((property, Json::Null)) => format!("withdraw:{property}"),
            Some((property, _)) => format!("set:{property}"),
            None => "call".into(),
        };
        fields.set(format!("{place}.what"), what);
        fields.set(
            format!("{place}.device"),
            command.device.clone().map(String::from).unwrap_or_default(),
        );
        fields.set(format!("{place}.onClear"), if command.on_clear { "on" } else { "" });
        fields.set(format!("{place}.method"), command.method.clone().unwrap_or_default());
        fields.set(
            format!("{place}.params"),
            command.params.as_ref().map(Json::to_string).unwrap_or_default(),
        );
        wish.iter().for_each(|(_, wanted)| set_value(&mut fields, &place, wanted));
    }
    fields
}
