//! A `gateway.toml` to start from.

pub const SOURCES: [(&str, &str); 4] = [
    ("http", "HTTP"),
    ("mqtt", "A broker on site"),
    ("modbus", "Modbus TCP"),
    ("stdin", "Standard input"),
];

pub const POLICIES: [(&str, &str); 5] = [
    ("drop-oldest", "Drop the oldest"),
    ("drop-newest", "Drop the newest"),
    ("aggregate", "Aggregate the oldest"),
    ("slow", "Slow the source"),
    ("refuse", "Refuse"),
];

#[cfg(feature = "ssr")]
pub struct Draft<'a> {
    pub gateway: Option<&'a muster_model::DeviceAddress>,
    /// Known only just after it was issued.
    pub password: Option<&'a str>,
    pub quota_mib: u64,
    pub source: &'a str,
    pub overflow: &'a str,
}

#[cfg(feature = "ssr")]
impl Draft<'_> {
    pub fn write(&self) -> Result<String, muster_model::Problem> {
        use muster_model::{Json, Problem};

        let Self { quota_mib, source, overflow, .. } = *self;
        if !POLICIES.iter().any(|(name, _)| *name == overflow) {
            return Err(Problem::not_found("overflow policy", overflow));
        }
        let details = match source {
            "mqtt" | "modbus" if overflow == "refuse" => {
                return Err(Problem::invalid(
                    "only HTTP and standard input can refuse a reading: choose to slow the source",
                ));
            }
            "http" => {
                "# To take readings from other machines, listen on 0.0.0.0 and set a token.\nlisten = \"127.0.0.1:8081\"\n"
            }
            "mqtt" => "url = \"mqtt://127.0.0.1:1883\"\n",
            "stdin" => {
                "# Each line names its productKey and deviceId, unless you set device here.\n"
            }
            "modbus" => {
                "# Change these to your unit's, and add a register for each property.\n\
                 device = \"meter.m1\"\naddress = \"192.168.1.20:502\"\nevery-seconds = 5\n\n\
                 [[source.register]]\nproperty = \"power\"\ntable = \"holding\"\naddress = 0\nformat = \"u16\"\n"
            }
            other => return Err(Problem::not_found("kind of source", other)),
        };
        let (site, host) = (crate::server::Visit::current()?.site, crate::server::broker_host()?);
        let host = if host.contains(':') { format!("[{host}]") } else { host };
        let url = format!(
            "{}://{host}:{}",
            if site.mqtt.is_secure { "mqtts" } else { "mqtt" },
            site.mqtt.port
        );
        let username = self.gateway.map_or("PRODUCT.GATEWAY".into(), ToString::to_string);
        // A JSON string is also a TOML string.
        let [url, username, password] =
            [&url, &username, self.password.unwrap_or("THE GATEWAY'S PASSWORD")].map(Json::from);
        Ok(format!(
            "data = \"queue\"\n\n[server]\nurl = {url}\nusername = {username}\npassword = {password}\n\n\
             [queue]\nquota-mib = {quota_mib}\n\n[[source]]\ntype = \"{source}\"\noverflow = \"{overflow}\"\n{details}"
        ))
    }
}
