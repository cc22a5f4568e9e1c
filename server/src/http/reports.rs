//! Reconciliation reports as files, and the web app's download and upload, which are no server functions.

use axum::{
    Extension, Json,
    body::Bytes,
    extract::Multipart,
    http::header,
    response::{IntoResponse, Redirect, Response},
};
use muster_app::server::Visit;
use muster_model::{
    DeviceAddress, Problem, ProblemKind, limits,
    reconciliation::{Period, Report},
    time,
};
use muster_platform::report_as_csv;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::{
    Answer,
    files::{CSV, attachment, too_large},
};
use crate::api::Params;

#[derive(Clone, Copy, Default, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Json,
    Csv,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Export {
    #[serde(default)]
    #[param(inline)]
    format: Format,
}

#[derive(Deserialize)]
pub struct Wanted {
    gateway: DeviceAddress,
    snapshot: Option<i64>,
}

impl Export {
    pub fn of(&self, report: &Report) -> Answer<Response> {
        Ok(match self.format {
            Format::Json => Json(report).into_response(),
            Format::Csv => ([(header::CONTENT_TYPE, CSV)], report_as_csv(report)?).into_response(),
        })
    }
}

fn register_too_large() -> Problem {
    too_large("the register", limits::REGISTER_BYTES)
}

pub async fn download(
    Extension(visit): Extension<Visit>,
    Params(wanted): Params<Wanted>,
    Params(period): Params<Period>,
    Params(export): Params<Export>,
) -> Answer<Response> {
    let (platform, actor) = (&visit.platform, visit.signed_in()?);
    let report = match wanted.snapshot {
        Some(id) => platform.snapshot(actor, id).await?,
        None => platform.reconcile(actor, &wanted.gateway, &period).await?,
    };
    let made_at = time::rfc3339(report.made_at - report.made_at % time::SECOND_MS);
    let extension = match export.format {
        Format::Json => "json",
        Format::Csv => "csv",
    };
    let name = format!("reconciliation-{}-{made_at}.{extension}", report.gateway);
    Ok((attachment(&name), export.of(&report)?).into_response())
}

/// Goes on to the result's snapshot, or back to the report with the reason why there is none.
pub async fn verify(
    Extension(visit): Extension<Visit>,
    Params(Wanted { gateway, .. }): Params<Wanted>,
    Params(period): Params<Period>,
    form: Multipart,
) -> Answer<Redirect> {
    let (platform, actor) = (&visit.platform, visit.signed_in()?);
    let saved = async {
        let verifying = platform.begin_verifying(actor, &gateway).await?;
        let (register, zone) = read_form(form).await?;
        let report = platform.verify(verifying, &period, register, zone.as_deref()).await?;
        platform.save_snapshot(actor, report).await
    };
    match saved.await {
        Err(problem) if problem.kind == ProblemKind::Forbidden => Err(problem.into()),
        outcome => {
            Ok(Redirect::to(&muster_app::server::after_verifying(&gateway, &period, outcome)))
        }
    }
}

async fn read_form(mut form: Multipart) -> Result<(Option<Bytes>, Option<String>), Problem> {
    let (mut register, mut zone) = (None, None);
    while let Some(field) = form.next_field().await.map_err(|_| register_too_large())? {
        // With no file chosen, a browser sends one that has no name.
        let (is_file, is_zone) =
            (field.file_name().is_some_and(|name| !name.is_empty()), field.name() == Some("tz"));
        let bytes = field.bytes().await.map_err(|_| register_too_large())?;
        if is_file {
            register = Some(bytes);
        } else if is_zone && !bytes.is_empty() {
            zone = Some(String::from_utf8_lossy(&bytes).into());
        }
    }
    Ok((register, zone))
}
