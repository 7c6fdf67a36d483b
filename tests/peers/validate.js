// Reads a JSON array of resources, and prints for each what two independent validators find wrong with it.
import { json } from "node:stream/consumers";
import { validateResource } from "@medplum/core";
import fhir from "fhir";
import "./definitions.js";

function medplum(resource) {
  try {
    return validateResource(resource).filter((issue) => issue.severity === "error");
  } catch (error) {
    return error.outcome.issue;
  }
}

const validator = new fhir.Fhir();
const fhirJs = (resource) =>
  validator.validate(resource, { errorOnUnexpected: true }).messages.filter((m) => ["error", "fatal"].includes(m.severity));

console.log(JSON.stringify((await json(process.stdin)).map((resource) => [...medplum(resource), ...fhirJs(resource)])));
