// Medplum's FHIR router and in-memory repository, on a free loopback port which it prints.
// SIGUSR2 starts or ends an outage.
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { getStatus, normalizeOperationOutcome, validateResource } from "@medplum/core";
import { FhirRouter, MemoryRepository, makeSimpleRequest } from "@medplum/fhir-router";
import "./definitions.js";

const router = new FhirRouter();
const repository = new MemoryRepository();

let away = false;
process.on("SIGUSR2", () => (away = !away));

async function answer(request) {
  const body = await text(request);
  const resource = body ? JSON.parse(body) : undefined;
  if (resource) validateResource(resource);
  return router.handleRequest(makeSimpleRequest(request.method, request.url.replace("/fhir", ""), resource), repository);
}

const server = createServer(async (request, response) => {
  if (away) return response.writeHead(503).end();
  const [outcome, resource] = await answer(request).catch((error) => [normalizeOperationOutcome(error)]);
  response.writeHead(getStatus(outcome), { "Content-Type": "application/fhir+json" });
  response.end(JSON.stringify(resource ?? outcome));
});
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
