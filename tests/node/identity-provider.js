// A real OpenID Connect provider on loopback, with a directory that a scenario can change.

import { createPrivateKey, generateKeyPairSync, sign } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import Provider from "oidc-provider";

/** It gives its address at once, and serves once it has been told the client's. */
export async function startIdentityProvider() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  server.unref();
  const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  const state = {
    issuer: `http://127.0.0.1:${server.address().port}`,
    key: { ...privateKey.export({ format: "jwk" }), kid: "1" },
    /** Claims by subject. */
    accounts: new Map(),
    /** Claims that replace those of each ID token. */
    forged: null,
    add(name, claims = {}) {
      const own = { preferred_username: name, email: `${name}@example.com`, email_verified: true };
      this.accounts.set(name, { groups: ["staff"], ...own, ...claims });
    },
    serve: (redirects) => server.on("request", provider(state, redirects).callback()),
  };
  return state;
}

function provider(state, redirects) {
  const it = new Provider(state.issuer, {
    clients: [
      {
        client_id: "remote-llm",
        client_secret: "made-up-secret",
        redirect_uris: redirects,
        grant_types: ["authorization_code", "refresh_token"],
      },
    ],
    jwks: { keys: [state.key] },
    cookies: { keys: ["made-up"] },
    claims: {
      email: ["email", "email_verified"],
      profile: ["preferred_username"],
      groups: ["groups"],
    },
    features: { devInteractions: { enabled: false } },
    rotateRefreshToken: true,
    ttl: Object.fromEntries(
      ["AccessToken", "Grant", "IdToken", "Interaction", "RefreshToken", "Session"].map((kind) => [
        kind,
        3600,
      ]),
    ),
    renderError: (context, { error }) => {
      context.body = error;
    },
    findAccount: (_, sub) =>
      state.accounts.has(sub)
        ? { accountId: sub, claims: () => ({ sub, ...state.accounts.get(sub) }) }
        : undefined,
  });
  it.use(async (context, next) => {
    if (context.path === "/favicon.ico") context.status = 204;
    else if (context.path.startsWith("/interaction/")) await interact(it, context);
    else await next();
    if (state.forged && context.body?.id_token) {
      context.body.id_token = forge(context.body.id_token, state);
    }
  });
  return it;
}

/** Asks for a name, and consents to all. */
async function interact(it, { req, res, query, response }) {
  const { prompt, params, session } = await it.interactionDetails(req, res);
  if (prompt.name === "login" && !query.account) {
    response.body =
      '<form><input name="account" aria-label="Account"><button>Log in</button></form>';
    return;
  }
  const accountId = query.account ?? session.accountId;
  const grant = new it.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  const result = { login: { accountId }, consent: { grantId: await grant.save() } };
  response.redirect(await it.interactionResult(req, res, result));
}

function forge(token, { forged, key }) {
  const [header, payload] = token.split(".");
  const claims = { ...JSON.parse(Buffer.from(payload, "base64url")), ...forged };
  const signed = `${header}.${Buffer.from(JSON.stringify(claims)).toString("base64url")}`;
  const signature = sign("sha256", Buffer.from(signed), createPrivateKey({ key, format: "jwk" }));
  return `${signed}.${signature.toString("base64url")}`;
}
