// The OpenID Connect provider `oidc-provider`, on a free loopback port which it prints.
// Its argument is the address to which it sends a browser back. Its pages are plain ones that load nothing.
import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";

const people = {
  ann: { name: "Ann <i>Lee</i>", groups: ["nurses"] },
  bo: { name: "Bo Park", groups: ["porters"] },
};

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const { port } = server.address();
const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [{ client_id: "febris", client_secret: "a secret: 100%", redirect_uris: [process.argv[2]] }],
  claims: { openid: ["sub"], profile: ["name"], groups: ["groups"] },
  cookies: { keys: ["only for tests"] },
  features: { devInteractions: { enabled: false }, rpInitiatedLogout: { enabled: false } },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...people[sub] }) }),
  jwks: { keys: [key] },
  pkce: { required: () => true },
  renderError: (context, error) => (context.body = error),
  ttl: { AccessToken: 600, Grant: 600, IdToken: 600, Interaction: 600, Session: 600 },
});

async function askWhoIsThere(request, response) {
  if (request.method === "GET") {
    response.setHeader("Content-Type", "text/html");
    return response.end('<form method="post"><input name="login" aria-label="User"><button>Log in</button></form>');
  }
  const { params } = await provider.interactionDetails(request, response);
  const accountId = new URLSearchParams(await text(request)).get("login");
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  await provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId: await grant.save() } });
}

const protocol = provider.callback();
server.on("request", (request, response) =>
  (request.url.startsWith("/interaction/") ? askWhoIsThere : protocol)(request, response),
);
console.log(port);
