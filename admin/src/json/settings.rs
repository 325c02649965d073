use std::sync::Arc;

use axum::{Extension, Json};
use remote_llm_store::ShippedPrices;
use remote_llm_web::{Answer, JsonBody};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::Admin;
use crate::operations::proxy::{Proxy, ProxyTest};
use crate::operations::settings::SettingsFields;

pub fn routes() -> OpenApiRouter<Admin> {
    OpenApiRouter::new()
        .routes(routes!(get_settings, change_settings))
        .routes(routes!(get_shipped_prices))
        .routes(routes!(get_proxy, set_proxy))
        .routes(routes!(test_proxy))
}

/// The network policy, the account's limit, defaults and prices
#[utoipa::path(get, path = "/admin/v1/settings", tag = "settings",
    responses((status = OK, body = SettingsFields)))]
async fn get_settings(Extension(admin): Extension<Admin>) -> Answer<SettingsFields> {
    Ok(Json(Arc::unwrap_or_clone(admin.store.settings().await?).into()))
}

/// Change some of the settings
#[utoipa::path(patch, path = "/admin/v1/settings", tag = "settings", request_body = SettingsFields,
    responses((status = OK, body = SettingsFields)))]
async fn change_settings(
    Extension(admin): Extension<Admin>,
    JsonBody(change): JsonBody<SettingsFields>,
) -> Answer<SettingsFields> {
    Ok(Json(admin.change_settings(change, None).await?.into()))
}

/// The prices that apply where the settings have none
#[utoipa::path(get, path = "/admin/v1/shipped-prices", tag = "settings",
    responses((status = OK, body = ShippedPrices)))]
async fn get_shipped_prices() -> Json<&'static ShippedPrices> {
    Json(ShippedPrices::get())
}

/// The outbound proxy, without its password
#[utoipa::path(get, path = "/admin/v1/proxy", tag = "settings",
    responses((status = OK, body = Proxy)))]
async fn get_proxy(Extension(admin): Extension<Admin>) -> Answer<Proxy> {
    Ok(Json(admin.proxy().await?))
}

/// Set or clear the outbound proxy, from the next call on
#[utoipa::path(put, path = "/admin/v1/proxy", tag = "settings", request_body = Proxy,
    responses((status = OK, body = Proxy)))]
async fn set_proxy(
    Extension(admin): Extension<Admin>,
    JsonBody(proxy): JsonBody<Proxy>,
) -> Answer<Proxy> {
    Ok(Json(admin.set_proxy(proxy, None).await?))
}

/// Try to reach a provider through a proxy, without saving it
#[utoipa::path(post, path = "/admin/v1/proxy/test", tag = "settings", request_body = Proxy,
    responses((status = OK, body = ProxyTest)))]
async fn test_proxy(
    Extension(admin): Extension<Admin>,
    JsonBody(proxy): JsonBody<Proxy>,
) -> Answer<ProxyTest> {
    Ok(Json(admin.test_proxy(proxy).await?))
}
