// Lists a server's tools and makes some calls with the official MCP SDK, and prints the answers.
// Standard input is {url, headers, mode, calls: [{name, arguments}]}.

import { json } from "node:stream/consumers";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";

const { url, headers, mode, calls } = await json(process.stdin);
await using stack = new AsyncDisposableStack();
const client = new Client({ name: "nbs-tests", version: "1" }, { versionNegotiation: { mode } });
await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } }));
stack.defer(() => client.close());

const { tools } = await client.listTools();
const results = [];
for (const call of calls) results.push(await client.callTool(call));
const version = client.getNegotiatedProtocolVersion();
console.log(JSON.stringify({ version, tools: tools.map(({ name }) => name), results }));
