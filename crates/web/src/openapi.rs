use axum::Router;
use axum::body::Bytes;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use remote_llm_protocol::http::Problem;
use utoipa::openapi::security::{HttpAuthScheme, HttpBuilder, SecurityScheme};
use utoipa::openapi::{Content, Info, Ref, ResponseBuilder, SecurityRequirement};
use utoipa::{PartialSchema, ToSchema};
use utoipa_axum::router::OpenApiRouter;

/// Adds `GET /openapi.json`, with what all of the routes share: the bearer token and problems.
pub fn publish<S: Clone + Send + Sync + 'static>(
    routes: OpenApiRouter<S>,
    title: &str,
    token: &str,
) -> Router<S> {
    let (router, mut document) = routes.split_for_parts();
    document.info = Info::new(title, env!("CARGO_PKG_VERSION"));
    document.security = Some(vec![SecurityRequirement::new("token", [""; 0])]);

    let components = document.components.get_or_insert_default();
    let bearer = HttpBuilder::new().scheme(HttpAuthScheme::Bearer).description(Some(token));
    components.add_security_scheme("token", SecurityScheme::Http(bearer.build()));
    let mut schemas = vec![(Problem::name().into_owned(), Problem::schema())];
    Problem::schemas(&mut schemas);
    components.schemas.extend(schemas);

    let content = Content::new(Some(Ref::from_schema_name(Problem::name())));
    let problem = ResponseBuilder::new()
        .description("A failure")
        .content(Problem::CONTENT_TYPE, content)
        .build();
    for path in document.paths.paths.values_mut() {
        let methods =
            [&mut path.get, &mut path.post, &mut path.put, &mut path.patch, &mut path.delete];
        for operation in methods.into_iter().flatten() {
            operation.responses.responses.insert("default".to_owned(), problem.clone().into());
        }
    }

    let json = Bytes::from(document.to_json().expect("the document has string keys"));
    router.route("/openapi.json", get(async || ([(CONTENT_TYPE, "application/json")], json)))
}
