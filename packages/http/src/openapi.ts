// The OpenAPI 3.1 document of the operations, the transaction and the feed.

import type { Engine } from "@foldwork/engine";
import { internalsOf } from "@foldwork/engine/catalogue";
import manifest from "../../../package.json" with { type: "json" };
import type { Exposed } from "./authorized-request.ts";
import { maxBatchCalls } from "./batch.ts";
import { statuses } from "./errors.ts";

const json = (schema: object): object => ({ content: { "application/json": { schema } } });
const ref = (kind: string, name: string): object => ({ $ref: `#/components/${kind}/${name}` });
const inQuery = (name: string, type: string, description: string): object => ({
  name,
  in: "query",
  description,
  schema: { type },
});

const parameters = {
  realm: inQuery("realm", "string", "The grant's own by default"),
  namespace: inQuery("namespace", "string", "The grant's own by default"),
  at: inQuery("at", "integer", "Read the past, as of this seq"),
  expectedHead: inQuery("expectedHead", "integer", "Refuse unless the log still ends at this seq"),
  maxWaitMs: inQuery(
    "maxWaitMs",
    "integer",
    "The longest that one request waits. Repeat the request to wait on",
  ),
  meta: inQuery("meta", "string", "JSON to stamp on each event"),
  key: {
    name: "Idempotency-Key",
    in: "header",
    description: "A repeat with the same key and body gets the first answer",
    schema: { type: "string", maxLength: 128 },
  },
};

const failures = {
  400: "Bad input",
  401: "No credentials that the server accepts",
  403: "Beyond the caller's role or scope",
  404: "No such operation or row",
  408: "A wait or a body took too long",
  409: "The state does not allow it",
  413: "The body is too large",
  415: "The body is not JSON",
  429: "The caller has asked too much; try again",
  500: "A fault of the server or the store",
  503: "Busy or under maintenance; try again",
};

const failure = {
  type: "object",
  required: ["error"],
  properties: {
    error: {
      type: "object",
      required: ["code", "message"],
      properties: {
        code: { type: "string", enum: [...Object.keys(statuses), "unauthorized", "internal"] },
        message: { type: "string" },
        details: { type: "object", additionalProperties: true },
      },
    },
  },
};

const calls = {
  type: "object",
  required: ["operations"],
  properties: {
    operations: {
      type: "array",
      maxItems: 1000,
      items: {
        type: "object",
        required: ["name"],
        properties: { name: { type: "string" }, input: {} },
      },
    },
  },
};

export function openApiOf(engine: Engine, exposed: Exposed, basePath: string): object {
  const schemas: Record<string, unknown> = { Failure: failure };

  /**
   * Moves each titled object schema into the components, and returns a reference to it. A schema
   * that differs from the first one with its title stays inline.
   */
  function shared(schema: unknown): unknown {
    if (Array.isArray(schema)) return schema.map(shared);
    if (typeof schema !== "object" || schema === null) return schema;
    const entries = Object.entries(schema).filter(([key]) => key !== "$schema");
    const own = Object.fromEntries(entries.map(([key, value]) => [key, shared(value)]));
    const { title, ...untitled } = own;
    if (typeof title !== "string" || own.type !== "object") return own;
    if (title === "Page") return untitled;
    schemas[title] ??= own;
    return JSON.stringify(schemas[title]) === JSON.stringify(own)
      ? ref("schemas", title)
      : untitled;
  }

  /**
   * Makes a schema safe to embed in the document. A `$ref` is relative to its schema's root, so a
   * schema that has any becomes a component, and so does each of its `$defs`.
   */
  function selfContained(id: string, schema: object): object {
    const text = JSON.stringify(schema);
    if (!text.includes('"$ref":"#')) return shared(schema) as object;
    const names = new Map<string, string>();
    const { $defs = {} }: { $defs?: object } = schema;
    for (const part of ["", ...Object.keys($defs)]) {
      let name = (part ? `${id}.${part}` : id).replace(/[^\w.-]/g, "_");
      while (name in schemas) name += "_";
      schemas[name] = {};
      names.set(part, name);
    }
    const moved = (key: string, value: unknown): unknown => {
      if (key !== "$ref" || typeof value !== "string" || !value.startsWith("#")) return value;
      const [, part = "", within] = /^#(?:\/\$defs\/([^/]+))?(.*)$/s.exec(value) ?? [];
      const unescaped = part.replaceAll("~1", "/").replaceAll("~0", "~");
      return `#/components/schemas/${names.get(unescaped) ?? names.get(decodeURIComponent(unescaped))}${within}`;
    };
    const { $schema, $id, $defs: parts = {}, ...root } = JSON.parse(text, moved);
    for (const [part, name] of names) schemas[name] = part ? parts[part] : root;
    return ref("schemas", names.get("") ?? id);
  }

  const errors = Object.fromEntries(
    Object.keys(failures).map((status) => [status, ref("responses", status)]),
  );
  const route = (
    id: string,
    summary: string,
    own: readonly string[],
    input: object,
    output: object,
  ): object => ({
    operationId: id,
    summary,
    tags: [id.split(".")[0]],
    parameters: ["realm", "namespace", ...own].map((name) => ref("parameters", name)),
    requestBody: json(selfContained(id, input)),
    responses: { 200: { description: "The result", ...json(shared(output) as object) }, ...errors },
  });
  const ofCommands = ["key", "expectedHead", "meta"];

  const paths: Record<string, object> = {};
  for (const { name, kind, right, summary, waits, input, output } of internalsOf(engine).schemas(
    exposed,
  )) {
    const post = route(
      name,
      summary,
      [...(kind === "query" ? ["at"] : ofCommands), ...(waits ? ["maxWaitMs"] : [])],
      input,
      output,
    );
    paths[`/operations/${encodeURIComponent(name)}`] = { post: { ...post, "x-right": right } };
  }
  paths["/transaction"] = {
    post: route("transaction", "Run several operations, all or none", ofCommands, calls, {
      type: "array",
      items: {},
    }),
  };
  const call = {
    type: "object",
    required: ["name"],
    properties: {
      name: { type: "string" },
      input: {},
      requestId: { type: "string" },
      expectedHead: { type: "integer" },
      meta: {},
    },
  };
  const batch = {
    type: "object",
    required: ["calls"],
    properties: { calls: { type: "array", items: call, maxItems: maxBatchCalls } },
  };
  paths["/batch"] = {
    post: {
      ...route("batch", "Make several independent calls in one request", [], batch, {}),
      responses: {
        200: {
          description: "A line for each call as it ends: index, status, and result or error",
          content: { "application/x-ndjson": { schema: { type: "string" } } },
        },
        ...errors,
      },
    },
  };
  const page = {
    type: "object",
    properties: {
      rows: { type: "array", items: ref("schemas", "LoggedEvent") },
      next: { type: "string" },
      through: { type: "integer" },
      throughHash: { type: "string" },
    },
  };
  paths["/events"] = {
    get: {
      operationId: "events",
      summary: "Read the log a page at a time, or follow it as server-sent events",
      parameters: [
        ...["realm", "namespace"].map((name) => ref("parameters", name)),
        inQuery("after", "integer", "The last seq that you have seen"),
        inQuery("afterHash", "string", "The hash at that seq, which the log must still have"),
        inQuery("acceptGaps", "boolean", "Go on even if events after that seq were removed"),
        inQuery("types", "string", "Types joined by commas, with * for any part"),
        inQuery("stream", "string", "Only this stream"),
        inQuery("allNamespaces", "boolean", "Every namespace of the realm"),
        inQuery("allRealms", "boolean", "Every realm"),
        inQuery("storeId", "string", "The store that after belongs to"),
        inQuery("format", "string", "foldwork, the default, or cloudevents"),
        inQuery("limit", "integer", "The size of a page"),
        inQuery("last", "integer", "Start a page this many matching events before its end"),
        inQuery("through", "integer", "The last seq that a page may have"),
      ],
      responses: {
        200: {
          description: "The events",
          content: {
            "application/json": { schema: page },
            "text/event-stream": { schema: { type: "string" } },
          },
        },
        ...errors,
      },
    },
  };

  const responses = Object.entries(failures).map(([status, description]) => [
    status,
    { description, ...json(ref("schemas", "Failure")) },
  ]);
  return {
    openapi: "3.1.0",
    info: { title: "Foldwork", version: manifest.version },
    // The URL is relative to this document, unless `basePath` is set.
    servers: [{ url: basePath || "." }],
    security: [{ token: [] }],
    paths,
    components: {
      securitySchemes: { token: { type: "http", scheme: "bearer" } },
      parameters,
      responses: Object.fromEntries(responses),
      schemas,
    },
  };
}
