use axum::{Json, extract::Request, http::StatusCode};
use muster_model::{
    Page, PageQuery,
    fleet::Reprocessed,
    limits,
    thing::{Property, ThingModel},
};

use super::extract::{Body, Caller, InPath, Params, ProductPath};
use crate::http::{
    Answer,
    files::{self, ModelQuery},
};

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

/// Add a property to a product's model, or replace it
#[utoipa::path(put, path = "/products/{productKey}/properties/{name}", tag = "products", params(ProductPath, ("name" = String, Path)),
    request_body = Property, responses((status = 200, body = ThingModel)))]
pub async fn put_property(
    Caller(platform, actor): Caller,
    InPath((key, name)): InPath<(String, String)>,
    Body(property): Body<Property>,
) -> Answer<Json<ThingModel>> {
    Ok(Json(platform.put_property(&actor, &key, name, property).await?))
}

/// List ready thing models
#[utoipa::path(get, path = "/product-templates", tag = "products", responses((status = 200, body = Page<ThingModel>)))]
pub async fn list_templates(_: Caller) -> Answer<Json<Page<ThingModel>>> {
    Ok(Json(muster_platform::templates()?.into()))
}

/// Create a product, or replace its model, from a file
///
/// The file is a thing model as JSON, or CSV with a property on each row.
#[utoipa::path(post, path = "/product-imports", tag = "products", params(ModelQuery),
    request_body(content = String, content_type = "text/plain"), responses((status = 200, body = ThingModel)))]
pub async fn import_model(
    Caller(platform, actor): Caller,
    Params(query): Params<ModelQuery>,
    request: Request,
) -> Answer<Json<ThingModel>> {
    let file = files::uploaded(request, "the file", limits::MESSAGE_BYTES).await?;
    Ok(Json(platform.import_model(&actor, query.key.as_deref(), query.new, &file).await?))
}

/// Process the kept refusals of all of a product's devices again, at their original times
#[utoipa::path(post, path = "/products/{productKey}/reprocess", tag = "products", params(ProductPath), responses((status = 200, body = Reprocessed)))]
pub async fn reprocess_product(
    Caller(platform, actor): Caller,
    InPath(path): InPath<ProductPath>,
) -> Answer<Json<Reprocessed>> {
    Ok(Json(platform.reprocess(&actor, &path.product_key, None).await?))
}
