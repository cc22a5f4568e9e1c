use axum::{Json, extract::Request, http::StatusCode};
use muster_model::history_import::{HistoryImport, HistoryImportQuery};
use serde::Deserialize;
use utoipa::IntoParams;

use super::extract::{Caller, Id, InPath, Params, ProductPath};
use crate::http::{Answer, files};

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct StartQuery {
    /// Store the rest even if some values have errors.
    skip_errors: bool,
}

/// Import history from a CSV file
///
/// It is stored in the background. Values that history already has are passed over.
#[utoipa::path(post, path = "/products/{productKey}/history-imports", tag = "records", params(ProductPath, HistoryImportQuery),
    request_body(content = String, content_type = "text/csv"), responses((status = 202, body = HistoryImport)))]
pub async fn import_history(
    Caller(platform, actor): Caller,
    InPath(path): InPath<ProductPath>,
    Params(query): Params<HistoryImportQuery>,
    request: Request,
) -> Answer<(StatusCode, Json<HistoryImport>)> {
    let import = files::take_history(&platform, &actor, &path.product_key, query, request).await?;
    Ok((StatusCode::ACCEPTED, Json(import)))
}

/// Read an import's preview and progress
#[utoipa::path(get, path = "/history-imports/{id}", tag = "records", params(("id" = i64, Path)), responses((status = 200, body = HistoryImport)))]
pub async fn read_history_import(
    Caller(platform, actor): Caller,
    InPath(Id { id }): InPath<Id<i64>>,
) -> Answer<Json<HistoryImport>> {
    Ok(Json(platform.history_import(&actor, id)?))
}

/// Start an import that has been previewed
#[utoipa::path(post, path = "/history-imports/{id}/start", tag = "records", params(("id" = i64, Path), StartQuery), responses((status = 202, body = HistoryImport)))]
pub async fn start_history_import(
    Caller(platform, actor): Caller,
    InPath(Id { id }): InPath<Id<i64>>,
    Params(query): Params<StartQuery>,
) -> Answer<(StatusCode, Json<HistoryImport>)> {
    Ok((
        StatusCode::ACCEPTED,
        Json(platform.start_history_import(&actor, id, query.skip_errors).await?),
    ))
}
