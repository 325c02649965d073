// Makes one streamed call with a provider's official client, and prints the tokens that it reports.
// Usage: call.js PROVIDER CLOUD key|token|role BASE_URL SECRET
// Every client is given its credentials, so that none goes looking for them.

const [provider, cloud, kind, baseURL, secret] = process.argv.slice(2);
const { env } = process;
const region = "us-east-1";
const project = "mock-project";

async function googleSignIn() {
  const { OAuth2Client } = await import("google-auth-library");
  const client = new OAuth2Client();
  client.setCredentials({ access_token: secret });
  return client;
}

async function anthropicClient() {
  if (cloud === "bedrock") {
    const { AnthropicBedrockMantle } = await import("@anthropic-ai/bedrock-sdk");
    const role = {
      awsAccessKey: env.AWS_ACCESS_KEY_ID,
      awsSecretAccessKey: env.AWS_SECRET_ACCESS_KEY,
      awsSessionToken: env.AWS_SESSION_TOKEN,
    };
    const credentials = kind === "role" ? role : { apiKey: secret };
    return new AnthropicBedrockMantle({ baseURL, awsRegion: region, ...credentials });
  }
  if (cloud === "foundry") {
    const { AnthropicFoundry } = await import("@anthropic-ai/foundry-sdk");
    const token = { azureADTokenProvider: async () => secret };
    return new AnthropicFoundry({ baseURL, ...(kind === "token" ? token : { apiKey: secret }) });
  }
  if (cloud === "vertex") {
    const { AnthropicVertex } = await import("@anthropic-ai/vertex-sdk");
    const authClient = await googleSignIn();
    return new AnthropicVertex({ baseURL, region: "global", projectId: project, authClient });
  }
  const { Anthropic } = await import("@anthropic-ai/sdk");
  const token = { credentials: async () => ({ token: secret, expiresAt: null }) };
  return new Anthropic({ baseURL, ...(kind === "token" ? token : { apiKey: secret }) });
}

async function anthropic() {
  const { messages } = await anthropicClient();
  const request = {
    model: `${cloud === "bedrock" ? "anthropic." : ""}claude-sonnet-5`,
    messages: [{ role: "user", content: "Hello." }],
    ...(env.ANTHROPIC_WORKSPACE_ID && { workspace_id: env.ANTHROPIC_WORKSPACE_ID }),
  };
  await messages.countTokens(request);
  const { usage } = await messages.stream({ ...request, max_tokens: 99 }).finalMessage();
  return usage.input_tokens + usage.output_tokens;
}

async function openai() {
  const { OpenAI } = await import("openai");
  // Azure's v1 API is called with the plain client.
  let options = { baseURL, apiKey: kind === "token" ? async () => secret : secret };
  if (cloud === "bedrock") {
    const { bedrock } = await import("openai/providers/bedrock/aws");
    const role = {
      accessKeyId: env.AWS_ACCESS_KEY_ID,
      secretAccessKey: env.AWS_SECRET_ACCESS_KEY,
      sessionToken: env.AWS_SESSION_TOKEN,
    };
    const credentials = kind === "role" ? role : { apiKey: secret };
    options = { provider: bedrock({ baseURL, region, ...credentials }) };
  }
  const model = `${cloud === "bedrock" ? "openai." : ""}gpt-6.2-sol`;
  const stream = new OpenAI(options).responses.stream({ model, input: "Hello.", store: false });
  return (await stream.finalResponse()).usage.total_tokens;
}

async function google() {
  const { GoogleGenAI } = await import("@google/genai");
  const options = { httpOptions: { baseUrl: baseURL } };
  if (cloud === "vertex") {
    const googleAuthOptions = { authClient: await googleSignIn() };
    Object.assign(options, { vertexai: true, project, location: "global", googleAuthOptions });
  } else {
    options.apiKey = secret;
  }
  const request = { model: "gemini-2.5-pro", contents: "Hello." };
  let tokens;
  for await (const chunk of await new GoogleGenAI(options).models.generateContentStream(request)) {
    tokens = chunk.usageMetadata.totalTokenCount;
  }
  return tokens;
}

console.log(String(await { anthropic, openai, google }[provider]()));
