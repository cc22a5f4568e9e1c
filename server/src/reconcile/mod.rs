//! `muster reconcile`: asks a running server for a gateway's report, and prints it.

mod text;

use std::{fmt, io::Write, path::PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use muster_model::{
    DeviceAddress,
    reconciliation::{Report, Verdict},
};
use muster_platform::report_as_csv;
use reqwest::Method;
use url::Url;

use crate::client::Api;

#[derive(Args)]
pub struct Request {
    /// As productKey.deviceName
    gateway: DeviceAddress,
    /// The server's web address
    #[arg(long, env = "MUSTER_URL", default_value = "http://127.0.0.1:8080")]
    url: Url,
    /// An admin's API key
    #[arg(long, env = "MUSTER_KEY", hide_env_values = true)]
    key: String,
    /// The period's start, as Unix time or RFC 3339 [default: a day before its end]
    #[arg(long, env = "MUSTER_FROM", value_name = "TIME")]
    from: Option<String>,
    /// The period's end [default: now]
    #[arg(long, env = "MUSTER_TO", value_name = "TIME")]
    to: Option<String>,
    /// Also check the ledger against what history holds
    #[arg(long, env = "MUSTER_VERIFY")]
    verify: bool,
    /// Verify, and also check against a source's own register, as CSV
    #[arg(long, env = "MUSTER_REGISTER", value_name = "FILE")]
    register: Option<PathBuf>,
    /// The zone of the register's times that have no offset, such as Europe/Berlin
    #[arg(long, env = "MUSTER_TZ", value_name = "ZONE")]
    tz: Option<String>,
    /// Keep the report on the server as a snapshot
    #[arg(long, env = "MUSTER_SAVE")]
    save: bool,
    #[arg(long, env = "MUSTER_FORMAT", value_enum, default_value_t = Format::Text)]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    Csv,
}

/// The report was made, and failed. It has an exit status of its own.
#[derive(Debug)]
pub struct Unexplained;

impl fmt::Display for Unexplained {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("the report has unexplained gaps")
    }
}

impl std::error::Error for Unexplained {}

pub async fn print(request: Request, out: &mut impl Write) -> Result<()> {
    let report = fetch(&request).await?;
    let printed = match request.format {
        Format::Text => text::of(&report),
        Format::Json => serde_json::to_string(&report)? + "\n",
        Format::Csv => report_as_csv(&report)?,
    };
    out.write_all(printed.as_bytes())?;
    ensure!(report.verdict != Verdict::UnexplainedGaps, Unexplained);
    Ok(())
}

async fn fetch(request: &Request) -> Result<Report> {
    let Request { gateway, url, key, from, to, tz, save, .. } = request;
    let mut register = Vec::new();
    if let Some(path) = &request.register {
        register =
            std::fs::read(path).with_context(|| format!("{} cannot be read", path.display()))?;
        ensure!(!register.is_empty(), "{} is empty", path.display());
    }
    let (method, route) = match request.verify || !register.is_empty() {
        true => (Method::POST, "reconciliation/verify"),
        false => (if *save { Method::POST } else { Method::GET }, "reconciliation"),
    };
    let (api, product_key, name) = (Api::new(url, key), gateway.product_key(), gateway.name());
    let query =
        [("from", from), ("to", to), ("tz", tz)].map(|(name, value)| Some((name, value.as_ref()?)));
    let request = api
        .request(method, &format!("/products/{product_key}/devices/{name}/{route}"))
        .query(&Vec::from_iter(query.into_iter().flatten()))
        .query(&[("save", save)])
        .body(register);
    api.send(request).await?.json().await.context("the answer is not a report")
}
