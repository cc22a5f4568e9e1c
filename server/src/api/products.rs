use axum::{Json, http::StatusCode};
use muster_model::{Page, PageQuery, thing::ThingModel};

use super::extract::{Body, Caller, InPath, Params, ProductPath};
use crate::http::Answer;

/// Create a product from a thing model
#[utoipa::path(post, path = "/products", tag = "products", request_body = ThingModel, responses((status = 201, body = ThingModel)))]
pub async fn create_product(
    Caller(platform, actor): Caller,
    Body(model): Body<ThingModel>,
) -> Answer<(StatusCode, Json<ThingModel>)> {
    Ok((StatusCode::CREATED, Json(platform.create_product(&actor, model).await?)))
}

/// List products by key
#[utoipa::path(get, path = "/products", tag = "products", params(PageQuery), responses((status = 200, body = Page<ThingModel>)))]
pub async fn list_products(
    Caller(platform, actor): Caller,
    Params(page): Params<PageQuery>,
) -> Answer<Json<Page<ThingModel>>> {
    Ok(Json(platform.products(&actor, &page).await?))
}

/// Read a product's thing model
#[utoipa::path(get, path = "/products/{productKey}", tag = "products", params(ProductPath), responses((status = 200, body = ThingModel)))]
pub async fn read_product(
    Caller(platform, actor): Caller,
    InPath(path): InPath<ProductPath>,
) -> Answer<Json<ThingModel>> {
    Ok(Json(platform.product(&actor, &path.product_key).await?))
}

/// Replace a product's thing model
///
/// A property that has stored readings keeps its type.
#[utoipa::path(put, path = "/products/{productKey}", tag = "products", params(ProductPath),
    request_body = ThingModel, responses((status = 200, body = ThingModel)))]
pub async fn replace_product(
    Caller(platform, actor): Caller,
    InPath(path): InPath<ProductPath>,
    Body(model): Body<ThingModel>,
) -> Answer<Json<ThingModel>> {
    Ok(Json(platform.replace_product(&actor, &path.product_key, model).await?))
}

/// Delete a product that has no devices
#[utoipa::path(delete, path = "/products/{productKey}", tag = "products", params(ProductPath), responses((status = 204)))]
pub async fn delete_product(
    Caller(platform, actor): Caller,
    InPath(path): InPath<ProductPath>,
) -> Answer<StatusCode> {
    platform.delete_product(&actor, &path.product_key).await?;
    Ok(StatusCode::NO_CONTENT)
}
