// A real OAuth 2 server for the client `erp`. It prints its URL, and ends with its input.
// A line of input makes it sign with a new key: `add` keeps the old one published, and `replace` does not.
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import Provider from "oidc-provider";

const server = createServer((request, response) => answer(request, response)).listen(0, "127.0.0.1");
await once(server, "listening");
const url = `http://127.0.0.1:${server.address().port}`;
let keys = [];
let answer;

function rotate(keepsOld) {
  const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
  keys = [{ ...key, kid: randomUUID() }, ...(keepsOld ? keys : [])];
  const getResourceServerInfo = (_, audience) => ({ audience, scope: "stock other", accessTokenFormat: "jwt" });
  answer = new Provider(url, {
    jwks: { keys },
    cookies: { keys: [randomUUID()] },
    clients: [{ client_id: "erp", client_secret: "secret", grant_types: ["client_credentials"], redirect_uris: [], response_types: [] }],
    ttl: { ClientCredentials: 3600 },
    features: { clientCredentials: { enabled: true }, devInteractions: { enabled: false }, resourceIndicators: { enabled: true, getResourceServerInfo } },
  }).callback();
  process.stdout.write(`ready ${url}\n`);
}

rotate(false);
for await (const line of createInterface(process.stdin)) rotate(line === "add");
process.exit();
