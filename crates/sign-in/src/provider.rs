//! Our requests to the identity provider. The `openidconnect` crate checks what comes back.

use std::pin::Pin;
use std::time::Duration;

use openidconnect::core::{
    CoreAuthDisplay, CoreAuthPrompt, CoreAuthenticationFlow, CoreClientAuthMethod,
    CoreErrorResponseType, CoreGenderClaim, CoreJsonWebKey, CoreJweContentEncryptionAlgorithm,
    CoreJwsSigningAlgorithm, CoreProviderMetadata, CoreRevocableToken, CoreRevocationErrorResponse,
    CoreTokenIntrospectionResponse, CoreTokenType,
};
use openidconnect::{
    AsyncHttpClient, AuthType, AuthorizationCode, ClientId, ClientSecret, CsrfToken,
    EmptyExtraTokenFields, EndpointMaybeSet, EndpointNotSet, EndpointSet, HttpRequest,
    HttpResponse, IdTokenFields, IssuerUrl, Nonce, NonceVerifier, OAuth2TokenResponse,
    PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, RefreshToken, RequestTokenError, Scope,
    StandardErrorResponse, StandardTokenResponse, SubjectIdentifier, TokenResponse, UserInfoClaims,
};
use remote_llm_broker::OutboundClient;
use remote_llm_protocol::{Failure, FailureKind, Secret};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use url::Url;

use crate::claims::{Admission, Claims};

const TIMEOUT: Duration = Duration::from_secs(20);
const MAX_ANSWER_BYTES: usize = 4 << 20;

#[derive(Clone, Debug)]
pub struct OidcSettings {
    pub issuer: String,
    pub client_id: String,
    pub client_secret: Option<Secret>,
    /// Without any, those that the provider offers of the usual ones.
    pub scopes: Vec<String>,
    pub groups_claim: String,
    pub admission: Admission,
    pub check_interval: Duration,
}

pub struct Provider {
    pub settings: OidcSettings,
    pub outbound: OutboundClient,
}

/// The provider as it describes itself now, with its present keys.
pub struct Connection<'a> {
    settings: &'a OidcSettings,
    client: Client,
    scopes: Vec<String>,
    http: Http,
}

/// What ties the provider's answer to one request of ours.
#[derive(Serialize, Deserialize)]
pub struct Challenge {
    pub redirect_uri: Url,
    nonce: String,
    verifier: String,
}

pub struct Tokens(Answer);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct OtherClaims(Map<String, Value>);

impl openidconnect::AdditionalClaims for OtherClaims {}

type Answer = StandardTokenResponse<
    IdTokenFields<
        OtherClaims,
        EmptyExtraTokenFields,
        CoreGenderClaim,
        CoreJweContentEncryptionAlgorithm,
        CoreJwsSigningAlgorithm,
    >,
    CoreTokenType,
>;

type Client = openidconnect::Client<
    OtherClaims,
    CoreAuthDisplay,
    CoreGenderClaim,
    CoreJweContentEncryptionAlgorithm,
    CoreJsonWebKey,
    CoreAuthPrompt,
    StandardErrorResponse<CoreErrorResponseType>,
    Answer,
    CoreTokenIntrospectionResponse,
    CoreRevocableToken,
    CoreRevocationErrorResponse,
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;

impl Provider {
    pub async fn discover(&self) -> Result<Connection<'_>, Failure> {
        let (settings, http) = (&self.settings, Http(self.outbound.current().await?));
        let issuer = IssuerUrl::new(settings.issuer.clone()).map_err(|error| unusable(&error))?;
        let metadata = CoreProviderMetadata::discover_async(issuer, &http).await;
        let metadata = metadata.map_err(|error| unusable(&error))?;
        let mut scopes = settings.scopes.clone();
        if scopes.is_empty() {
            let offered =
                metadata.scopes_supported().into_iter().flatten().map(|it| it.to_string());
            scopes.extend(["email", "profile"].map(str::to_owned));
            scopes.extend(offered.filter(|scope| scope == "offline_access" || scope == "groups"));
        }
        let methods = metadata.token_endpoint_auth_methods_supported();
        let takes_basic =
            methods.is_none_or(|it| it.contains(&CoreClientAuthMethod::ClientSecretBasic));
        let id = ClientId::new(settings.client_id.clone());
        let secret =
            settings.client_secret.as_ref().map(|it| ClientSecret::new(it.expose().into()));
        let client = Client::from_provider_metadata(metadata, id, secret)
            .set_auth_type(if takes_basic { AuthType::BasicAuth } else { AuthType::RequestBody });
        Ok(Connection { settings, client, scopes, http })
    }
}

impl Connection<'_> {
    /// Where the browser goes. Some providers give a refresh token only after a `consent`.
    pub fn authorize(&self, redirect_uri: Url, state: &str, consent: bool) -> (Url, Challenge) {
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let (flow, state) =
            (CoreAuthenticationFlow::AuthorizationCode, CsrfToken::new(state.into()));
        let client =
            self.client.clone().set_redirect_uri(RedirectUrl::from_url(redirect_uri.clone()));
        let mut request = client
            .authorize_url(flow, || state, Nonce::new_random)
            .add_scopes(self.scopes.iter().filter(|it| *it != "openid").cloned().map(Scope::new))
            .add_extra_param("access_type", "offline")
            .set_pkce_challenge(challenge);
        if consent {
            request = request.add_prompt(CoreAuthPrompt::Consent);
        }
        let (url, _, nonce) = request.url();
        (
            url,
            Challenge {
                redirect_uri,
                nonce: nonce.secret().clone(),
                verifier: verifier.into_secret(),
            },
        )
    }

    pub async fn exchange(
        &self,
        code: String,
        challenge: &Challenge,
    ) -> Result<(Claims, Tokens), Failure> {
        let redirect_uri = RedirectUrl::from_url(challenge.redirect_uri.clone());
        let client = self.client.clone().set_redirect_uri(redirect_uri);
        let request =
            client.exchange_code(AuthorizationCode::new(code)).map_err(|error| unusable(&error))?;
        let request = request.set_pkce_verifier(PkceCodeVerifier::new(challenge.verifier.clone()));
        let tokens = Tokens(request.request_async(&self.http).await.map_err(refusal)?);
        let claims = self.signed_claims(&tokens, &Nonce::new(challenge.nonce.clone()))?;
        let claims = claims.ok_or_else(|| untrusted("it has no ID token"))?;
        Ok((self.completed(claims, &tokens).await?, tokens))
    }

    /// A failure of the kind `Unauthorized` says that the provider no longer takes the token.
    pub async fn refresh(&self, refresh_token: &str) -> Result<Tokens, Failure> {
        let token = RefreshToken::new(refresh_token.to_owned());
        let request =
            self.client.exchange_refresh_token(&token).map_err(|error| unusable(&error))?;
        request.request_async(&self.http).await.map(Tokens).map_err(refusal)
    }

    /// A refresh need not bring an ID token. The `earlier` claims then stand in for it.
    pub async fn refreshed_claims(
        &self,
        tokens: &Tokens,
        earlier: Claims,
    ) -> Result<Claims, Failure> {
        match self.signed_claims(tokens, |_: Option<&Nonce>| Ok(()))? {
            Some(claims) if claims.subject != earlier.subject => {
                Err(untrusted("it is about someone else"))
            }
            Some(claims) => self.completed(claims, tokens).await,
            None => Ok(self
                .user_info(&earlier.subject, tokens)
                .await?
                .map_or(earlier.clone(), |it| it.or(earlier))),
        }
    }

    fn signed_claims(
        &self,
        tokens: &Tokens,
        nonce: impl NonceVerifier,
    ) -> Result<Option<Claims>, Failure> {
        let Some(id_token) = tokens.0.id_token() else { return Ok(None) };
        let claims = id_token.claims(&self.client.id_token_verifier(), nonce).map_err(untrusted)?;
        Ok(Some(self.read(claims)))
    }

    /// Many providers keep the email or the groups out of the ID token.
    async fn completed(&self, claims: Claims, tokens: &Tokens) -> Result<Claims, Failure> {
        if claims.is_whole() {
            return Ok(claims);
        }
        let more = self.user_info(&claims.subject, tokens).await?;
        Ok(claims.or(more.unwrap_or_default()))
    }

    async fn user_info(&self, subject: &str, tokens: &Tokens) -> Result<Option<Claims>, Failure> {
        let subject = Some(SubjectIdentifier::new(subject.to_owned()));
        let Ok(request) = self.client.user_info(tokens.0.access_token().clone(), subject) else {
            return Ok(None);
        };
        let claims: UserInfoClaims<OtherClaims, CoreGenderClaim> =
            request.request_async(&self.http).await.map_err(|error| unusable(&error))?;
        Ok(Some(self.read(&claims)))
    }

    fn read(&self, claims: &impl Serialize) -> Claims {
        let claims = serde_json::to_value(claims).unwrap_or_default();
        Claims::read(claims.as_object().unwrap_or(&Map::new()), &self.settings.groups_claim)
    }
}

impl Tokens {
    pub fn refresh_token(&self) -> Option<String> {
        self.0.refresh_token().map(|token| token.secret().clone())
    }
}

struct Http(reqwest::Client);

impl<'c> AsyncHttpClient<'c> for Http {
    type Error = axum::Error;
    type Future = Pin<Box<dyn Future<Output = Result<HttpResponse, axum::Error>> + Send + 'c>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(async move {
            let mut request = reqwest::Request::try_from(request).map_err(axum::Error::new)?;
            *request.timeout_mut() = Some(TIMEOUT);
            let response = self.0.execute(request).await.map_err(axum::Error::new)?;
            let (head, body) = axum::http::Response::from(response).into_parts();
            let body = axum::body::to_bytes(axum::body::Body::new(body), MAX_ANSWER_BYTES).await?;
            Ok(HttpResponse::from_parts(head, body.into()))
        })
    }
}

fn refusal(
    error: RequestTokenError<axum::Error, StandardErrorResponse<CoreErrorResponseType>>,
) -> Failure {
    match &error {
        RequestTokenError::ServerResponse(answer)
            if *answer.error() == CoreErrorResponseType::InvalidGrant =>
        {
            Failure::new(
                FailureKind::Unauthorized,
                format!("the identity provider refused: {answer}"),
            )
            .hint("sign in again")
        }
        _ => unusable(&error),
    }
}

fn unusable(error: &(dyn std::error::Error + 'static)) -> Failure {
    let failure = Failure::because("the server cannot use its identity provider", error);
    Failure { kind: FailureKind::Unavailable, ..failure }
        .hint("the operator should check OIDC_ISSUER, OIDC_CLIENT_ID and OIDC_CLIENT_SECRET")
}

fn untrusted(cause: impl std::fmt::Display) -> Failure {
    let message = format!("the identity provider's answer cannot be trusted: {cause}");
    Failure::new(FailureKind::Unauthorized, message)
        .hint("sign in again, and tell your admin if this stays")
}
