//! Each type of step as the builder offers it.

#[derive(Clone, Copy)]
pub enum Control {
    Text,
    /// A short jq program.
    Expression,
    Program,
    Number,
    Tick,
    Choice(&'static [(&'static str, &'static str)]),
    Upstream,
    Headers,
}

/// A setting's key in the API, its label, its control and a hint.
pub type Setting = (&'static str, &'static str, Control, &'static str);

pub struct Kind {
    pub name: &'static str,
    pub label: &'static str,
    pub family: &'static str,
    /// What a new one is called.
    pub result: &'static str,
    pub about: &'static str,
    pub settings: &'static [Setting],
}

use Control::*;

pub const FAMILIES: [&str; 4] = ["Read", "Shape", "Decide", "Write"];
pub const METHODS: &[(&str, &str)] =
    &[("GET", "GET"), ("POST", "POST"), ("PUT", "PUT"), ("PATCH", "PATCH"), ("DELETE", "DELETE")];
pub const FORMATS: &[(&str, &str)] = &[("json", "JSON"), ("xml", "XML"), ("csv", "CSV")];

const DEVICE: Setting =
    ("device", "Device", Text, "As productKey.name, such as thermostat.{$params.name}.");
const LIST: Setting = ("from", "List", Expression, "The result of the step before unless given.");
const FROM: Setting = ("from", "From", Text, "A time, or how long ago, such as -24h.");
const TO: Setting = ("to", "To", Text, "");

pub const REQUEST: &[Setting] = &[
    ("method", "Method", Choice(METHODS), ""),
    ("path", "Path", Text, "Put a parameter in braces: /warehouses/{name}/lots."),
    ("summary", "Summary", Text, "For the docs."),
];

pub const ANSWER: &[Setting] = &[
    ("status", "Status", Choice(&[("200", "200 OK"), ("201", "201 Created")]), ""),
    (
        "format",
        "Format",
        Choice(&[
            ("", "As the caller asks"),
            ("json", "Always JSON"),
            ("xml", "Always XML"),
            ("csv", "Always CSV"),
        ]),
        "",
    ),
    ("root", "XML root element", Text, "The endpoint's name unless given."),
    ("item", "XML list element", Text, ""),
    (
        "separator",
        "CSV separator",
        Choice(&[(",", "Comma"), (";", "Semicolon"), ("\t", "Tab"), ("|", "Bar")]),
        "",
    ),
];

pub const REPEATING: &[Setting] = &[
    (
        "each",
        "For each item of",
        Expression,
        "A list, such as $lots. Each is $item here, and equal look-ups are made once.",
    ),
    (
        "into",
        "Into the field",
        Text,
        "Gives the items, each with its result in this field. Without it the step gives the results alone.",
    ),
    ("concurrency", "At once", Number, "8 unless given."),
    ("optional", "What is not found is null, in place of a 404", Tick, ""),
];

#[rustfmt::skip]
pub const KINDS: &[Kind] = &[
    Kind { name: "devices", label: "Devices", family: "Read", result: "devices", about: "Lists devices with their presence and current values. Each setting narrows the list.", settings: &[
        ("product", "Product", Text, ""), ("group", "Group", Text, ""), ("tag", "Tag", Text, ""),
        ("status", "Status", Text, "online, offline or disabled."), ("search", "Search", Text, "Part of a name, label or tag."),
    ] },
    Kind { name: "shadow", label: "Shadow", family: "Read", result: "shadow", about: "Reads one device's reported and desired values.", settings: &[
        DEVICE, ("metadata", "Also give metadata, with each value's time", Tick, ""),
    ] },
    Kind { name: "history", label: "History", family: "Read", result: "history", about: "Lists one property's readings or aggregates, each with its time and value.", settings: &[
        DEVICE, ("property", "Property", Text, ""), FROM, TO,
        ("every", "Every", Text, "Aggregate in windows such as 15m, 1h or 1d."), ("agg", "Aggregate", Text, "mean, twa, min, max, sum, count or last."),
    ] },
    Kind { name: "alerts", label: "Alerts", family: "Read", result: "alerts", about: "Lists alerts, newest first. Each setting narrows the list.", settings: &[
        ("state", "State", Text, "active, open, acknowledged or cleared."), ("severity", "Severity", Text, "info, warning or critical."), ("product", "Product", Text, ""), DEVICE,
    ] },
    Kind { name: "reconciliation", label: "Reconciliation", family: "Read", result: "report", about: "Accounts for a gateway's records in a period.", settings: &[
        ("gateway", "Gateway", Text, "As productKey.name. With none it lists every gateway's backlog."), FROM, TO,
    ] },
    Kind { name: "call", label: "Call an upstream", family: "Read", result: "found", about: "Gives what the upstream answers in JSON, XML or CSV.", settings: &[
        ("upstream", "Upstream", Upstream, ""), ("method", "Method", Choice(METHODS), ""),
        ("path", "Path and query", Text, "Such as /warehouses?name={$params.name}. Values are escaped for you."),
        ("headers", "Headers", Headers, "One on each line, such as X-Plant: {$params.plant}."),
        ("body", "Body", Expression, "A jq program, such as {id: $item.id}."), ("format", "Send the body as", Choice(FORMATS), ""),
        ("numbers", "Read texts that are numbers as numbers, since XML and CSV have none", Tick, ""),
        ("safe",  "It only looks up, whatever its method: it may be repeated, and a trial sends it", Tick, ""),
    ] },
    Kind { name: "reshape", label: "Reshape", family: "Shape", result: "shaped", about: "Gives what a jq program makes of the results so far.", settings: &[
        ("program", "Program", Program, "The result of the step before is the dot, as in map({id, name})."),
    ] },
    Kind { name: "filter", label: "Filter", family: "Shape", result: "kept", about: "Keeps some of a list's items.", settings: &[
        LIST, ("keep", "Keep where", Expression, "Such as .quantity > 0 and .online."),
    ] },
    Kind { name: "join", label: "Join", family: "Shape", result: "joined", about: "Gives each item of a list its match from another.", settings: &[
        LIST, ("on", "Its key", Expression, "Such as .sensor."), ("with", "Other list", Expression, "Such as $devices."), ("equals", "The other's key", Expression, "Such as .name."),
        ("field", "Into the field", Text, ""), ("all", "Give every match, as a list", Tick, ""), ("required", "Leave out items with no match", Tick, ""),
    ] },
    Kind { name: "group", label: "Group", family: "Shape", result: "groups", about: "Gives a list of groups, each with its key and items.", settings: &[
        LIST, ("by", "By", Expression, "Such as .tags[0]."),
    ] },
    Kind { name: "sort", label: "Sort", family: "Shape", result: "sorted", about: "Puts a list in order.", settings: &[
        LIST, ("by", "By", Expression, "Such as .name, or .line, .name."), ("descending", "Descending", Tick, ""),
    ] },
    Kind { name: "branch", label: "Branch", family: "Decide", result: "choice", about: "Runs one of two lanes, and gives that lane's last result.", settings: &[
        ("if", "If", Expression, "Such as $params.detail, or length == 0. A header is a parameter too."),
    ] },
    Kind { name: "stop", label: "Stop", family: "Decide", result: "refusal", about: "Answers here, and runs no further step.", settings: &[
        ("status", "Status", Number, "From 400 to 599. With 200 or 201 it answers with the result so far."), ("message", "Message", Text, "Such as There is no warehouse {$params.name}."),
    ] },
    Kind { name: "validate", label: "Validate a body", family: "Decide", result: "checked", about: "Gives the body with these fields and types, from JSON, XML or CSV alike, or answers 400.", settings: &[
        ("from", "Value", Expression, "The request's body unless given."), ("list", "It is a list", Tick, ""), ("ignoreOthers", "Ignore other fields, in place of refusing them", Tick, ""),
    ] },
    Kind { name: "saveDevices", label: "Save devices", family: "Write", result: "saved", about: "Takes items with name, and any of label, tags, gateway and via. It saves all or none, and gives new devices' credentials.", settings: &[
        LIST, ("product", "Product", Text, ""), ("mode", "Mode", Choice(&[("create", "Create"), ("update", "Update"), ("createOrUpdate", "Create or update")]), ""),
    ] },
    Kind { name: "report", label: "Submit reports", family: "Write", result: "stored", about: "Takes items with a timestamp if they have one, and properties beside it or inside properties.", settings: &[
        LIST, ("device", "Device", Text, "Of each item, such as meter.{$item.device}. Its field device unless given."),
    ] },
    Kind { name: "desire", label: "Set desired state", family: "Write", result: "wanted", about: "Asks a device for new values.", settings: &[
        DEVICE, ("values", "Values", Expression, "Such as {target: $params.target}. The result of the step before unless given."), ("ttlSeconds", "Expires after, in seconds", Number, "A day unless given."),
    ] },
];

pub fn kind(name: &str) -> Option<&'static Kind> {
    KINDS.iter().find(|kind| kind.name == name)
}
